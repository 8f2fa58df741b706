/* The messages on the SOCK_SEQPACKET socket between the collector and the server.
 *
 * Each message to the server wholly replaces the previous one of its kind, so the collector
 * needs no queue: if the socket is full, it sends the newest one later. No call here blocks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ipc/packet.h"

/* The collector runs its own binary again with this as the only argument. */
#define SERVER_ARGUMENT "--server"

enum {
    /* Where the server finds its end of the socket. */
    MESSAGE_SERVER_FD = 3,
    MESSAGE_MAX_FDS = PACKET_MAX_FDS,
    MESSAGE_MAX_LISTENERS = 64,
};

enum server_message_kind {
    MESSAGE_SNAPSHOT, /* with its memfd */
    MESSAGE_PROFILER, /* with the socket to the profiler, if there is one */
    MESSAGE_RECORDER, /* with the recorder's folder, if there is one */
    MESSAGE_SETTINGS, /* with every listening socket, and then the memfd of any secrets */
    MESSAGE_KINDS
};

struct server_settings {
    /* When the previous server exited, on CLOCK_MONOTONIC, or 0. Ticks from before then lack its
     * CPU time. */
    uint64_t predecessor_end_ns;
    uint64_t heartbeat_period_ns; /* 0 for none after the first */
    uint64_t request_timeout_ns;
    uint32_t max_connections;
    uint16_t has_secrets;
    uint16_t anonymous_health;
};

struct server_message {
    enum server_message_kind kind;
    struct server_settings settings;
    int fds[MESSAGE_MAX_FDS];
    size_t n_fds;
};

/* The fds stay the caller's. -EAGAIN if the socket is full. */
int server_message_send(int socket_fd, const struct server_message *message);
/* -EAGAIN if there is no message, -EPIPE once the peer has closed, -EBADMSG if it is malformed. */
int server_message_receive(int socket_fd, struct server_message *message);
/* Closes the fds of a received message, except those taken with take_fd(). */
void server_message_deinit(struct server_message *message);

/* Heartbeats are all that the server sends. The first one says that it is ready. */
int heartbeat_send(int socket_fd);
/* Fails like server_message_receive(). The sender is not trusted: nothing is parsed and no fd is
 * taken. */
int heartbeat_receive(int socket_fd);
