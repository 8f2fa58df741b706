#include "profiler/batch/copy.h"

#include "common/cleanup.h"

struct batch_copy batch_copy_begin(struct batch *to, const struct batch *from) {
    return (struct batch_copy){to,
                               from,
                               xcalloc(from->texts.count, sizeof(uint32_t)),
                               xcalloc(from->n_frames, sizeof(uint32_t)),
                               xcalloc(from->n_calls, sizeof(uint32_t)),
                               xcalloc(from->n_cgroups, sizeof(uint32_t)),
                               xcalloc(from->n_stacks, sizeof(uint32_t))};
}

void batch_copy_deinit(struct batch_copy *copy) {
    free(copy->texts);
    free(copy->frames);
    free(copy->calls);
    free(copy->cgroups);
    free(copy->stacks);
}

uint32_t batch_copy_text(struct batch_copy *copy, uint32_t index) {
    if (!copy->texts[index])
        copy->texts[index] = 1 + batch_add_text(copy->to, batch_text(copy->from, index));
    return copy->texts[index] - 1;
}

uint32_t batch_copy_frame(struct batch_copy *copy, uint32_t index) {
    if (!copy->frames[index]) {
        struct batch_frame frame = copy->from->frames[index];
        if (copy->drops_positions)
            frame =
                (struct batch_frame){frame.function, frame.library, .is_kernel = frame.is_kernel};
        frame.function = batch_copy_text(copy, frame.function);
        frame.library = batch_copy_text(copy, frame.library);
        frame.build_id = batch_copy_text(copy, frame.build_id);
        copy->frames[index] = 1 + batch_add_frame(copy->to, frame);
    }
    return copy->frames[index] - 1;
}

uint32_t batch_copy_call(struct batch_copy *copy, uint32_t index) {
    const struct batch_call *calls = copy->from->calls;
    uint32_t missing[PROFILING_MAX_FRAMES];
    size_t n_missing = 0;
    for (; index != BATCH_NO_CALL && !copy->calls[index]; index = calls[index].caller)
        missing[n_missing++] = index;

    uint32_t call = index == BATCH_NO_CALL ? BATCH_NO_CALL : copy->calls[index] - 1;
    while (n_missing > 0) {
        index = missing[--n_missing];
        call = batch_add_call(copy->to, call, batch_copy_frame(copy, calls[index].frame));
        copy->calls[index] = 1 + call;
    }
    return call;
}

uint32_t batch_copy_cgroup(struct batch_copy *copy, uint32_t index) {
    const struct batch *from = copy->from;
    const struct batch_cgroup *cgroup = &from->cgroups[index];
    if (!copy->cgroups[index])
        copy->cgroups[index] = 1 + batch_add_cgroup(copy->to, batch_text(from, cgroup->path),
                                                    batch_text(from, cgroup->namespace),
                                                    batch_text(from, cgroup->pod));
    return copy->cgroups[index] - 1;
}

static uint32_t copy_stack(struct batch_copy *copy, uint32_t index) {
    if (!copy->stacks[index]) {
        struct batch_stack stack = copy->from->stacks[index];
        stack.call = batch_copy_call(copy, stack.call);
        stack.comm = batch_copy_text(copy, stack.comm);
        stack.cgroup = batch_copy_cgroup(copy, stack.cgroup);
        copy->stacks[index] = 1 + batch_add_stack(copy->to, stack);
    }
    return copy->stacks[index] - 1;
}

void batch_copy_entry(struct batch_copy *copy, struct batch_entry entry) {
    struct batch *to = copy->to;
    entry.stack = copy_stack(copy, entry.stack);
    if (batch_is_trace(to)) {
        entry.event = batch_copy_text(copy, entry.event);
        for (size_t i = 0; i < entry.n_fields; i++) {
            struct batch_field field = copy->from->fields[entry.first_field + i];
            field.name = batch_copy_text(copy, field.name);
            field.value = batch_copy_text(copy, field.value);
            *ARRAY_APPEND(to->fields, to->n_fields) = field;
        }
        entry.first_field = (uint32_t)(to->n_fields - entry.n_fields);
    }
    *ARRAY_APPEND(to->entries, to->n_entries) = entry;
}

void batch_append(struct batch *to, const struct batch *from, size_t n_windows) {
    uint32_t shift = (uint32_t)(from->header.first_window - to->header.first_window);
    while (to->n_windows < shift)
        *ARRAY_APPEND(to->windows, to->n_windows) = (struct batch_window){0};
    ARRAY_FOREACH (window, from->windows, n_windows)
        *ARRAY_APPEND(to->windows, to->n_windows) = *window;

    CLEANUP(batch_copy_deinit) struct batch_copy copy = batch_copy_begin(to, from);
    for (size_t i = 0; i < from->n_entries && from->entries[i].window < n_windows; i++) {
        struct batch_entry entry = from->entries[i];
        entry.window += shift;
        batch_copy_entry(&copy, entry);
    }
}
