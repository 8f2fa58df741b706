#include "profiler/batch/batch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/text.h"
#include "profiler/batch/item-index.h"

void batch_init(struct batch *batch, const struct batch_header *header) {
    *batch = (struct batch){.header = *header};
    (void)batch_add_text(batch, "");
    *ARRAY_APPEND(batch->calls, batch->n_calls) = (struct batch_call){0};
}

void batch_deinit(struct batch *batch) {
    strlist_deinit(&batch->texts);
    free(batch->frames);
    free(batch->calls);
    free(batch->cgroups);
    free(batch->stacks);
    free(batch->windows);
    free(batch->entries);
    free(batch->fields);
    map_deinit(&batch->text_indexes);
    idmap_deinit(&batch->frame_indexes, NULL);
    idmap_deinit(&batch->call_indexes, NULL);
    idmap_deinit(&batch->cgroup_indexes, NULL);
    idmap_deinit(&batch->stack_indexes, NULL);
    *batch = (struct batch){0};
}

uint32_t batch_add_text(struct batch *batch, const char *text) {
    size_t index = batch->texts.count;
    if (!map_get(&batch->text_indexes, text, &index)) {
        map_add(&batch->text_indexes, text, index);
        strlist_add(&batch->texts, text);
    }
    return (uint32_t)index;
}

uint32_t batch_add_frame(struct batch *batch, struct batch_frame frame) {
    return ITEM_INDEX_ADD(&batch->frame_indexes, batch->frames, batch->n_frames, frame,
                          sizeof(frame));
}

/* Most calls are added right after their caller. Those are found there, and stay out of the map,
 * whose lookups miss the cache. */
uint32_t batch_add_call(struct batch *batch, uint32_t caller, uint32_t frame) {
    size_t index = (size_t)caller + 1;
    if (index < batch->n_calls &&
        (batch->calls[index].caller != caller || batch->calls[index].frame != frame)) {
        uint64_t key = (uint64_t)caller << 32 | frame;
        index = item_index_get(&batch->call_indexes, key);
        if (index == BATCH_NO_CALL)
            item_index_put(&batch->call_indexes, key, index = batch->n_calls);
    }
    if (index == batch->n_calls)
        *ARRAY_APPEND(batch->calls, batch->n_calls) = (struct batch_call){caller, frame};
    return (uint32_t)index;
}

uint32_t batch_add_cgroup(struct batch *batch, const char *path, const char *namespace,
                          const char *pod) {
    struct batch_cgroup cgroup = {batch_add_text(batch, path)};
    uint32_t index = ITEM_INDEX_ADD(&batch->cgroup_indexes, batch->cgroups, batch->n_cgroups,
                                    cgroup, sizeof(cgroup.path));
    if (pod && *pod)
        batch->cgroups[index] = (struct batch_cgroup){cgroup.path, batch_add_text(batch, namespace),
                                                      batch_add_text(batch, pod)};
    return index;
}

uint32_t batch_add_stack(struct batch *batch, struct batch_stack stack) {
    return ITEM_INDEX_ADD(&batch->stack_indexes, batch->stacks, batch->n_stacks, stack,
                          sizeof(stack));
}

size_t batch_list_frames(const struct batch *batch, uint32_t call,
                         uint32_t frames[PROFILING_MAX_FRAMES]) {
    size_t count = 0;
    for (; call != BATCH_NO_CALL; call = batch->calls[call].caller)
        frames[count++] = batch->calls[call].frame;
    return count;
}

struct time_range batch_range(const struct batch *batch) {
    struct time_range range = {batch->header.start_ns, batch_window_ns(batch, batch->n_windows)};
    ARRAY_FOREACH (entry, batch->entries, batch->n_entries) {
        uint64_t end_ns = batch_entry_ns(batch, entry);
        if (entry->is_span)
            range.from_ns = MIN(range.from_ns, end_ns - MIN(entry->weight, end_ns));
    }
    return range;
}

bool batch_measures_same(const struct record_profile *a, const struct record_profile *b) {
    return a->trace_kind == b->trace_kind &&
           (a->trace_kind != TRACE_NONE || (a->unit == b->unit && text_equal(a->event, b->event)));
}
