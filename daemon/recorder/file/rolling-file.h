/* The rolling recording's file and its write-ahead log. */
#pragma once

#include <sys/types.h>

#include "recorder/file/internal.h"

/* Small pages make small commits: each one rewrites about six. */
enum {
    ROLLING_PAGE_BYTES = 1024
};

struct rolling_file {
    int folder_fd;
    ino_t inode;
    uint64_t log_bytes;     /* of the log, that a commit cannot reuse yet */
    uint64_t checkpoint_ns; /* on CLOCK_MONOTONIC; 0 before the first */
    bool is_log_held;       /* a reader has kept the last checkpoint from emptying the log */
    char *moved_because;    /* why a damaged file was moved aside; the user takes it */
};

/* Opens or creates the file, as `recording`. */
int rolling_file_open(struct rolling_file *file, struct recording *recording, struct error *error);
/* `cause` is NULL, or says how the file is damaged, in which case it is moved aside. */
void rolling_file_close(struct rolling_file *file, struct recording *recording, const char *cause);
/* Whether somebody has removed or replaced it. */
bool rolling_file_is_gone(const struct rolling_file *file);
uint64_t rolling_file_size(const struct rolling_file *file, const char *suffix);

/* The part of `max_bytes` that is set aside for the log. */
uint64_t rolling_file_log_share(uint64_t max_bytes);
int rolling_file_commit(struct rolling_file *file, struct database *database, struct error *error);
/* Moves the log into the file if it is long or old enough, or if `is_urgent`. */
int rolling_file_checkpoint(struct rolling_file *file, struct database *database,
                            uint64_t max_bytes, bool is_urgent, struct error *error);
