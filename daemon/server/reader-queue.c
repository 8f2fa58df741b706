#include "server/reader-queue.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/monotonic.h"
#include "common/text.h"
#include "ipc/packet.h"
#include "process/reader-limits.h"
#include "process/spawn.h"

/* With the time spent waiting in the queue, and for a disk that hangs. */
#define TIMEOUT_NS (60 * NS_PER_SECOND)
#define CHECK_PERIOD_US (100 * 1000)

enum {
    MAX_RUNNING = 3,
    MAX_JOBS = 32,
};

struct reader_job {
    struct reader_queue *queue;
    TAILQ_ENTRY(reader_job) link;
    struct reader_request request;
    uint64_t added_ns;
    /* Both are NULL once it has been answered or cancelled. It stays until its reader is reaped. */
    struct client *client;
    reader_callback *done;
    void *userdata;

    pid_t pid; /* 0 while it waits */
    int socket_fd;
    sd_event_source *exit_watch;
};

struct reader_queue {
    sd_event *loop;
    struct server_state *state;
    TAILQ_HEAD(, reader_job) jobs;
    size_t n_jobs, n_running;
    sd_event_source *timer; /* enabled only while there is a job */
};

static void job_free(struct reader_job *job) {
    struct reader_queue *queue = job->queue;
    TAILQ_REMOVE(&queue->jobs, job, link);
    queue->n_jobs--;
    queue->n_running -= job->pid > 0;
    sd_event_source_disable_unref(job->exit_watch);
    closep(&job->socket_fd);
    free(job);
}

void reader_job_cancel(struct reader_job *job) {
    if (!job)
        return;
    job->client = NULL;
    job->done = NULL;
    if (job->pid > 0)
        kill(job->pid, SIGKILL);
}

static void PRINTF_LIKE(3, 4)
    fail(struct reader_job *job, enum reader_outcome outcome, const char *format, ...) {
    struct reader_reply reply = {outcome};
    reader_callback *done = job->done;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reply.message, sizeof(reply.message), format, arguments);
    va_end(arguments);
    reader_job_cancel(job);
    done(&reply, -1, job->userdata);
}

static void make_printable(char *text, size_t size) {
    text[size - 1] = '\0';
    AUTO_FREE char *printable = text_printable(text);
    (void)snprintf(text, size, "%s", printable);
}

/* The reader has parsed a file that anyone may have written, so its reply is not trusted. */
static void pass_on_reply(struct reader_job *job, const siginfo_t *end) {
    struct reader_reply reply;
    struct stat body;
    CLEANUP(profiling_close_fds) int fds[PROFILING_MAX_FDS];
    ssize_t size = profiling_receive(job->socket_fd, &reply, sizeof(reply), fds);
    if (size == sizeof(reply) &&
        (fds[0] < 0 || (fcntl(fds[0], F_GET_SEALS) >= 0 && fstat(fds[0], &body) == 0 &&
                        body.st_size <= READER_MAX_BODY_BYTES))) {
        make_printable(reply.message, sizeof(reply.message));
        make_printable(reply.missing, sizeof(reply.missing));
        job->done(&reply, fds[0], job->userdata);
    } else if (end->si_code != CLD_EXITED && end->si_status == SIGPROF) {
        fail(job, READER_TOO_BIG,
             "reading the recording took more than %d s of CPU time; ask for less of it",
             READER_CPU_SECONDS);
    } else if (end->si_code != CLD_EXITED && end->si_status == SIGABRT) {
        fail(job, READER_TOO_BIG,
             "reading the recording took more than %d MiB of memory; ask for less of it",
             (int)(READER_LIMIT_BYTES >> 20));
    } else {
        AUTO_FREE char *how = child_describe_exit(end);
        fail(job, READER_FAILED, "the reader of the recording %s", how);
    }
}

static void check_soon(struct reader_queue *queue, uint64_t delay_us) {
    sd_event_source_set_time(queue->timer, monotonic_ns() / NS_PER_US + delay_us);
    sd_event_source_set_enabled(queue->timer, SD_EVENT_ONESHOT);
}

static int on_reader_exit(sd_event_source *source, const siginfo_t *end, void *userdata) {
    struct reader_job *job = userdata;
    struct reader_queue *queue = job->queue;
    (void)source;
    /* It is reaped last, because until then its pid is safe to signal. */
    if (job->done)
        pass_on_reply(job, end);
    queue->state->readers_cpu_us += child_reap_us(job->pid);
    job_free(job);
    check_soon(queue, 0);
    return 0;
}

static int send_request(const struct server_state *state, struct reader_job *job) {
    const struct viewed_recording *viewed = state->viewed;
    int fds[2], folder_fd = viewed ? viewed->folder_fd : state->recording_folder_fd;
    size_t n_fds = 0;
    if (viewed && !viewed->is_folder)
        fds[n_fds++] = viewed->file_fd;
    job->request.has_file = n_fds > 0;
    if (folder_fd >= 0)
        fds[n_fds++] = folder_fd;
    (void)snprintf(job->request.name, sizeof(job->request.name), "%s", viewed ? viewed->name : "");
    return packet_send(job->socket_fd, &job->request, sizeof(job->request), fds, n_fds,
                       MSG_DONTWAIT);
}

static int start_reader(struct reader_queue *queue, struct reader_job *job) {
    int pair[2];
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int theirs = pair[1];
    job->socket_fd = pair[0];
    int result = send_request(queue->state, job);
    if (result >= 0)
        result = child_spawn(READER_ARGUMENT, &theirs, 1, &pid);
    if (result < 0)
        return result;
    closep(&theirs);
    result = sd_event_add_child(queue->loop, &job->exit_watch, pid, WEXITED, on_reader_exit, job);
    if (result < 0) {
        kill(pid, SIGKILL);
        queue->state->readers_cpu_us += child_wait_or_kill_us(pid, CHILD_EXIT_GRACE_NS);
        return result;
    }
    job->pid = pid;
    queue->n_running++;
    return 0;
}

static void check_job(struct reader_queue *queue, struct reader_job *job, uint64_t now_ns) {
    struct client *client = job->client;
    if (client && (client->is_closed || client_has_given_up(client, now_ns))) {
        client_close(client);
        fail(job, READER_FAILED, "the client has hung up");
    } else if (now_ns > job->added_ns + TIMEOUT_NS) {
        fail(job, READER_TOO_BIG, "reading the recording took more than a minute");
    } else if (job->pid == 0 && queue->n_running < MAX_RUNNING) {
        int result = start_reader(queue, job);
        if (result < 0)
            fail(job, READER_FAILED, "cannot start a reader of the recording: %s",
                 strerror(-result));
    }
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *userdata) {
    struct reader_queue *queue = userdata;
    (void)source;
    (void)due_us;
    for (struct reader_job *job = TAILQ_FIRST(&queue->jobs), *next; job; job = next) {
        if (job->done)
            check_job(queue, job, monotonic_ns());
        next = TAILQ_NEXT(job, link);
        if (!job->done && job->pid == 0)
            job_free(job);
    }
    if (queue->n_jobs > 0)
        check_soon(queue, CHECK_PERIOD_US);
    return 0;
}

struct reader_queue *reader_queue_new(sd_event *loop, struct server_state *state) {
    struct reader_queue *queue = xcalloc(1, sizeof(*queue));
    *queue = (struct reader_queue){loop, state};
    TAILQ_INIT(&queue->jobs);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    /* If it were ignored, the kernel would reap the readers. */
    (void)signal(SIGCHLD, SIG_DFL);
    return queue;
}

void reader_queue_free(struct reader_queue *queue) {
    if (!queue)
        return;
    for (struct reader_job *job = TAILQ_FIRST(&queue->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        reader_job_cancel(job);
        if (job->pid > 0)
            (void)child_wait_or_kill_us(job->pid, CHILD_EXIT_GRACE_NS);
        job_free(job);
    }
    sd_event_source_disable_unref(queue->timer);
    free(queue);
}

struct reader_job *reader_queue_add(struct reader_queue *queue, struct client *client,
                                    const struct reader_request *request, reader_callback *done,
                                    void *userdata) {
    if (queue->n_jobs >= MAX_JOBS ||
        (!queue->timer &&
         sd_event_add_time(queue->loop, &queue->timer, CLOCK_MONOTONIC, 0, 1, on_timer, queue) < 0))
        return NULL;
    struct reader_job *job = xcalloc(1, sizeof(*job));
    *job = (struct reader_job){.queue = queue,
                               .request = *request,
                               .added_ns = monotonic_ns(),
                               .client = client,
                               .done = done,
                               .userdata = userdata,
                               .socket_fd = -1};
    TAILQ_INSERT_TAIL(&queue->jobs, job, link);
    queue->n_jobs++;
    check_soon(queue, 0);
    return job;
}
