#include "server/recording-query.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "server/query-values.h"

enum recording_parameter {
    INCIDENT,
    FROM,
    TO,
    LAST,
    POINTS,
    PARTS,
    /* The live history has these too. */
    COLLECT,
    CPUS,
    SINCE,
    N_PARAMETERS
};

static const char *const parameters[N_PARAMETERS] = {
    "incident", "from", "to", "last", "points", "parts", "collect[]", "cpus", "since",
};

/* Each question takes this many of the first parameters. */
static const enum recording_parameter n_taken[READER_QUESTIONS] = {
    [READER_SUMMARY] = INCIDENT + 1,
    [READER_EXPORT] = LAST + 1,
    [READER_HISTORY] = N_PARAMETERS,
};

struct recording_query_parser {
    const char *values[N_PARAMETERS];
    struct reader_request *request;
    struct error *error;
    int result;
};

bool recording_query_is_given(struct MHD_Connection *connection) {
    ARRAY_FOREACH (name, parameters, COLLECT)
        if (MHD_lookup_connection_value_n(connection, MHD_GET_ARGUMENT_KIND, *name, strlen(*name),
                                          NULL, NULL) == MHD_YES)
            return true;
    return false;
}

static int add_section(struct reader_request *request, const char *name, struct error *error) {
    size_t length = strlen(request->sections), room = sizeof(request->sections) - length;
    if ((size_t)snprintf(request->sections + length, room, "%s,", name) >= room)
        return error_set(error, -EINVAL, "collect[]: the names together may have %zu bytes",
                         sizeof(request->sections) - 1);
    return 0;
}

static int note_value(struct recording_query_parser *parser, const char *key, const char *value) {
    const char *offered[N_PARAMETERS + 1] = {0};
    uint32_t index;
    memcpy(offered, parameters, n_taken[parser->request->question] * sizeof(*offered));
    if (query_choose("parameter", key, offered, &index, parser->error) < 0)
        return -EINVAL;
    if (parser->values[index] || !value || (!*value && index != CPUS))
        return error_set(parser->error, -EINVAL, "%s needs exactly one value", key);
    if (index == COLLECT)
        return add_section(parser->request, value, parser->error);
    parser->values[index] = value;
    return 0;
}

static enum MHD_Result on_parameter(void *userdata, enum MHD_ValueKind kind, const char *key,
                                    const char *value) {
    struct recording_query_parser *parser = userdata;
    (void)kind;
    parser->result = *key ? note_value(parser, key, value) : 0;
    return parser->result == 0 ? MHD_YES : MHD_NO;
}

static int read_times(const char *const *values, struct reader_times *times, struct error *error) {
    double from_ns = 0, to_ns = INFINITY, last_ns = 0;
    if (values[LAST] && (values[FROM] || values[TO]))
        return error_set(error, -EINVAL, "give either last, or from with to");
    if (values[TO] && !values[FROM])
        return error_set(error, -EINVAL, "to needs from");
    if ((values[FROM] && query_read_time("from", values[FROM], &from_ns, error) < 0) ||
        (values[TO] && query_read_time("to", values[TO], &to_ns, error) < 0) ||
        (values[LAST] && query_read_duration("last", values[LAST], &last_ns, error) < 0))
        return -EINVAL;
    if (to_ns <= from_ns)
        return error_set(error, -EINVAL, "to must be later than from");
    *times = (struct reader_times){
        .range = {values[FROM] ? query_whole_ns(from_ns) : 0, query_whole_ns(to_ns)},
        .last_ns = values[LAST] ? query_whole_ns(last_ns) : 0};
    return 0;
}

static int read_count(const char *const *values, enum recording_parameter which, uint32_t limit,
                      uint32_t *count, struct error *error) {
    if (values[which] &&
        (query_read_number("", values[which], count, NULL) < 0 || *count < 1 || *count > limit))
        return error_set(error, -EINVAL, "%s: \"%.40s\" is not a whole number from 1 to %u",
                         parameters[which], values[which], limit);
    return 0;
}

int recording_query_parse(struct MHD_Connection *connection, struct reader_request *request,
                          struct error *error) {
    struct recording_query_parser parser = {.request = request, .error = error};
    const char *const *values = parser.values;
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, on_parameter, &parser);
    request->has_cpus_of = values[CPUS] != NULL;
    if (parser.result < 0 || read_times(values, &request->times, error) < 0 ||
        read_count(values, POINTS, READER_MAX_POINTS, &request->n_points, error) < 0 ||
        read_count(values, PARTS, READER_MAX_PARTS, &request->n_parts, error) < 0 ||
        query_read_text("cpus", values[CPUS], request->cpus_of, sizeof(request->cpus_of), error) <
            0)
        return -EINVAL;
    return query_read_text("incident", values[INCIDENT], request->incident,
                           sizeof(request->incident), error);
}

void recording_query_end_at(struct reader_times *times, uint64_t now_ns) {
    if (times->last_ns > 0)
        times->range = (struct time_range){now_ns - MIN(now_ns, times->last_ns), now_ns};
    times->last_ns = 0;
    times->range.to_ns = MIN(times->range.to_ns, MAX(now_ns, times->range.from_ns));
    times->base.to_ns = MIN(times->base.to_ns, MAX(now_ns, times->base.from_ns));
}
