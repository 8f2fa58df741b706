/* Account files, and requests to the whole HTTP server over a socket pair. */
#include <sys/socket.h>
#include <sys/un.h>

#include "auth/accounts.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "server/http.h"
#include "server/profile-query.h"
#include "server/profile-routes.h"
#include "tests/fuzz/formats.h"
#include "tests/unit/ipc/sample.h"

#define TOKEN "open-sesame"
/* Of the password "secret". */
#define USERS "prom:$5$rounds=1000$salt$CCvcOM6b7TEJDPb37Aec/9UpOg4QhPNAxPpL9ZzjTB7\n"
/* Without the last digit, which has spare bits. */
#define USER_IN_BASE64 "cHJvbTpzZWNyZX"

/* Parts: a file of users, and one of tokens. */
void fuzz_accounts(struct input input) {
    CLEANUP(secrets_deinit) struct secrets secrets = {0}, unpacked = {0};
    for (size_t kind = SECRET_USERS; kind <= SECRET_TOKENS; kind++) {
        AUTO_FREE char *text = input_text(&input);
        secrets.texts[kind] = *text ? TAKE(text) : NULL;
    }
    AUTO_CLOSE int fd = secrets_pack(&secrets);
    REQUIRE(secrets_unpack(fd, &unpacked) == 0);
    for (size_t kind = 0; kind < SECRET_KINDS; kind++)
        REQUIRE(text_equal(secrets.texts[kind], unpacked.texts[kind]));

    CLEANUP(accounts_deinit) struct accounts accounts = {0};
    enum secret_kind failed_kind;
    struct error error = {""};
    if (accounts_parse(&accounts, &secrets, &failed_kind, &error) < 0) {
        REQUIRE(secrets.texts[failed_kind] && *error.message);
        return;
    }
    /* No file may come to mean that anyone can ask. */
    REQUIRE(!secrets.texts[SECRET_USERS] == !accounts.n_users);
    REQUIRE(!secrets.texts[SECRET_TOKENS] == !accounts.n_tokens);
    REQUIRE(!accounts_have_token(&accounts, ""));
    ARRAY_FOREACH (user, accounts.users, accounts.n_users)
        REQUIRE(accounts_find_user(&accounts, user->name) == user && *user->hash == '$');
    ARRAY_FOREACH (token, accounts.tokens, accounts.n_tokens)
        REQUIRE(accounts_have_token(&accounts, *token));
}

static struct {
    sd_event *loop;
    struct sample sample;
    struct server_state state;
    struct http *http;
} server;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-*) */
__typeof__(profile_routes_serve) __wrap_profile_routes_serve;

/* A real answer would wait for the end of its range, so this only reads the query. */
enum MHD_Result __wrap_profile_routes_serve(struct server_state *state, struct client *client,
                                            const char *path, enum coding coding) {
    struct MHD_Connection *connection = client->connection;
    struct profile_query query;
    struct error error = {""};
    (void)state;
    (void)coding;
    enum profile_route route =
        text_equal(path, PROFILE_ROUTE_PPROF) ? PROFILE_ROUTE_FOR_PPROF : PROFILE_ROUTE_FOR_PROFILE;
    if (text_starts_with(path, PROFILE_ROUTE_TRACE_PREFIX))
        route = PROFILE_ROUTE_FOR_TRACE;
    if (profile_query_parse(connection, route, &query, &error) < 0) {
        REQUIRE(*error.message);
    } else {
        const struct profiling_request request = query.request;
        uint64_t tomorrow = (monotonic_ns() + 86400 * NS_PER_SECOND) / PROFILING_WINDOW_NS;
        REQUIRE(request.range.from <= request.range.until && request.range.until < tomorrow);
        REQUIRE(request.base.from <= request.base.until && request.base.until < tomorrow);
        REQUIRE(request.format < PROFILING_FORMATS && !request.comm[sizeof(request.comm) - 1]);
    }
    return response_send(connection, MHD_HTTP_NOT_FOUND, response_new_line("no profile"));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-*) */

static void start_server(void) {
    struct secrets secrets = {
        .texts = {[SECRET_USERS] = xstrdup(USERS), [SECRET_TOKENS] = xstrdup(TOKEN)}};
    struct error error;
    sample_init(&server.sample, "a \"text\"");
    server_state_init(&server.state);
    server_state_replace_snapshot(&server.state, server.sample.snapshot);
    server.state.settings.max_connections = 16;
    server.state.settings.request_timeout_ns = 300 * NS_PER_SECOND;
    REQUIRE(sd_event_new(&server.loop) >= 0 &&
            http_new(server.loop, &server.state, &server.http) >= 0);
    REQUIRE(http_configure(server.http, &secrets, &error) == 0, "%s", error.message);
}

/* Runs the server until it closes the connection. */
static void exchange(const char *request, struct buffer *response) {
    int fds[2];
    struct sockaddr_un peer = {AF_UNIX};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    AUTO_CLOSE int fd = fds[0];
    http_add_connection(server.http, fds[1], (struct sockaddr *)&peer, sizeof(peer.sun_family));
    REQUIRE(write(fd, request, strlen(request)) == (ssize_t)strlen(request));

    for (ssize_t size; (size = read(fd, buffer_reserve(response, 4096), 4096)) != 0;) {
        if (size > 0)
            response->length += (size_t)size;
        else if (errno == EAGAIN)
            REQUIRE(sd_event_run(server.loop, UINT64_MAX) >= 0);
        else
            break;
    }
}

/* The framing of a request is libmicrohttpd's to parse, so a part cannot break out of its place. */
static char *input_field(struct input *input, const char *forbidden) {
    char *text = input_text(input);
    for (char *at = text; (at = strpbrk(at, forbidden));)
        *at = '_';
    return text;
}

static void require_body(const char *head, struct input body) {
    if (strstr(head, "Content-Encoding: gzip"))
        REQUIRE(body.size > 2 && memcmp(body.data, "\x1f\x8b", 2) == 0);
    else if (strstr(head, "version=0.0.4") || strstr(head, "openmetrics"))
        REQUIRE(require_text(body, strstr(head, "openmetrics")) > 0);
    else if (strstr(head, "google.protobuf"))
        REQUIRE(require_protobuf(body) > 0);
    else if (strstr(head, "application/json"))
        require_json(body);
}

/* Parts: a path with its query, Authorization, Accept and Accept-Encoding. */
void fuzz_http(struct input input) {
    if (!server.http)
        start_server();
    server.sample.monotonic_ns = monotonic_ns();
    sample_publish(&server.sample);

    AUTO_FREE char *path = input_field(&input, " \r\n"), *key = input_field(&input, "\r\n");
    AUTO_FREE char *types = input_field(&input, "\r\n"), *codings = input_field(&input, "\r\n");
    AUTO_FREE char *request =
        xasprintf("GET /%s HTTP/1.1\r\nHost: pmud\r\nAuthorization: %s\r\nAccept: %s\r\n"
                  "Accept-Encoding: %s\r\nConnection: close\r\n\r\n",
                  path, key, types, codings);
    CLEANUP(buffer_deinit) struct buffer response = {0};
    exchange(request, &response);
    /* libmicrohttpd hangs up when a query's items fill the connection's memory. */
    if (response.length == 0 && strlen(path) > 256)
        return;

    const char *end = strstr(buffer_text(&response), "\r\n\r\n");
    REQUIRE(end && text_starts_with(response.data, "HTTP/1.1 "), "%s", response.data);
    AUTO_FREE char *head = xstrndup(response.data, (size_t)(end - response.data));
    unsigned long status = strtoul(head + strlen("HTTP/1.1 "), NULL, 10);
    REQUIRE(status != MHD_HTTP_INTERNAL_SERVER_ERROR, "%s", head);
    REQUIRE(status == MHD_HTTP_UNAUTHORIZED || status > MHD_HTTP_NOT_FOUND || strstr(key, TOKEN) ||
                strstr(key, USER_IN_BASE64),
            "%s", head);
    REQUIRE(!strstr(head, "gzip") || strcasestr(codings, "gzip") || strchr(codings, '*'));
    REQUIRE(!strstr(head, "protobuf") || strcasestr(types, "protobuf"));
    size_t head_size = strlen(head) + strlen("\r\n\r\n");
    require_body(head, (struct input){response.data + head_size, response.length - head_size});
}
