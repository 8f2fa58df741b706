#include "server/profile-response.h"

#include "profiler/formats/formats.h"
#include "server/reader-response.h"

struct reader_reply profile_response_convert(const struct profiling_request *request,
                                             const struct profiling_response *response) {
    uint64_t from_ns = response->range.from * PROFILING_WINDOW_NS;
    uint64_t to_ns = response->range.until * PROFILING_WINDOW_NS;
    uint64_t covered_ns = response->n_windows * PROFILING_WINDOW_NS;
    if (request->trace.is_trace && response->outcome == PROFILING_OK) {
        from_ns = trace_query_clamp(&request->trace, from_ns);
        to_ns = trace_query_clamp(&request->trace, to_ns);
        covered_ns = to_ns - from_ns;
    }
    uint64_t offset_ns = request->realtime_offset_ns;
    return (struct reader_reply){
        .outcome = READER_OK,
        .range = response->n_windows > 0
                     ? (struct time_range){from_ns + offset_ns, to_ns + offset_ns}
                     : (struct time_range){0},
        .stacks = *response,
        .covered_ns = covered_ns,
    };
}

static void add_number(struct MHD_Response *response, const char *name, int n_decimals,
                       double value) {
    AUTO_FREE char *text = xasprintf("%.*f", n_decimals, value);
    response_add_header(response, name, text);
}

static const char *content_type_of(const struct profiling_request *request) {
    static const char *const types[PROFILING_FORMATS] = {
        [PROFILING_PPROF] = "application/octet-stream",
        [PROFILING_FOLDED] = "text/plain; charset=utf-8",
        [PROFILING_SVG] = "image/svg+xml; charset=utf-8",
        [PROFILING_TOP] = "text/plain; charset=utf-8",
        [PROFILING_JSON] = "application/json",
        [PROFILING_ANNOTATE] = "text/plain; charset=utf-8",
        [PROFILING_TEXT] = "text/plain; charset=utf-8",
    };
    return types[request->format];
}

static void add_headers(struct MHD_Response *response, const struct profiling_request *request,
                        const struct reader_reply *reply) {
    add_number(response, "Profile-From", 3, (double)reply->range.from_ns / 1e9);
    add_number(response, "Profile-To", 3, (double)reply->range.to_ns / 1e9);
    add_number(response, "Profile-Seconds", 2, (double)reply->covered_ns / 1e9);
    add_number(response, "Profile-Lost-Samples", 0, (double)reply->stacks.n_lost);
    if (!request->trace.is_trace)
        add_number(response, "Profile-Left-Out-Seconds", 6,
                   (double)reply->stacks.left_out_us / 1e6);
    if (request->format == PROFILING_SVG)
        response_add_header(response, "Content-Security-Policy", flame_graph_policy);
    if (request->format == PROFILING_PPROF) {
        AUTO_FREE char *offer = xasprintf("attachment; filename=\"%s.pb.gz\"", request->name);
        response_add_header(response, "Content-Disposition", offer);
    }
}

static const struct {
    unsigned status;
    const char *line;
} fixed_errors[] = {
    [PROFILING_NO_CPUS] =
        {MHD_HTTP_BAD_REQUEST,
         "cpu: an off-CPU profile does not keep the CPU; give its section the key "
         "\"cpus\" instead"},
    [PROFILING_NO_WAITS] = {MHD_HTTP_BAD_REQUEST, "by=wait is for an off-CPU profile"},
    [PROFILING_NO_PODS] = {MHD_HTTP_NOT_FOUND,
                           "no sample is of a pod; pmud reads the names of pods "
                           "in /var/log/containers"},
    [PROFILING_NO_DURATIONS] = {MHD_HTTP_BAD_REQUEST,
                                "min_duration and max_duration are for the trace of a latency"},
    [PROFILING_NO_EVENT] = {MHD_HTTP_NOT_FOUND,
                            "no event has that id: it was lost, or is no longer retained"},
    [PROFILING_NO_ANNOTATE] =
        {MHD_HTTP_FORBIDDEN, "annotations show programs' code, so they need \"annotate = yes\" in "
                             "the profile's section"},
    [PROFILING_NO_SYMBOL] =
        {MHD_HTTP_NOT_FOUND,
         "no selected stack has that symbol in a program or library; format=top "
         "lists the names. Kernel, JIT and inlined functions have no annotation"},
};

/* A range without data is an error, since an empty profile would suggest that the host was idle. */
static unsigned describe_error(const struct reader_reply *reply, struct buffer *line) {
    const struct profiling_response *stacks = &reply->stacks;
    uint64_t outcome = stacks->outcome;
    if (outcome == PROFILING_NO_SYMBOL && stacks->inlined_in[0]) {
        buffer_printf(line, "that function is inlined, so it is in the annotation of symbol=%.*s",
                      (int)sizeof(stacks->inlined_in), stacks->inlined_in);
        return MHD_HTTP_NOT_FOUND;
    }
    if (outcome < ARRAY_SIZE(fixed_errors) && fixed_errors[outcome].line) {
        buffer_add_text(line, fixed_errors[outcome].line);
        return fixed_errors[outcome].status;
    }
    if (outcome == PROFILING_NO_SUCH_NAME || outcome == PROFILING_NEEDS_FILES) {
        buffer_printf(line, "%.*s", (int)sizeof(stacks->explanation), stacks->explanation);
        return MHD_HTTP_BAD_REQUEST;
    }
    if (reply->range.to_ns == 0) {
        buffer_add_text(line, "nothing has been sampled; /metrics.json names any failure");
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    buffer_printf(line,
                  "nothing was sampled in %s, or it is no longer retained; there is "
                  "from=%.3f&to=%.3f",
                  outcome == PROFILING_NO_BASE ? "the base range" : "that range",
                  (double)reply->range.from_ns / 1e9, (double)reply->range.to_ns / 1e9);
    return MHD_HTTP_NOT_FOUND;
}

void profile_response_hold(struct server_state *state, struct client *client,
                           const struct profiling_request *request,
                           const struct reader_reply *reply, int body_fd) {
    uint64_t outcome = reply->stacks.outcome;
    const struct body *body = NULL;
    if (outcome != PROFILING_OK && outcome != PROFILING_TOO_BIG) {
        CLEANUP(buffer_deinit) struct buffer line = {0};
        unsigned status = describe_error(reply, &line);
        body = reader_response_hold_line(state, client, status, buffer_text(&line));
    } else if (outcome == PROFILING_OK && (body = reader_response_hold_file(
                                               state, client, body_fd, content_type_of(request)))) {
        add_headers(body->response, request, reply);
    } else {
        limit_log_report(&client->clients->limit_log, LIMIT_PROFILE_BYTES, client->fd);
        body = reader_response_hold_line(
            state, client, MHD_HTTP_SERVICE_UNAVAILABLE,
            request->trace.is_trace ? "the trace is too big; narrow it, or give a limit"
                                    : "the profile is too big; narrow it, or ask for format=pprof");
    }
    reader_response_add_headers(body, reply);
}
