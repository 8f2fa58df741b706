/* Open addressing with linear probing, at most half full. */
#include "common/idmap.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

enum {
    FIRST_CAPACITY = 16
};

struct idmap_entry {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

static uint64_t mix(uint64_t word) {
    word *= UINT64_C(0x9e3779b97f4a7c15);
    return word ^ word >> 32;
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    uint64_t hash = mix(seed + size + 1);
    uint64_t word;
    size_t at = 0;
    for (; size - at >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, (const char *)bytes + at, sizeof(word));
        hash = mix(hash ^ mix(word));
    }
    if (at < size) {
        word = 0;
        memcpy(&word, (const char *)bytes + at, size - at);
        hash = mix(hash ^ mix(word));
    }
    return mix(hash);
}

static size_t find(const struct idmap *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = mix(key) & mask;
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & mask;
    return at;
}

static void resize(struct idmap *map, size_t capacity) {
    struct idmap old = *map;
    map->entries = xcalloc(capacity, sizeof(*map->entries));
    map->capacity = capacity;
    ARRAY_FOREACH (entry, old.entries, old.capacity)
        if (entry->value)
            map->entries[find(map, entry->key)] = *entry;
    free(old.entries);
}

void idmap_deinit(struct idmap *map, void (*release)(void *value)) {
    ARRAY_FOREACH (entry, map->entries, map->capacity)
        if (entry->value && release)
            release(entry->value);
    free(map->entries);
    *map = (struct idmap){0};
}

void *idmap_get(const struct idmap *map, uint64_t key) {
    return map->capacity ? map->entries[find(map, key)].value : NULL;
}

void *idmap_put(struct idmap *map, uint64_t key, void *value) {
    if (2 * (map->count + 1) > map->capacity)
        resize(map, map->capacity ? 2 * map->capacity : FIRST_CAPACITY);
    struct idmap_entry *entry = &map->entries[find(map, key)];
    void *former = entry->value;
    map->count += !former;
    *entry = (struct idmap_entry){key, value};
    return former;
}

static void shrink(struct idmap *map) {
    size_t capacity = map->capacity;
    while (capacity > FIRST_CAPACITY && 8 * map->count < capacity)
        capacity /= 2;
    if (capacity < map->capacity)
        resize(map, capacity);
}

void *idmap_remove(struct idmap *map, uint64_t key) {
    void *value = idmap_get(map, key);
    if (!value)
        return NULL;

    /* Backward-shift deletion: entries that probed past the freed slot move back into it. */
    size_t mask = map->capacity - 1, hole = find(map, key);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask)
        if (((at - mix(map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    map->entries[hole].value = NULL;
    map->count--;
    shrink(map);
    return value;
}

void idmap_sift(struct idmap *map, bool (*keep)(void *context, uint64_t key, void *value),
                void *context) {
    size_t before = map->count;
    ARRAY_FOREACH (entry, map->entries, map->capacity)
        if (entry->value && !keep(context, entry->key, entry->value)) {
            entry->value = NULL;
            map->count--;
        }
    if (map->count < before)
        resize(map, map->capacity);
    shrink(map);
}
