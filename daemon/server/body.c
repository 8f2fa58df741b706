#include "server/body.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    /* A smaller body may be in the heap, whose pages are worth keeping for the next one. */
    MIN_BYTES_TO_DISCARD = 1 << 20
};

static struct body *add_body(struct body_pool *pool, struct MHD_Response *response,
                             const char *data, size_t length) {
    struct body *body = xcalloc(1, sizeof(*body));
    *body = (struct body){.pool = pool,
                          .n_references = 1,
                          .status = MHD_HTTP_OK,
                          .response = response,
                          .data = data,
                          .length = length};
    LIST_INSERT_HEAD(&pool->bodies, body, link);
    pool->bytes += length;
    return body;
}

struct body *body_new(struct body_pool *pool, struct buffer *bytes, const char *content_type) {
    size_t length = bytes->length;
    char *data = xreallocarray(buffer_take(bytes), length + 1, 1);
    return add_body(pool, response_new(data, length, content_type), data, length);
}

struct body *body_new_from_file(struct body_pool *pool, int fd, size_t length,
                                const char *content_type) {
    return add_body(pool, response_new_from_file(fd, length, content_type), NULL, length);
}

struct body *body_ref(struct body *body) {
    if (body)
        body->n_references++;
    return body;
}

/* libmicrohttpd holds the response of a closed client until it next runs, and by then the body that
 * it was closed for has been made. Nothing more can be sent to it, so the pages can go at once. */
static void discard_pages(const struct body *body) {
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = roundup((uintptr_t)body->data, page_size) - (uintptr_t)body->data;
    if (body->data && body->length >= MIN_BYTES_TO_DISCARD)
        (void)madvise((char *)body->data + skipped,
                      (body->length - skipped) / page_size * page_size, MADV_DONTNEED);
}

void body_unref(struct body *body) {
    if (!body || --body->n_references > 0)
        return;
    LIST_REMOVE(body, link);
    body->pool->bytes -= body->length;
    discard_pages(body);
    MHD_destroy_response(body->response);
    free(body);
}
