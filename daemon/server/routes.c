#include "server/routes.h"

#include <strings.h>

#include "build-info.h"
#include "common/buffer.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "server/private-data.h"
#include "server/profile-routes.h"
#include "server/recording-routes.h"
#include "server/web-page.h"

#define COLLECT_KEY "collect[]"

struct route_request {
    struct server_state *state;
    struct encoding_queue *encodings;
    struct client *client;
    struct MHD_Connection *connection;
    const char *path;
};

/* The links are relative, so that they work behind a proxy that adds a prefix. */
static const char index_page[] =
    "<!DOCTYPE html>\n"
    "<html lang=\"en\">\n"
    "<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<meta name=\"color-scheme\" content=\"light dark\">\n"
    "<title>pmud</title>\n"
    "<h1>pmud " PMUD_VERSION "</h1>\n"
    "<ul>\n"
    "<li><a href=\"metrics\">/metrics</a>: the counts, for Prometheus\n"
    "<li><a href=\"metrics.json\">/metrics.json</a>: the same as JSON, with rates and failures\n"
    "<li><a href=\"history.json\">/history.json</a>: the rates of the last minutes\n"
    "<li><a href=\"-/healthy\">/-/healthy</a>: whether the counts are fresh\n"
    "<li><a href=\"-/ready\">/-/ready</a>: whether there are counts\n"
    "</ul>\n"
    "</html>\n";

static enum MHD_Result send_line(const struct route_request *request, unsigned status,
                                 const char *line) {
    return response_send(request->connection, status, response_new_line(line));
}

struct header_search {
    const char *name;
    struct buffer values;
};

static enum MHD_Result join_header(void *userdata, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    struct header_search *search = userdata;
    (void)kind;
    if (value && strcasecmp(name, search->name) == 0) {
        buffer_add_text(&search->values, value);
        buffer_add_char(&search->values, ',');
    }
    return MHD_YES;
}

/* Joins the values of a repeated header, such as two Accept lines, with commas. */
static char *read_list_header(const struct route_request *request, const char *name) {
    struct header_search search = {.name = name};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, join_header, &search);
    return buffer_take(&search.values);
}

static enum coding read_coding(const struct route_request *request) {
    AUTO_FREE char *codings = read_list_header(request, MHD_HTTP_HEADER_ACCEPT_ENCODING);
    return negotiate_coding(codings);
}

struct section_selection {
    const struct snapshot *snapshot;
    bool *selected; /* NULL while no section is named */
    char *problem;
};

static void selection_deinit(struct section_selection *selection) {
    free(selection->selected);
    free(selection->problem);
}

static char *describe_unknown_section(const struct snapshot *snapshot, const char *name) {
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < snapshot->n_sections; i++)
        suggestion_offer(&suggestion, snapshot_text(snapshot, snapshot->sections[i].name));
    AUTO_FREE char *printable = text_printable(name);
    return xasprintf(COLLECT_KEY ": no section \"%.200s\"%s", printable, suggestion.hint);
}

static enum MHD_Result select_section(void *userdata, enum MHD_ValueKind kind, const char *key,
                                      const char *value) {
    struct section_selection *selection = userdata;
    const struct snapshot *snapshot = selection->snapshot;
    (void)kind;
    if (!text_equal(key, COLLECT_KEY))
        return MHD_YES;

    if (!selection->selected)
        selection->selected = xcalloc(snapshot->n_sections, sizeof(bool));
    for (size_t i = 0; i < snapshot->n_sections; i++)
        if (text_equal(value, snapshot_text(snapshot, snapshot->sections[i].name))) {
            selection->selected[i] = true;
            return MHD_YES;
        }
    selection->problem = describe_unknown_section(snapshot, value ? value : "");
    return MHD_NO;
}

static enum MHD_Result send_snapshot(const struct route_request *request,
                                     const struct metrics_format *format) {
    struct server_state *state = request->state;
    CLEANUP(selection_deinit) struct section_selection selection = {.snapshot = state->snapshot};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, select_section,
                              &selection);
    if (selection.problem)
        return send_line(request, MHD_HTTP_BAD_REQUEST, selection.problem);

    struct encoding encoding = {format, read_coding(request), selection.selected,
                                state->snapshot->n_sections, state->sections_hash};
    return encoding_queue_serve(request->encodings, request->client, &encoding);
}

static enum MHD_Result serve_metrics(const struct route_request *request) {
    AUTO_FREE char *accept = read_list_header(request, MHD_HTTP_HEADER_ACCEPT);
    return send_snapshot(request, negotiate_format(accept));
}

static enum MHD_Result serve_format_path(const struct route_request *request) {
    return send_snapshot(request, metrics_format_at(request->path));
}

static enum MHD_Result serve_history(const struct route_request *request) {
    struct MHD_Connection *connection = request->connection;
    struct encoding encoding = {
        .coding = read_coding(request),
        .history.shows_reload_error = private_data_is_allowed(request->client),
        .history.has_recording = server_state_has_recording(request->state),
        .history.cpus_of = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "cpus")};
    const char *since = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "since");
    if (since && parse_unsigned(since, &encoding.history.first_tick) < 0)
        return send_line(request, MHD_HTTP_BAD_REQUEST,
                         "since: not a tick's number; pass the last answer's next_tick");
    return encoding_queue_serve(request->encodings, request->client, &encoding);
}

static enum MHD_Result serve_healthy(const struct route_request *request) {
    return send_line(request, MHD_HTTP_OK, "pmud is healthy");
}

static enum MHD_Result serve_ready(const struct route_request *request) {
    return send_line(request, MHD_HTTP_OK, "pmud is ready");
}

static enum MHD_Result serve_index(const struct route_request *request) {
    struct MHD_Response *response =
        response_new(xstrdup(index_page), strlen(index_page), "text/html; charset=utf-8");
    response_add_header(response, "Content-Security-Policy",
                        "default-src 'none'; base-uri 'none'; form-action 'none'; "
                        "frame-ancestors 'none'");
    return response_send(request->connection, MHD_HTTP_OK, response);
}

static enum MHD_Result serve_profile(const struct route_request *request) {
    return profile_routes_serve(request->state, request->client, request->path,
                                read_coding(request));
}

static const struct route {
    const char *path;
    enum freshness min_freshness; /* below this, the response is 503 */
    enum MHD_Result (*serve)(const struct route_request *request);
} routes[] = {
    {"/metrics", FRESHNESS_CURRENT, serve_metrics},

    {"/history.json", FRESHNESS_CURRENT, serve_history},
    {"/-/healthy", FRESHNESS_CURRENT, serve_healthy},
    {"/-/ready", FRESHNESS_CURRENT, serve_ready},
    {"/", FRESHNESS_NO_DATA, serve_index},
};

/* These two stand for several paths each. */
static const struct route format_route = {NULL, FRESHNESS_CURRENT, serve_format_path};
static const struct route profile_route = {NULL, FRESHNESS_STALE, serve_profile};

static enum MHD_Result serve_route(const struct route_request *request, const struct route *route) {
    uint64_t now_ns = monotonic_ns();
    enum freshness freshness = server_state_refresh(request->state, now_ns);
    bool needs_tick = route->serve == serve_metrics || route == &format_route;
    if (freshness >= route->min_freshness || (request->state->viewed && !needs_tick))
        return route->serve(request);
    if (request->state->viewed)
        return send_line(request, MHD_HTTP_NOT_FOUND, "the recording has no tick");
    if (freshness == FRESHNESS_NO_DATA)
        return send_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, "there are no counts yet");

    uint64_t age_ns = now_ns - request->state->snapshot->tick->monotonic_ns;
    AUTO_FREE char *line = xasprintf("the counts are stale: the collector last read them %.1fs ago",
                                     (double)age_ns / 1e9);
    return send_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, line);
}

bool routes_is_health_check(const char *path) {
    return text_equal(path, "/-/healthy") || text_equal(path, "/-/ready");
}

enum MHD_Result routes_serve(struct encoding_queue *encodings, struct client *client,
                             const char *path) {
    struct route_request request = {encodings->state, encodings, client, client->connection, path};
    if (request.state->viewed && private_data_has_foreign_host(client))
        return send_line(&request, MHD_HTTP_FORBIDDEN,
                         "pmud view has no authentication, so it answers only if the Host is "
                         "localhost or a loopback address; use one of those in the URL");
    const struct page_file *file = page_find_file(path);
    if (file)
        return page_send_file(request.state, client, file, read_coding(&request));
    if (recording_routes_include(request.state, client, path))
        return recording_routes_serve(request.state, client, path, read_coding(&request));
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        if (text_equal(path, routes[i].path))
            return serve_route(&request, &routes[i]);
    if (metrics_format_at(path))
        return serve_route(&request, &format_route);
    if (profile_routes_include(path))
        return serve_route(&request, &profile_route);
    return send_line(&request, MHD_HTTP_NOT_FOUND, "no such page; the metrics are at /metrics");
}
