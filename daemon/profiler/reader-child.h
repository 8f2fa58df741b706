/* Parses an untrusted file in a child process, with limits on its time and memory. A file that
 * exceeds them, or crashes the parser, then costs only its own result. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define READER_CHILD_MAX_BYTES (UINT64_C(1) << 30)

struct reader_child {
    pid_t pid; /* -1 if it could not be started */
    int result_fd;
};

/* One reading of a file, with the arguments of reader_child_start(). */
struct reader_step {
    bool (*write_result)(const void *context, int result_fd);
    const void *context;
    unsigned seconds;
    struct reader_child child; /* its pid is 0 until a child has begun the step */
};

/* Runs `write_result` in a child, which is killed after `seconds`, or 8 s of CPU time. */
struct reader_child reader_child_start(bool (*write_result)(const void *context, int result_fd),
                                       const void *context, unsigned seconds);
/* Runs a step in a child, waits for it, and returns as reader_child_finish() does. If it succeeds,
 * the same child goes on with `next`, unless that is NULL. A fork costs more than most files. */
int reader_child_run(const struct reader_step *step, struct reader_step *next);
bool reader_child_has_ended(const struct reader_child *child);
/* Waits until it has ended, or has used this much more CPU time. Returns whether it has ended. */
bool reader_child_wait_briefly(const struct reader_child *child, uint64_t cpu_ns);
/* Waits for its end. Returns the memfd that it has written, which is not trusted, or -1 unless
 * `write_result` has returned true. */
int reader_child_finish(struct reader_child *child);
void reader_child_cancel(struct reader_child *child);
