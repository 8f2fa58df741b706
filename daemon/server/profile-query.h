/* Parses the query string of a request for a profile or a trace, such as "?last=30&format=svg",
 * into the message that is sent to the profiler. */
#pragma once

#include <microhttpd.h>

#include "common/error.h"
#include "ipc/reader-message.h"

enum profile_route {
    PROFILE_ROUTE_FOR_PROFILE,
    PROFILE_ROUTE_FOR_PPROF, /* it has the defaults of Go's /debug/pprof/profile */
    PROFILE_ROUTE_FOR_TRACE,
};

struct profile_query {
    struct profiling_request request; /* for the profiler */
    /* For a recording, which reaches before this boot. `seconds` counts as `last`. */
    struct reader_times times;
    uint64_t now_ns; /* the Unix time that `last` counts back from, or at which `seconds` ends */
    char incident[NAME_MAX + 1];
    bool has_range; /* otherwise the ranges above are the defaults */
    bool has_seconds;
};

/* "Now" is rounded up to the start of the next window. The profile's name is left empty. */
int profile_query_parse(struct MHD_Connection *connection, enum profile_route route,
                        struct profile_query *query, struct error *error);
