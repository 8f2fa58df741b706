#include "profiler/batch/dump.h"

#include <sys/param.h>
#include <sys/random.h>

#include "common/cleanup.h"
#include "common/monotonic.h"
#include "common/varint.h"
#include "profiler/batch/codec.h"
#include "profiler/batch/item-index.h"

enum {
    /* Of one batch, and the most new ones in a response, which keeps others from waiting long. */
    MAX_WINDOWS = 64
};

static uint64_t profiler_id(void) {
    static uint64_t id;
    if (id == 0 && getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
        id = monotonic_ns();
    return id;
}

static void begin_batch(struct batch *batch, const struct record_profile *profile, uint64_t window,
                        const struct profiling_request *request) {
    batch_init(batch, &(struct batch_header){
                          profiler_id(), window,
                          window * PROFILING_WINDOW_NS + request->realtime_offset_ns, *profile});
}

static void add_batch(const struct batch *batch, struct buffer *body) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    batch_encode(batch, &bytes);
    varint_add_text(body, batch->header.profile.name);
    varint_add_record(body, bytes.data, bytes.length);
}

static void dump_profile(const struct stack_store *store, struct profiling_range range,
                         const struct profiling_request *request, struct buffer *body) {
    for (range.from = MAX(range.from, store->first); range.from < range.until;
         range.from += MAX_WINDOWS) {
        struct profiling_range part = {range.from, MIN(range.until, range.from + MAX_WINDOWS)};
        part = stack_store_coverage(store, part).range;
        if (part.until == 0)
            continue;
        CLEANUP(batch_deinit) struct batch batch;
        begin_batch(&batch, &store->profile, part.from, request);
        stack_store_copy_to_batch(store, part, &batch);
        add_batch(&batch, body);
    }
}

/* `calls` is by the address of an event's frames, which equal stacks share. */
static uint32_t add_calls(struct batch *batch, const struct trace_event *event,
                          struct idmap *calls) {
    uint32_t call = (uint32_t)item_index_get(calls, (uintptr_t)event->frames);
    if (call != BATCH_NO_CALL || event->n_frames == 0)
        return call;
    for (size_t i = event->n_frames; i-- > 0;) {
        const struct trace_frame *frame = &event->frames[i];
        struct batch_frame named = {batch_add_text(batch, frame->function),
                                    batch_add_text(batch, frame->library),
                                    .is_kernel = frame->is_kernel != 0};
        call = batch_add_call(batch, call, batch_add_frame(batch, named));
    }
    item_index_put(calls, (uintptr_t)event->frames, call);
    return call;
}

static void add_event(struct batch *batch, const struct trace_event *event, struct idmap *calls) {
    struct batch_stack stack = {
        .call = add_calls(batch, event, calls),
        .comm = batch_add_text(batch, event->comm),
        .cgroup = batch_add_cgroup(batch, event->cgroup, event->namespace, event->pod),
        .pid = event->pid,
        .cut = event->is_cut ? PROFILING_CUT_OTHER : PROFILING_NOT_CUT,
        .is_not_taken = !event->frames,
    };
    struct batch_entry entry = {
        .window = (uint32_t)(event->time_ns / PROFILING_WINDOW_NS - batch->header.first_window),
        .stack = batch_add_stack(batch, stack),
        .tid = event->tid,
        .cpu = event->cpu,
        .count = 1,
        .time_ns = (uint32_t)(event->time_ns % PROFILING_WINDOW_NS),
        .weight = event->duration_ns,
        .id = event->id,
        .event = batch_add_text(batch, event->name),
        .first_field = (uint32_t)batch->n_fields,
    };
    for (struct trace_field field = {0}; trace_event_next_field(event, &field); entry.n_fields++)
        *ARRAY_APPEND(batch->fields, batch->n_fields) = (struct batch_field){
            batch_add_text(batch, field.name), batch_add_text(batch, field.value), field.is_number};
    *ARRAY_APPEND(batch->entries, batch->n_entries) = entry;
}

static void dump_trace(const struct trace_store *store, struct profiling_range range,
                       const struct profiling_request *request, struct buffer *body) {
    static const struct profiling_request no_filters;
    range = trace_store_coverage(store, range).range;
    if (range.until == 0)
        return;
    CLEANUP(trace_events_deinit) struct trace_events events = {0};
    trace_store_export(store, range, &no_filters, &events);

    struct idmap calls = {0};
    CLEANUP(batch_deinit) struct batch batch;
    begin_batch(&batch, &store->profile, range.from, request);
    for (uint64_t window = range.from; window < range.until; window++) {
        *ARRAY_APPEND(batch.windows, batch.n_windows) = (struct batch_window){
            true, trace_store_coverage(store, (struct profiling_range){window, window + 1}).n_lost};
        ARRAY_FOREACH (event, events.items, events.count)
            if (event->time_ns / PROFILING_WINDOW_NS == window)
                add_event(&batch, event, &calls);
    }
    idmap_deinit(&calls, NULL);
    add_batch(&batch, body);
}

static uint64_t oldest_window(const struct ingest *ingest) {
    uint64_t oldest = ingest->until;
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        oldest = MIN(oldest, store->first);
    ARRAY_FOREACH (store, ingest->traces.stores, ingest->traces.count)
        oldest = MIN(oldest, store->first);
    return oldest;
}

struct profiling_response batch_dump(const struct ingest *ingest,
                                     const struct profiling_request *request, struct buffer *body) {
    bool is_known = request->profiler_id == profiler_id();
    struct profiling_range range = {oldest_window(ingest)};
    range.from = MAX(range.from, is_known ? MIN(request->range.from, ingest->until) : 0);
    range.until = MIN(ingest->until, range.from + MAX_WINDOWS);
    struct profiling_range renamed = range;
    if (is_known)
        renamed.from =
            MIN(range.from, late_names_first_renamed(&ingest->late_names, request->n_renamings));

    varint_add_word(body, profiler_id());
    varint_add(body, ingest->late_names.n_renamings);
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        dump_profile(store, renamed, request, body);
    ARRAY_FOREACH (store, ingest->traces.stores, ingest->traces.count)
        dump_trace(store, range, request, body);
    return (struct profiling_response){PROFILING_OK, range, ingest->until - range.until};
}
