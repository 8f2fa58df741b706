#include "collector/recorder-link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/buffer-file.h"
#include "common/cleanup.h"
#include "common/monotonic.h"
#include "ipc/packet.h"

enum {
    MAX_EVENTS = 128,
    /* A snapshot in the socket keeps its memory. Past these limits, only the newest is kept for a
     * recorder that is held up. */
    MAX_UNREAD_SNAPSHOTS = 64,
    MAX_UNREAD_BYTES = 64 << 20,
};

struct recorder_event {
    struct recorder_message message;
    struct buffer bytes;
};

struct recorder_link {
    int status_fd;
    struct recorder_status *status;
    struct recorder_settings settings;
    int profiler_fd;
    int snapshot_fd;
    uint64_t first_tick, max_unread_snapshots;
    struct recorder_event events[MAX_EVENTS]; /* event N is at N % MAX_EVENTS */
    uint64_t dropped_event, last_event;       /* those in between are kept */

    /* The connection to the current recorder. */
    int socket_fd, folder_fd;
    bool is_unsent[RECORDER_SNAPSHOT + 1];
    uint64_t n_sent_snapshots, sent_event;
};

int recorder_link_new(struct recorder_link **result) {
    AUTO_CLOSE int fd = memfd_create("pmud-recorder-status", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || fallocate(fd, 0, 0, sizeof(struct recorder_status)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;
    struct recorder_status *status =
        mmap(NULL, sizeof(*status), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (status == MAP_FAILED)
        return -errno;
    struct recorder_link *link = *result = xcalloc(1, sizeof(*link));
    link->status_fd = take_fd(&fd);
    link->status = status;
    link->profiler_fd = link->snapshot_fd = link->socket_fd = -1;
    return 0;
}

static void drop_events_until(struct recorder_link *link, uint64_t number) {
    while (link->dropped_event < MIN(number, link->last_event))
        buffer_deinit(&link->events[++link->dropped_event % MAX_EVENTS].bytes);
}

void recorder_link_drop_events(struct recorder_link *link) {
    drop_events_until(link, link->last_event);
}

void recorder_link_free(struct recorder_link *link) {
    if (!link)
        return;
    recorder_link_drop_events(link);
    munmap(link->status, sizeof(*link->status));
    closep(&link->status_fd);
    closep(&link->snapshot_fd);
    closep(&link->socket_fd);
    free(link);
}

struct recorder_status *recorder_link_status(const struct recorder_link *link) {
    return link->status;
}

static bool send_state(struct recorder_link *link, enum recorder_message_kind kind) {
    struct recorder_message message = {kind, link->first_tick, .settings = link->settings};
    int fds[] = {link->folder_fd, link->status_fd};
    size_t n_fds = ARRAY_SIZE(fds);
    if (kind != RECORDER_SETTINGS) {
        fds[0] = kind == RECORDER_PROFILER ? link->profiler_fd : link->snapshot_fd;
        n_fds = fds[0] >= 0;
    }
    if (packet_send(link->socket_fd, &message, sizeof(message), fds, n_fds, MSG_DONTWAIT) < 0)
        return false;
    link->is_unsent[kind] = false;
    link->n_sent_snapshots += kind == RECORDER_SNAPSHOT;
    return true;
}

static bool send_event(const struct recorder_link *link, const struct recorder_event *event) {
    AUTO_CLOSE int fd = memfd_create("pmud-recorder-event", MFD_CLOEXEC);
    return fd >= 0 && buffers_save((const struct buffer *[]){&event->bytes}, 1, fd) &&
           packet_send(link->socket_fd, &event->message, sizeof(event->message), &fd, 1,
                       MSG_DONTWAIT) == 0;
}

static void send_unsent(struct recorder_link *link, bool is_last) {
    drop_events_until(link, link->status->committed_event);
    if (link->socket_fd < 0)
        return;
    bool holds_snapshot =
        link->snapshot_fd < 0 || (!is_last && link->n_sent_snapshots - link->status->n_snapshots >=
                                                  link->max_unread_snapshots);
    for (enum recorder_message_kind kind = 0; kind <= RECORDER_SNAPSHOT; kind++)
        if (link->is_unsent[kind] && !(kind == RECORDER_SNAPSHOT && holds_snapshot) &&
            !send_state(link, kind))
            return;
    link->sent_event = MAX(link->sent_event, link->dropped_event);
    while (link->sent_event < link->last_event &&
           send_event(link, &link->events[(link->sent_event + 1) % MAX_EVENTS]))
        link->sent_event++;
}

void recorder_link_flush(struct recorder_link *link) {
    send_unsent(link, false);
}

void recorder_link_connect(struct recorder_link *link, int socket_fd, int folder_fd) {
    link->socket_fd = socket_fd;
    link->folder_fd = folder_fd;
    link->status->n_snapshots = link->n_sent_snapshots = link->sent_event = 0;
    ARRAY_FOREACH (is_unsent, link->is_unsent, ARRAY_SIZE(link->is_unsent))
        *is_unsent = true;
    recorder_link_flush(link);
}

void recorder_link_disconnect(struct recorder_link *link) {
    send_unsent(link, true);
    closep(&link->socket_fd);
}

static void queue_state(struct recorder_link *link, enum recorder_message_kind kind) {
    link->is_unsent[kind] = true;
    recorder_link_flush(link);
}

void recorder_link_set_settings(struct recorder_link *link,
                                const struct recorder_settings *settings) {
    link->settings = *settings;
    queue_state(link, RECORDER_SETTINGS);
}

void recorder_link_set_profiler(struct recorder_link *link, int fd) {
    link->profiler_fd = fd;
    queue_state(link, RECORDER_PROFILER);
}

void recorder_link_set_snapshot(struct recorder_link *link, int fd, uint64_t first_tick) {
    struct stat status;
    closep(&link->snapshot_fd);
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    link->snapshot_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    link->first_tick = first_tick;
    link->max_unread_snapshots = MIN(MAX_UNREAD_BYTES / status.st_size + 2, MAX_UNREAD_SNAPSHOTS);
    queue_state(link, RECORDER_SNAPSHOT);
}

void recorder_link_add_event(struct recorder_link *link, enum recorder_message_kind kind,
                             const void *bytes, size_t size) {
    if (link->last_event - link->dropped_event == MAX_EVENTS)
        drop_events_until(link, link->dropped_event + 1);
    struct recorder_event *event = &link->events[++link->last_event % MAX_EVENTS];
    *event = (struct recorder_event){{kind, link->last_event, monotonic_ns()}};
    buffer_add(&event->bytes, bytes, size);
    recorder_link_flush(link);
}
