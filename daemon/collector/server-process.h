/* The collector's side of the HTTP server process. It sends each new server the listening
 * sockets, the settings and the snapshot, and reads its heartbeats. It never blocks on the
 * server. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#include "collector/http-setup.h"
#include "common/cleanup.h"
#include "common/error.h"
#include "config/config.h"

struct server_process;

struct server_process_hooks {
    /* A server has dropped its privileges and accepts requests. Called again after each restart. */
    void (*ready)(void *userdata);
    /* The first server could not start, and never will. The cause is in the log. */
    void (*failed)(void *userdata);
    void *userdata;
};

/* SIGCHLD must be blocked. Nothing is bound or started yet. */
struct server_process *server_process_new(sd_event *loop, const struct server_process_hooks *hooks);
/* Stops the server and waits for it. Nothing is sent to it afterwards. */
void server_process_stop(struct server_process *server);
/* Stops the server, and closes the listeners. */
void server_process_free(struct server_process *server);
DEFINE_CLEANUP(struct server_process, server_process_free)

/* A change of settings takes two steps, so that a reload happens whole or not at all.
 *
 * Staging takes over `setup`, which http_setup_read() has filled, and binds its addresses. One that
 * is bound already keeps its socket. Staging may block, and may run on the worker thread. It must
 * be the last step that can fail, because on success it removes the files of the Unix sockets that
 * are no longer wanted. Applying, which logs the new addresses, neither fails nor blocks. */
int server_process_stage(struct server_process *server, struct http_setup *setup,
                         const struct config_http *http, struct error *error);
void server_process_apply(struct server_process *server);

/* Makes this the snapshot that is served; the fd is duplicated. The first call starts the server,
 * so until there are numbers, clients wait in the listen queue. */
void server_process_publish(struct server_process *server, int snapshot_fd);
/* Takes over the socket on which the server queries the profiler, or -1 while there is none. */
void server_process_connect_profiler(struct server_process *server, int fd);
/* Takes over an fd of the recorder's folder, or -1 while there is none. */
void server_process_share_recordings(struct server_process *server, int folder_fd);

/* Makes the server send heartbeats, and reads them once a period. Until this is called, neither
 * process wakes up for heartbeats. Use at most a quarter of the watchdog's timeout. */
int server_process_monitor(struct server_process *server, uint64_t period_ns);
/* Whether a heartbeat came within the last two periods, so a quick restart goes unnoticed.
 * Without server_process_monitor(): whether a server is ready and has not exited. */
bool server_process_is_responsive(const struct server_process *server);

/* The CPU time of the servers that have ended, which process_cpu_seconds_total must keep. */
double server_process_past_cpu_seconds(const struct server_process *server);
