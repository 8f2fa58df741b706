#include "collector/profiler-process.h"

#include <signal.h>

#include "common/log.h"
#include "common/units.h"
#include "process/supervisor.h"

/* In the order of the fds that the profiler expects them at. */
enum {
    SOCKET_TO_SAMPLER,
    SOCKET_TO_SERVER,
    N_SOCKETS
};

struct profiler_process {
    struct supervisor *supervisor;
    struct engine *engine;
    struct server_process *server;
    struct recorder_process *recorder;
    void (*stopped)(void *userdata);
    void *userdata;
};

static int on_connect(void *userdata, int *sockets) {
    struct profiler_process *profiler = userdata;
    engine_connect_profiler(profiler->engine, take_fd(&sockets[SOCKET_TO_SAMPLER]));
    recorder_process_connect_profiler(profiler->recorder, sockets[SOCKET_TO_SERVER]);
    server_process_connect_profiler(profiler->server, take_fd(&sockets[SOCKET_TO_SERVER]));
    return 0;
}

static void on_disconnect(void *userdata) {
    struct profiler_process *profiler = userdata;
    engine_connect_profiler(profiler->engine, -1);
    recorder_process_connect_profiler(profiler->recorder, -1);
    server_process_connect_profiler(profiler->server, -1);
}

static void on_failure(void *userdata, const struct child_failure *failure) {
    AUTO_FREE char *what = child_failure_describe(failure);
    (void)userdata;
    log_warning("the profiler %s, and its stacks are lost; starting it again in %s", what,
                failure->delay_text);
}

static void on_stopped(void *userdata) {
    const struct profiler_process *profiler = userdata;
    profiler->stopped(profiler->userdata);
}

static const struct supervisor_spec spec = {
    .role = &role_profiler,
    .n_sockets = N_SOCKETS,
    .first_backoff_ns = 100 * NS_PER_MS,
    .max_backoff_ns = 30 * NS_PER_SECOND,
    .stop_signal = SIGTERM, /* it has nothing to save */
    .reads_usage = true,
    .connect = on_connect,
    .disconnect = on_disconnect,
    .failed = on_failure,
    .stopped = on_stopped,
};

struct profiler_process *profiler_process_new(sd_event *loop, struct engine *engine,
                                              struct server_process *server,
                                              struct recorder_process *recorder,
                                              void (*stopped)(void *userdata), void *userdata) {
    struct profiler_process *profiler = xcalloc(1, sizeof(*profiler));
    *profiler = (struct profiler_process){
        supervisor_new(loop, &spec, profiler), engine, server, recorder, stopped, userdata};
    return profiler;
}

void profiler_process_free(struct profiler_process *profiler) {
    if (profiler)
        supervisor_free(profiler->supervisor);
    free(profiler);
}

bool profiler_process_update(struct profiler_process *profiler) {
    if (!engine_wants_profiler(profiler->engine))
        return supervisor_stop(profiler->supervisor);
    supervisor_start(profiler->supervisor);
    return false;
}

struct usage profiler_process_usage(struct profiler_process *profiler) {
    return supervisor_usage(profiler->supervisor);
}
