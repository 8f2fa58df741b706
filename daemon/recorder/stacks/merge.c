#include "recorder/stacks/merge.h"

#include "common/text.h"
#include "profiler/batch/copy.h"

enum {
    /* A merged block is not grown past so many entries, calls and other items together. That bounds
     * the memory to write it and to read it. */
    MAX_ITEMS = 600000
};

/* The blocks that are being made into one. */
struct block_merge {
    struct recording_writer *writer;
    struct recording_block block; /* its name is NULL while there is none */
    struct batch batch;
    size_t n_bytes; /* of those blocks, before compression */
};

static bool has_same_definition(const struct record_profile *a, const struct record_profile *b) {
    return batch_measures_same(a, b) && text_equal(a->event, b->event) && a->period == b->period &&
           text_equal(a->trace_names.events, b->trace_names.events) &&
           text_equal(a->trace_names.fields, b->trace_names.fields);
}

static bool has_room(const struct batch *to, const struct batch *from) {
    return batch_count_items(to) + batch_count_items(from) <= MAX_ITEMS &&
           from->header.first_window + from->n_windows - to->header.first_window <=
               BATCH_MAX_WINDOWS;
}

static bool can_join(const struct block_merge *merge, const struct recording_block *block,
                     const struct batch *batch, size_t n_bytes) {
    const struct batch_header *header = &merge->batch.header;
    return merge->block.name && block->run == merge->block.run &&
           batch->header.profiler_id == header->profiler_id &&
           batch->header.first_window >= header->first_window + merge->batch.n_windows &&
           has_same_definition(&header->profile, &batch->header.profile) &&
           has_room(&merge->batch, batch) &&
           merge->n_bytes + n_bytes <= RECORDING_MAX_BLOCK_BYTES / 2;
}

static void finish_merge(struct block_merge *merge) {
    if (merge->block.name)
        stack_block_write(merge->writer, &merge->block, &merge->batch);
    batch_deinit(&merge->batch);
    *merge = (struct block_merge){merge->writer};
}

/* A block that cannot be read stays, so that readers go on to report it. */
static void merge_block(struct block_merge *merge, const struct recording_block *block) {
    struct recording *recording = recording_writer_reader(merge->writer);
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    CLEANUP(batch_deinit) struct batch batch = {0};
    if (!recording_read(recording, block, &bytes) ||
        !stack_block_decode(recording, block, &bytes, &batch))
        return;
    if (!can_join(merge, block, &batch, bytes.length)) {
        finish_merge(merge);
        merge->block = *block;
        merge->block.level = STACK_BLOCK_MERGED;
        batch_init(&merge->batch, &batch.header);
    }
    batch_append(&merge->batch, &batch, batch.n_windows);
    merge->n_bytes += bytes.length;
    recording_writer_remove(merge->writer, block->id);
}

void stack_blocks_merge(struct recording_writer *writer) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(map_deinit) struct map names = {0};
    stack_blocks_list(recording_writer_reader(writer), NULL, STACK_BLOCK_NEW, TIME_RANGE_ALL,
                      &blocks);
    ARRAY_FOREACH (first, blocks.items, blocks.count) {
        if (!map_add(&names, first->name, 0))
            continue;
        struct block_merge merge = {writer};
        ARRAY_FOREACH (block, blocks.items, blocks.count)
            if (text_equal(block->name, first->name))
                merge_block(&merge, block);
        finish_merge(&merge);
    }
}

void stack_blocks_make_way(struct recording_writer *writer, const char *name,
                           const struct batch_header *header) {
    struct recording *recording = recording_writer_reader(writer);
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    stack_blocks_list(recording, name, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    for (size_t i = blocks.count; i-- > 0;) {
        CLEANUP(batch_deinit) struct batch old = {0}, kept = {0};
        if (!stack_block_read(recording, &blocks.items[i], &old))
            continue;
        if (old.header.profiler_id != header->profiler_id ||
            old.header.first_window + old.n_windows <= header->first_window)
            return;
        recording_writer_remove(writer, blocks.items[i].id);
        if (old.header.first_window < header->first_window) {
            batch_init(&kept, &old.header);
            batch_append(&kept, &old, header->first_window - old.header.first_window);
            stack_block_write(writer, &blocks.items[i], &kept);
            return;
        }
    }
}
