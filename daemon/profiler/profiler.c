#include "profiler/profiler.h"

#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "common/cleanup.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "ipc/packet.h"
#include "profiler/packet-queue.h"
#include "profiler/request-job.h"

/* How long a request waits for the samples at the end of its range, before it is answered
 * without them. */
#define MAX_WAIT_NS (15 * NS_PER_SECOND)
/* And how much longer it waits for lines or an annotation. */
#define MAX_READING_NS (25 * NS_PER_SECOND)
/* `go tool pprof` gives up 5 s and half of `seconds` after the end of the range. */
#define PPROF_READING_NS (3 * NS_PER_SECOND)

enum {
    /* The most packets to read between two responses, so that neither the collector nor the
     * server is starved. */
    MAX_PACKETS_IN_A_ROW = 256,
    WAITING_POLL_MS = 1000,
    JOB_POLL_MS = 5,
    /* Each holds a copy of its stacks, and has a child that may take much memory. */
    MAX_JOBS = 2,
};

struct queued_request {
    struct profiling_request request;
    int fd;
    uint64_t deadline_ns;
    struct request_job *job; /* or NULL */
};

struct profiler {
    struct ingest ingest;
    struct queued_request queue[PROFILING_MAX_REQUESTS];
    size_t n_queued, n_jobs;
    /* The socket of the last response until the server has read it and hung up, or -1. No other
     * response is made meanwhile, so that at most one body is on its way. */
    int unread_fd;
    struct packet_queue *packets;
};

/* Returns false once the collector has gone. */
static bool receive_records(struct profiler *profiler) {
    bool has_mark = false;
    for (unsigned i = 0; i < MAX_PACKETS_IN_A_ROW; i++) {
        struct queued_packet *packet;
        int result = packet_queue_peek(profiler->packets, &packet);
        if (result == -EAGAIN)
            break;
        if (result < 0)
            return false;
        has_mark |= ingest_packet(&profiler->ingest, packet->bytes, packet->size, packet->fds);
        packet_queue_pop(profiler->packets);
    }
    size_t n_stores = profiler->ingest.n_stores + profiler->ingest.traces.count;
    if (has_mark && n_stores > 0) {
        struct profiling_retention retention[PROFILING_MAX_PROFILES];
        ingest_report_retention(&profiler->ingest, retention);
        traces_report_retention(&profiler->ingest.traces, retention + profiler->ingest.n_stores);
        (void)packet_send(PROFILING_RECORDS_FD, retention, n_stores * sizeof(retention[0]), NULL, 0,
                          MSG_DONTWAIT);
    }
    return true;
}

static void receive_request(struct profiler *profiler) {
    CLEANUP(profiling_close_fds) int fds[PROFILING_MAX_FDS];
    struct profiling_request request;
    if (profiling_receive(PROFILING_REQUESTS_FD, &request, sizeof(request), fds) !=
            sizeof(request) ||
        fds[0] < 0)
        return;
    profiling_request_terminate(&request);
    profiler->queue[profiler->n_queued++] =
        (struct queued_request){request, take_fd(&fds[0]), monotonic_ns() + MAX_WAIT_NS};
}

/* The server closes the request's socket when its HTTP client has gone. */
static bool is_abandoned(const struct queued_request *queued) {
    return poll(&(struct pollfd){queued->fd}, 1, 0) != 0;
}

static uint64_t reading_deadline_ns(const struct queued_request *queued) {
    struct profiling_range range = queued->request.range;
    uint64_t deadline_ns = queued->deadline_ns + MAX_READING_NS;
    uint64_t n_windows = MIN(range.until - range.from, 2 * MAX_READING_NS / PROFILING_WINDOW_NS);
    uint64_t pprof_ns = monotonic_ns() + PPROF_READING_NS + n_windows * PROFILING_WINDOW_NS / 2;
    return queued->request.format == PROFILING_PPROF ? MIN(deadline_ns, pprof_ns) : deadline_ns;
}

/* Whether its range is complete or its wait is over, and the files that it needs have been read. */
static bool prepare(struct profiler *profiler, struct queued_request *queued) {
    const struct profiling_request *request = &queued->request;
    if (MAX(request->range.until, request->base.until) > profiler->ingest.until &&
        queued->deadline_ns > monotonic_ns())
        return false;
    if (!profiling_request_reads_files(request) || is_abandoned(queued))
        return true;
    if (!queued->job && profiler->n_jobs < MAX_JOBS) {
        queued->job = request_job_new(&profiler->ingest, request, reading_deadline_ns(queued));
        profiler->n_jobs++;
    }
    return queued->job && request_job_advance(queued->job, &profiler->ingest.code_files);
}

static void end_job(struct profiler *profiler, struct queued_request *queued) {
    if (queued->job && --profiler->n_jobs == 0)
        code_files_trim_lines(&profiler->ingest.code_files);
    request_job_free(TAKE(queued->job));
}

/* The recorder asks every few seconds, and each answer reuses the little memory of the last. */
static void return_memory(const struct profiling_request *request) {
    if (request->format != PROFILING_BATCHES)
        malloc_trim(0);
}

static void respond(const struct profiler *profiler, const struct queued_request *queued) {
    if (is_abandoned(queued))
        return;

    CLEANUP(buffer_deinit) struct buffer body = {0};
    struct profiling_response response =
        queued->job ? request_job_answer(queued->job, &body)
                    : request_answer(&profiler->ingest, &queued->request, &body);
    /* Return the encoder's scratch memory before the memfd takes as much again. */
    return_memory(&queued->request);
    AUTO_CLOSE int body_fd = memfd_create("pmud-profile", MFD_CLOEXEC);
    if (body_fd >= 0 && write(body_fd, buffer_text(&body), body.length) == (ssize_t)body.length)
        (void)packet_send(queued->fd, &response, sizeof(response), &body_fd, 1, MSG_DONTWAIT);
}

/* Responds to the oldest request that is ready. */
static void respond_to_next(struct profiler *profiler) {
    if (profiler->unread_fd >= 0)
        return;
    ARRAY_FOREACH (queued, profiler->queue, profiler->n_queued) {
        if (!prepare(profiler, queued))
            continue;
        respond(profiler, queued);
        end_job(profiler, queued);
        return_memory(&queued->request);
        /* If no response could be sent, this tells the server so. */
        shutdown(queued->fd, SHUT_WR);
        /* The recorder may read only at its next commit, and makes one request at a time. */
        if (queued->request.format == PROFILING_BATCHES)
            close(queued->fd);
        else
            profiler->unread_fd = queued->fd;
        size_t n_after = --profiler->n_queued - (size_t)(queued - profiler->queue);
        memmove(queued, queued + 1, n_after * sizeof(*queued));
        return;
    }
}

int profiler_main(void) {
    static struct packet_queue packets;
    int result = packet_queue_start(&packets, PROFILING_RECORDS_FD);
    if (result < 0) {
        log_error("the profiler cannot start its thread: %s", strerror(-result));
        return EXIT_FAILURE;
    }
    struct profiler *profiler = xcalloc(1, sizeof(*profiler));
    profiler->unread_fd = -1;
    profiler->packets = &packets;
    /* Symbol tables are then mmap()ed, so freeing one returns its memory to the kernel. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);

    for (;; respond_to_next(profiler)) {
        bool has_room = profiler->n_queued < ARRAY_SIZE(profiler->queue);
        struct pollfd fds[] = {{packets.ready_fd, POLLIN},
                               {has_room ? PROFILING_REQUESTS_FD : -1, POLLIN},
                               {profiler->unread_fd}};
        int timeout_ms = profiler->n_jobs > 0     ? JOB_POLL_MS
                         : profiler->n_queued > 0 ? WAITING_POLL_MS
                                                  : -1;
        packet_queue_set_urgent(&packets, profiler->n_queued > 0);
        (void)poll(fds, ARRAY_SIZE(fds), timeout_ms);
        /* A new request sees all that has arrived. */
        if (((fds[0].revents || fds[1].revents) && !receive_records(profiler)) ||
            fds[1].revents & POLLHUP)
            break;
        if (fds[1].revents)
            receive_request(profiler);
        if (fds[2].revents)
            closep(&profiler->unread_fd);
    }
    ARRAY_FOREACH (queued, profiler->queue, profiler->n_queued)
        end_job(profiler, queued);
    ingest_deinit(&profiler->ingest);
    free(profiler);
    return EXIT_SUCCESS;
}
