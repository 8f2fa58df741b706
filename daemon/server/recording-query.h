/* Parses the query string of a request to a recording, such as "?from=T&to=T&points=300". Those of
 * profiles and traces are in profile-query.h. */
#pragma once

#include <microhttpd.h>

#include "common/error.h"
#include "ipc/reader-message.h"

/* Whether a request for /history.json has a parameter that only a recording can answer. */
bool recording_query_is_given(struct MHD_Connection *connection);
/* Fills in the request, whose question is set. */
int recording_query_parse(struct MHD_Connection *connection, struct reader_request *request,
                          struct error *error);
/* For the recording that is being written: `last` counts back from now, and no range ends later. */
void recording_query_end_at(struct reader_times *times, uint64_t now_ns);
