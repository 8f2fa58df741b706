/* Lists blocks, and reads what they hold. */
#include "common/text.h"
#include "recorder/file/internal.h"

/* A file's blocks may expand to MAX_EXPANSION times its size, plus this. */
#define FREE_EXPANSION_BYTES (UINT64_C(4) * RECORDING_MAX_BLOCK_BYTES)
enum {
    MAX_EXPANSION = 256
};

static int compare_blocks(const void *first, const void *second) {
    const struct recording_block *a = first, *b = second;
    if (a->run != b->run)
        return a->run < b->run ? -1 : 1;
    if (a->range.from_ns != b->range.from_ns)
        return a->range.from_ns < b->range.from_ns ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

void recording_list(struct recording *recording, const char *kind, const char *name, int level,
                    struct time_range range, struct recording_blocks *blocks) {
    *blocks = (struct recording_blocks){0};
    ARRAY_FOREACH (item, recording->index.items, recording->index.count) {
        const struct recording_block *block = &item->block;
        if (!item->is_removed && time_ranges_overlap(block->range, range) &&
            (level == RECORDING_ANY_LEVEL || level == block->level) &&
            (!kind || text_equal(kind, block->kind)) && (!name || text_equal(name, block->name)))
            *ARRAY_APPEND(blocks->items, blocks->count) = *block;
    }
    if (blocks->count > 1)
        qsort(blocks->items, blocks->count, sizeof(*blocks->items), compare_blocks);
}

void recording_blocks_deinit(struct recording_blocks *blocks) {
    free(blocks->items);
    *blocks = (struct recording_blocks){0};
}

bool recording_find(struct recording *recording, int64_t id, struct recording_block *block) {
    const struct indexed_block *item = block_index_find(&recording->index, id);
    if (item)
        *block = item->block;
    return item;
}

static int fetch_frame(struct recording *recording, int64_t id, struct error *error) {
    struct indexed_block *item = block_index_find(&recording->index, id);
    if (!item)
        return error_set(error, -ENOENT, "the file lacks it");
    bool is_counted = !recording->is_written && !item->was_read;
    if (is_counted && (recording->frame_bytes > recording->bytes ||
                       recording->unpacked_bytes + item->size >
                           FREE_EXPANSION_BYTES + MAX_EXPANSION * recording->bytes))
        return error_set(error, -E2BIG, "the file's blocks expand to more than %d times its size",
                         MAX_EXPANSION);
    int result = tables_get_contents(recording->database, id, &recording->frame, error);
    if (is_counted && result == 0) {
        item->was_read = true;
        recording->frame_bytes += recording->frame.length;
        recording->unpacked_bytes += item->size;
    }
    return result;
}

bool contents_read_frame(struct recording *recording, const struct recording_block *block) {
    struct error error;
    if (fetch_frame(recording, block->id, &error) == 0)
        return true;
    recording_report_damage(recording, block, error.message);
    return false;
}

bool recording_read(struct recording *recording, const struct recording_block *block,
                    struct buffer *bytes) {
    bytes->length = 0;
    if (!contents_read_frame(recording, block))
        return false;
    size_t size = block_index_find(&recording->index, block->id)->size;
    if (compression_unpack(&recording->compression, &recording->frame, size, bytes))
        return true;
    recording_report_damage(recording, block, "its contents are damaged");
    return false;
}
