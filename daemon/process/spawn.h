/* The system calls that start and reap a child process. Use them through process/supervisor.h. */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/memory.h"
#include "common/units.h"

#define CHILD_EXIT_GRACE_NS NS_PER_SECOND

enum {
    CHILD_FIRST_FD = 3
};

/* Runs this binary again with one argument. It gets the fds as 3, 4 and so on, and no others. */
int child_spawn(const char *argument, const int *fds, size_t n_fds, pid_t *pid);
/* Reaps a child that has exited, and returns its CPU time, which sd-event does not report. */
uint64_t child_reap_us(pid_t pid);
/* Such as "exited with status 1" or "was ended by signal 9 (Killed)". */
NEVER_NULL char *child_describe_exit(const siginfo_t *info);
/* Gives a child so long to exit, and then kills it. Returns its CPU time. */
uint64_t child_wait_or_kill_us(pid_t pid, uint64_t grace_ns);
