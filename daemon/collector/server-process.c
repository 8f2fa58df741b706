#include "collector/server-process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "common/log.h"
#include "common/monotonic.h"
#include "process/supervisor.h"

#define MAX_HEARTBEATS_PER_CHECK 64

struct server_process {
    sd_event *loop;
    struct server_process_hooks hooks;
    struct supervisor *supervisor;
    bool is_started;
    bool was_ever_ready;
    uint64_t last_exit_ns;

    /* What each new server is sent. */
    struct http_setup running;
    struct http_setup staged;
    int snapshot_fd;
    int profiler_fd;
    int recording_folder_fd;

    /* The connection to the current server. */
    sd_event_source *socket; /* owns its fd; NULL once either side has hung up */
    bool is_unsent[MESSAGE_KINDS];
    bool is_ready; /* its first heartbeat has come */

    sd_event_source *monitor;
    uint64_t monitor_period_ns; /* 0 without a watchdog */
    uint64_t last_heartbeat_ns;
};

static void handle_socket_error(struct server_process *server, int cause) {
    server->socket = sd_event_source_disable_unref(server->socket);
    /* A server that hung up is exiting by itself, and its exit status says why. */
    if (cause == -EPIPE)
        return;
    log_warning("cannot talk to the HTTP server: %s", strerror(-cause));
    supervisor_kill(server->supervisor);
}

static int send_message(struct server_process *server, enum server_message_kind kind) {
    struct server_message message = {.kind = kind};
    if (kind == MESSAGE_SNAPSHOT) {
        message.fds[message.n_fds++] = server->snapshot_fd;
    } else if (kind == MESSAGE_PROFILER || kind == MESSAGE_RECORDER) {
        int fd = kind == MESSAGE_PROFILER ? server->profiler_fd : server->recording_folder_fd;
        if (fd >= 0)
            message.fds[message.n_fds++] = fd;
    } else {
        http_setup_fill_message(&server->running, &message);
        message.settings.predecessor_end_ns = server->last_exit_ns;
        /* Two heartbeats per check, so that every check finds at least one. */
        message.settings.heartbeat_period_ns = server->monitor_period_ns / 2;
    }
    return server_message_send(sd_event_source_get_io_fd(server->socket), &message);
}

/* The snapshot goes first, so that the server never listens without one. If the socket is full,
 * the rest is sent on EPOLLOUT. */
static void flush_messages(struct server_process *server) {
    if (!server->socket)
        return;

    int r = 0;
    for (enum server_message_kind kind = 0; kind < MESSAGE_KINDS && r >= 0; kind++)
        if (server->is_unsent[kind]) {
            r = send_message(server, kind);
            server->is_unsent[kind] = r < 0;
        }
    /* Only the first heartbeat wakes the collector, so the server cannot keep it busy. */
    if (r >= 0 || r == -EAGAIN)
        r = sd_event_source_set_io_events(server->socket, (server->is_ready ? 0 : EPOLLIN) |
                                                              (r < 0 ? EPOLLOUT : 0));
    if (r < 0)
        handle_socket_error(server, r);
}

static void queue_message(struct server_process *server, enum server_message_kind kind) {
    server->is_unsent[kind] = true;
    flush_messages(server);
}

static int on_socket(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct server_process *server = userdata;
    (void)source;

    int r = -EAGAIN;
    if (events & (EPOLLHUP | EPOLLERR))
        r = -EPIPE;
    else if (!server->is_ready)
        r = heartbeat_receive(fd);
    if (r < 0 && r != -EAGAIN) {
        handle_socket_error(server, r);
        return 0;
    }

    if (r >= 0) {
        server->is_ready = server->was_ever_ready = true;
        server->last_heartbeat_ns = monotonic_ns();
    }
    flush_messages(server);
    if (r >= 0)
        server->hooks.ready(server->hooks.userdata);
    return 0;
}

static int on_connect(void *userdata, int *sockets) {
    struct server_process *server = userdata;
    /* Each unread message keeps an old snapshot alive. The kernel's smallest buffer holds six. */
    (void)setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &(int){0}, sizeof(int));
    int r = sd_event_add_io(server->loop, &server->socket, sockets[0], EPOLLIN, on_socket, server);
    if (r < 0)
        return r;
    sd_event_source_set_io_fd_own(server->socket, true);
    take_fd(&sockets[0]);
    for (size_t kind = 0; kind < MESSAGE_KINDS; kind++)
        server->is_unsent[kind] = true;
    flush_messages(server);
    return 0;
}

static void on_disconnect(void *userdata) {
    struct server_process *server = userdata;
    server->socket = sd_event_source_disable_unref(server->socket);
    server->is_ready = false;
}

/* If the very first server fails, for example to drop its privileges, so would the next. */
static bool may_restart(void *userdata) {
    const struct server_process *server = userdata;
    return server->was_ever_ready;
}

static void on_failure(void *userdata, const struct child_failure *failure) {
    struct server_process *server = userdata;
    AUTO_FREE char *what =
        failure->exit_text ? xstrdup(failure->exit_text)
                           : xasprintf("could not be started: %s", strerror(-failure->start_error));
    if (failure->exit_text)
        server->last_exit_ns = monotonic_ns();
    if (failure->will_restart) {
        log_warning("the HTTP server %s; starting it again in %s", what, failure->delay_text);
    } else {
        log_error("the HTTP server %s", what);
        server->hooks.failed(server->hooks.userdata);
    }
}

static const struct supervisor_spec spec = {
    .role = &role_server,
    .n_sockets = 1,
    .first_backoff_ns = 100 * NS_PER_MS,
    .max_backoff_ns = 5 * NS_PER_SECOND,
    .connect = on_connect,
    .disconnect = on_disconnect,
    .may_restart = may_restart,
    .failed = on_failure,
};

struct server_process *server_process_new(sd_event *loop,
                                          const struct server_process_hooks *hooks) {
    struct server_process *server = xcalloc(1, sizeof(*server));
    server->loop = sd_event_ref(loop);
    server->hooks = *hooks;
    server->supervisor = supervisor_new(loop, &spec, server);
    server->snapshot_fd = server->profiler_fd = server->recording_folder_fd = -1;
    return server;
}

void server_process_stop(struct server_process *server) {
    supervisor_stop_and_wait(server->supervisor);
}

void server_process_free(struct server_process *server) {
    if (!server)
        return;
    supervisor_free(server->supervisor);
    sd_event_source_disable_unref(server->monitor);
    http_setup_deinit(&server->staged);
    http_setup_deinit(&server->running);
    closep(&server->snapshot_fd);
    closep(&server->profiler_fd);
    closep(&server->recording_folder_fd);
    sd_event_unref(server->loop);
    free(server);
}

int server_process_stage(struct server_process *server, struct http_setup *setup,
                         const struct config_http *http, struct error *error) {
    int r = listeners_open(&setup->listeners, http, &server->running.listeners, error);
    if (r < 0)
        return r;
    listeners_unlink_unshared(&server->running.listeners);
    server->staged = *setup;
    *setup = (struct http_setup){0};
    return 0;
}

void server_process_apply(struct server_process *server) {
    http_setup_deinit(&server->running);
    server->running = server->staged;
    server->staged = (struct http_setup){0};
    listeners_announce(&server->running.listeners, server->running.has_tls);
    queue_message(server, MESSAGE_SETTINGS);
}

void server_process_publish(struct server_process *server, int snapshot_fd) {
    /* Closing the old one first leaves room for the new one, even at RLIMIT_NOFILE. */
    closep(&server->snapshot_fd);
    server->snapshot_fd = fcntl(snapshot_fd, F_DUPFD_CLOEXEC, 0);
    if (server->snapshot_fd < 0)
        log_error("cannot keep the snapshot for the HTTP server: %s", strerror(errno));

    if (server->is_started) {
        queue_message(server, MESSAGE_SNAPSHOT);
    } else {
        server->is_started = true;
        supervisor_start(server->supervisor);
    }
}

void server_process_connect_profiler(struct server_process *server, int fd) {
    closep(&server->profiler_fd);
    server->profiler_fd = fd;
    queue_message(server, MESSAGE_PROFILER);
}

void server_process_share_recordings(struct server_process *server, int folder_fd) {
    closep(&server->recording_folder_fd);
    server->recording_folder_fd = folder_fd;
    queue_message(server, MESSAGE_RECORDER);
}

static int on_monitor(sd_event_source *source, uint64_t due_us, void *userdata) {
    struct server_process *server = userdata;
    uint64_t now_ns = monotonic_ns();
    (void)due_us;

    for (unsigned i = 0; server->is_ready && server->socket && i < MAX_HEARTBEATS_PER_CHECK; i++) {
        int r = heartbeat_receive(sd_event_source_get_io_fd(server->socket));
        if (r == -EAGAIN)
            break;
        if (r < 0)
            handle_socket_error(server, r);
        else
            server->last_heartbeat_ns = now_ns;
    }
    return sd_event_source_set_time(source, (now_ns + server->monitor_period_ns) / NS_PER_US);
}

int server_process_monitor(struct server_process *server, uint64_t period_ns) {
    uint64_t now_ns = monotonic_ns(), period_us = period_ns / NS_PER_US;
    if (period_ns < NS_PER_MS)
        return -EINVAL;
    server->monitor = sd_event_source_disable_unref(server->monitor);
    int r = sd_event_add_time(server->loop, &server->monitor, CLOCK_MONOTONIC,
                              now_ns / NS_PER_US + period_us, period_us / 8, on_monitor, server);
    if (r >= 0)
        r = sd_event_source_set_enabled(server->monitor, SD_EVENT_ON);
    /* If the collector itself stalls, it must read the waiting heartbeats before the watchdog's
     * check runs. Otherwise the server would get the blame. */
    if (r >= 0)
        r = sd_event_source_set_priority(server->monitor, SD_EVENT_PRIORITY_IMPORTANT);
    if (r < 0)
        return r;

    if (server->is_ready)
        server->last_heartbeat_ns = now_ns;
    server->monitor_period_ns = period_ns;
    queue_message(server, MESSAGE_SETTINGS);
    return 0;
}

bool server_process_is_responsive(const struct server_process *server) {
    if (server->monitor_period_ns == 0)
        return server->is_ready;
    return server->was_ever_ready &&
           monotonic_ns() - server->last_heartbeat_ns <= 2 * server->monitor_period_ns;
}

double server_process_past_cpu_seconds(const struct server_process *server) {
    return supervisor_usage(server->supervisor).values[USAGE_CPU_SECONDS];
}
