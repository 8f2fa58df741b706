#include "server/http.h"

#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "auth/tls.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "server/authenticator.h"
#include "server/reader-queue.h"
#include "server/routes.h"

#define REFUSAL_LOG_PERIOD_NS (60 * NS_PER_SECOND)

enum {
    /* For the request's line and headers, and the response's headers. */
    CONNECTION_MEMORY_BYTES = 32 * 1024,
    /* Fds kept free for listeners, messages, background jobs, and connections that are closing. */
    SPARE_FDS = 128,
    MIN_CLIENTS_WORTH_A_TRIM = 32,
};

/* A libmicrohttpd daemon speaks either TLS or not. It is started when first needed. */
struct mhd_instance {
    struct http *http;
    struct MHD_Daemon *daemon;
    sd_event_source *activity;
};

struct http {
    sd_event *loop;
    struct server_state *state;
    struct mhd_instance plain;
    struct mhd_instance secure;
    sd_event_source *run;
    struct clients clients;
    struct authenticator auth;
    struct encoding_queue encodings;
    struct secrets secrets;
    struct tls *tls; /* for new connections, or NULL */
    uint64_t quiet_until_ns;
    size_t peak_clients; /* since the heap was last trimmed */
};

static void *session_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

/* Rate limited, so that no client can fill the log. */
static void log_refused_certificate(struct http *http) {
    uint64_t now_ns = monotonic_ns();
    AUTO_FREE char *cause = tls_take_refusal();
    if (!cause || now_ns < http->quiet_until_ns)
        return;
    log_warning("refused a client's certificate: %s", cause);
    http->quiet_until_ns = now_ns + REFUSAL_LOG_PERIOD_NS;
}

static void on_connection(void *userdata, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code) {
    struct mhd_instance *mhd = userdata;
    struct http *http = mhd->http;
    struct client *client = *context;

    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (client && client->tls) {
            log_refused_certificate(http);
            tls_unref(client->tls);
        }
        client_free(client);
        return;
    }
    *context = client = clients_add(&http->clients, connection);
    if (mhd != &http->secure)
        return;
    if (!http->tls || tls_attach(http->tls, session_of(connection)) < 0) {
        client_close(client);
        return;
    }
    client->tls = tls_ref(http->tls);
    client->in_handshake = true;
}

/* The first request's deadline runs from accept(), so that it includes the TLS handshake. */
static void *on_request_line(void *userdata, const char *uri, struct MHD_Connection *connection) {
    struct client *client = client_of(connection);
    (void)userdata;
    (void)uri;
    if (client->phase == CLIENT_IDLE)
        client_set_phase(client, CLIENT_READING_REQUEST);
    return NULL;
}

static void on_request_end(void *userdata, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode code) {
    (void)userdata;
    (void)state;
    (void)code;
    client_set_phase(client_of(connection), CLIENT_IDLE);
}

static bool announces_body(struct MHD_Connection *connection) {
    const char *length =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return (length && length[strspn(length, "0 \t")]) ||
           MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
                                       MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

/* A response that is queued this early closes the connection, so a body is never read. */
static enum MHD_Result check_headers(struct MHD_Connection *connection, const char *method) {
    if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD)) {
        struct MHD_Response *response = response_new_line("only GET and HEAD are allowed");
        response_add_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
        return response_send(connection, MHD_HTTP_METHOD_NOT_ALLOWED, response);
    }
    if (announces_body(connection))
        return response_send(connection, STATUS_CONTENT_TOO_LARGE,
                             response_new_line("a request may have no body"));
    return MHD_YES;
}

/* A connection from before the last change of the TLS files may have shown no certificate. */
static bool has_needed_credentials(const struct http *http, const struct client *client) {
    return http->auth.accounts.n_users > 0 || http->auth.accounts.n_tokens > 0 ||
           (http->secrets.texts[SECRET_TLS_CLIENT_CA] && client->tls == http->tls);
}

static enum MHD_Result authenticate_and_route(struct http *http, struct client *client,
                                              const char *path) {
    struct MHD_Response *response;
    /* Such a client is not admitted, so it gains no protection from being evicted. */
    if (http->state->settings.anonymous_health && routes_is_health_check(path))
        return routes_serve(&http->encodings, client, path);
    switch (authenticator_check(&http->auth, client)) {
    case AUTH_ALLOWED:
        client_mark_admitted(client);
        client->is_authenticated = has_needed_credentials(http, client);
        return client->body ? client_send_body(client, client->body)
                            : routes_serve(&http->encodings, client, path);
    case AUTH_SUSPENDED:
        return MHD_YES;
    case AUTH_BUSY:
        return client_refuse(client, LIMIT_PASSWORD_QUEUE);
    default:
        response = response_new_line("this needs a valid password or token; in a browser, give a "
                                     "token as the password of the user \"token\"");
        authenticator_add_challenges(&http->auth, response);
        return response_send(client->connection, MHD_HTTP_UNAUTHORIZED, response);
    }
}

/* Called once for the headers, once for the whole request, and again after each suspension. */
static enum MHD_Result on_request(void *http, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state) {
    struct client *client = client_of(connection);
    (void)version;
    (void)upload;
    /* Defence in depth: the handshake should have rejected an untrusted certificate already. */
    client->is_trusted = client->is_trusted || !client->tls ||
                         tls_client_is_trusted(client->tls, session_of(connection));
    if (client->is_closed || *upload_size > 0 || !client->is_trusted)
        return MHD_NO;
    if (!*state) {
        *state = client;
        return check_headers(connection, method);
    }
    client_set_phase(client, CLIENT_RESPONDING);
    return authenticate_and_route(http, client, path);
}

/* With epoll, libmicrohttpd treats a socket as readable throughout a TLS handshake, and would
 * busy-loop while the client is silent. */
static void suspend_idle_handshakes(struct clients *clients) {
    for (size_t i = 0; i < clients->count; i++) {
        struct client *client = clients->items[i];
        if (!client->in_handshake || client->socket_wait)
            continue;
        unsigned events = tls_handshake_events(session_of(client->connection));
        if (events)
            client_await_socket(client, events);
        else
            client->in_handshake = false;
    }
}

/* No connection timeout is configured, so MHD_get_timeout() succeeds only if work is pending
 * now. */
static bool has_work(const struct mhd_instance *mhd) {
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    return mhd->daemon && MHD_get_timeout(mhd->daemon, &timeout_ms) == MHD_YES;
}

/* free() releases only the top of the heap, so memory from a burst of connections would stay. */
static void trim_heap_after_peak(struct http *http) {
    size_t count = http->clients.count;
    http->peak_clients = MAX(http->peak_clients, count);
    if (http->peak_clients >= MIN_CLIENTS_WORTH_A_TRIM && count <= http->peak_clients / 4) {
        malloc_trim(0);
        http->peak_clients = count;
    }
}

static int on_run(sd_event_source *source, void *userdata) {
    struct http *http = userdata;
    (void)source;
    if (http->plain.daemon)
        MHD_run(http->plain.daemon);
    if (http->secure.daemon) {
        MHD_run(http->secure.daemon);
        suspend_idle_handshakes(&http->clients);
    }
    trim_heap_after_peak(http);
    if (has_work(&http->plain) || has_work(&http->secure))
        sd_event_source_set_enabled(http->run, SD_EVENT_ONESHOT);
    return 0;
}

static int on_activity(sd_event_source *source, int fd, uint32_t events, void *http) {
    (void)fd;
    (void)events;
    return on_run(source, http);
}

/* Without MHD_USE_ERROR_LOG, so that no client can fill the log. */
static int start_mhd(struct http *http, struct mhd_instance *mhd) {
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    /* libmicrohttpd requires a certificate here, though tls_attach() gives each connection the
     * current one. */
    struct MHD_OptionItem tls_options[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, http->secrets.texts[SECRET_TLS_CERT]},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, http->secrets.texts[SECRET_TLS_KEY]},
        {MHD_OPTION_END, 0, NULL},
    };
    if (mhd == &http->secure)
        flags |= MHD_USE_TLS;
    else
        tls_options[0].option = MHD_OPTION_END;

    errno = 0;
    mhd->http = http;
    /* clang-format off */
    mhd->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, http,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, mhd,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,
        MHD_OPTION_END);
    /* clang-format on */
    if (!mhd->daemon)
        return errno > 0 ? -errno : -EIO;
    int epoll_fd = MHD_get_daemon_info(mhd->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    return sd_event_add_io(http->loop, &mhd->activity, epoll_fd, EPOLLIN, on_activity, http);
}

static void stop_mhd(struct mhd_instance *mhd) {
    sd_event_source_disable_unref(mhd->activity);
    if (mhd->daemon)
        MHD_stop_daemon(mhd->daemon);
}

static struct mhd_instance *current_mhd(struct http *http) {
    return http->tls ? &http->secure : &http->plain;
}

int http_new(sd_event *loop, struct server_state *state, struct http **http) {
    struct http *made = xcalloc(1, sizeof(*made));
    made->loop = loop;
    made->state = state;
    made->auth = (struct authenticator){.loop = loop, .clients = &made->clients};
    made->encodings = (struct encoding_queue){loop, state, &made->clients};
    state->readers = reader_queue_new(loop, state);
    int r = sd_event_add_defer(loop, &made->run, on_run, made);
    /* At equal priority sd-event always picks a deferred source, which would starve the others. */
    if (r >= 0)
        r = sd_event_source_set_priority(made->run, SD_EVENT_PRIORITY_NORMAL + 1);
    if (r >= 0)
        r = clients_init(&made->clients, loop, made->run);
    if (r < 0)
        http_free(made);
    else
        *http = made;
    return r;
}

void http_free(struct http *http) {
    if (!http)
        return;
    /* libmicrohttpd aborts if it is stopped while a connection is suspended. */
    while (http->clients.count > 0)
        client_close(http->clients.items[0]);
    authenticator_deinit(&http->auth);
    encoding_queue_deinit(&http->encodings);
    stop_mhd(&http->plain);
    stop_mhd(&http->secure);
    reader_queue_free(TAKE(http->state->readers));
    clients_deinit(&http->clients);
    sd_event_source_disable_unref(http->run);
    tls_unref(http->tls);
    secrets_deinit(&http->secrets);
    free(http);
}

static int replace_tls(struct http *http, const struct secrets *secrets, struct error *error) {
    bool same = true;
    for (size_t kind = SECRET_TLS_CERT; kind <= SECRET_TLS_CLIENT_CA; kind++)
        same = same && text_equal(secrets->texts[kind], http->secrets.texts[kind]);
    if (same)
        return 0;

    struct tls *tls = NULL;
    enum secret_kind failed_kind;
    int r = secrets->texts[SECRET_TLS_CERT] ? tls_new(secrets, &tls, &failed_kind, error) : 0;
    if (r < 0)
        return r;
    tls_unref(http->tls);
    http->tls = tls;
    clients_drain(&http->clients);
    return 0;
}

static size_t connection_limit(size_t wanted) {
    struct rlimit fds;
    if (getrlimit(RLIMIT_NOFILE, &fds) < 0)
        return wanted;
    return MIN(wanted, fds.rlim_cur - MIN(fds.rlim_cur / 2, SPARE_FDS));
}

int http_configure(struct http *http, struct secrets *secrets, struct error *error) {
    const struct server_settings *settings = &http->state->settings;
    CLEANUP(accounts_deinit) struct accounts accounts = {0};
    enum secret_kind failed_kind;
    int r = accounts_parse(&accounts, secrets, &failed_kind, error);
    if (r >= 0)
        r = replace_tls(http, secrets, error);
    if (r < 0)
        return r;

    authenticator_replace_accounts(&http->auth, &accounts);
    secrets_deinit(&http->secrets);
    http->secrets = *secrets;
    *secrets = (struct secrets){0};
    clients_set_limits(&http->clients, connection_limit(settings->max_connections),
                       settings->request_timeout_ns);

    r = current_mhd(http)->daemon ? 0 : start_mhd(http, current_mhd(http));
    return r < 0 ? error_set(error, r, "cannot start libmicrohttpd: %s", strerror(-r)) : 0;
}

struct clients *http_clients(struct http *http) {
    return &http->clients;
}

void http_add_connection(struct http *http, int fd, const struct sockaddr *peer, socklen_t size) {
    MHD_add_connection(current_mhd(http)->daemon, fd, peer, size);
    sd_event_source_set_enabled(http->run, SD_EVENT_ONESHOT);
}
