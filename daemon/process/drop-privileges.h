/* Irreversibly drops the privileges that a child process inherited from the collector. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* Root becomes nobody; anyone else keeps their ids. Success means that the kernel has confirmed
 * that no capability is left and none can be gained. The process must have only one thread. */
int privileges_drop(struct error *error);
/* The same, but root becomes this user, with the group of nobody. */
int privileges_drop_to(uid_t user, struct error *error);
/* The user that this process would be after privileges_drop(). */
uid_t privileges_child_user(void);
/* Forbids core dumps, and ptrace or /proc/PID/mem by other processes of the same user. */
void privileges_protect_memory(void);
