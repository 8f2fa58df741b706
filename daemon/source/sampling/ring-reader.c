#include "source/sampling/ring-reader.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "source/sampling/sideband.h"
#include "source/sampling/stack-builder.h"
#include "source/sampling/trace-samples.h"
#include "source/sampling/user-stack.h"

/* A window is closed this long after its end, so that its last records have been written. */
#define GRACE_NS (5 * NS_PER_MS)
#define REFRESH_NS NS_PER_SECOND

/* A perf record or an off-CPU sample, queued to be sorted by time. */
struct queued_record {
    uint64_t time_ns;
    uint64_t position;                     /* in the ring, or an index of offcpu.samples */
    const struct sampling_event *event;    /* NULL for an off-CPU sample */
    const struct session_profile *profile; /* NULL for a sideband record */
    bool is_part;                          /* `position` is an index of offcpu.parts */
};

/* Whether the thread is using its session's rings and BPF programs. It holds them only for steps
 * that cannot block. If the main loop stops the reader while they are free, it closes them itself,
 * and otherwise the thread does when it lets them go. So neither waits for the other. */
enum ring_access {
    RINGS_FREE,
    RINGS_HELD,
    RINGS_CLOSED,
};

struct ring_reader {
    const struct kernel *kernel;
    pthread_t thread;

    /* The main loop and the thread share these. */
    _Atomic int *next_profiler_fd;
    _Atomic(struct sampling_session *) next_session;
    _Atomic(enum ring_access) access;
    struct sampling_session *session; /* the thread changes it only while it holds the rings */
    atomic_bool must_scan;
    _Atomic uint64_t last_sent_ns;
    int wake_fd;

    /* Only the thread uses the rest. */
    uint64_t window; /* the first one that send_mark() has not closed */
    uint64_t refreshed_ns;
    struct buffer queue, tails, pollfds;
    struct offcpu_sums offcpu;
    struct stack_builder builder;
    struct profiler_socket profiler;
    size_t n_spare_bytes; /* how much of `spare` this round has used. It may hold a copied stack. */
    uint64_t spare[PERF_RING_MAX_RECORD / sizeof(uint64_t)];
};

/* Where a ring's tail moves to once the queue has been processed. */
struct ring_tail {
    struct sampling_event *event;
    uint64_t position;
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define BUFFER_FOREACH(type, item, buffer)                                                         \
    ARRAY_FOREACH (item, (type *)(buffer)->data, (buffer)->length / sizeof(type))
/* NOLINTEND(bugprone-macro-parentheses) */

static uint64_t monotonic_ns(const struct ring_reader *reader) {
    return reader->kernel->now_ns(reader->kernel, CLOCK_MONOTONIC);
}

/* Returns false once the reader has been stopped. */
static bool hold_rings(struct ring_reader *reader) {
    return atomic_compare_exchange_strong(&reader->access, &(enum ring_access){RINGS_FREE},
                                          RINGS_HELD);
}

static void let_rings_go(struct ring_reader *reader) {
    if (!atomic_compare_exchange_strong(&reader->access, &(enum ring_access){RINGS_HELD},
                                        RINGS_FREE))
        sampling_session_close(reader->session);
}

/* Queues the records from before the start of this round, and leaves later ones in the ring. A
 * sample needs the mmap record of its address, which may be in another CPU's ring. That record was
 * written before the sample, so this round sees it too. */
static void queue_ring(struct ring_reader *reader, struct sampling_event *event,
                       const struct session_profile *profile) {
    uint64_t position = perf_ring_tail(&event->ring), head = perf_ring_head(&event->ring);
    /* A nearly full sideband ring may have dropped records: the kernel writes PERF_RECORD_LOST only
     * together with the next record that fits. */
    if (!profile && head - position > PERF_RING_BYTES - 2 * PATH_MAX)
        reader->builder.needs_proc_scan = true;
    while (position < head) {
        const struct perf_event_header *record =
            perf_ring_record(&event->ring, position, reader->spare);
        struct queued_record queued = {perf_record_time_ns(record, event->format.sample_type),
                                       position, event, profile};
        if (queued.time_ns >= reader->builder.now_ns)
            break;
        buffer_add(&reader->queue, &queued, sizeof(queued));
        position += record->size;
    }
    buffer_add(&reader->tails, &(struct ring_tail){event, position}, sizeof(struct ring_tail));
}

/* Returns how many off-CPU periods were lost. */
static uint64_t queue_offcpu(struct ring_reader *reader, const struct session_profile *profile,
                             uint64_t until) {
    size_t index = reader->offcpu.samples.length / sizeof(struct offcpu_sample);
    size_t part_index = reader->offcpu.parts.length / sizeof(struct offcpu_part);
    uint64_t n_lost = offcpu_drain(profile->offcpu, until, &reader->offcpu);
    for (; part_index < reader->offcpu.parts.length / sizeof(struct offcpu_part); part_index++) {
        const struct offcpu_part *part =
            (struct offcpu_part *)reader->offcpu.parts.data + part_index;
        buffer_add(&reader->queue,
                   &(struct queued_record){part->time_ns, part_index, NULL, profile, true},
                   sizeof(struct queued_record));
    }
    for (; index < reader->offcpu.samples.length / sizeof(struct offcpu_sample); index++) {
        const struct offcpu_sample *sample =
            (struct offcpu_sample *)reader->offcpu.samples.data + index;
        buffer_add(&reader->queue, &(struct queued_record){sample->time_ns, index, NULL, profile},
                   sizeof(struct queued_record));
    }
    return n_lost;
}

static int compare_times(const void *left, const void *right) {
    const struct queued_record *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void process_part(struct ring_reader *reader, const struct queued_record *queued) {
    const struct offcpu_part *part =
        (struct offcpu_part *)reader->offcpu.parts.data + queued->position;
    if (!hold_rings(reader))
        return;
    size_t size =
        offcpu_read_copy(queued->profile->offcpu, part, reader->spare, sizeof(reader->spare));
    let_rings_go(reader);
    stack_builder_add_offcpu_part(&reader->builder, queued->profile, part,
                                  size > 0 ? (void *)reader->spare : NULL, &reader->offcpu);
    reader->n_spare_bytes = MAX(reader->n_spare_bytes, size);
}

/* A record is copied out of its ring first, because adding it can block. */
static void process(struct ring_reader *reader, const struct queued_record *queued) {
    if (!hold_rings(reader))
        return;
    struct sample_format format = {0};
    size_t size = 0;
    if (queued->event) {
        const struct perf_event_header *record =
            perf_ring_record(&queued->event->ring, queued->position, reader->spare);
        format = queued->event->format;
        size = user_stack_copy_record(reader->spare, record, format.sample_type);
    }
    let_rings_go(reader);

    const struct offcpu_sample *samples = (void *)reader->offcpu.samples.data;
    if (!queued->event)
        stack_builder_add_offcpu(&reader->builder, queued->profile, &samples[queued->position],
                                 &reader->offcpu);
    else if (queued->profile && queued->profile->record.trace_kind)
        trace_samples_add(&reader->builder, queued->profile, format, (void *)reader->spare);
    else if (queued->profile)
        stack_builder_add_record(&reader->builder, queued->profile, format, (void *)reader->spare);
    else
        sideband_apply(&reader->builder, (void *)reader->spare);
    reader->n_spare_bytes = MAX(reader->n_spare_bytes, size);
}

/* Processes the records of all rings in time order, and the off-CPU samples of the windows before
 * `until`. */
static void drain(struct ring_reader *reader, uint64_t until) {
    const struct sampling_session *session = reader->session;
    uint64_t n_lost[PROFILING_MAX_PROFILES] = {0};
    if (!hold_rings(reader))
        return;
    reader->queue.length = reader->tails.length = 0;
    reader->offcpu.samples.length = reader->offcpu.threads.length = reader->offcpu.parts.length = 0;
    ARRAY_FOREACH (event, session->sideband.items, session->sideband.count)
        queue_ring(reader, *event, NULL);
    ARRAY_FOREACH (profile, session->profiles, session->n_profiles) {
        ARRAY_FOREACH (event, profile->events.items, profile->events.count)
            queue_ring(reader, *event, profile);
        if (profile->offcpu && until > reader->window)
            n_lost[profile - session->profiles] = queue_offcpu(reader, profile, until);
    }
    let_rings_go(reader);

    for (size_t i = 0; i < session->n_profiles; i++)
        if (n_lost[i] > 0)
            stack_builder_add_loss(&reader->builder, &session->profiles[i], n_lost[i],
                                   until * PROFILING_WINDOW_NS - 1);
    ARRAY_FOREACH (profile, session->profiles, session->n_profiles)
        trace_samples_add_losses(&reader->builder, profile,
                                 until > reader->window ? until * PROFILING_WINDOW_NS - 1
                                                        : reader->builder.now_ns);
    if (reader->queue.length > 0)
        qsort(reader->queue.data, reader->queue.length / sizeof(struct queued_record),
              sizeof(struct queued_record), compare_times);
    BUFFER_FOREACH (struct queued_record, queued, &reader->queue)
        (queued->is_part ? process_part : process)(reader, queued);
    explicit_bzero(reader->spare, reader->n_spare_bytes);
    reader->n_spare_bytes = 0;

    if (!hold_rings(reader))
        return;
    BUFFER_FOREACH (struct ring_tail, tail, &reader->tails)
        perf_ring_release(&tail->event->ring, tail->position);
    ARRAY_FOREACH (profile, session->profiles, session->n_profiles)
        if (profile->offcpu)
            offcpu_release_copies(profile->offcpu);
    let_rings_go(reader);
}

/* Tells the profiler which profiles exist, and that the windows before `until` are complete. */
static void send_mark(struct ring_reader *reader, uint64_t until) {
    const struct sampling_session *session = reader->session;
    struct record_mark *mark =
        profiler_socket_add(&reader->profiler, RECORD_MARK,
                            sizeof(*mark) + session->n_profiles * sizeof(mark->profiles[0]));
    mark->from = reader->window;
    mark->until = reader->window = until;
    for (size_t i = 0; i < session->n_profiles; i++)
        mark->profiles[i] = session->profiles[i].record;
    profiler_socket_flush(&reader->profiler, NULL, 0);
    if (reader->profiler.fd >= 0)
        reader->last_sent_ns = monotonic_ns(reader);
}

/* Reads what the profiler reports about the stacks that it retains. The profiler is not trusted, so
 * only a few packets are read each time, and any fds in them are dropped. */
static void read_retention(struct ring_reader *reader) {
    struct profiling_retention reports[PROFILING_MAX_PROFILES];
    for (unsigned i = 0; i < 4; i++) {
        ssize_t size = recv(reader->profiler.fd, reports, sizeof(reports), MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            closep(&reader->profiler.fd);
        if (size <= 0)
            return;
        ARRAY_FOREACH (report, reports, (size_t)size / sizeof(reports[0])) {
            const struct session_profile *profile =
                sampling_session_find_profile(reader->session, report->profile);
            if (!profile)
                continue;
            profile->stats->bytes = report->bytes;
            profile->stats->retained_ns = report->retained_ns;
            profile->stats->n_lost += report->n_lost;
            profile->stats->n_truncated += report->n_truncated;
            profile->stats->n_frames += report->n_frames;
            profile->stats->n_unnamed_frames += report->n_unnamed_frames;
        }
    }
}

static bool has_open_profile(const struct sampling_session *session) {
    ARRAY_FOREACH (profile, session->profiles, session->n_profiles)
        if (profile->is_open)
            return true;
    return false;
}

static void refresh_tables(struct ring_reader *reader) {
    struct stack_builder *builder = &reader->builder;
    if (!has_open_profile(reader->session)) {
        task_table_deinit(&builder->tasks);
    } else {
        if (builder->needs_proc_scan)
            task_table_scan_proc(&builder->tasks, monotonic_ns(reader));
        builder->needs_proc_scan = false;
        symbol_files_update_kallsyms(&builder->files);
    }
    uint64_t n_dropped = stack_builder_expire(builder);
    ARRAY_FOREACH (profile, reader->session->profiles, reader->session->n_profiles)
        if (profile->is_open)
            profile->stats->n_dropped_entries += n_dropped;
    reader->refreshed_ns = builder->now_ns;
}

/* What does not fill a packet waits for the next mark, before which no request could see it. */
static void run_round(struct ring_reader *reader) {
    struct stack_builder *builder = &reader->builder;
    builder->now_ns = monotonic_ns(reader);
    builder->cgroup_root = reader->session->cgroup_root;
    uint64_t until = MAX(reader->window, (builder->now_ns - GRACE_NS) / PROFILING_WINDOW_NS);

    if (reader->refreshed_ns == 0)
        refresh_tables(reader);
    drain(reader, until);
    if (until > reader->window) {
        sampled_pods_send(&builder->pods, &reader->profiler, builder->now_ns);
        send_mark(reader, until);
    }
    if (builder->needs_proc_scan || reader->refreshed_ns + REFRESH_NS <= builder->now_ns)
        refresh_tables(reader);
}

static void request_proc_scan(struct ring_reader *reader) {
    reader->builder.needs_proc_scan = true;
    reader->refreshed_ns = 0;
}

static bool copies_stacks(const struct sampling_session *session) {
    ARRAY_FOREACH (profile, session->profiles, session->n_profiles)
        if (profile->record.copies_stacks)
            return true;
    return false;
}

static bool annotates(const struct sampling_session *session) {
    ARRAY_FOREACH (profile, session->profiles, session->n_profiles)
        if (profile->record.annotates)
            return true;
    return false;
}

/* When a file arrives, the profiler reads its unwind table and keeps it for annotations, but only
 * if a profile needs that then. */
static void send_files_again(struct ring_reader *reader) {
    task_table_deinit(&reader->builder.tasks);
    symbol_files_forget_all(&reader->builder.files);
    request_proc_scan(reader);
}

/* Switches to a new session or a new profiler, if the main loop has provided one. A new profiler
 * knows no file yet, so the tables start empty. */
static void take_updates(struct ring_reader *reader) {
    bool has_session = reader->next_session;
    if (has_session && reader->session && reader->profiler.fd >= 0)
        run_round(reader);
    if (!hold_rings(reader))
        return;
    struct sampling_session *session =
        has_session ? atomic_exchange(&reader->next_session, NULL) : NULL;
    bool needs_files = session && reader->session &&
                       ((copies_stacks(session) && !copies_stacks(reader->session)) ||
                        (annotates(session) && !annotates(reader->session)));
    if (session) {
        sampling_session_unref(reader->session);
        reader->session = session;
        if (atomic_exchange(&reader->must_scan, false))
            request_proc_scan(reader);
    }
    int fd = reader->session ? atomic_exchange(reader->next_profiler_fd, -1) : -1;
    let_rings_go(reader);

    if (fd >= 0) {
        closep(&reader->profiler.fd);
        reader->profiler.fd = fd;
        stack_builder_deinit(&reader->builder);
        request_proc_scan(reader);
    } else if (needs_files) {
        send_files_again(reader);
    }
    if (session || fd >= 0)
        send_mark(reader, reader->window);
}

static void add_pollfds(struct ring_reader *reader, const struct sampling_events *events) {
    ARRAY_FOREACH (event, events->items, events->count)
        if (!(*event)->needs_no_wakeup)
            buffer_add(&reader->pollfds, &(struct pollfd){(*event)->fd, POLLIN},
                       sizeof(struct pollfd));
}

/* Waits until the window ends, a ring reaches its watermark or the main loop has an update. While
 * there is no profiler, the rings are not read and simply fill up. Returns false if the thread must
 * stop. */
static bool wait_for_work(struct ring_reader *reader) {
    const struct pollfd own[] = {{reader->profiler.stop_fd, POLLIN}, {reader->wake_fd, POLLIN}};
    reader->pollfds.length = 0;
    buffer_add(&reader->pollfds, own, sizeof(own));
    if (!hold_rings(reader))
        return false;
    if (reader->session && reader->profiler.fd >= 0) {
        add_pollfds(reader, &reader->session->sideband);
        ARRAY_FOREACH (profile, reader->session->profiles, reader->session->n_profiles)
            add_pollfds(reader, &profile->events);
    }
    let_rings_go(reader);

    uint64_t now_ns = monotonic_ns(reader) - GRACE_NS;
    uint64_t left_ns = PROFILING_WINDOW_NS - now_ns % PROFILING_WINDOW_NS;
    if (reader->profiler.fd >= 0 && now_ns / PROFILING_WINDOW_NS > reader->window)
        left_ns = 0;
    struct pollfd *fds = (void *)reader->pollfds.data;
    (void)reader->kernel->poll_fds(reader->kernel, fds, reader->pollfds.length / sizeof(*fds),
                                   (int)howmany(left_ns, NS_PER_MS));
    if (fds[1].revents)
        (void)eventfd_read(reader->wake_fd, &(eventfd_t){0});
    return !fds[0].revents;
}

static void *run(void *userdata) {
    struct ring_reader *reader = userdata;
    pthread_setname_np(pthread_self(), "pmud-rings");
    while (wait_for_work(reader)) {
        if (reader->profiler.fd >= 0)
            read_retention(reader);
        take_updates(reader);
        if (reader->profiler.fd >= 0)
            run_round(reader);
    }

    stack_builder_deinit(&reader->builder);
    process_tree_deinit(&reader->builder.profiled);
    struct buffer *buffers[] = {&reader->queue,          &reader->offcpu.samples,
                                &reader->offcpu.threads, &reader->offcpu.parts,
                                &reader->tails,          &reader->pollfds};
    ARRAY_FOREACH (buffer, buffers, ARRAY_SIZE(buffers))
        buffer_deinit(*buffer);
    closep(&reader->profiler.fd);
    return NULL;
}

static void release(struct ring_reader *reader) {
    sampling_session_unref(reader->session);
    closep(&reader->profiler.stop_fd);
    closep(&reader->wake_fd);
    free(reader);
}

int ring_reader_new(struct source_context *context, struct ring_reader **result) {
    struct ring_reader *reader = xcalloc(1, sizeof(*reader));
    reader->kernel = reader->profiler.kernel = context->kernel;
    reader->next_profiler_fd = &context->profiler_fd;
    reader->last_sent_ns = monotonic_ns(reader);
    reader->window = reader->last_sent_ns / PROFILING_WINDOW_NS;
    reader->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    reader->profiler.stop_fd = eventfd(0, EFD_CLOEXEC);
    reader->profiler.fd = -1;
    stack_builder_init(&reader->builder, reader->kernel, &reader->profiler);
    process_tree_init(&reader->builder.profiled, context->profiled);

    int code = reader->wake_fd < 0 || reader->profiler.stop_fd < 0
                   ? EMFILE
                   : pthread_create(&reader->thread, NULL, run, reader);
    if (code == 0)
        *result = reader;
    else
        release(reader);
    return -code;
}

void ring_reader_stop(struct ring_reader *reader) {
    if (atomic_exchange(&reader->access, RINGS_CLOSED) == RINGS_FREE)
        sampling_session_close(reader->session);
    sampling_session_unref(atomic_exchange(&reader->next_session, NULL));
    (void)eventfd_write(reader->profiler.stop_fd, 1);
}

bool ring_reader_join(struct ring_reader *reader, uint64_t timeout_ns) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    uint64_t at_ns = timespec_ns(deadline) + timeout_ns;
    deadline = (struct timespec){(time_t)(at_ns / NS_PER_SECOND), (long)(at_ns % NS_PER_SECOND)};
    if ((timeout_ns > 0 ? pthread_timedjoin_np(reader->thread, NULL, &deadline)
                        : pthread_tryjoin_np(reader->thread, NULL)) != 0)
        return false;
    release(reader);
    return true;
}

void ring_reader_set_session(struct ring_reader *reader, struct sampling_session *session) {
    if (session->has_new_sideband)
        reader->must_scan = true;
    sampling_session_unref(atomic_exchange(&reader->next_session, sampling_session_ref(session)));
    (void)eventfd_write(reader->wake_fd, 1);
}

uint64_t ring_reader_last_sent_ns(const struct ring_reader *reader) {
    return reader->last_sent_ns;
}
