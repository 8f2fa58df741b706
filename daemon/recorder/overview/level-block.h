/* The blocks of kind "overview", each with some points of one level. docs/recording-format.md
 * describes their bytes. */
#pragma once

#include "recorder/file/recording.h"
#include "recorder/overview/rows.h"

#define LEVEL_BLOCK_KIND "overview"

enum {
    LEVEL_BLOCK_MAX_POINTS = 256
};

void level_block_encode(const struct overview *overview, struct buffer *out);
/* Adds a block to an overview whose step is a multiple of its level. Returns false, and adds
 * nothing, if the block is damaged. */
bool level_block_add(struct overview *overview, struct recording *recording,
                     const struct recording_block *block);
