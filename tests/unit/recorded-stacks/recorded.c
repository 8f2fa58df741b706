#include "recorded.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "ipc/packet.h"
#include "profiler/request.h"

static void *serve(void *context) {
    struct recorded *recorded = context;
    for (;;) {
        CLEANUP(profiling_close_fds) int fds[PROFILING_MAX_FDS];
        CLEANUP(buffer_deinit) struct buffer body = {0};
        struct profiling_request request;
        (void)poll(&(struct pollfd){recorded->sockets[1], POLLIN}, 1, -1);
        if (profiling_receive(recorded->sockets[1], &request, sizeof(request), fds) < 0)
            return NULL;
        pthread_mutex_lock(&recorded->busy);
        struct profiling_response response = request_answer(&recorded->ingest, &request, &body);
        pthread_mutex_unlock(&recorded->busy);
        AUTO_CLOSE int fd = memfd_create("body", MFD_CLOEXEC);
        if (write(fd, buffer_text(&body), body.length) == (ssize_t)body.length)
            (void)packet_send(fds[0], &response, sizeof(response), &fd, 1, 0);
    }
}

void recorded_begin_run(struct recorded *recorded) {
    json_auto_t *description = json_object();
    recording_writer_begin_run(
        recorded->writer, recorded->ingest.until * PROFILING_WINDOW_NS + OFFSET_NS, description);
    stacks_block_kind.free_state(recorded->state);
    recorded->state = stacks_block_kind.new_state();
}

struct recorded *recorded_start(void) {
    struct recorded *recorded = xcalloc(1, sizeof(*recorded));
    struct ingest *ingest = &recorded->ingest;
    struct record_profile profile = {.retain_ns = 600 * NS_PER_SECOND, .max_bytes = 1 << 30};
    struct record_profile *cpu = &ingest->stores[ingest->n_stores++].profile;
    struct record_profile *offcpu = &ingest->stores[ingest->n_stores++].profile;
    struct record_profile *slow = &ingest->traces.stores[ingest->traces.count++].profile;
    *cpu = *offcpu = *slow = profile;
    strcpy(cpu->name, "cpu");
    strcpy(cpu->event, "cpu-clock");
    cpu->unit = PROFILING_NANOSECONDS;
    cpu->period = 1000;
    strcpy(offcpu->name, "offcpu");
    strcpy(offcpu->event, "off-cpu");
    offcpu->unit = PROFILING_BLOCKED;
    strcpy(slow->name, "slow");
    strcpy(slow->event, "fsync");
    slow->trace_kind = TRACE_OF_SPANS;
    slow->trace_names = (struct trace_names){"fsync\n", "fd fd\nfd_path fd:path\n"};
    ingest->until = FIRST_WINDOW;
    pthread_mutex_init(&recorded->busy, NULL);
    recorded_sample(recorded, 0);

    struct error error;
    recorded->folder_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cr_assert_eq(recording_writer_open(recorded->folder_fd, &recorded->writer, &error), 0, "%s",
                 error.message);
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, recorded->sockets), 0);
    cr_assert_eq(pthread_create(&recorded->thread, NULL, serve, recorded), 0);
    recorded_begin_run(recorded);
    return recorded;
}

void recorded_stop(struct recorded *recorded) {
    close(recorded->sockets[0]);
    pthread_join(recorded->thread, NULL);
    close(recorded->sockets[1]);
    stacks_block_kind.free_state(recorded->state);
    recording_writer_close(recorded->writer);
    close(recorded->folder_fd);
    ingest_deinit(&recorded->ingest);
    free(recorded);
}

static unsigned draw(struct recorded *recorded, unsigned count) {
    return (unsigned)rand_r(&recorded->seed) % count;
}

static size_t draw_frames(struct recorded *recorded, struct symbolized_frame *frames) {
    static const struct symbolized_frame known[] = {
        {"schedule", "[kernel]", .is_kernel = true},
        {"work", "/bin/app", .build_id = "abcd", .position = {{4096, 8192}, 4100}, .code = {7}},
        {NULL, "/lib/stripped.so", .build_id = "1234", .position = {{4096, 8192}, 5000}},
        {NULL, "[jit]", .unnamed_jit = {9, 0x7f1234567890}},
        {"odd;\x1b\xff<name>", "/bin/app"},
    };
    size_t count = draw(recorded, 5);
    ARRAY_FOREACH (frame, frames, count) {
        *frame = known[draw(recorded, ARRAY_SIZE(known))];
        frame->position.offset += frame->build_id ? draw(recorded, 3) : 0;
    }
    return count;
}

static void add_event(struct recorded *recorded, struct record_stack *record,
                      const struct symbolized_frame *frames, size_t n_frames) {
    _Alignas(uint64_t) char room[sizeof(struct record_trace) + 64] = {0};
    struct record_trace *trace = (void *)room;
    unsigned fd = draw(recorded, 3);
    trace->details = (struct trace_details){record->time_ns, record->pid, draw(recorded, 4) > 0};
    trace->n_text_bytes = 1 + (size_t)snprintf(trace->texts, 64, "fsync%cnfd%c%u%ctfd_path%c/a\n%u",
                                               0, 0, fd, 0, 0, fd);
    trace_store_add(&recorded->ingest.traces.stores[0], trace, record, frames, n_frames,
                    draw(recorded, 2));
}

static void name_pods(struct ingest *ingest) {
    _Alignas(uint64_t) char room[sizeof(struct record_pod) + 16] = {0};
    struct record_pod *pod = (void *)room;
    pod->cgroup_id = 1;
    memcpy(pod->names, "shop\0web", sizeof("shop\0web"));
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        retained_pods_name(&store->pods, pod);
    retained_pods_name(&ingest->traces.stores[0].pods, pod);
}

static void add_stack(struct recorded *recorded, uint64_t time_ns, unsigned turn) {
    _Alignas(uint64_t) char room[sizeof(struct record_stack) + 8] = {0};
    struct record_stack *record = (void *)room;
    struct symbolized_frame frames[4];
    size_t n_frames = draw_frames(recorded, frames);
    uint32_t process = draw(recorded, 3);
    *record = (struct record_stack){.time_ns = time_ns,
                                    .count = 1,
                                    .weight = 1000 + 777 * draw(recorded, 3),
                                    .container = process == 1,
                                    .pid = 100 * process,
                                    .tid = 100 * process + draw(recorded, 2),
                                    .cpu = (uint16_t)(turn == 1 ? 0 : draw(recorded, 4))};
    char *cgroup = (char *)record->frames;
    (void)snprintf(record->comm, sizeof(record->comm), "app%u", process);
    (void)snprintf(cgroup, 8, "/c%u", process);
    if (turn == 2) {
        add_event(recorded, record, frames, n_frames);
        return;
    }
    /* The profiler tells JIT frames apart by their addresses, and rounds each stack's time. */
    ARRAY_FOREACH (frame, frames, turn == 1 ? n_frames : 0)
        frame->unnamed_jit = (struct record_frame){0};
    record->is_span = turn == 1 && draw(recorded, 3) == 0;
    record->is_short = turn == 1 && !record->is_span && n_frames == 0;
    if (record->is_span)
        record->weight = draw(recorded, 4000) * NS_PER_MS + 12345;
    stack_store_add(&recorded->ingest.stores[turn], record, frames, n_frames,
                    draw(recorded, 4) ? PROFILING_NOT_CUT : draw(recorded, PROFILING_CUT_CAUSES),
                    cgroup);
}

void recorded_sample(struct recorded *recorded, size_t n_windows) {
    struct ingest *ingest = &recorded->ingest;
    pthread_mutex_lock(&recorded->busy);
    struct profiling_range range = {ingest->until, ingest->until + n_windows};
    for (uint64_t window = range.from; window < range.until; window++) {
        for (unsigned i = 0; i < 18; i++)
            add_stack(recorded, window * PROFILING_WINDOW_NS + i * 13 * NS_PER_MS, i % 3);
        stack_store_add_loss(&ingest->stores[0], window * PROFILING_WINDOW_NS, window % 3);
        trace_store_add_loss(&ingest->traces.stores[0], window * PROFILING_WINDOW_NS, window % 2);
    }
    name_pods(ingest);
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        stack_store_complete(store, range);
    trace_store_complete(&ingest->traces.stores[0], range);
    ingest->until = range.until;
    pthread_mutex_unlock(&recorded->busy);
}

void recorded_commit_once(struct recorded *recorded, bool is_last) {
    struct error error;
    stacks_block_kind.write(recorded->state,
                            &(struct recorder_inputs){recorded->sockets[0], OFFSET_NS, is_last},
                            recorded->writer);
    cr_assert_eq(recording_writer_commit(recorded->writer,
                                         &(struct recording_limits){1 << 30, INT64_MAX}, &error),
                 0, "%s", error.message);
}

static bool has_all_windows(struct recorded *recorded) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    struct time_range rest = {recorded->ingest.until * PROFILING_WINDOW_NS + OFFSET_NS, INT64_MAX};
    recording_list(recording_writer_reader(recorded->writer), NULL, NULL, RECORDING_ANY_LEVEL, rest,
                   &blocks);
    return blocks.count > 0;
}

void recorded_commit(struct recorded *recorded, bool is_last) {
    do
        recorded_commit_once(recorded, is_last);
    while (!has_all_windows(recorded));
}

struct time_range unix_range(struct profiling_range range) {
    return (struct time_range){range.from * PROFILING_WINDOW_NS + OFFSET_NS,
                               range.until * PROFILING_WINDOW_NS + OFFSET_NS};
}

static char *text_of(const struct profiling_response *response, struct buffer *body) {
    if (response->outcome != PROFILING_OK)
        return xasprintf("outcome %d", (int)response->outcome);
    return xasprintf("%s\nwindows %d, lost %d, left out %d", buffer_text(body),
                     (int)response->n_windows, (int)response->n_lost, (int)response->left_out_us);
}

char *recorded_text(struct recording *recording, struct profiling_request request) {
    CLEANUP(buffer_deinit) struct buffer body = {0};
    struct recorded_request asked = {request, unix_range(request.range)};
    if (request.base.until > 0)
        asked.base = unix_range(request.base);
    if (request.trace.from_ns)
        asked.range = (struct time_range){request.trace.from_ns + OFFSET_NS,
                                          request.trace.until_ns + OFFSET_NS};
    struct recorded_response answer = recorded_stacks_answer(recording, &asked, &body);
    return text_of(&answer.response, &body);
}

static void assert_equal(struct recorded *recorded, struct recording *recording,
                         struct profiling_request request) {
    CLEANUP(buffer_deinit) struct buffer body = {0};
    request.realtime_offset_ns = OFFSET_NS;
    struct profiling_response response = request_answer(&recorded->ingest, &request, &body);
    AUTO_FREE char *live = text_of(&response, &body), *kept = recorded_text(recording, request);
    size_t at = 0;
    while (live[at] && live[at] == kept[at])
        at++;
    if (live[at] != kept[at])
        cr_assert_fail("%s, format %u, by %u:\n%.300s\n----\n%.300s", request.name, request.format,
                       request.grouping, live + at - MIN(at, 100), kept + at - MIN(at, 100));
}

static void assert_formats(struct recorded *recorded, struct recording *recording,
                           struct profiling_request request) {
    static const enum profiling_format formats[] = {PROFILING_FOLDED, PROFILING_SVG, PROFILING_JSON,
                                                    PROFILING_TOP};
    ARRAY_FOREACH (format, formats, ARRAY_SIZE(formats)) {
        bool is_trace = request.trace.is_trace;
        request.format = is_trace && *format == PROFILING_TOP ? PROFILING_TEXT : *format;
        request.grouping = PROFILE_BY_DEFAULT;
        assert_equal(recorded, recording, request);
    }
    request.format = PROFILING_JSON;
    for (request.grouping = 0; !request.trace.is_trace && request.grouping < PROFILE_BY_DEFAULT;
         request.grouping++)
        if (request.grouping != PROFILE_BY_LINE)
            assert_equal(recorded, recording, request);
}

void recorded_assert_equal(struct recorded *recorded, struct recording *recording,
                           struct profiling_range range) {
    uint64_t from_ns = range.from * PROFILING_WINDOW_NS, to_ns = range.until * PROFILING_WINDOW_NS;
    const struct profiling_request filters[] = {
        {.limit = 0},
        {.limit = 3},
        {.has_pid = true, .pid = 100},
        {.has_pid = true, .pid = 101},
        {.has_tid = true, .tid = 201},
        {.has_cpus = true, .cpus = {5}},
        {.comm = "app[02]"},
        {.cgroup = "c2"},
        {.namespace = "shop", .pod = "w*"},
        {.trace = {true, .min_duration_ns = 1500, .max_duration_ns = 2000}},
        {.trace = {true, .id = from_ns + 26 * NS_PER_MS}},
        {.trace = {true, .id = 1}},
        {.trace = {true, .fields = {"fd:path=*1"}}},
        {.trace = {true, .fields = {"size=1"}}},
        {.trace = {true, .event = "read"}},
        {.trace = {true, .from_ns = from_ns + 70 * NS_PER_MS, .until_ns = to_ns - 70 * NS_PER_MS}},
    };
    static const char *const names[] = {"cpu", "offcpu", "slow"};
    ARRAY_FOREACH (filter, filters, ARRAY_SIZE(filters))
        for (size_t i = filter->trace.is_trace ? 2 : 0; i < ARRAY_SIZE(names); i++) {
            struct profiling_request request = *filter;
            request.range = range;
            request.trace.is_trace = i == 2;
            (void)snprintf(request.name, sizeof(request.name), "%s", names[i]);
            assert_formats(recorded, recording, request);
        }
    uint64_t middle = (range.from + range.until) / 2;
    assert_equal(recorded, recording,
                 (struct profiling_request){
                     "cpu", {middle, range.until}, {range.from, middle}, .format = PROFILING_SVG});
}
