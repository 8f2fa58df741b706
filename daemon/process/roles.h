/* The child processes of the collector. Each is the pmud binary run again with one argument, such
 * as `pmud --server`. cli/dispatch.c maps a role to its main function. */
#pragma once

#include <stdbool.h>

struct child_role {
    const char *name;     /* in log messages */
    const char *argument; /* the command line argument that selects it */
    const char *comm;     /* the process name that ps shows */
    bool protects_memory; /* call privileges_protect_memory() from the start */
};

extern const struct child_role role_server;
extern const struct child_role role_reader;
extern const struct child_role role_profiler;
extern const struct child_role role_recorder;
extern const struct child_role role_incident_saver;
