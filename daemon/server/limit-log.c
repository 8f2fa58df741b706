#include "server/limit-log.h"

#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>

#include "common/log.h"
#include "common/monotonic.h"

#define QUIET_NS (60 * NS_PER_SECOND)

static const struct {
    const char *action, *cause;
} messages[CLIENT_LIMITS] = {
    [LIMIT_CONNECTIONS] = {"closed", "a new connection needed its place; if all clients are "
                                     "wanted, raise max_connections in [http]"},
    [LIMIT_RESPONSE_TIME] = {"closed", "it did not read its response within a minute"},
    [LIMIT_BODY_BYTES] = {"closed", "unread responses are over their memory budget, and it was "
                                    "the slowest reader"},
    [LIMIT_ENCODING_QUEUE] = {"refused", "too many different responses are waiting to be encoded"},
    [LIMIT_PASSWORD_QUEUE] = {"refused", "too many passwords are waiting to be checked"},
    [LIMIT_PROFILE_QUEUE] = {"refused", "too many requests for profiles are waiting"},
    [LIMIT_PROFILE_BYTES] = {"refused", "the profile that it asked for is too big"},
    [LIMIT_READER_QUEUE] = {"refused", "too many requests to the recording are waiting"},
};

const char *limit_cause(enum client_limit limit) {
    return messages[limit].cause;
}

static void describe_peer(int fd, char text[NI_MAXHOST]) {
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof(peer);
    if (getpeername(fd, (struct sockaddr *)&peer, &size) < 0 || peer.ss_family == AF_UNIX ||
        getnameinfo((struct sockaddr *)&peer, size, text, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) != 0)
        (void)snprintf(text, NI_MAXHOST, "%s",
                       peer.ss_family == AF_UNIX ? "a Unix socket" : "an unknown address");
}

void limit_log_report(struct limit_log *log, enum client_limit limit, int fd) {
    uint64_t now_ns = monotonic_ns(), n_clients = ++log->limits[limit].n_clients;
    if (now_ns < log->limits[limit].quiet_until_ns)
        return;
    log->limits[limit].quiet_until_ns = now_ns + QUIET_NS;

    char peer[NI_MAXHOST];
    describe_peer(fd, peer);
    log_warning("%s an HTTP client at %s: %s (%" PRIu64 " so far; logged at most once a minute)",
                messages[limit].action, peer, messages[limit].cause, n_clients);
}
