#pragma once

#include "recorder/file/recording.h"

/* The `trim` of stacks_block_kind. What is left gives the same answers for that range. */
bool stack_block_trim(struct recording *recording, struct recording_block *block,
                      struct buffer *bytes, struct time_range range);
