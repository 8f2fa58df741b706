/* Requests to the profiler, for a client without an event loop. */
#pragma once

#include "ipc/profiler-message.h"

/* Returns the socket on which the response will come. It fails if the profiler has ended, or is too
 * busy to take the request. */
int profiler_client_send(int requests_fd, const struct profiling_request *request);
/* Returns the fd of the body, -ETIMEDOUT, or -EPIPE if there will be no response. */
int profiler_client_receive(int socket_fd, int timeout_ms, struct profiling_response *response);
