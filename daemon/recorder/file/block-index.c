#include "recorder/file/block-index.h"

#include "common/sorted.h"

enum {
    MAX_NAME_BYTES = 16 << 20
};

void block_index_clear(struct block_index *index) {
    index->count = index->n_removed = 0;
}

void block_index_deinit(struct block_index *index) {
    free(index->items);
    strlist_deinit(&index->names);
    map_deinit(&index->name_numbers);
    *index = (struct block_index){0};
}

static const char *intern_name(struct block_index *index, const char *name) {
    size_t number = index->names.count;
    if (!map_get(&index->name_numbers, name, &number)) {
        map_add(&index->name_numbers, name, number);
        strlist_add(&index->names, name);
        index->name_bytes += strlen(name) + 64;
    }
    return index->names.items[number];
}

bool block_index_add(struct block_index *index, const struct recording_block *block,
                     uint64_t elapsed_ns, size_t size) {
    if (index->count >= BLOCK_INDEX_MAX_BLOCKS || index->name_bytes > MAX_NAME_BYTES)
        return false;
    struct indexed_block item = {*block, elapsed_ns, (uint32_t)size};
    item.block.kind = intern_name(index, block->kind);
    item.block.name = intern_name(index, block->name ?: "");
    struct indexed_block *base = block_index_find(index, block->base);
    if (base) {
        base->users++;
        base->was_base = true;
    }
    if (index->count == index->capacity) {
        index->capacity += index->capacity / 2 + 64;
        index->items = xreallocarray(index->items, index->capacity, sizeof(item));
    }
    index->items[index->count++] = item;
    return true;
}

struct indexed_block *block_index_find(const struct block_index *index, int64_t id) {
    size_t at = SORTED_COUNT_WHILE(item, index->items, index->count, item->block.id < id);
    if (at == index->count || index->items[at].block.id != id || index->items[at].is_removed)
        return NULL;
    return &index->items[at];
}

void block_index_remove(struct block_index *index, struct indexed_block *item) {
    struct indexed_block *base = block_index_find(index, item->block.base);
    if (base)
        base->users--;
    item->is_removed = true;
    index->n_removed++;
}

void block_index_compact(struct block_index *index) {
    /* It moves the whole array, so it waits until that is worthwhile. */
    if (index->n_removed <= index->count / 64)
        return;
    size_t kept = 0;
    ARRAY_FOREACH (item, index->items, index->count)
        if (!item->is_removed)
            index->items[kept++] = *item;
    index->count = kept;
    index->n_removed = 0;
}
