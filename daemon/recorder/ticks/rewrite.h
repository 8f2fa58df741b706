/* Makes one ticks block of several, or of a part of one. */
#pragma once

#include "recorder/file/writer.h"

/* Replaces the newest small blocks, of whichever run, with a large one. Returns the series block
 * that has all of their definitions, or 0 if there are no such blocks or they are damaged. */
int64_t ticks_merge_small_blocks(struct recording_writer *writer);

/* As in struct block_kind. */
bool ticks_trim(struct recording *recording, struct recording_block *block, struct buffer *bytes,
                struct time_range range);
