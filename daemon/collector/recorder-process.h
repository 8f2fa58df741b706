/* The collector's side of the recorder process, which runs only while the config has a [recorder].
 * Nothing here waits for the recorder or its disk, except to stage and to stop. */
#pragma once

#include <systemd/sd-event.h>

#include "collector/server-process.h"
#include "common/resource-usage.h"
#include "ipc/trigger-message.h"

struct recorder_process;

struct recorder_process *recorder_process_new(sd_event *loop, struct server_process *server);
/* Has the recorder commit what is left, and waits some seconds for that. The profiler should still
 * run. */
void recorder_process_stop(struct recorder_process *recorder);
void recorder_process_free(struct recorder_process *recorder);

/* Staging opens and locks the folder. It may block, and may run on the worker thread. After it,
 * call one of the other two, which neither fail nor block. The config must stay valid until the
 * next one is applied. */
int recorder_process_stage(struct recorder_process *recorder, const struct config *config,
                           struct error *error);
void recorder_process_apply(struct recorder_process *recorder, const struct config *config);
void recorder_process_discard(struct recorder_process *recorder);

/* The fd is duplicated. -1 while there is no profiler. */
void recorder_process_connect_profiler(struct recorder_process *recorder, int fd);
/* Call it after each tick that was published. `new_snapshot_fd` is -1 unless the tick took one. */
void recorder_process_note_tick(struct recorder_process *recorder, int new_snapshot_fd);
/* These do nothing without a [recorder]. Else they reach the recording once it can be written. */
void recorder_process_mark_failed_reload(struct recorder_process *recorder, const char *message);
void recorder_process_send_firing(struct recorder_process *recorder,
                                  const struct trigger_firing *firing);

/* The values of enum recorder_metric, or NULL without a [recorder]. It allocates nothing. */
const double *recorder_process_metrics(struct recorder_process *recorder);
/* The running recorder's memory, and the CPU time of all its runs. */
struct usage recorder_process_usage(struct recorder_process *recorder);
