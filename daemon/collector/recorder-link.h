/* What the collector has to tell the recorder, and the status that comes back. It outlives each
 * recorder, and sends a new one all that it needs. It never blocks: what does not fit in the socket
 * is sent after a later tick. */
#pragma once

#include <stdbool.h>

#include "ipc/recorder-message.h"

struct recorder_link;

int recorder_link_new(struct recorder_link **result);
void recorder_link_free(struct recorder_link *link);
struct recorder_status *recorder_link_status(const struct recorder_link *link);

/* Takes over the socket to a new recorder. The folder's fd must stay open until it disconnects. */
void recorder_link_connect(struct recorder_link *link, int socket_fd, int folder_fd);
/* Sends what is left, and closes the socket. */
void recorder_link_disconnect(struct recorder_link *link);
void recorder_link_flush(struct recorder_link *link);

void recorder_link_set_settings(struct recorder_link *link,
                                const struct recorder_settings *settings);
/* The fd, which may be -1, must stay open until the next call. */
void recorder_link_set_profiler(struct recorder_link *link, int fd);
/* The fd is duplicated. -1 lets go of the snapshot. */
void recorder_link_set_snapshot(struct recorder_link *link, int fd, uint64_t first_tick);
/* If too many wait for a commit, the oldest is dropped. */
void recorder_link_add_event(struct recorder_link *link, enum recorder_message_kind kind,
                             const void *bytes, size_t size);
void recorder_link_drop_events(struct recorder_link *link);
