#include "server/response.h"

#include <stdlib.h>
#include <string.h>

#include "common/log.h"

static _Noreturn void run_out_of_memory(void) {
    log_error("out of memory while making a response");
    abort();
}

static struct MHD_Response *with_type(struct MHD_Response *response, const char *content_type) {
    if (!response)
        run_out_of_memory();
    response_add_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    /* Bodies contain untrusted text, such as process names, which a browser must not sniff as
     * HTML. */
    response_add_header(response, "X-Content-Type-Options", "nosniff");
    return response;
}

struct MHD_Response *response_new(void *data, size_t length, const char *content_type) {
    return with_type(MHD_create_response_from_buffer(length, data, MHD_RESPMEM_MUST_FREE),
                     content_type);
}

struct MHD_Response *response_new_from_file(int fd, size_t length, const char *content_type) {
    return with_type(MHD_create_response_from_fd(length, fd), content_type);
}

void response_add_header(struct MHD_Response *response, const char *name, const char *value) {
    if (MHD_add_response_header(response, name, value) != MHD_YES)
        run_out_of_memory();
}

struct MHD_Response *response_new_line(const char *line) {
    char *body = xasprintf("%s\n", line);
    return response_new(body, strlen(body), "text/plain; charset=utf-8");
}

enum MHD_Result response_send(struct MHD_Connection *connection, unsigned status,
                              struct MHD_Response *response) {
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}
