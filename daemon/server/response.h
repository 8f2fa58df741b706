/* Helpers that build and queue libmicrohttpd responses. They abort if memory runs out, like all
 * allocation in pmud. */
#pragma once

#include <microhttpd.h>

#include "common/memory.h"

/* Their names in libmicrohttpd depend on the version. */
enum {
    STATUS_CONTENT_TOO_LARGE = 413,
    STATUS_UNPROCESSABLE_CONTENT = 422,
};

/* Takes over `data`, which came from malloc(). It lives for as long as anyone holds the response.
 */
NEVER_NULL struct MHD_Response *response_new(void *data, size_t length, const char *content_type);
/* Takes over the fd. */
NEVER_NULL struct MHD_Response *response_new_from_file(int fd, size_t length,
                                                       const char *content_type);
void response_add_header(struct MHD_Response *response, const char *name, const char *value);
/* One line of plain text. */
NEVER_NULL struct MHD_Response *response_new_line(const char *line);
/* Queues a response that is not shared, and drops the caller's reference. */
enum MHD_Result response_send(struct MHD_Connection *connection, unsigned status,
                              struct MHD_Response *response);
