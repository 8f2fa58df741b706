/* The server of `pmud view`: the page and the read-only routes over one recording. */
#pragma once

#include "server/server-state.h"

struct view_options {
    struct viewed_recording recording;
    const int *listen_fds; /* they stay the caller's */
    size_t n_listen_fds;
    /* It is called once the recording has been accepted, and connections are. */
    void (*ready)(void *userdata);
    void *userdata;
};

/* Serves until SIGINT or SIGTERM. Logs the cause of any failure, and returns -EBADMSG if the
 * recording is refused. */
int view_run(const struct view_options *options);
