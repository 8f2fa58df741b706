#include "recorder/stacks/blocks.h"

#include <ctype.h>
#include <sys/param.h>

#include "common/text.h"
#include "profiler/batch/codec.h"

static const char *prefix_of(bool is_trace) {
    return is_trace ? "trace/" : "profile/";
}

bool stack_section_name_is_valid(const char *section) {
    size_t length = 0;
    while (isalnum((unsigned char)section[length]) || section[length] == '_')
        length++;
    return length > 0 && length < PROFILING_NAME_SIZE && !section[length];
}

char *stack_block_name(bool is_trace, const char *section) {
    return xasprintf("%s%s", prefix_of(is_trace), section);
}

const char *stack_block_section(const struct recording_block *block, bool is_trace) {
    if (!text_starts_with(block->name, prefix_of(is_trace)))
        return NULL;
    const char *section = block->name + strlen(prefix_of(is_trace));
    return stack_section_name_is_valid(section) ? section : NULL;
}

static int compare_blocks(const void *first, const void *second) {
    const struct recording_block *a = first, *b = second;
    int order = (a->run > b->run) - (a->run < b->run);
    order = order ?: array_compare_numbers(&a->range.to_ns, &b->range.to_ns);
    /* In an export, a block with only the starts of later waits ends where the last window does. */
    return order ?: (a->id > b->id) - (a->id < b->id);
}

void stack_blocks_list(struct recording *recording, const char *name, int level,
                       struct time_range range, struct recording_blocks *blocks) {
    recording_list(recording, STACK_BLOCK_KIND, name, level, range, blocks);
    if (blocks->count > 1)
        qsort(blocks->items, blocks->count, sizeof(*blocks->items), compare_blocks);
}

bool stack_block_decode(struct recording *recording, const struct recording_block *block,
                        const struct buffer *bytes, struct batch *batch) {
    if (batch_decode(bytes, batch) && stack_block_section(block, batch_is_trace(batch)))
        return true;
    batch_deinit(batch);
    recording_report_damage(recording, block, "its stacks cannot be decoded");
    return false;
}

bool stack_block_read(struct recording *recording, const struct recording_block *block,
                      struct batch *batch) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    *batch = (struct batch){0};
    return recording_read(recording, block, &bytes) &&
           stack_block_decode(recording, block, &bytes, batch);
}

void stack_block_write(struct recording_writer *writer, const struct recording_block *like,
                       const struct batch *batch) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    batch_encode(batch, &bytes);
    struct recording_block block = {.run = like->run,
                                    .kind = STACK_BLOCK_KIND,
                                    .name = like->name,
                                    .level = like->level,
                                    .range = batch_range(batch)};
    (void)recording_writer_add(writer, &block, &bytes);
}

static uint64_t nearest_edge_ns(const struct batch *batch, uint64_t time_ns) {
    uint64_t phase_ns = batch->header.start_ns % PROFILING_WINDOW_NS;
    uint64_t ahead_ns = MAX(MIN(time_ns, INT64_MAX) + PROFILING_WINDOW_NS / 2, phase_ns) - phase_ns;
    return ahead_ns - ahead_ns % PROFILING_WINDOW_NS + phase_ns;
}

static uint64_t round_time(const struct batch *batch, uint64_t time_ns) {
    uint64_t edge_ns = nearest_edge_ns(batch, time_ns);
    bool is_near = MAX(edge_ns, time_ns) - MIN(edge_ns, time_ns) <= NS_PER_MS;
    return is_near || !batch_is_trace(batch) ? edge_ns : time_ns;
}

struct time_range batch_round_range(const struct batch *batch, struct time_range range) {
    return (struct time_range){round_time(batch, range.from_ns), round_time(batch, range.to_ns)};
}

struct window_span batch_windows_in(const struct batch *batch, struct time_range rounded) {
    uint64_t start_ns = batch->header.start_ns;
    uint64_t from = (MAX(rounded.from_ns, start_ns) - start_ns) / PROFILING_WINDOW_NS;
    uint64_t until = howmany(MAX(rounded.to_ns, start_ns) - start_ns, PROFILING_WINDOW_NS);
    if (rounded.from_ns >= rounded.to_ns)
        until = from;
    return (struct window_span){(size_t)MIN(from, batch->n_windows),
                                (size_t)MIN(until, batch->n_windows)};
}
