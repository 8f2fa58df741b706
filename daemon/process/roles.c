#include "process/roles.h"

#include "ipc/profiler-message.h"
#include "ipc/reader-message.h"
#include "ipc/recorder-message.h"
#include "ipc/server-message.h"

/* The server protects its memory only once it is sent keys or passwords. */
const struct child_role role_server = {
    .name = "HTTP server",
    .argument = SERVER_ARGUMENT,
    .comm = "pmud-server",
};

/* The server starts one for each request to a recording. */
const struct child_role role_reader = {
    .name = "reader",
    .argument = READER_ARGUMENT,
    .comm = "pmud-reader",
};

/* The profiler holds kernel addresses, and runs as the same user as the server. */
const struct child_role role_profiler = {
    .name = "profiler",
    .argument = PROFILER_ARGUMENT,
    .comm = "pmud-profiler",
    .protects_memory = true,
};

/* It holds the recording's folder, and stacks. */
const struct child_role role_recorder = {
    .name = "recorder",
    .argument = RECORDER_ARGUMENT,
    .comm = "pmud-recorder",
    .protects_memory = true,
};

/* The recorder starts one when incidents are due. */
const struct child_role role_incident_saver = {
    .name = "saver of incidents",
    .argument = INCIDENT_SAVER_ARGUMENT,
    .comm = "pmud-incident",
    .protects_memory = true,
};
