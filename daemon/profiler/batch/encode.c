#include "common/cleanup.h"
#include "common/varint.h"
#include "profiler/batch/codec.h"
#include "profiler/batch/stored-codes.h"

static size_t type_code(const struct record_profile *profile) {
    for (size_t code = 0; code < ARRAY_SIZE(stored_types); code++)
        if (stored_types[code].trace_kind == profile->trace_kind &&
            (profile->trace_kind != TRACE_NONE || stored_types[code].unit == profile->unit))
            return code;
    return 0;
}

static size_t cut_code(enum profiling_cut cut) {
    for (size_t code = 0; code < ARRAY_SIZE(stored_cuts); code++)
        if (stored_cuts[code] == cut)
            return code;
    return 1;
}

static void encode_header(const struct batch *batch, struct buffer *out) {
    const struct record_profile *profile = &batch->header.profile;
    CLEANUP(buffer_deinit) struct buffer header = {0};
    varint_add_word(&header, batch->header.profiler_id);
    varint_add(&header, batch->header.first_window);
    varint_add(&header, batch->header.start_ns);
    varint_add(&header, type_code(profile));
    varint_add_text(&header, profile->event);
    varint_add(&header, profile->period);
    varint_add_text(&header, batch_is_trace(batch) ? profile->trace_names.events : "");
    varint_add_text(&header, batch_is_trace(batch) ? profile->trace_names.fields : "");
    varint_add_record(out, header.data, header.length);
}

#define ADD_NUMBERS(out, ...)                                                                      \
    add_numbers(out, (const uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((uint64_t[]){__VA_ARGS__})))

static void add_numbers(struct buffer *out, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        varint_add(out, numbers[i]);
}

static void encode_names(const struct batch *batch, struct buffer *parts) {
    varint_add(&parts[STORED_TEXTS], batch->texts.count - 1);
    for (uint32_t i = 1; i < batch->texts.count; i++)
        varint_add_text(&parts[STORED_TEXTS], batch_text(batch, i));

    varint_add(&parts[STORED_FRAMES], batch->n_frames);
    ARRAY_FOREACH (frame, batch->frames, batch->n_frames)
        ADD_NUMBERS(&parts[STORED_FRAMES], frame->function, frame->library, frame->build_id,
                    frame->is_kernel, frame->position.segment.offset, frame->position.segment.size,
                    frame->position.offset);

    varint_add(&parts[STORED_CGROUPS], batch->n_cgroups);
    ARRAY_FOREACH (cgroup, batch->cgroups, batch->n_cgroups)
        ADD_NUMBERS(&parts[STORED_CGROUPS], cgroup->path, cgroup->namespace, cgroup->pod);
}

static void encode_stacks(const struct batch *batch, struct buffer *parts) {
    varint_add(&parts[STORED_CALLS], batch->n_calls - 1);
    for (size_t i = 1; i < batch->n_calls; i++)
        ADD_NUMBERS(&parts[STORED_CALLS], i - 1 - batch->calls[i].caller, batch->calls[i].frame);

    uint32_t last_call = 0;
    varint_add(&parts[STORED_STACKS], batch->n_stacks);
    ARRAY_FOREACH (stack, batch->stacks, batch->n_stacks) {
        ADD_NUMBERS(&parts[STORED_STACKS], zigzag_encode((int64_t)stack->call - last_call),
                    stack->comm, stack->cgroup, stack->pid, cut_code(stack->cut),
                    (stack->is_short ? STORED_SHORT_WAITS : 0U) |
                        (stack->is_not_taken ? STORED_NO_STACK : 0U));
        last_call = stack->call;
    }
}

static void encode_entry(const struct batch *batch, const struct batch_entry *entry,
                         struct buffer *parts) {
    varint_add(&parts[STORED_ENTRY_STACKS], entry->stack);
    varint_add_signed(&parts[STORED_ENTRY_THREADS],
                      (int64_t)entry->tid - batch->stacks[entry->stack].pid);
    varint_add(&parts[STORED_ENTRY_CPUS], entry->cpu);
    varint_add(&parts[STORED_ENTRY_COUNTS], (uint64_t)entry->count << 1 | entry->is_span);
    varint_add_signed(&parts[STORED_ENTRY_WEIGHTS],
                      (int64_t)(entry->weight - entry->count * batch->header.profile.period));
    varint_add(&parts[STORED_ENTRY_OFFSETS], entry->leaf_offset);
    if (!batch_is_trace(batch))
        return;

    varint_add_word(&parts[STORED_EVENT_IDS], entry->id);
    ADD_NUMBERS(&parts[STORED_EVENT_FIELDS], entry->event, entry->n_fields);
    for (size_t i = 0; i < entry->n_fields; i++) {
        const struct batch_field *field = &batch->fields[entry->first_field + i];
        ADD_NUMBERS(&parts[STORED_EVENT_FIELDS], field->name, field->is_number, field->value);
    }
}

static void encode_windows(const struct batch *batch, struct buffer *parts) {
    size_t next = 0;
    varint_add(&parts[STORED_WINDOWS], batch->n_windows);
    for (size_t i = 0; i < batch->n_windows; i++) {
        size_t first = next;
        while (next < batch->n_entries && batch->entries[next].window == i)
            encode_entry(batch, &batch->entries[next++], parts);
        ADD_NUMBERS(&parts[STORED_WINDOWS], batch->windows[i].is_sampled, batch->windows[i].n_lost,
                    next - first);
    }
}

void batch_encode(const struct batch *batch, struct buffer *out) {
    struct buffer parts[STORED_PARTS] = {0};
    encode_header(batch, out);
    encode_names(batch, parts);
    encode_stacks(batch, parts);
    encode_windows(batch, parts);
    ARRAY_FOREACH (part, parts, STORED_PARTS) {
        varint_add_record(out, part->data, part->length);
        buffer_deinit(part);
    }
}
