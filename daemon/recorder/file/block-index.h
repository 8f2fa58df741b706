/* The rows of the table of blocks, in memory. */
#pragma once

#include "common/map.h"
#include "common/strlist.h"
#include "recorder/file/recording.h"

enum {
    BLOCK_INDEX_MAX_BLOCKS = 1 << 20
};

struct indexed_block {
    struct recording_block block;
    uint64_t elapsed_ns; /* the recording's own clock when the block was written */
    uint32_t size;       /* before compression */
    uint32_t users : 24; /* blocks that have it as their base */
    bool was_base : 1, is_removed : 1, was_read : 1, is_reported : 1;
};

/* A zeroed struct is empty. */
struct block_index {
    struct indexed_block *items; /* by id */
    size_t count, capacity, n_removed;
    struct strlist names; /* each kind and name once */
    struct map name_numbers;
    size_t name_bytes;
};

/* Forgets the blocks, but keeps their strings, which callers may still hold. */
void block_index_clear(struct block_index *index);
void block_index_deinit(struct block_index *index);
/* The id is above all earlier ones. Returns false if the index is full. */
bool block_index_add(struct block_index *index, const struct recording_block *block,
                     uint64_t elapsed_ns, size_t size);
/* NULL for an unknown or removed block. */
struct indexed_block *block_index_find(const struct block_index *index, int64_t id);
/* It keeps its place in `items` until block_index_compact(). */
void block_index_remove(struct block_index *index, struct indexed_block *item);
void block_index_compact(struct block_index *index);
