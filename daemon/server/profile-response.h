/* Makes the HTTP response to a request for a profile or a trace, whether the profiler or a reader
 * has answered it. */
#pragma once

#include "ipc/reader-message.h"
#include "server/clients.h"
#include "server/server-state.h"

/* The profiler's response in the form of a reader's, which has Unix times instead of windows. */
struct reader_reply profile_response_convert(const struct profiling_request *request,
                                             const struct profiling_response *response);
/* Has the client hold the body, or the error that the reply stands for. */
void profile_response_hold(struct server_state *state, struct client *client,
                           const struct profiling_request *request,
                           const struct reader_reply *reply, int body_fd);
