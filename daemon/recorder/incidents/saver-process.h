/* The child of the recorder that saves some incidents, and then exits. */
#pragma once

#include <sys/types.h>

#include "recorder/incidents/save.h"

/* A zeroed struct has no process. */
struct saver_process {
    pid_t pid;
    int socket_fd;
    int start_error; /* a negative errno if there is no process for that reason */
};

void saver_process_start(struct saver_process *saver, int recorder_folder_fd, json_t *descriptions,
                         uint64_t share_bytes);
/* Gives the outcome of the next incident, which is to try again if the process has died or could
 * not start. Returns false if there is none yet. */
bool saver_process_receive(struct saver_process *saver, bool waits,
                           struct incident_outcome *outcome);
/* Reaps it, once all outcomes have been received. */
void saver_process_finish(struct saver_process *saver);

int saver_process_main(void);
