#include "server/clients.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "common/monotonic.h"

/* Longer than the five minutes after which Prometheus closes an idle connection itself. */
#define IDLE_TIMEOUT_NS (360 * NS_PER_SECOND)
#define RESPONSE_TIMEOUT_NS (60 * NS_PER_SECOND)
#define TIMER_ACCURACY_US (250 * 1000)

/* A client may close its sending side and still read. So one that has done so is taken to be gone
 * only after it has waited this long. */
#define HANG_UP_AFTER_NS NS_PER_SECOND

/* The grace period, during which a new connection cannot be evicted. It must cover a TLS
 * handshake, but it also sets how fast a full listen queue drains: at 500 ms, 4,096 connections
 * pass through 1,000 slots in two seconds. */
#define BUSY_ADDRESS_GRACE_NS (500 * NS_PER_MS)
#define GRACE_NS NS_PER_SECOND
/* An address is busy if it holds more than 1/16 of the connection limit. */
#define BUSY_ADDRESS_SHARE 16

static uint64_t deadline_ns(const struct client *client) {
    if (client->awaited)
        return UINT64_MAX;
    if (client->phase == CLIENT_RESPONDING)
        return client->phase_start_ns + RESPONSE_TIMEOUT_NS;
    if (client->phase == CLIENT_IDLE && client->is_admitted)
        return client->phase_start_ns + IDLE_TIMEOUT_NS;
    return client->phase_start_ns + client->clients->request_timeout_ns;
}

/* Only ever sets the timer earlier, so most requests need no system call for it. */
static void arm_timer_by(struct clients *clients, uint64_t time_ns) {
    if (time_ns >= clients->timer_ns)
        return;
    clients->timer_ns = time_ns;
    int r = sd_event_source_set_time(clients->timer, time_ns / NS_PER_US + 1);
    if (r >= 0)
        r = sd_event_source_set_enabled(clients->timer, SD_EVENT_ONESHOT);
    if (r < 0)
        sd_event_exit(sd_event_source_get_event(clients->timer), r);
}

static void enforce_deadlines(struct clients *clients) {
    uint64_t now_ns = monotonic_ns(), next_ns = UINT64_MAX;
    for (size_t i = clients->count; i-- > 0;) {
        struct client *client = clients->items[i];
        uint64_t due_ns = deadline_ns(client);
        if (due_ns > now_ns) {
            next_ns = MIN(next_ns, due_ns);
            continue;
        }
        if (client->phase == CLIENT_RESPONDING)
            limit_log_report(&clients->limit_log, LIMIT_RESPONSE_TIME, client->fd);
        client_close(client);
    }
    clients->timer_ns = UINT64_MAX;
    arm_timer_by(clients, next_ns);
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *clients) {
    (void)source;
    (void)due_us;
    enforce_deadlines(clients);
    return 0;
}

int clients_init(struct clients *clients, sd_event *loop, sd_event_source *run) {
    *clients = (struct clients){.timer_ns = UINT64_MAX, .run = run};
    return sd_event_add_time(loop, &clients->timer, CLOCK_MONOTONIC, UINT64_MAX, TIMER_ACCURACY_US,
                             on_timer, clients);
}

void clients_deinit(struct clients *clients) {
    sd_event_source_disable_unref(clients->timer);
    free(clients->items);
}

void clients_set_limits(struct clients *clients, size_t limit, uint64_t request_timeout_ns) {
    clients->limit = limit;
    clients->request_timeout_ns = request_timeout_ns;
    enforce_deadlines(clients);
}

/* IPv6 peers are hashed by their /64, which one host may own. All Unix socket clients hash
 * alike. */
static unsigned hash_peer_address(int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } peer = {.ipv6 = {0}};
    socklen_t size = sizeof(peer);
    uint64_t bits = 0;
    if (getpeername(fd, &peer.any, &size) < 0)
        return 0;
    if (peer.any.sa_family == AF_INET)
        bits = peer.ipv4.sin_addr.s_addr;
    else if (peer.any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&peer.ipv6.sin6_addr))
        bits = peer.ipv6.sin6_addr.s6_addr32[3];
    else if (peer.any.sa_family == AF_INET6)
        memcpy(&bits, &peer.ipv6.sin6_addr, sizeof(bits));
    return (unsigned)(bits % 4294967291U * UINT64_C(0x9e3779b97f4a7c15) >> 40) %
           CLIENT_ADDRESS_BUCKETS;
}

struct client *clients_add(struct clients *clients, struct MHD_Connection *connection) {
    struct client *client = xcalloc(1, sizeof(*client));
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *client = (struct client){.clients = clients,
                              .index = clients->count,
                              .connection = connection,
                              .fd = fd,
                              .address_hash = hash_peer_address(fd),
                              .accepted_ns = monotonic_ns()};
    clients->items = xreallocarray(clients->items, clients->count + 1, sizeof(void *));
    clients->items[clients->count++] = client;
    clients->n_by_address[client->address_hash]++;
    client_set_phase(client, CLIENT_NEW);
    return client;
}

static void unlist(struct client *client) {
    struct clients *clients = client->clients;
    struct client *last = clients->items[--clients->count];
    last->index = client->index;
    clients->items[client->index] = last;
    clients->n_admitted -= client->is_admitted;
    clients->n_by_address[client->address_hash]--;
    client->is_closed = true;
}

static void release_request_state(struct client *client) {
    if (!client)
        return;
    client_hold_body(client, NULL);
    if (client->request_state)
        client->free_request_state(TAKE(client->request_state));
}

void client_free(struct client *client) {
    release_request_state(client);
    if (client && !client->is_closed)
        unlist(client);
    free(client);
}

struct client *client_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void client_set_phase(struct client *client, enum client_phase phase) {
    if (phase == CLIENT_IDLE)
        release_request_state(client);
    client->phase = phase;
    client->phase_start_ns = monotonic_ns();
    if (phase == CLIENT_IDLE && client->is_draining)
        client_close(client);
    else
        arm_timer_by(client->clients, deadline_ns(client));
}

void client_mark_admitted(struct client *client) {
    client->clients->n_admitted += !client->is_admitted;
    client->is_admitted = true;
}

void client_suspend(struct client *client, const void *awaited) {
    client->awaited = awaited;
    MHD_suspend_connection(client->connection);
}

static void resume_in_mhd(struct client *client) {
    MHD_resume_connection(client->connection);
    sd_event_source_set_enabled(client->clients->run, SD_EVENT_ONESHOT);
}

void client_resume(struct client *client) {
    client->awaited = NULL;
    client_set_phase(client, CLIENT_RESPONDING);
    resume_in_mhd(client);
}

static void end_socket_wait(struct client *client) {
    client->socket_wait = sd_event_source_disable_unref(client->socket_wait);
    resume_in_mhd(client);
}

static int on_socket_ready(sd_event_source *source, int fd, uint32_t events, void *client) {
    (void)source;
    (void)fd;
    (void)events;
    end_socket_wait(client);
    return 0;
}

void client_await_socket(struct client *client, unsigned events) {
    sd_event *loop = sd_event_source_get_event(client->clients->run);
    /* Edge-triggered, or every loop iteration would report all ready sockets that are still
     * queued. */
    if (sd_event_add_io(loop, &client->socket_wait, client->fd, events | EPOLLET, on_socket_ready,
                        client) >= 0)
        MHD_suspend_connection(client->connection);
}

void client_hold_body(struct client *client, struct body *body) {
    struct body *before = client->body;
    client->body = body_ref(body);
    body_unref(before);
}

enum MHD_Result client_send_body(struct client *client, struct body *body) {
    client_hold_body(client, body);
    return MHD_queue_response(client->connection, body->status, body->response);
}

enum MHD_Result client_refuse(struct client *client, enum client_limit limit) {
    limit_log_report(&client->clients->limit_log, limit, client->fd);
    struct MHD_Response *response = response_new_line(limit_cause(limit));
    response_add_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    return response_send(client->connection, MHD_HTTP_TOO_MANY_REQUESTS, response);
}

/* TCP sends data only while the peer has room for it. A Unix socket keeps no such time, so there
 * it is the start of the response. */
uint64_t client_last_read_ns(const struct client *client, uint64_t now_ns) {
    struct tcp_info info;
    socklen_t size = sizeof(info);
    if (getsockopt(client->fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0)
        return client->phase_start_ns;
    uint64_t silent_ns = info.tcpi_last_data_sent * NS_PER_MS;
    return now_ns - MIN(silent_ns, now_ns - client->phase_start_ns);
}

bool client_has_hung_up(const struct client *client) {
    return poll(&(struct pollfd){client->fd, POLLRDHUP}, 1, 0) > 0;
}

bool client_has_given_up(const struct client *client, uint64_t now_ns) {
    return client->phase_start_ns + HANG_UP_AFTER_NS < now_ns && client_has_hung_up(client);
}

/* libmicrohttpd has no call that closes a connection, but it closes one that has hung up. */
void client_close(struct client *client) {
    if (client->is_closed)
        return;
    unlist(client);
    /* Reset a connection whose response is cut short. Otherwise the kernel would keep the unsent
     * bytes for minutes, and the client would not learn of the end until it had read them. */
    if (client->body)
        (void)setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true},
                         sizeof(struct linger));
    client_hold_body(client, NULL);
    shutdown(client->fd, SHUT_RDWR);
    if (client->awaited)
        client_resume(client);
    if (client->socket_wait)
        end_socket_wait(client);
}

void clients_drain(struct clients *clients) {
    for (size_t i = clients->count; i-- > 0;) {
        clients->items[i]->is_draining = true;
        if (clients->items[i]->phase == CLIENT_IDLE)
            client_close(clients->items[i]);
    }
}

static bool is_from_busy_address(const struct client *client) {
    return client->clients->n_by_address[client->address_hash] >
           client->clients->limit / BUSY_ADDRESS_SHARE;
}

static bool evicts_before(const struct client *a, const struct client *b) {
    if (is_from_busy_address(a) != is_from_busy_address(b))
        return is_from_busy_address(a);
    if (!a->awaited != !b->awaited)
        return !a->awaited;
    return a->phase_start_ns < b->phase_start_ns;
}

/* Evicts only from the larger of two groups: admitted clients, and the rest. So unauthenticated
 * clients cannot push out a scraper's keep-alive connection, and idle admitted ones cannot take
 * every slot. Likewise, if most of that group is from busy addresses, only those are evicted. */
struct client *clients_choose_victim(const struct clients *clients, uint64_t now_ns) {
    bool among_admitted = clients->n_admitted > clients->count / 2;
    size_t n_in_group = 0, n_busy = 0;
    struct client *victim = NULL;
    for (size_t i = 0; i < clients->count; i++) {
        struct client *client = clients->items[i];
        if (client->is_admitted != among_admitted)
            continue;
        n_in_group++;
        n_busy += is_from_busy_address(client);
        uint64_t grace_ns = is_from_busy_address(client) ? BUSY_ADDRESS_GRACE_NS : GRACE_NS;
        if (client->accepted_ns + grace_ns <= now_ns && (!victim || evicts_before(client, victim)))
            victim = client;
    }
    return victim && (is_from_busy_address(victim) || n_busy <= n_in_group / 2) ? victim : NULL;
}
