/* The collector's side of the profiler process. The profiler runs only while the plan has a
 * [profile] section. One of its sockets goes to the sampling source, and one to the server and the
 * recorder. */
#pragma once

#include <systemd/sd-event.h>

#include "collector/engine.h"
#include "collector/recorder-process.h"
#include "collector/server-process.h"
#include "common/resource-usage.h"

struct profiler_process;

struct profiler_process *profiler_process_new(sd_event *loop, struct engine *engine,
                                              struct server_process *server,
                                              struct recorder_process *recorder,
                                              void (*stopped)(void *userdata), void *userdata);
void profiler_process_free(struct profiler_process *profiler);
/* Starts or stops the profiler as the plan requires. Call it after each commit. Returns true if
 * the profiler is being stopped. Do not call it again until `stopped` has been called. */
bool profiler_process_update(struct profiler_process *profiler);
/* The running profiler's memory, and the CPU time of all its runs. */
struct usage profiler_process_usage(struct profiler_process *profiler);
