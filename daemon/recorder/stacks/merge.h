/* Rewrites the blocks of batches in the rolling recording. */
#pragma once

#include "recorder/stacks/blocks.h"

/* Replaces the new blocks with as few as may be, in which each name and stack is stored once. */
void stack_blocks_merge(struct recording_writer *writer);
/* Removes the windows that a batch is about to replace: its first one, and all that follow. */
void stack_blocks_make_way(struct recording_writer *writer, const char *name,
                           const struct batch_header *header);
