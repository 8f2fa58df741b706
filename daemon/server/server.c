#include "server/server.h"

#include <malloc.h>
#include <string.h>

#include "common/log.h"
#include "common/monotonic.h"
#include "process/drop-privileges.h"
#include "server/acceptor.h"

enum {
    /* Room for the compressor and a usual page. */
    KEPT_HEAP_BYTES = 512 * 1024,
};

struct server {
    sd_event *loop;
    sd_event_source *messages;
    sd_event_source *heartbeat;
    struct server_state state;
    struct http *http;
    struct acceptor *acceptors[MESSAGE_MAX_FDS];
    size_t n_acceptors;
    bool ready;
};

static void close_acceptors(struct server *server) {
    for (size_t i = 0; i < server->n_acceptors; i++)
        acceptor_free(server->acceptors[i]);
    server->n_acceptors = 0;
}

static void server_deinit(struct server *server) {
    close_acceptors(server);
    http_free(server->http);
    server_state_deinit(&server->state);
    sd_event_source_disable_unref(server->messages);
    sd_event_source_disable_unref(server->heartbeat);
    sd_event_unref(server->loop);
}

static int apply_snapshot(struct server *server, struct server_message *message) {
    struct snapshot *snapshot;
    int r = snapshot_open(message->fds[0], &snapshot);
    if (r >= 0)
        server_state_replace_snapshot(&server->state, snapshot);
    return r;
}

static int replace_fd(int *fd, struct server_message *message) {
    closep(fd);
    if (message->n_fds > 0)
        *fd = take_fd(&message->fds[0]);
    return 0;
}

static int apply_profiler(struct server *server, struct server_message *message) {
    return replace_fd(&server->state.profiler_fd, message);
}

static int apply_recorder(struct server *server, struct server_message *message) {
    return replace_fd(&server->state.recording_folder_fd, message);
}

static struct acceptor *take_acceptor(struct server *server, int fd) {
    for (size_t i = 0; i < server->n_acceptors; i++)
        if (server->acceptors[i] && acceptor_listens_on(server->acceptors[i], fd))
            return TAKE(server->acceptors[i]);
    return NULL;
}

/* A failed send is ignored: the collector may only be slow, and on_message() notices if it has
 * exited. */
static int on_heartbeat(sd_event_source *source, uint64_t due_us, void *userdata) {
    const struct server *server = userdata;
    (void)due_us;
    if (server->ready)
        (void)heartbeat_send(MESSAGE_SERVER_FD);
    return sd_event_source_set_time(
        source, (monotonic_ns() + server->state.settings.heartbeat_period_ns) / NS_PER_US);
}

static int schedule_heartbeat(struct server *server) {
    uint64_t period_us = server->state.settings.heartbeat_period_ns / NS_PER_US;
    server->heartbeat = sd_event_source_disable_unref(server->heartbeat);
    if (period_us == 0)
        return 0;
    int r = sd_event_add_time(server->loop, &server->heartbeat, CLOCK_MONOTONIC, 0, period_us / 8,
                              on_heartbeat, server);
    return r < 0 ? r : sd_event_source_set_enabled(server->heartbeat, SD_EVENT_ON);
}

/* A socket that is already being served keeps its acceptor. */
static int replace_acceptors(struct server *server, int *fds, size_t n_fds) {
    struct acceptor *acceptors[MESSAGE_MAX_FDS] = {0};
    size_t n_kept = 0;
    int r = 0;
    for (size_t i = 0; i < n_fds && r >= 0; i++) {
        acceptors[i] = take_acceptor(server, fds[i]);
        if (acceptors[i])
            n_kept++;
        else
            r = acceptor_new(server->loop, server->http, take_fd(&fds[i]), &acceptors[i]);
    }
    /* An address was removed. Connections do not record their listener, so drain them all. */
    if (n_kept < server->n_acceptors)
        clients_drain(http_clients(server->http));
    close_acceptors(server);
    memcpy(server->acceptors, acceptors, sizeof(acceptors));
    server->n_acceptors = n_fds;
    return r;
}

static int apply_settings(struct server *server, struct server_message *message) {
    CLEANUP(secrets_deinit) struct secrets secrets = {0};
    size_t n_listeners = message->n_fds;
    if (message->settings.has_secrets) {
        privileges_protect_memory();
        int r = n_listeners > 0 ? secrets_unpack(message->fds[--n_listeners], &secrets) : -EBADMSG;
        if (r < 0)
            return r;
    }

    struct error error;
    server->state.settings = message->settings;
    int r = http_configure(server->http, &secrets, &error);
    if (r < 0) {
        log_error("the HTTP server cannot apply its settings: %s", error.message);
        return r;
    }
    r = replace_acceptors(server, message->fds, n_listeners);
    return r < 0 ? r : schedule_heartbeat(server);
}

static int handle_message(struct server *server) {
    static int (*const appliers[MESSAGE_KINDS])(struct server *, struct server_message *) = {
        [MESSAGE_SNAPSHOT] = apply_snapshot,
        [MESSAGE_PROFILER] = apply_profiler,
        [MESSAGE_RECORDER] = apply_recorder,
        [MESSAGE_SETTINGS] = apply_settings,
    };
    CLEANUP(server_message_deinit) struct server_message message = {0};
    int r = server_message_receive(MESSAGE_SERVER_FD, &message);
    if (r >= 0)
        r = appliers[message.kind](server, &message);
    if (r < 0 || server->ready || !server->state.snapshot || server->n_acceptors == 0)
        return r;
    server->ready = true;
    return heartbeat_send(MESSAGE_SERVER_FD);
}

/* A message that cannot be applied makes the server exit. Its successor is sent everything
 * again. */
static int on_message(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct server *server = userdata;
    (void)source;
    (void)fd;
    (void)events;
    int r = handle_message(server);
    if (r >= 0 || r == -EAGAIN)
        return 0;
    return sd_event_exit(server->loop, r == -EPIPE ? 0 : r);
}

static int serve(void) {
    CLEANUP(server_deinit) struct server server = {0};
    server_state_init(&server.state);

    int r = sd_event_new(&server.loop);
    if (r >= 0)
        r = http_new(server.loop, &server.state, &server.http);
    if (r >= 0)
        r = sd_event_add_io(server.loop, &server.messages, MESSAGE_SERVER_FD, EPOLLIN, on_message,
                            &server);
    /* Handle messages before requests, which would otherwise be served from a replaced snapshot. */
    if (r >= 0)
        r = sd_event_source_set_priority(server.messages, SD_EVENT_PRIORITY_IMPORTANT);
    return r < 0 ? r : sd_event_loop(server.loop);
}

/* With fixed thresholds, a typical scrape reuses heap memory instead of faulting it in again,
 * and a big one returns it to the kernel. By default, glibc raises both to the biggest block it
 * has seen. With one arena, the encoding thread reuses what the loop frees. */
static void tune_heap(void) {
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
}

int server_main(void) {
    tune_heap();

    int r = serve();
    if (r < 0)
        log_error("the HTTP server cannot go on: %s", strerror(-r));
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
