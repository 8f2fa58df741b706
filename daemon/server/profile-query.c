#include "server/profile-query.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "common/cpuset.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "server/query-values.h"

#define DEFAULT_LAST "60"
#define DEFAULT_PPROF_SECONDS "30"
#define DEFAULT_LIMIT "50"

enum {
    MAX_WAIT_SECONDS = 3600
};

_Static_assert((int)CPUSET_LIMIT <= (int)PROFILING_MAX_CPUS, "a request has a bit for each CPU");

enum query_parameter {
    SECONDS,
    LAST,
    FROM,
    TO,
    BASE_FROM,
    BASE_TO,
    FORMAT,
    BY,
    LIMIT,
    PID,
    COMM,
    CGROUP,
    TID,
    CPU,
    NAMESPACE,
    POD,
    INCIDENT,
    CLIENT,
    INLINE,
    SYMBOL,
    MIN_DURATION,
    MAX_DURATION,
    ID,
    FIELD,
    EVENT,
    N_PARAMETERS
};

static const char *const parameters[] = {
    "seconds",      "last",  "from",     "to",     "base_from", "base_to", "format",
    "by",           "limit", "pid",      "comm",   "cgroup",    "tid",     "cpu",
    "namespace",    "pod",   "incident", "client", "inline",    "symbol",  "min_duration",
    "max_duration", "id",    "field",    "event",  NULL,
};
static const char *const formats[] = {
    [PROFILING_PPROF] = "pprof",
    [PROFILING_FOLDED] = "folded",
    [PROFILING_SVG] = "svg",
    [PROFILING_TOP] = "top",
    [PROFILING_JSON] = "json",
    [PROFILING_ANNOTATE] = "annotate",
    NULL,
};
static const char *const trace_formats[] = {"json", "text", "folded", "svg", NULL};
static const char *const groupings[] = {
    [PROFILE_BY_SYMBOL] = "symbol",
    [PROFILE_BY_LIBRARY] = "library",
    [PROFILE_BY_PROCESS] = "process",
    [PROFILE_BY_WAIT] = "wait",
    [PROFILE_BY_LINE] = "line",
    [PROFILE_BY_THREAD] = "thread",
    NULL,
};

static const char *const clients[] = {
    [PPROF_FOR_PPROF] = "pprof",
    [PPROF_FOR_PARCA] = "parca",
    [PPROF_FOR_PYROSCOPE] = "pyroscope",
    NULL,
};

struct profile_query_parser {
    const char *values[N_PARAMETERS];
    struct reader_times *times;
    struct trace_query *trace; /* NULL for a profile */
    uint64_t now;              /* the number of the next window */
    uint64_t offset_ns;
    struct error *error;
    int result;
};

static bool takes_parameter(const struct profile_query_parser *parser, enum query_parameter which) {
    if (which >= MIN_DURATION)
        return parser->trace;
    return !parser->trace || which <= TO || which == FORMAT ||
           (which >= LIMIT && which <= INCIDENT);
}

static int add_field_filter(struct trace_query *trace, const char *value, struct error *error) {
    if (!value || !strchr(value, '=') || *value == '=')
        return error_set(error, -EINVAL, "field: write NAME=GLOB, as in field=fd=7");
    ARRAY_FOREACH (filter, trace->fields, ARRAY_SIZE(trace->fields))
        if (!**filter)
            return (size_t)snprintf(*filter, sizeof(*filter), "%s", value) < sizeof(*filter)
                       ? 0
                       : error_set(error, -EINVAL, "field: the limit is %zu bytes",
                                   sizeof(*filter) - 1);
    return error_set(error, -EINVAL, "field: the limit is %d of them", TRACE_MAX_FIELD_FILTERS);
}

/* Unknown parameters are errors: a mistyped filter would give a wrong profile that looks right. */
static enum MHD_Result note_value(void *userdata, enum MHD_ValueKind kind, const char *key,
                                  const char *value) {
    struct profile_query_parser *parser = userdata;
    uint32_t index = 0;
    (void)kind;
    if (!*key)
        return MHD_YES;
    const char *offered[N_PARAMETERS + 1] = {0};
    for (enum query_parameter which = 0; which < N_PARAMETERS; which++)
        offered[which] = takes_parameter(parser, which) ? parameters[which] : "";
    parser->result = query_choose("parameter", key, offered, &index, parser->error);
    if (index == FIELD)
        return (parser->result = add_field_filter(parser->trace, value, parser->error)) == 0
                   ? MHD_YES
                   : MHD_NO;
    /* With `params` in a scrape config, Parca and Alloy add `seconds` once for each target. */
    if (index == SECONDS && parser->result == 0 && value &&
        text_equal(parser->values[index], value))
        return MHD_YES;
    if (parser->result == 0 && (parser->values[index] || !value || !*value))
        parser->result = error_set(parser->error, -EINVAL, "%s needs exactly one value", key);
    parser->values[index] = value;
    return parser->result == 0 ? MHD_YES : MHD_NO;
}

static int read_duration(const struct profile_query_parser *parser, enum query_parameter which,
                         double *length_ns) {
    return query_read_duration(parameters[which], parser->values[which], length_ns, parser->error);
}

static int read_time(const struct profile_query_parser *parser, enum query_parameter which,
                     double *time_ns) {
    return query_read_time(parameters[which], parser->values[which], time_ns, parser->error);
}

static int read_length(const struct profile_query_parser *parser, enum query_parameter which,
                       struct profiling_range *range) {
    double length_ns;
    if (read_duration(parser, which, &length_ns) < 0)
        return -EINVAL;
    if (which == SECONDS && length_ns > (double)(MAX_WAIT_SECONDS * NS_PER_SECOND))
        return error_set(parser->error, -EINVAL, "seconds: the limit is %d", MAX_WAIT_SECONDS);
    uint64_t n_windows = (uint64_t)ceil(length_ns / PROFILING_WINDOW_NS), now = parser->now;
    parser->times->last_ns = n_windows * PROFILING_WINDOW_NS;
    *range = which == SECONDS ? (struct profiling_range){now, now + n_windows}
                              : (struct profiling_range){now - MIN(now, n_windows), now};
    return 0;
}

/* Rounds a Unix time to the nearest window boundary, so that adjacent ranges neither overlap nor
 * leave a gap. */
static uint64_t edge_near(const struct profile_query_parser *parser, double time_ns) {
    double edge = round((time_ns - (double)(int64_t)parser->offset_ns) / PROFILING_WINDOW_NS);
    return (uint64_t)fmin(fmax(edge, 0), (double)parser->now);
}

/* A trace's events have times of their own, so its range need not be rounded. But a time that an
 * answer has given, to the millisecond, stands for that edge, so that no loss is reported twice. */
static void widen_to_exact_times(const struct profile_query_parser *parser, double from_ns,
                                 double to_ns, struct profiling_range *range) {
    double offset_ns = (double)(int64_t)parser->offset_ns;
    double now_ns = (double)(parser->now * PROFILING_WINDOW_NS);
    from_ns = fmin(fmax(from_ns - offset_ns, 0), now_ns);
    to_ns = fmin(fmax(to_ns - offset_ns, PROFILING_WINDOW_NS), now_ns);
    if (fabs(from_ns - (double)(range->from * PROFILING_WINDOW_NS)) > NS_PER_MS) {
        parser->trace->from_ns = (uint64_t)from_ns;
        range->from = parser->trace->from_ns / PROFILING_WINDOW_NS;
    }
    if (fabs(to_ns - (double)(range->until * PROFILING_WINDOW_NS)) > NS_PER_MS) {
        parser->trace->until_ns = (uint64_t)to_ns;
        range->until = parser->trace->until_ns / PROFILING_WINDOW_NS + 1;
    }
}

/* `from` is FROM or BASE_FROM, and `from + 1` is the matching end, which defaults to now. */
static int read_times(const struct profile_query_parser *parser, enum query_parameter from,
                      struct profiling_range *range) {
    double from_ns, to_ns = INFINITY;
    if (!parser->values[from])
        return error_set(parser->error, -EINVAL, "%s needs %s", parameters[from + 1],
                         parameters[from]);
    if (read_time(parser, from, &from_ns) < 0 ||
        (parser->values[from + 1] && read_time(parser, from + 1, &to_ns) < 0))
        return -EINVAL;
    if (to_ns <= from_ns)
        return error_set(parser->error, -EINVAL, "%s must be later than %s", parameters[from + 1],
                         parameters[from]);
    *(from == FROM ? &parser->times->range : &parser->times->base) =
        (struct time_range){query_whole_ns(from_ns), query_whole_ns(to_ns)};
    range->from = edge_near(parser, from_ns);
    range->until = MAX(edge_near(parser, to_ns), 1);
    if (parser->trace)
        widen_to_exact_times(parser, from_ns, to_ns, range);
    return 0;
}

static int read_ranges(struct profile_query_parser *parser, bool is_for_pprof,
                       struct profiling_request *request) {
    const char **values = parser->values;
    bool has_times = values[FROM] || values[TO];
    int n_ranges = !!values[SECONDS] + !!values[LAST] + has_times;
    if (n_ranges > 1)
        return error_set(parser->error, -EINVAL,
                         "give only one of seconds, last, and from with to");
    if (n_ranges == 0 && parser->trace) {
        request->range.until = parser->now;
        return 0;
    }
    if (n_ranges == 0)
        values[is_for_pprof ? SECONDS : LAST] = is_for_pprof ? DEFAULT_PPROF_SECONDS : DEFAULT_LAST;

    if ((values[BASE_FROM] || values[BASE_TO]) && read_times(parser, BASE_FROM, &request->base) < 0)
        return -EINVAL;
    return has_times ? read_times(parser, FROM, &request->range)
                     : read_length(parser, values[SECONDS] ? SECONDS : LAST, &request->range);
}

static int read_number(const struct profile_query_parser *parser, enum query_parameter which,
                       uint32_t *number) {
    return query_read_number(parameters[which], parser->values[which], number, parser->error);
}

static int read_text(const struct profile_query_parser *parser, enum query_parameter which,
                     char *text, size_t size) {
    return query_read_text(parameters[which], parser->values[which], text, size, parser->error);
}

static int read_cpus(const struct profile_query_parser *parser, struct profiling_request *request) {
    CLEANUP(cpuset_deinit) struct cpuset cpus = {0};
    const char *text = parser->values[CPU];
    request->has_cpus = text != NULL;
    if (text && (cpuset_parse(&cpus, text, NULL) < 0 || cpuset_count(&cpus) == 0))
        return error_set(parser->error, -EINVAL,
                         "cpu: \"%.40s\" is not a list of CPUs such as 3 or 0-3,8", text);
    CPUSET_FOREACH (cpu, &cpus)
        setbit(request->cpus, cpu);
    return 0;
}

static int read_filters(const struct profile_query_parser *parser,
                        struct profiling_request *request) {
    request->has_pid = parser->values[PID] != NULL;
    request->has_tid = parser->values[TID] != NULL;
    if (read_number(parser, PID, &request->pid) < 0 ||
        read_number(parser, TID, &request->tid) < 0 || read_cpus(parser, request) < 0 ||
        read_text(parser, COMM, request->comm, sizeof(request->comm)) < 0 ||
        read_text(parser, CGROUP, request->cgroup, sizeof(request->cgroup)) < 0 ||
        read_text(parser, NAMESPACE, request->namespace, sizeof(request->namespace)) < 0)
        return -EINVAL;
    return read_text(parser, POD, request->pod, sizeof(request->pod));
}

/* Parca and Pyroscope ask every few seconds, so they get lines only if they say so. */
static int read_inline(const struct profile_query_parser *parser,
                       struct profiling_request *request) {
    static const char *const switches[] = {"no", "yes", NULL};
    const char *text = parser->values[INLINE];
    bool is_scraped = request->client == PPROF_FOR_PARCA || request->client == PPROF_FOR_PYROSCOPE;
    request->wants_lines =
        request->grouping == PROFILE_BY_LINE || (request->format == PROFILING_PPROF && !is_scraped);
    if (text && (request->grouping == PROFILE_BY_LINE || request->format == PROFILING_ANNOTATE))
        return error_set(parser->error, -EINVAL,
                         "by=line and format=annotate always show inlined code, so remove inline");
    return text ? query_choose("value of inline", text, switches, &request->wants_lines,
                               parser->error)
                : 0;
}

static int read_format(struct profile_query_parser *parser, struct profiling_request *request) {
    const char **values = parser->values;
    bool has_base = values[BASE_FROM], has_rows = values[BY] || values[LIMIT];
    request->format = has_rows ? PROFILING_TOP : PROFILING_PPROF;
    if (values[SYMBOL])
        request->format = PROFILING_ANNOTATE;
    if (has_base)
        request->format = PROFILING_SVG;
    if (values[FORMAT] &&
        query_choose("format", values[FORMAT], formats, &request->format, parser->error) < 0)
        return -EINVAL;

    if (has_base && request->format != PROFILING_SVG)
        return error_set(parser->error, -EINVAL, "base_from and base_to go with format=svg");
    if (has_rows && request->format != PROFILING_TOP && request->format != PROFILING_JSON)
        return error_set(parser->error, -EINVAL, "by and limit go with format=top or format=json");
    if (values[CLIENT] && request->format != PROFILING_PPROF)
        return error_set(parser->error, -EINVAL, "client goes with format=pprof");
    if (!values[SYMBOL] != (request->format != PROFILING_ANNOTATE))
        return error_set(
            parser->error, -EINVAL,
            "format=annotate and symbol go together, as in format=annotate&symbol=main");
    request->client = PPROF_FOR_ANY;
    if (values[CLIENT] &&
        query_choose("client", values[CLIENT], clients, &request->client, parser->error) < 0)
        return -EINVAL;
    request->grouping = PROFILE_BY_DEFAULT;
    if (values[BY] &&
        query_choose("grouping", values[BY], groupings, &request->grouping, parser->error) < 0)
        return -EINVAL;
    if (read_inline(parser, request) < 0 ||
        read_text(parser, SYMBOL, request->symbol, sizeof(request->symbol)) < 0)
        return -EINVAL;
    values[LIMIT] = values[LIMIT] ? values[LIMIT] : DEFAULT_LIMIT;
    return read_number(parser, LIMIT, &request->limit);
}

static int read_bound(const struct profile_query_parser *parser, enum query_parameter which,
                      uint64_t *bound_ns) {
    double length_ns = 0;
    const char *text = parser->values[which];
    /* Elsewhere in a URL a bare number is seconds, but in `pmud trace` it is milliseconds. */
    if (text && query_parse_seconds(text, &length_ns) && length_ns > 0)
        return error_set(parser->error, -EINVAL,
                         "%s: \"%.40s\" needs a unit, as in %.40sms or %.40ss", parameters[which],
                         text, text, text);
    /* A histogram's first bucket starts at 0. */
    if (text && !(which == MIN_DURATION && text_equal(text, "0")) &&
        read_duration(parser, which, &length_ns) < 0)
        return -EINVAL;
    *bound_ns = length_ns > 0 ? MAX((uint64_t)round(length_ns), 1) : 0;
    return 0;
}

static int read_trace_query(const struct profile_query_parser *parser,
                            struct profiling_request *request) {
    static const enum profiling_format codes[] = {PROFILING_JSON, PROFILING_TEXT, PROFILING_FOLDED,
                                                  PROFILING_SVG};
    struct trace_query *trace = parser->trace;
    const char *format = parser->values[FORMAT], *id = parser->values[ID];
    uint32_t index = 0;
    trace->is_trace = true;
    if ((format && query_choose("format", format, trace_formats, &index, parser->error) < 0) ||
        read_number(parser, LIMIT, &request->limit) < 0 ||
        read_text(parser, EVENT, trace->event, sizeof(trace->event)) < 0 ||
        read_bound(parser, MIN_DURATION, &trace->min_duration_ns) < 0 ||
        read_bound(parser, MAX_DURATION, &trace->max_duration_ns) < 0)
        return -EINVAL;
    request->format = codes[index];
    if (request->limit && request->format != PROFILING_JSON && request->format != PROFILING_TEXT)
        return error_set(parser->error, -EINVAL, "limit goes with format=json or format=text");
    if (trace->max_duration_ns && trace->max_duration_ns < trace->min_duration_ns)
        return error_set(parser->error, -EINVAL, "max_duration is less than min_duration");

    AUTO_FREE char *hex = xasprintf("0x%s", id ? id : "");
    if (id && (parse_unsigned(hex, &trace->id) < 0 || trace->id == 0))
        return error_set(parser->error, -EINVAL,
                         "id: \"%.40s\" is not the 16 hex digits of an event's id", id);
    return 0;
}

int profile_query_parse(struct MHD_Connection *connection, enum profile_route route,
                        struct profile_query *query, struct error *error) {
    struct profiling_request *request = &query->request;
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    uint64_t now_ns = monotonic_ns();
    memset(query, 0, sizeof(*query));
    query->times.range = TIME_RANGE_ALL;
    struct profile_query_parser parser = {
        .times = &query->times,
        .trace = route == PROFILE_ROUTE_FOR_TRACE ? &request->trace : NULL,
        .now = now_ns / PROFILING_WINDOW_NS + 1,
        .offset_ns = timespec_ns(real) - now_ns,
        .error = error,
    };
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, note_value, &parser);

    const char *const *values = parser.values;
    query->has_range = values[SECONDS] || values[LAST] || values[FROM];
    query->has_seconds = values[SECONDS] != NULL;
    request->realtime_offset_ns = parser.offset_ns;
    if (parser.result < 0 || read_ranges(&parser, route == PROFILE_ROUTE_FOR_PPROF, request) < 0 ||
        (parser.trace ? read_trace_query(&parser, request) : read_format(&parser, request)) < 0)
        return -EINVAL;
    query->now_ns = MAX(parser.now, request->range.until) * PROFILING_WINDOW_NS + parser.offset_ns;
    if (read_text(&parser, INCIDENT, query->incident, sizeof(query->incident)) < 0)
        return -EINVAL;
    return read_filters(&parser, request);
}
