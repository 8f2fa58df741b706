/* A response whose size depends on the data: metrics, the history, a profile or a file of the page.
 * The cache and any number of clients share it by reference. Its pool adds up the bytes of all
 * bodies that exist, and body-budget.h keeps that sum within a budget. */
#pragma once

#include <sys/queue.h>

#include "common/buffer.h"
#include "common/cleanup.h"
#include "server/response.h"

/* A zeroed struct is empty. */
struct body_pool {
    LIST_HEAD(, body) bodies;
    size_t bytes;
};

struct body {
    struct body_pool *pool;
    LIST_ENTRY(body) link;
    size_t n_references;

    unsigned status; /* 200, unless the maker changes it */
    struct MHD_Response *response;
    const char *data; /* owned by `response`; NULL if it is sent from a file */
    size_t length;
    size_t plain_length; /* before compression; the maker sets it if it is needed */

    uint64_t last_read_ns; /* scratch space for body-budget.c */
};

/* Takes over the buffer's bytes. The caller gets the first reference. */
NEVER_NULL struct body *body_new(struct body_pool *pool, struct buffer *bytes,
                                 const char *content_type);
/* The same for a memfd, which it takes over. */
NEVER_NULL struct body *body_new_from_file(struct body_pool *pool, int fd, size_t length,
                                           const char *content_type);
/* Both accept NULL. */
struct body *body_ref(struct body *body);
void body_unref(struct body *body);
DEFINE_CLEANUP(struct body, body_unref)
