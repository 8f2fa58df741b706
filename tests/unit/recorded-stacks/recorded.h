/* A profiler with made-up stacks, which answers on a thread, and a recorder that asks it. It has
 * the profiles "cpu" and "offcpu" and the trace "slow". The recording is in the current folder. */
#pragma once

#include <pthread.h>

#include "profiler/ingest.h"
#include "recorder/stacks/answer.h"
#include "recorder/stacks/block-kind.h"

enum {
    FIRST_WINDOW = 8
};

#define OFFSET_NS (UINT64_C(1767225600) * NS_PER_SECOND + 123456789)

struct recorded {
    struct ingest ingest;
    int sockets[2], folder_fd;
    pthread_t thread;
    pthread_mutex_t busy; /* while a test holds it, no request is answered */
    struct recording_writer *writer;
    void *state;
    unsigned seed;
};

struct recorded *recorded_start(void);
void recorded_stop(struct recorded *recorded);
/* Fills and completes so many more windows. */
void recorded_sample(struct recorded *recorded, size_t n_windows);
void recorded_commit_once(struct recorded *recorded, bool is_last);
/* Commits until all windows are recorded, which on a busy machine can take more than once. */
void recorded_commit(struct recorded *recorded, bool is_last);
/* As after a restart of the recorder. */
void recorded_begin_run(struct recorded *recorded);

struct time_range unix_range(struct profiling_range range);
/* The body, which the caller frees, or else the outcome's number. */
char *recorded_text(struct recording *recording, struct profiling_request request);
/* Asserts that each format, grouping and filter gives what the profiler gives. */
void recorded_assert_equal(struct recorded *recorded, struct recording *recording,
                           struct profiling_range range);
