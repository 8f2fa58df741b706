/* Keeps one child process running: spawns it with its sockets, restarts it with exponential
 * back-off when it exits, stops it, and accounts for the CPU time of all its runs.
 *
 * What is sent over the sockets, and the wording of the log, are up to the owner's hooks. For an
 * example, see collector/profiler-process.c. SIGCHLD must be blocked. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <systemd/sd-event.h>

#include "common/memory.h"
#include "common/resource-usage.h"
#include "process/roles.h"

enum {
    SUPERVISOR_MAX_SOCKETS = 2
};

/* The child exited without being asked to, or could not be started. */
struct child_failure {
    const char *exit_text;  /* such as "exited with status 1"; NULL if it did not start */
    int start_error;        /* a negative errno if it did not start */
    const char *delay_text; /* the back-off, such as "200ms" */
    bool will_restart;
};

/* What to say after the child's name, such as "could not be started (CAUSE)". */
NEVER_NULL char *child_failure_describe(const struct child_failure *failure);

/* Each hook gets the `userdata` that was passed to supervisor_new(). */
struct supervisor_spec {
    const struct child_role *role;
    /* How many SOCK_SEQPACKET socket pairs to make. The child gets its ends as fds 3, 4, ... */
    size_t n_sockets;
    /* The restart delay doubles from the first to the maximum. A child that has run for at least
     * the maximum resets it. */
    uint64_t first_backoff_ns;
    uint64_t max_backoff_ns;
    /* Sent on stop, or 0 for a child that is only to see its sockets close. */
    int stop_signal;
    /* How long it then has until it is killed; 0 for a second. */
    uint64_t exit_grace_ns;
    /* Whether supervisor_usage() reads /proc/PID/stat. Leave it off for a child that reports its
     * own usage, as the server does. */
    bool reads_usage;

    /* The child has been spawned. Take the parent's ends of the sockets with take_fd(). An error
     * counts as a failure to start. */
    int (*connect)(void *userdata, int *sockets);
    /* The child has exited or is about to be stopped. Close the sockets. */
    void (*disconnect)(void *userdata);
    /* Whether to restart after a failure. NULL means always. */
    bool (*may_restart)(void *userdata);
    /* Log the failure. Any restart is scheduled already. */
    void (*failed)(void *userdata, const struct child_failure *failure);
    /* The stop that supervisor_stop() began is over. Only those who call that need it. */
    void (*stopped)(void *userdata);
};

struct supervisor;

/* Starts nothing yet. The loop and the spec must outlive the supervisor. */
struct supervisor *supervisor_new(sd_event *loop, const struct supervisor_spec *spec,
                                  void *userdata);
/* Calls supervisor_stop_and_wait() first. */
void supervisor_free(struct supervisor *supervisor);

/* Does nothing if the child is running, is being stopped, or a restart is scheduled. */
void supervisor_start(struct supervisor *supervisor);
/* Cancels any restart, and tells the child to exit. It is killed if that takes too long, and
 * left behind if it survives a second more, as on a file system that hangs. This does not wait: if
 * it returns true, the hook `stopped` follows. */
bool supervisor_stop(struct supervisor *supervisor);
/* The same, for when the loop has ended: it waits, and does not call `stopped`. */
void supervisor_stop_and_wait(struct supervisor *supervisor);
/* Sends SIGKILL to a child that misbehaves. Its exit is then handled like a crash. */
void supervisor_kill(const struct supervisor *supervisor);

/* The CPU time of all runs that have ended. With `reads_usage`, it includes the running child's CPU
 * time and memory. It also reaps the children that were left behind. Allocates nothing, so a tick
 * may call it. */
struct usage supervisor_usage(struct supervisor *supervisor);
