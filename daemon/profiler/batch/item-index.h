/* Finds the items of an array by their first bytes, which must hold no padding. */
#pragma once

#include <string.h>

#include "common/idmap.h"
#include "common/memory.h"

/* An idmap whose values are numbers. 0 stands for none, so most callers store 1 + an index. */
static inline size_t item_index_get(const struct idmap *map, uint64_t key) {
    return (uintptr_t)idmap_get(map, key);
}

static inline void item_index_put(struct idmap *map, uint64_t key, size_t number) {
    idmap_put(map, key, (void *)number); /* NOLINT(performance-no-int-to-ptr) */
}

/* Returns `count` if the item is new, and then the caller appends it. */
static inline size_t item_index_find(struct idmap *map, const void *items, size_t count,
                                     size_t size, const void *item, size_t key_size) {
    for (uint64_t key = hash_bytes(0, item, key_size);; key++) {
        size_t number = item_index_get(map, key);
        if (number == 0) {
            item_index_put(map, key, count + 1);
            return count;
        }
        if (memcmp((const char *)items + (number - 1) * size, item, key_size) == 0)
            return number - 1;
    }
}

/* Yields the index of `item` in the array, to which it is appended if it is new. */
#define ITEM_INDEX_ADD(map, items, count, item, key_size)                                          \
    ({                                                                                             \
        size_t index_ = item_index_find(map, items, count, sizeof(item), &(item), key_size);       \
        if (index_ == (count))                                                                     \
            *ARRAY_APPEND(items, count) = (item);                                                  \
        (uint32_t) index_;                                                                         \
    })
