/* Turns the reply of a reader or of the profiler into an HTTP response. */
#pragma once

#include "ipc/reader-message.h"
#include "server/clients.h"
#include "server/server-state.h"

/* Has the client hold a body with the memfd's bytes, within the budget. The fd stays the caller's.
 * Returns NULL if it is no memfd, or is larger than READER_MAX_BODY_BYTES. */
struct body *reader_response_hold_file(struct server_state *state, struct client *client, int fd,
                                       const char *content_type);
/* Has the client hold a line of text as its response. */
struct body *reader_response_hold_line(struct server_state *state, struct client *client,
                                       unsigned status, const char *line);
/* The same for a reply that has no body. */
struct body *reader_response_hold_refusal(struct server_state *state, struct client *client,
                                          const struct reader_reply *reply);
/* Says how the body is compressed, and what it lacks. */
void reader_response_add_headers(const struct body *body, const struct reader_reply *reply);
