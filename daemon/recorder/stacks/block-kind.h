/* Records the profiles and the traces, which it asks the profiler for at each commit. */
#pragma once

#include "recorder/block-kind.h"

extern const struct block_kind stacks_block_kind;
