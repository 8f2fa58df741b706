/* The open HTTP connections: their deadlines, and which one to evict at the connection limit.
 *
 * libmicrohttpd's own timeout counts only silence, and its limit rejects new connections. So
 * clients that drip bytes (slowloris) could keep a scraper out for ever. Here a deadline covers
 * a whole request, and a new connection evicts one that is past its grace period. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

#include "server/body.h"
#include "server/limit-log.h"

enum {
    /* Peer addresses are hashed into this many buckets, to count connections for each address. */
    CLIENT_ADDRESS_BUCKETS = 1024
};

enum client_phase {
    CLIENT_NEW,
    CLIENT_READING_REQUEST,
    CLIENT_RESPONDING,
    CLIENT_IDLE,
};

struct client {
    struct clients *clients;
    size_t index;
    struct MHD_Connection *connection;
    int fd;
    unsigned address_hash;
    struct tls *tls; /* or NULL */
    bool in_handshake;
    bool is_trusted;              /* its certificate has been verified, or it needs none */
    sd_event_source *socket_wait; /* or NULL */

    enum client_phase phase;
    uint64_t accepted_ns;
    uint64_t phase_start_ns;
    const void *awaited; /* what a suspended request waits for, or NULL */
    struct body *body;   /* what it is reading or is about to be sent, or NULL */
    /* A route's state for the current request. It is freed when the request ends, for any
     * reason. */
    void *request_state;
    void (*free_request_state)(void *request_state);
    bool wrong_password;   /* the result of the check that it was suspended for */
    bool is_admitted;      /* one of its requests has passed authentication */
    bool is_authenticated; /* the current request has shown credentials that were required */
    bool is_draining;      /* close it after its current request */
    bool is_closed;        /* shut down, but libmicrohttpd has yet to notice */
};

struct clients {
    struct client **items; /* all but the closed ones */
    size_t count;
    size_t n_admitted;
    unsigned n_by_address[CLIENT_ADDRESS_BUCKETS];

    size_t limit;
    uint64_t request_timeout_ns;
    sd_event_source *timer;
    uint64_t timer_ns;
    sd_event_source *run; /* enable it to make http.c run libmicrohttpd */
    struct limit_log limit_log;
};

int clients_init(struct clients *clients, sd_event *loop, sd_event_source *run);
void clients_deinit(struct clients *clients);
void clients_set_limits(struct clients *clients, size_t limit, uint64_t request_timeout_ns);

struct client *clients_add(struct clients *clients, struct MHD_Connection *connection);
void client_free(struct client *client);
/* The client that was made for a connection. */
struct client *client_of(struct MHD_Connection *connection);

void client_set_phase(struct client *client, enum client_phase phase);
void client_mark_admitted(struct client *client);
/* A route that cannot respond yet suspends its client, and returns MHD_YES without a response.
 * Once resumed, the request is authenticated and routed again. A suspended client has no
 * deadline but may be closed, so keep no pointer to it: find it by `awaited`. */
void client_suspend(struct client *client, const void *awaited);
void client_resume(struct client *client);
/* Suspends the connection until its socket has these epoll events. Its deadline still applies. */
void client_await_socket(struct client *client, unsigned events);

/* Keeps a reference to the body, or to none for NULL, until the request ends. A resumed request
 * that holds one is answered with it, instead of being routed again. */
void client_hold_body(struct client *client, struct body *body);
/* Holds the body and queues it as the response. */
enum MHD_Result client_send_body(struct client *client, struct body *body);
/* Responds with 429 because a queue is full, and logs that. */
enum MHD_Result client_refuse(struct client *client, enum client_limit limit);
/* When the client last took bytes of its response, as far as the kernel can tell. */
uint64_t client_last_read_ns(const struct client *client, uint64_t now_ns);
/* libmicrohttpd does not poll a suspended connection, so it does not notice this itself. */
bool client_has_hung_up(const struct client *client);
/* Whether it has hung up, and has waited for too long to be expecting its response still. */
bool client_has_given_up(const struct client *client, uint64_t now_ns);

/* Shuts the socket down and removes the client from `items`, where the last one takes its place. */
void client_close(struct client *client);
/* Closes each connection as soon as its current or first request is finished. */
void clients_drain(struct clients *clients);
/* The client to evict for a new connection, or NULL if the new one has to wait. */
struct client *clients_choose_victim(const struct clients *clients, uint64_t now_ns);
