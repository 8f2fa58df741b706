#include "profiler/trace-store.h"

#include <stdlib.h>
#include <sys/param.h>

#include "profiler/request-filter.h"

enum {
    /* An estimate of what the allocator adds to an event. */
    ALLOCATION_BYTES = 16
};

struct retained_event {
    struct retained_event *next;
    struct interned *cgroup;
    struct interned *stack; /* an array of struct trace_frame, or NULL */
    uint64_t container;     /* as in struct record_stack */
    struct trace_event shown;
    char texts[]; /* as in struct record_trace */
};

struct window_loss {
    uint64_t window, count;
};

static uint64_t window_of(const struct retained_event *event) {
    return event->shown.time_ns / PROFILING_WINDOW_NS;
}

static size_t bytes_of(const struct retained_event *event) {
    return sizeof(*event) + (size_t)(event->shown.fields_end - event->texts) + ALLOCATION_BYTES;
}

size_t trace_store_bytes(const struct trace_store *store) {
    return store->names.bytes + store->stacks.bytes + store->pods.bytes + store->event_bytes +
           store->losses.length;
}

static const char *acquire_name(struct trace_store *store, const char *name) {
    name = name ? name : "";
    return intern_acquire(&store->names, name, strlen(name) + 1)->bytes;
}

static void release_name(struct trace_store *store, const char *name) {
    intern_release(&store->names, (struct interned *)(name - offsetof(struct interned, bytes)));
}

static void release_frames(struct trace_store *store, const struct interned *stack) {
    ARRAY_FOREACH (frame, (const struct trace_frame *)stack->bytes,
                   stack->size / sizeof(struct trace_frame)) {
        release_name(store, frame->function);
        release_name(store, frame->library);
    }
}

static struct interned *acquire_stack(struct trace_store *store,
                                      const struct symbolized_frame *frames, size_t n_frames) {
    store->scratch.length = 0;
    ARRAY_FOREACH (frame, frames, n_frames) {
        struct trace_frame kept = {acquire_name(store, frame->function),
                                   acquire_name(store, frame->library), frame->is_kernel};
        buffer_add(&store->scratch, &kept, sizeof(kept));
    }
    struct interned *stack =
        intern_acquire(&store->stacks, buffer_text(&store->scratch), store->scratch.length);
    if (stack->n_references > 1)
        release_frames(store, stack);
    return stack;
}

static void drop_oldest(struct trace_store *store) {
    struct retained_event *event = store->oldest;
    store->oldest = event->next;
    if (!store->oldest)
        store->newest = NULL;
    if (event->stack && event->stack->n_references == 1)
        release_frames(store, event->stack);
    if (event->stack)
        intern_release(&store->stacks, event->stack);
    intern_release(&store->names, event->cgroup);
    store->event_bytes -= bytes_of(event);
    free(event);
}

void trace_store_deinit(struct trace_store *store) {
    while (store->oldest)
        drop_oldest(store);
    buffer_deinit(&store->losses);
    buffer_deinit(&store->scratch);
    intern_pool_deinit(&store->names);
    intern_pool_deinit(&store->stacks);
    retained_pods_deinit(&store->pods);
}

static struct window_loss *losses_of(const struct trace_store *store, size_t *count) {
    *count = store->losses.length / sizeof(struct window_loss);
    return (struct window_loss *)store->losses.data;
}

static void drop_before(struct trace_store *store, uint64_t window) {
    if (window <= store->first)
        return;
    store->first = window;
    store->n_evicted = 0;
    while (store->oldest && window_of(store->oldest) < window)
        drop_oldest(store);

    size_t count, n_old = 0;
    struct window_loss *losses = losses_of(store, &count);
    while (n_old < count && losses[n_old].window < window)
        n_old++;
    if (n_old > 0)
        memmove(losses, losses + n_old, store->losses.length -= n_old * sizeof(*losses));
}

static void make_room(struct trace_store *store) {
    while (store->oldest && trace_store_bytes(store) > store->profile.max_bytes) {
        uint64_t window = window_of(store->oldest);
        drop_before(store, window);
        drop_oldest(store);
        store->n_evicted++;
        store->n_lost += window >= store->until;
    }
}

void trace_store_add(struct trace_store *store, const struct record_trace *trace,
                     const struct record_stack *record, const struct symbolized_frame *frames,
                     size_t n_frames, bool is_cut) {
    const char *cgroup = (const char *)(record->frames + record->n_frames);
    struct retained_event *event = xcalloc(1, sizeof(*event) + trace->n_text_bytes);
    memcpy(event->texts, trace->texts, trace->n_text_bytes);
    event->cgroup = intern_acquire(&store->names, cgroup, strlen(cgroup) + 1);
    event->stack = trace->details.has_stack ? acquire_stack(store, frames, n_frames) : NULL;
    event->container = record->container;
    event->shown = (struct trace_event){
        .id = trace->details.id,
        .time_ns = record->time_ns,
        .duration_ns = record->weight,
        .pid = trace->details.pid,
        .tid = record->tid,
        .cpu = record->cpu,
        .is_span = store->profile.trace_kind == TRACE_OF_SPANS,
        .is_cut = event->stack && is_cut,
        .n_frames = event->stack ? (uint32_t)n_frames : 0,
        .frames = event->stack ? (const void *)event->stack->bytes : NULL,
        .cgroup = event->cgroup->bytes,
        .name = event->texts,
        .fields_end = event->texts + trace->n_text_bytes,
    };
    memcpy(event->shown.comm, record->comm, sizeof(event->shown.comm) - 1);
    if (record->container)
        retained_pods_note_sample(&store->pods, record->container, window_of(event));

    *(store->newest ? &store->newest->next : &store->oldest) = event;
    store->newest = event;
    store->event_bytes += bytes_of(event);
    make_room(store);
}

void trace_store_add_loss(struct trace_store *store, uint64_t time_ns, uint64_t count) {
    size_t n_losses;
    struct window_loss *losses = losses_of(store, &n_losses);
    struct window_loss loss = {MAX(time_ns / PROFILING_WINDOW_NS, store->first), count};
    if (n_losses > 0 && losses[n_losses - 1].window >= loss.window)
        losses[n_losses - 1].count += count;
    else
        buffer_add(&store->losses, &loss, sizeof(loss));
}

void trace_store_complete(struct trace_store *store, struct profiling_range range) {
    uint64_t n_retained = howmany(store->profile.retain_ns, PROFILING_WINDOW_NS);
    uint64_t since = store->profile.since_ns / PROFILING_WINDOW_NS;
    if (store->until == 0)
        drop_before(store, range.from);
    drop_before(store, MAX(MIN(since, range.until), range.until - MIN(range.until, n_retained)));
    store->until = range.until;
    make_room(store);
    retained_pods_drop_before(&store->pods, store->first);
}

struct profiling_response trace_store_coverage(const struct trace_store *store,
                                               struct profiling_range range) {
    range = (struct profiling_range){MAX(range.from, store->first), MIN(range.until, store->until)};
    if (range.from >= range.until)
        return (struct profiling_response){0};

    struct profiling_response coverage = {.range = range, .n_windows = range.until - range.from};
    size_t n_losses;
    const struct window_loss *losses = losses_of(store, &n_losses);
    coverage.n_lost = range.from == store->first ? store->n_evicted : 0;
    ARRAY_FOREACH (loss, losses, n_losses)
        if (loss->window >= range.from && loss->window < range.until)
            coverage.n_lost += loss->count;
    return coverage;
}

/* `filter` is "NAME=GLOB". */
static bool has_field(const struct trace_event *event, const char *filter) {
    size_t length = strcspn(filter, "=");
    for (struct trace_field field = {0}; filter[length] && trace_event_next_field(event, &field);)
        if (strlen(field.name) == length && memcmp(field.name, filter, length) == 0)
            return request_filter_glob(filter + length + 1, field.value);
    return false;
}

bool trace_event_matches(const struct trace_event *event, const struct trace_query *query) {
    ARRAY_FOREACH (filter, query->fields, ARRAY_SIZE(query->fields))
        if (**filter && !has_field(event, *filter))
            return false;
    if (event->time_ns < query->from_ns || (query->until_ns && event->time_ns >= query->until_ns))
        return false;
    return request_filter_glob(query->event, event->name) &&
           (!query->id || event->id == query->id) && event->duration_ns >= query->min_duration_ns &&
           (!query->max_duration_ns || event->duration_ns <= query->max_duration_ns);
}

void trace_store_export(const struct trace_store *store, struct profiling_range range,
                        const struct profiling_request *request, struct trace_events *events) {
    for (const struct retained_event *event = store->oldest; event; event = event->next) {
        const struct trace_event *shown = &event->shown;
        const struct retained_pod *pod = retained_pods_find(&store->pods, event->container);
        if (window_of(event) < range.from || window_of(event) >= range.until ||
            !trace_event_matches(shown, &request->trace) ||
            !request_filter_thread(request, shown->tid, shown->cpu) ||
            !request_filter_process(request, shown->pid, shown->comm, shown->cgroup, pod))
            continue;
        struct trace_event *copy = ARRAY_APPEND(events->items, events->count);
        *copy = *shown;
        copy->namespace = pod ? pod->namespace : NULL;
        copy->pod = pod ? pod->name : NULL;
    }
}
