#include "collector/listen-socket.h"

#include <fcntl.h>

#include "common/blocking-call.h"

enum {
    /* Any local user may connect, as to a port on localhost. To restrict that, restrict the
     * directory that holds the socket. */
    UNIX_SOCKET_MODE = 0666
};

struct listener *listener_new(const char *key, const union socket_address *address) {
    struct listener *listener = xcalloc(1, sizeof(*listener));
    *listener =
        (struct listener){.n_references = 1, .fd = -1, .key = xstrdup(key), .address = *address};
    return listener;
}

/* Another process may have replaced the socket file, so compare the inode before unlinking. */
static int run_unlink(const char *path, void *data) {
    const struct stat *own = data;
    struct stat file;
    if (lstat(path, &file) == 0 && file.st_dev == own->st_dev && file.st_ino == own->st_ino)
        unlink(path);
    return 0;
}

void listener_unlink(struct listener *listener) {
    static const struct blocking_op op = {run_unlink, sizeof(struct stat)};
    if (listener->file.st_ino != 0)
        blocking_call(&op, listener->address.local.sun_path, &listener->file);
    listener->file.st_ino = 0;
}

void listener_unref(struct listener *listener) {
    if (--listener->n_references > 0)
        return;
    listener_unlink(listener);
    closep(&listener->fd);
    free(listener->key);
    free(listener);
}

static int open_socket(int family) {
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int set_option(int fd, int level, int option, int value) {
    return setsockopt(fd, level, option, &value, sizeof(value));
}

static bool is_stale_socket(const struct sockaddr_un *address) {
    AUTO_CLOSE int fd = open_socket(AF_UNIX);
    return fd >= 0 && connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
           errno == ECONNREFUSED;
}

/* It follows no symbolic link. Before glibc 2.32, fchmodat() cannot do that. */
static int open_to_all(const char *path) {
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return -errno;
    if (!S_ISSOCK(file.st_mode))
        return -ENOTSOCK;
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    return chmod(link, UNIX_SOCKET_MODE) < 0 ? -errno : 0;
}

static int run_bind(const char *path, void *data) {
    struct listener *listener = data;
    const struct sockaddr_un *address = &listener->address.local;
    struct stat file;
    if (lstat(path, &file) == 0) {
        if (!S_ISSOCK(file.st_mode))
            return -ENOTSOCK;
        if (is_stale_socket(address) && unlink(path) < 0)
            return -errno;
    }
    listener->fd = open_socket(AF_UNIX);
    if (listener->fd < 0 || bind(listener->fd, &listener->address.any, sizeof(*address)) < 0 ||
        lstat(path, &listener->file) < 0 || listen(listener->fd, SOMAXCONN) < 0)
        return -errno;
    return open_to_all(path);
}

static void undo_bind(void *data) {
    struct listener *listener = data;
    run_unlink(listener->address.local.sun_path, &listener->file);
    closep(&listener->fd);
}

int listener_bind_unix(struct listener *listener) {
    static const struct blocking_op op = {run_bind, sizeof(struct listener), undo_bind};
    return blocking_call(&op, listener->address.local.sun_path, listener);
}

void listener_share_port(const struct listener *listener, bool is_shared) {
    set_option(listener->fd, SOL_SOCKET, SO_REUSEPORT, is_shared);
}

int listener_bind_tcp(struct listener *listener, bool dual_stack, bool shares_port) {
    union socket_address *address = &listener->address;
    socklen_t size = socket_address_size(address);
    int fd = listener->fd = open_socket(address->any.sa_family);
    if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) < 0 ||
        (address->any.sa_family == AF_INET6 &&
         set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, !dual_stack) < 0))
        return -errno;

    listener_share_port(listener, shares_port);
    bool bound = bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
                 getsockname(fd, &address->any, &size) == 0;
    int r = bound ? 0 : -errno;
    listener_share_port(listener, false);
    return r;
}
