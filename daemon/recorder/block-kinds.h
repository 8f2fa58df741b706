/* All kinds of block that this version writes. */
#pragma once

#include "recorder/block-kind.h"

/* In the order in which they are given ticks and write. It ends with NULL. */
extern const struct block_kind *const block_kinds[];

/* NULL for a kind of a later version. */
const struct block_kind *block_kind_find(const char *name);
/* The `trim` of a recording_export, for blocks of any kind. */
bool block_kinds_trim(struct recording *recording, struct recording_block *block,
                      struct buffer *bytes, struct time_range range);
