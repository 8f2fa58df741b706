#include "server/profile-routes.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "common/monotonic.h"
#include "common/strlist.h"
#include "common/text.h"
#include "ipc/packet.h"
#include "server/private-data.h"
#include "server/profile-query.h"
#include "server/profile-response.h"
#include "server/reader-queue.h"
#include "server/reader-response.h"
#include "server/recording-query.h"
#include "server/recording-routes.h"

#define REPLY_TIMEOUT_NS (60 * NS_PER_SECOND)
#define PPROF_PROFILE "cpu"

/* What a request waits for. */
enum profile_step {
    STEP_RANGE_END,
    STEP_RETENTION, /* the profiler, to say how far it reaches back */
    STEP_READER,
    STEP_PROFILER,
};

/* The state of one profile request, kept in its client's `request_state`. */
struct pending_profile {
    struct server_state *state;
    struct client *client;
    struct profile_query query;
    struct reader_request read;
    char *unknown_name; /* the error, if the profiler has no such section */
    bool may_read;      /* the recording has yet to be tried */
    char *missing;      /* why the profiler's answer lacks the start of the range, or NULL */

    enum profile_step step;
    sd_event_source *timer, *socket;
    struct reader_job *job;
};

static void stop_waiting(struct pending_profile *pending) {
    if (pending->timer)
        sd_event_source_set_enabled(pending->timer, SD_EVENT_OFF);
    pending->socket = sd_event_source_disable_unref(pending->socket);
    reader_job_cancel(TAKE(pending->job));
}

static void pending_profile_free(void *userdata) {
    struct pending_profile *pending = userdata;
    pending->state->n_pending_profiles--;
    stop_waiting(pending);
    sd_event_source_unref(pending->timer);
    free(pending->unknown_name);
    free(pending->missing);
    free(pending);
}

/* Unless it holds a body by now, the request is refused when it is routed again. */
static int finish(struct pending_profile *pending) {
    stop_waiting(pending);
    if (pending->client->awaited == pending)
        client_resume(pending->client);
    return 0;
}

static int fail(struct pending_profile *pending, unsigned status, const char *line) {
    if (!pending->client->is_closed)
        reader_response_hold_line(pending->state, pending->client, status, line);
    return finish(pending);
}

static int on_profiler_reply(sd_event_source *source, int fd, uint32_t events, void *userdata);

static int send_to_profiler(struct pending_profile *pending,
                            const struct profiling_request *request) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    int r = packet_send(pending->state->profiler_fd, request, sizeof(*request), &theirs, 1,
                        MSG_DONTWAIT);
    if (r >= 0)
        r = sd_event_add_io(sd_event_source_get_event(pending->timer), &pending->socket, ours,
                            EPOLLIN, on_profiler_reply, pending);
    if (r < 0)
        return r;
    take_fd(&ours);
    sd_event_source_set_time(pending->timer, (monotonic_ns() + REPLY_TIMEOUT_NS) / NS_PER_US);
    sd_event_source_set_enabled(pending->timer, SD_EVENT_ONESHOT);
    return sd_event_source_set_io_fd_own(pending->socket, true);
}

static int ask_profiler(struct pending_profile *pending) {
    stop_waiting(pending);
    pending->step = STEP_PROFILER;
    if (send_to_profiler(pending, &pending->query.request) < 0)
        return fail(pending, MHD_HTTP_SERVICE_UNAVAILABLE,
                    "the profiler is not running, or is too busy");
    return 0;
}

static int ask_profiler_for_part(struct pending_profile *pending, const char *cause) {
    pending->missing = xasprintf("whatever is older than the profiler's memory: %s", cause);
    return ask_profiler(pending);
}

static bool profiler_has_part(const struct pending_profile *pending) {
    const struct reader_request *read = &pending->read;
    return read->retained_from_ns > 0 && read->times.range.to_ns > read->retained_from_ns;
}

static void on_reader_reply(const struct reader_reply *reply, int body_fd, void *userdata) {
    struct pending_profile *pending = userdata;
    pending->job = NULL;
    if (pending->client->is_closed)
        return;

    bool is_listed = !pending->unknown_name && !pending->query.incident[0];
    bool needs_files = reply->stacks.outcome == PROFILING_NEEDS_FILES;
    if (reply->outcome == READER_NOTHING_OLDER && reply->missing[0]) {
        ask_profiler_for_part(pending, reply->missing);
    } else if (is_listed &&
               (reply->outcome == READER_NOTHING_OLDER || reply->outcome == READER_NOT_FOUND)) {
        ask_profiler(pending);
    } else if (profiler_has_part(pending) && reply->outcome == READER_FAILED) {
        ask_profiler_for_part(pending, reply->message);
    } else if (profiler_has_part(pending) && needs_files && !pending->query.has_range) {
        ask_profiler_for_part(pending, "a recording has no source lines");
    } else if (reply->outcome == READER_NOT_FOUND && pending->unknown_name) {
        AUTO_FREE char *line = xasprintf("%s; %s", pending->unknown_name, reply->message);
        fail(pending, MHD_HTTP_NOT_FOUND, line);
    } else {
        if (reply->outcome == READER_OK)
            profile_response_hold(pending->state, pending->client, &pending->query.request, reply,
                                  body_fd);
        else
            reader_response_hold_refusal(pending->state, pending->client, reply);
        finish(pending);
    }
}

/* A client that may not read the recording still gets what it would without a recorder. */
static int ask_reader(struct pending_profile *pending) {
    stop_waiting(pending);
    pending->step = STEP_READER;
    pending->may_read = false;
    const char *refusal = private_data_why_no_recordings(pending->client);
    if (refusal) {
        bool is_all_recorded = pending->read.retained_from_ns > 0 && !profiler_has_part(pending);
        return is_all_recorded ? fail(pending, MHD_HTTP_FORBIDDEN, refusal)
                               : ask_profiler_for_part(pending, refusal);
    }
    pending->job = reader_queue_add(pending->state->readers, pending->client, &pending->read,
                                    on_reader_reply, pending);
    return pending->job ? 0 : finish(pending);
}

/* The profiler rounds a time to the nearest edge of a window. */
static bool starts_before(const struct pending_profile *pending, uint64_t retained_from_ns) {
    const struct reader_times *times = &pending->read.times;
    uint64_t from_ns = MIN(times->range.from_ns, times->base.from_ns ?: UINT64_MAX);
    return from_ns + PROFILING_WINDOW_NS / 2 < retained_from_ns;
}

/* The answer to an empty range is an error, which tells what is retained. */
static int ask_for_retention(struct pending_profile *pending) {
    struct profiling_request request = {.trace.is_trace = pending->query.request.trace.is_trace};
    memcpy(request.name, pending->query.request.name, sizeof(request.name));
    pending->step = STEP_RETENTION;
    return send_to_profiler(pending, &request) < 0 ? ask_reader(pending) : 0;
}

static int on_profiler_reply(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct pending_profile *pending = userdata;
    const struct profiling_request *request = &pending->query.request;
    struct profiling_response response;
    CLEANUP(profiling_close_fds) int fds[PROFILING_MAX_FDS];
    (void)source;
    (void)events;
    ssize_t size = profiling_receive(fd, &response, sizeof(response), fds);
    if (size == -EAGAIN)
        return 0;
    if (pending->client->is_closed)
        return finish(pending);
    if (size != sizeof(response))
        return pending->step == STEP_RETENTION
                   ? ask_reader(pending)
                   : fail(pending, MHD_HTTP_SERVICE_UNAVAILABLE,
                          "the profiler has ended; it is being started again");

    struct reader_reply reply = profile_response_convert(request, &response);
    uint64_t from_ns = reply.range.from_ns;
    if (pending->step == STEP_RETENTION) {
        pending->read.retained_from_ns = from_ns;
        bool has_all = from_ns > 0 && !starts_before(pending, from_ns);
        if (!pending->query.has_range && request->trace.is_trace)
            has_all = true;
        return has_all ? ask_profiler(pending) : ask_reader(pending);
    }
    /* The profiler has dropped the start since it was first asked, or the event that is wanted. */
    if (pending->may_read &&
        ((response.outcome == PROFILING_NO_EVENT &&
          !private_data_why_no_recordings(pending->client)) ||
         (pending->read.times.range.from_ns > 0 &&
          pending->read.times.range.from_ns + PROFILING_WINDOW_NS < from_ns))) {
        pending->read.retained_from_ns = from_ns;
        if (response.outcome == PROFILING_NO_EVENT)
            pending->read.times.range.to_ns = from_ns;
        return ask_reader(pending);
    }
    (void)snprintf(reply.missing, sizeof(reply.missing), "%s", pending->missing ?: "");
    profile_response_hold(pending->state, pending->client, request, &reply, fds[0]);
    return finish(pending);
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *userdata) {
    struct pending_profile *pending = userdata;
    (void)source;
    (void)due_us;
    if (pending->step != STEP_RANGE_END)
        return fail(pending, MHD_HTTP_SERVICE_UNAVAILABLE, "the profiler does not answer");
    if (!pending->may_read)
        return ask_profiler(pending);
    return pending->unknown_name || !pending->read.is_live ? ask_reader(pending)
                                                           : ask_for_retention(pending);
}

/* NULL if the profiler has that section. A file is always asked, and says what it has. */
static char *describe_unknown_name(const struct server_state *state, const char *name,
                                   bool is_trace) {
    const char *noun = is_trace ? "trace" : "profile";
    if (state->viewed)
        return *name ? xasprintf("no %s \"%.100s\"", noun, name)
                     : xasprintf("ask for /%s/NAME", noun);
    CLEANUP(strlist_deinit) struct strlist names = {0};
    server_state_list_profiles(state, is_trace, &names);
    if (strlist_has(&names, name))
        return NULL;
    AUTO_FREE char *list = strlist_join(&names, ", ");
    if (names.count > 0)
        return *name ? xasprintf("no %s \"%.100s\"; there is: %s", noun, name, list)
                     : xasprintf("ask for /%s/NAME; there is: %s", noun, list);
    return xstrdup(is_trace
                       ? "tracing is off; add a [trace] section to the config, or `trace_over` "
                         "to a [latency]"
                       : "profiling is off; add a section such as [profile cpu] to the config");
}

/* At the limit, closes the waiting requests whose clients have hung up. They would
 * otherwise keep their slots until their ranges end. */
static bool make_room(const struct server_state *state, struct clients *clients) {
    if (state->n_pending_profiles < PROFILING_MAX_REQUESTS)
        return true;
    bool has_closed = false;
    for (size_t i = clients->count; i-- > 0;) {
        struct client *client = clients->items[i];
        if (client->free_request_state == pending_profile_free && client->request_state &&
            client_has_hung_up(client)) {
            client_close(client);
            has_closed = true;
        }
    }
    return has_closed;
}

/* Without a range, a file is answered whole. */
static struct reader_request make_reader_request(const struct server_state *state,
                                                 const struct profile_query *query,
                                                 enum coding coding) {
    struct reader_request read = {
        .question = READER_STACKS,
        .is_live = !state->viewed && !query->incident[0],
        .wants_gzip = coding == CODING_GZIP && query->request.format != PROFILING_PPROF,
        .times = query->times,
        .stacks = query->request,
    };
    memcpy(read.incident, query->incident, sizeof(read.incident));
    if (read.is_live)
        recording_query_end_at(&read.times, query->now_ns);
    else if (!query->has_range)
        read.times.last_ns = 0;
    return read;
}

static enum MHD_Result start_request(struct pending_profile *pending) {
    const struct profiling_request *request = &pending->query.request;
    struct client *client = pending->client;
    pending->state->n_pending_profiles++;
    client->request_state = pending;
    client->free_request_state = pending_profile_free;

    uint64_t due_ns = pending->read.is_live && !pending->unknown_name
                          ? MAX(request->range.until, request->base.until) * PROFILING_WINDOW_NS
                          : 0;
    if (sd_event_add_time(sd_event_source_get_event(client->clients->run), &pending->timer,
                          CLOCK_MONOTONIC, due_ns / NS_PER_US, NS_PER_MS / NS_PER_US, on_timer,
                          pending) < 0)
        return MHD_NO;
    client_suspend(client, pending);
    return MHD_YES;
}

/* The prefix without its last slash counts too. */
static bool is_under(const char *path, const char *prefix) {
    size_t length = strlen(prefix) - 1;
    return strncmp(path, prefix, length) == 0 && (!path[length] || path[length] == '/');
}

bool profile_routes_include(const char *path) {
    return is_under(path, PROFILE_ROUTE_PREFIX) || is_under(path, PROFILE_ROUTE_TRACE_PREFIX) ||
           text_equal(path, PROFILE_ROUTE_PPROF);
}

static enum MHD_Result send_line(struct server_state *state, struct client *client, unsigned status,
                                 const char *line) {
    return client_send_body(client, reader_response_hold_line(state, client, status, line));
}

enum MHD_Result profile_routes_serve(struct server_state *state, struct client *client,
                                     const char *path, enum coding coding) {
    /* A request that was resumed with a body is not routed again. */
    if (client->request_state)
        return client_refuse(client, LIMIT_READER_QUEUE);

    bool is_for_pprof = text_equal(path, PROFILE_ROUTE_PPROF);
    bool is_trace = is_under(path, PROFILE_ROUTE_TRACE_PREFIX);
    if (is_trace && !private_data_is_allowed(client))
        return private_data_refuse(client, "traces");
    const char *slash = strchr(path + 1, '/');
    const char *name = is_for_pprof ? PPROF_PROFILE : slash ? slash + 1 : "";
    AUTO_FREE char *unknown_name = describe_unknown_name(state, name, is_trace);
    bool has_recording = server_state_has_recording(state);
    if (unknown_name && (!has_recording || private_data_why_no_recordings(client)))
        return send_line(state, client, MHD_HTTP_NOT_FOUND, unknown_name);

    struct profile_query query;
    struct error error;
    enum MHD_Result refusal;
    enum profile_route route = is_for_pprof ? PROFILE_ROUTE_FOR_PPROF : PROFILE_ROUTE_FOR_PROFILE;
    if (profile_query_parse(client->connection, is_trace ? PROFILE_ROUTE_FOR_TRACE : route, &query,
                            &error) < 0)
        return send_line(state, client, MHD_HTTP_BAD_REQUEST, error.message);
    if (query.incident[0] && !recording_routes_admit(state, client, true, &refusal))
        return refusal;
    if (query.has_seconds && (state->viewed || query.incident[0]))
        return send_line(state, client, MHD_HTTP_BAD_REQUEST,
                         "seconds waits for new samples, which a file does not get; give last, or "
                         "from with to");
    if (query.request.format == PROFILING_ANNOTATE && !private_data_is_allowed(client))
        return private_data_refuse(client, "annotations");
    (void)snprintf(query.request.name, sizeof(query.request.name), "%s", name);
    if (!make_room(state, client->clients))
        return client_refuse(client, LIMIT_PROFILE_QUEUE);

    struct pending_profile *pending = xcalloc(1, sizeof(*pending));
    *pending = (struct pending_profile){
        state,        client, query, make_reader_request(state, &query, coding), TAKE(unknown_name),
        has_recording};
    return start_request(pending);
}
