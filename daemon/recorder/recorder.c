#include "recorder/recorder.h"

#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/buffer-file.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "ipc/packet.h"
#include "recorder/incidents/pending.h"
#include "recorder/run-writer.h"
#include "recorder/section-marks.h"

/* Ticks are at multiples of their interval, so a commit just after one leaves the least behind. */
#define COMMIT_PHASE_NS (100 * NS_PER_MS)

struct recorder {
    struct run_context context;
    struct recorder_settings settings;
    struct run_writer *writer; /* NULL until the settings have come */
    struct incidents *incidents;

    struct snapshot *snapshot; /* the newest, or NULL */
    uint64_t first_tick;       /* the number of its tick 1 */
    bool is_new_layout;
    json_t *failures; /* see section_failures_new() */

    uint64_t commit_at_ns;
};

static void mark_sections(struct recorder *recorder) {
    const struct snapshot *snapshot = recorder->snapshot;
    json_auto_t *before = recorder->failures;
    recorder->failures = section_failures_new(snapshot);
    json_auto_t *marks = section_marks_new(before, recorder->failures, snapshot);
    for (size_t i = 0; i < json_array_size(marks); i++) {
        const json_t *mark = json_array_get(marks, i);
        run_writer_mark(recorder->writer, snapshot->tick->monotonic_ns,
                        json_string_value(json_array_get(mark, 0)),
                        json_incref(json_array_get(mark, 1)));
    }
}

/* The server adds its own share to these when it is scraped, so here they would be too low. */
static void leave_out_usage(struct snapshot *snapshot) {
    snapshot_add_usage(snapshot, &(struct usage){{[0 ... USAGE_KINDS - 1] = NAN}});
}

static void take_ticks(struct recorder *recorder) {
    struct snapshot *snapshot = recorder->snapshot;
    if (!snapshot)
        return;
    uint64_t n_before = recorder->first_tick - 1, last = snapshot->header->finished;
    uint64_t first = MAX(run_writer_next_tick(recorder->writer), n_before + 1) - n_before;
    if (last >= snapshot->header->n_slots)
        first = MAX(first, last - snapshot->header->n_slots + 1);

    for (uint64_t number = first; number <= last; number++) {
        if (!snapshot_copy_tick(snapshot, number))
            continue;
        leave_out_usage(snapshot);
        run_writer_add_tick(recorder->writer, snapshot, n_before + number, recorder->is_new_layout);
        if (recorder->is_new_layout)
            mark_sections(recorder);
        recorder->is_new_layout = false;
    }
}

static int apply_settings(struct recorder *recorder, const struct recorder_message *message,
                          int *fds) {
    struct run_context *context = &recorder->context;
    recorder->settings = message->settings;
    context->limits =
        (struct recording_limits){message->settings.max_bytes, message->settings.max_age_ns};
    if (recorder->writer)
        return 0;
    void *status =
        mmap(NULL, sizeof(*context->status), PROT_READ | PROT_WRITE, MAP_SHARED, fds[1], 0);
    if (status == MAP_FAILED)
        return -errno;
    context->status = status;
    context->folder_fd = take_fd(&fds[0]);
    recorder->writer = run_writer_new(context, message->settings.n_unwanted_ticks);
    recorder->incidents = incidents_new(context, &recorder->settings);
    return 0;
}

static int apply_profiler(struct recorder *recorder, const struct recorder_message *message,
                          int *fds) {
    (void)message;
    closep(&recorder->context.profiler_fd);
    recorder->context.profiler_fd = take_fd(&fds[0]);
    return 0;
}

static int apply_snapshot(struct recorder *recorder, const struct recorder_message *message,
                          int *fds) {
    /* The first tick is committed at once, so that there is a recording to read. */
    if (!recorder->snapshot)
        recorder->commit_at_ns = 0;
    take_ticks(recorder);
    snapshot_free(TAKE(recorder->snapshot));
    recorder->first_tick = message->number;
    recorder->is_new_layout = true;
    recorder->context.status->n_snapshots++;
    return snapshot_open(fds[0], &recorder->snapshot);
}

static int apply_mark(struct recorder *recorder, uint64_t monotonic_ns,
                      const struct buffer *bytes) {
    json_auto_t *mark = json_loadb(bytes->data, bytes->length, 0, NULL);
    const char *kind;
    json_t *details;
    if (json_unpack(mark, "[sO]", &kind, &details) < 0)
        return -EBADMSG;
    run_writer_mark(recorder->writer, monotonic_ns, kind, details);
    return 0;
}

static int apply_firing(struct recorder *recorder, const struct buffer *bytes) {
    if (bytes->length != sizeof(struct trigger_firing))
        return -EBADMSG;
    incidents_add_firing(recorder->incidents, (const void *)bytes->data, recorder->writer);
    return 0;
}

/* An event is committed at once, with the ticks that led to it. */
static int apply_event(struct recorder *recorder, const struct recorder_message *message,
                       int *fds) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    if (message->number <= recorder->context.status->committed_event)
        return 0;
    if (!buffers_restore((struct buffer *[]){&bytes}, 1, fds[0], SIZE_MAX / 2))
        return -EBADMSG;
    take_ticks(recorder);
    run_writer_note_event(recorder->writer, message->number);
    recorder->commit_at_ns = 0;
    return message->kind == RECORDER_FIRING ? apply_firing(recorder, &bytes)
                                            : apply_mark(recorder, message->monotonic_ns, &bytes);
}

/* -EAGAIN if there is none, and -EPIPE once the collector has closed the socket. */
static int handle_message(struct recorder *recorder) {
    static int (*const appliers[RECORDER_MESSAGE_KINDS])(struct recorder *,
                                                         const struct recorder_message *, int *) = {
        [RECORDER_SETTINGS] = apply_settings, [RECORDER_PROFILER] = apply_profiler,
        [RECORDER_SNAPSHOT] = apply_snapshot, [RECORDER_MARK] = apply_event,
        [RECORDER_FIRING] = apply_event,
    };
    struct recorder_message message;
    struct packet_receipt receipt;
    int fds[RECORDER_MAX_FDS] = {-1, -1};
    ssize_t length = packet_receive(RECORDER_SOCKET_FD, &message, sizeof(message), fds,
                                    ARRAY_SIZE(fds), &receipt);
    if (length <= 0)
        return length == 0 ? -EPIPE : (int)length;
    bool is_valid = length == sizeof(message) && !receipt.is_truncated &&
                    message.kind < RECORDER_MESSAGE_KINDS &&
                    (recorder->writer || message.kind == RECORDER_SETTINGS);
    int result = is_valid ? appliers[message.kind](recorder, &message, fds) : -EBADMSG;
    ARRAY_FOREACH (fd, fds, ARRAY_SIZE(fds))
        closep(fd);
    return result;
}

static void commit(struct recorder *recorder, bool is_last) {
    uint64_t n_periods = (monotonic_ns() - COMMIT_PHASE_NS) / RECORDER_COMMIT_PERIOD_NS;
    recorder->commit_at_ns = (n_periods + 1) * RECORDER_COMMIT_PERIOD_NS + COMMIT_PHASE_NS;
    recorder->context.limits = (struct recording_limits){
        recorder->settings.max_bytes - incidents_reserved_bytes(recorder->incidents),
        recorder->settings.max_age_ns};
    uint64_t begun_ns = monotonic_ns();
    bool is_committed = run_writer_commit(recorder->writer, is_last);
    if (is_last)
        incidents_finish(recorder->incidents, recorder->writer);
    else
        incidents_follow_commit(recorder->incidents, recorder->writer, is_committed ? begun_ns : 0);
}

/* A snapshot whose ticks are large has few slots, which must be emptied between the commits. */
static int timeout_ms(const struct recorder *recorder) {
    if (!recorder->writer)
        return -1;
    const struct snapshot *snapshot = recorder->snapshot;
    uint64_t now_ns = monotonic_ns();
    uint64_t wait_ns = MAX(recorder->commit_at_ns, now_ns) - now_ns;
    if (snapshot && snapshot->tick->interval_ns)
        wait_ns = MIN(wait_ns, snapshot->header->n_slots * snapshot->tick->interval_ns / 3);
    return (int)howmany(wait_ns, NS_PER_MS);
}

static int record(struct recorder *recorder) {
    for (;;) {
        (void)poll(&(struct pollfd){RECORDER_SOCKET_FD, POLLIN}, 1, timeout_ms(recorder));
        int result;
        do
            result = handle_message(recorder);
        while (result >= 0);

        bool is_last = result != -EAGAIN;
        take_ticks(recorder);
        if (recorder->writer && (is_last || monotonic_ns() >= recorder->commit_at_ns))
            commit(recorder, is_last);
        if (is_last)
            return result == -EPIPE ? 0 : result;
    }
}

int recorder_main(void) {
    struct recorder recorder = {.context = {.folder_fd = -1, .profiler_fd = -1},
                                .commit_at_ns = monotonic_ns() + RECORDER_COMMIT_PERIOD_NS};
    /* If all of pmud's processes get SIGTERM, the collector still has a last tick to make. */
    (void)signal(SIGTERM, SIG_IGN);
    /* A write past RLIMIT_FSIZE then fails like one to a full disk. */
    (void)signal(SIGXFSZ, SIG_IGN);
    umask(S_IWGRP | S_IRWXO);
    /* Otherwise glibc raises it to the largest block so far, and keeps that much for good. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);

    int result = record(&recorder);
    if (result < 0)
        log_error("the recorder cannot go on: %s", strerror(-result));
    incidents_free(recorder.incidents);
    run_writer_free(recorder.writer);
    snapshot_free(recorder.snapshot);
    json_decref(recorder.failures);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
