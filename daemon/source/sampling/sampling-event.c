#include "source/sampling/sampling-event.h"

#include "common/idmap.h"
#include "common/units.h"
#include "kernel/guest-exclusion.h"
#include "source/sampling/stack-copies.h"

/* An event whose time_enabled stands still for at least this long has lost its CPU. */
#define MIN_CHECK_NS NS_PER_MS

static void set_common_attr(struct perf_event_attr *attr, size_t ring_bytes) {
    attr->disabled = true;
    attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    /* Give every record a timestamp, on a clock that all CPUs share. */
    attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr->sample_id_all = true;
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
    attr->watermark = true;
    attr->wakeup_watermark = stack_copies_wakeup_bytes(attr, ring_bytes);
}

static void sampling_event_unref(struct sampling_event *event, struct fd_budget *fd_budget,
                                 bool may_block) {
    if (--event->n_references > 0)
        return;
    perf_ring_unmap(&event->ring);
    (may_block ? fd_budget_close_now : fd_budget_close_later)(fd_budget, event->fd);
    free(event);
}

static uint64_t key_of(const struct sampling_event_request *request) {
    struct perf_event_attr attr = request->attr;
    /* A probe's config1 is a pointer, which differs from plan to plan. Hash the CPU in its
     * place. */
    attr.config1 = request->cpu;
    return hash_text(hash_bytes(request->identity, &attr, sizeof(attr)),
                     request->filter ? request->filter : "");
}

int sampling_events_add(struct sampling_events *events, const struct sampling_events *running,
                        struct sampling_event_request request,
                        const struct source_context *context) {
    const struct kernel *kernel = context->kernel;
    set_common_attr(&request.attr, request.ring_bytes);
    uint64_t key = key_of(&request);
    ARRAY_FOREACH (item, running->items, running->count)
        if ((*item)->key == key && (*item)->is_reusable) {
            (*item)->n_references++;
            *ARRAY_APPEND(events->items, events->count) = *item;
            return 0;
        }

    if (!fd_budget_has_room(context->fd_budget, 1))
        return -EMFILE;
    bool wants_guests = !request.attr.exclude_guest;
    int fd = perf_open_or_exclude_guests(kernel, &request.attr, PERF_TARGET_CPU(request.cpu), -1);
    /* A kernel without CONFIG_CGROUP_PERF refuses PERF_SAMPLE_CGROUP. */
    if (fd == -EINVAL && request.attr.sample_type & PERF_SAMPLE_CGROUP) {
        request.attr.sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
        fd = perf_open_or_exclude_guests(kernel, &request.attr, PERF_TARGET_CPU(request.cpu), -1);
    }
    if (fd < 0)
        return fd;
    fd_budget_note_open(context->fd_budget);

    struct sampling_event *event = xcalloc(1, sizeof(*event));
    *event = (struct sampling_event){
        1, key, fd, .format = {request.attr.sample_type, request.attr.sample_period, request.cpu}};
    event->needs_no_wakeup = event_is_clock(&request.attr) &&
                             stack_copies_fit_two_windows(&request.attr, request.ring_bytes);
    event->was_refused_guests = wants_guests && request.attr.exclude_guest;
    *ARRAY_APPEND(events->items, events->count) = event;
    if (request.filter && kernel->perf_set_filter(kernel, fd, request.filter) < 0)
        return SAMPLING_BAD_FILTER;
    return perf_ring_map(&event->ring, kernel, fd, request.ring_bytes) < 0 ? SAMPLING_MMAP_FAILED
                                                                           : 1;
}

void sampling_event_explain_mmap(struct failure *failure) {
    failure_set(failure, FAILURE_PERMISSION, "its ring buffers cannot be locked in memory");
    failure_add_remedy(failure, "Grant CAP_IPC_LOCK, or raise kernel.perf_event_mlock_kb");
}

void sampling_events_deinit(struct sampling_events *events, struct fd_budget *fd_budget,
                            bool may_block) {
    ARRAY_FOREACH (event, events->items, events->count)
        sampling_event_unref(*event, fd_budget, may_block);
    free(events->items);
    *events = (struct sampling_events){0};
}

bool sampling_events_contain(const struct sampling_events *events,
                             const struct sampling_event *event) {
    ARRAY_FOREACH (item, events->items, events->count)
        if (*item == event)
            return true;
    return false;
}

void sampling_event_enable(struct sampling_event *event, const struct kernel *kernel) {
    if (event->is_enabled)
        return;
    event->is_enabled = true;
    event->is_dead = kernel->perf_enable(kernel, event->fd) < 0;
    event->read_ns = kernel->now_ns(kernel, CLOCK_MONOTONIC);
}

void sampling_event_disable(struct sampling_event *event, const struct kernel *kernel) {
    (void)kernel->perf_disable(kernel, event->fd);
}

uint64_t sampling_event_read_times(struct sampling_event *event, const struct kernel *kernel) {
    struct {
        uint64_t value, enabled_ns, running_ns;
    } now;
    uint64_t elapsed_ns = kernel->now_ns(kernel, CLOCK_MONOTONIC) - event->read_ns;
    ssize_t size = kernel->perf_read(kernel, event->fd, &now, sizeof(now));
    event->read_ns = kernel->now_ns(kernel, CLOCK_MONOTONIC);
    /* A pinned event that has lost its counter reads 0 bytes until it is enabled again. */
    if (size != sizeof(now)) {
        event->starved_ns += elapsed_ns;
        (void)kernel->perf_enable(kernel, event->fd);
        return 0;
    }

    uint64_t running_ns = now.running_ns - event->running_ns;
    if (now.enabled_ns == event->enabled_ns && elapsed_ns >= MIN_CHECK_NS)
        event->is_dead = true;
    event->starved_ns = running_ns > 0 || event->is_dead ? 0 : event->starved_ns + elapsed_ns;
    event->count = now.value;
    event->enabled_ns = now.enabled_ns;
    event->running_ns = now.running_ns;
    return running_ns;
}
