#include "server/reader-response.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/text.h"
#include "server/body-budget.h"

_Static_assert((int)READER_MAX_BODY_BYTES == (int)PROFILING_MAX_BODY_BYTES,
               "one limit is checked for both");

enum {
    /* A larger body is sent from its memfd, so it is neither copied in the loop nor held twice. */
    MAX_BYTES_TO_COPY = 1 << 20
};

static struct body *hold(struct client *client, struct body *body) {
    response_add_header(body->response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    client_hold_body(client, body);
    body_unref(body);
    return client->body;
}

struct body *reader_response_hold_file(struct server_state *state, struct client *client, int fd,
                                       const char *content_type) {
    struct stat status;
    if (fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, &status) < 0 ||
        status.st_size > READER_MAX_BODY_BYTES)
        return NULL;
    size_t length = (size_t)status.st_size;
    body_budget_make_room(state, client->clients, length);

    int own_fd = length > MAX_BYTES_TO_COPY ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (own_fd >= 0)
        return hold(client, body_new_from_file(&state->bodies, own_fd, length, content_type));
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    if (pread(fd, buffer_reserve(&bytes, length), length, 0) != status.st_size)
        return NULL;
    bytes.length = length;
    return hold(client, body_new(&state->bodies, &bytes, content_type));
}

struct body *reader_response_hold_line(struct server_state *state, struct client *client,
                                       unsigned status, const char *line) {
    AUTO_FREE char *printable = text_printable(line);
    struct buffer bytes = {0};
    buffer_printf(&bytes, "%s\n", printable);
    struct body *body = body_new(&state->bodies, &bytes, "text/plain; charset=utf-8");
    body->status = status;
    return hold(client, body);
}

struct body *reader_response_hold_refusal(struct server_state *state, struct client *client,
                                          const struct reader_reply *reply) {
    unsigned status = reply->outcome == READER_NOT_FOUND     ? MHD_HTTP_NOT_FOUND
                      : reply->outcome == READER_BAD_REQUEST ? MHD_HTTP_BAD_REQUEST
                      : reply->outcome == READER_TOO_BIG     ? STATUS_UNPROCESSABLE_CONTENT
                                                             : MHD_HTTP_SERVICE_UNAVAILABLE;
    struct body *body = reader_response_hold_line(state, client, status, reply->message);
    reader_response_add_headers(body, reply);
    return body;
}

void reader_response_add_headers(const struct body *body, const struct reader_reply *reply) {
    if (reply->is_gzip && body->status == MHD_HTTP_OK)
        response_add_header(body->response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    if (reply->missing[0])
        response_add_header(body->response, "Recording-Missing", reply->missing);
}
