/* The folder that [recorder] names. The collector may be root, and the recorder never is, so the
 * collector makes the folder, and hands over an fd. */
#pragma once

#include <sys/types.h>

#include "config/config.h"

struct recorder_folder {
    int fd;        /* for the recorder, or -1. It holds the lock. */
    int reader_fd; /* for the server, which must not keep the lock alive */
    dev_t device;
    ino_t inode;
};

#define RECORDER_FOLDER_NONE ((struct recorder_folder){-1, -1})

/* Opens and locks it, and first makes it if need be. If it is the folder that is `running`, which
 * is locked already, it returns 1 and leaves `folder` alone. It may block; see blocking_call(). */
int recorder_folder_open(const struct config_file *directory, const struct recorder_folder *running,
                         struct recorder_folder *folder, struct error *error);

struct folder_report {
    uid_t user;          /* as whom the recorder would have to run */
    uint64_t room_bytes; /* the free space, and what the folder's files take now */
};

/* Says whether that would work, but changes and locks nothing. Root often checks the config of a
 * service that runs as another user, so for root it accepts a folder of any other user. */
int recorder_folder_check(const struct config_file *directory, struct folder_report *report,
                          struct error *error);
void recorder_folder_deinit(struct recorder_folder *folder);
