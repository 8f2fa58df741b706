/* Records every series at every tick. */
#pragma once

#include "recorder/block-kind.h"

/* It also writes the blocks of kind "series", which are the bases of those of kind "ticks". */
extern const struct block_kind ticks_block_kind;
