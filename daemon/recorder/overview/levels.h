/* Writes the coarser levels, which make the history of a long range fast. They are a cache of the
 * ticks, and are made by reading those back, so this kind comes after the ticks' in each commit. */
#pragma once

#include "recorder/block-kind.h"

extern const struct block_kind overview_block_kind;
