/* Tells the operator that a client was closed or refused because of a limit. Each limit gets at
 * most one line a minute, so that no client can fill the log. A zeroed struct is ready. */
#pragma once

#include <stdint.h>

enum client_limit {
    LIMIT_CONNECTIONS,
    LIMIT_RESPONSE_TIME,
    LIMIT_BODY_BYTES,
    LIMIT_ENCODING_QUEUE,
    LIMIT_PASSWORD_QUEUE,
    LIMIT_PROFILE_QUEUE,
    LIMIT_PROFILE_BYTES,
    LIMIT_READER_QUEUE,
    CLIENT_LIMITS
};

struct limit_log {
    struct {
        uint64_t quiet_until_ns;
        uint64_t n_clients; /* since the server started */
    } limits[CLIENT_LIMITS];
};

/* Why a client was closed or refused, for people. */
const char *limit_cause(enum client_limit limit);
/* `fd` is the client's socket, which must still be connected for the line to name its address. */
void limit_log_report(struct limit_log *log, enum client_limit limit, int fd);
