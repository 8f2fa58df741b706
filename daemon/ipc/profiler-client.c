#include "ipc/profiler-client.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/cleanup.h"
#include "ipc/packet.h"

int profiler_client_send(int requests_fd, const struct profiling_request *request) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    int result = packet_send(requests_fd, request, sizeof(*request), &ends[1], 1, MSG_DONTWAIT);
    close(ends[1]);
    return result < 0 ? result : take_fd(&ours);
}

int profiler_client_receive(int socket_fd, int timeout_ms, struct profiling_response *response) {
    (void)poll(&(struct pollfd){socket_fd, POLLIN}, 1, timeout_ms);
    CLEANUP(profiling_close_fds) int fds[PROFILING_MAX_FDS];
    ssize_t size = profiling_receive(socket_fd, response, sizeof(*response), fds);
    if (size == -EAGAIN)
        return -ETIMEDOUT;
    return size == sizeof(*response) && fds[0] >= 0 ? take_fd(&fds[0]) : -EPIPE;
}
