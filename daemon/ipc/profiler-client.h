/* One request to the profiler, for a client that can wait for the response. */
#pragma once

#include "ipc/profiler-message.h"

/* Returns the fd of the body, -ETIMEDOUT, or another error if the profiler has ended or is too busy
 * to take the request. */
int profiler_client_ask(int requests_fd, const struct profiling_request *request, int timeout_ms,
                        struct profiling_response *response);
