#include "collector/recorder-process.h"

#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <poll.h>
#include <sys/param.h>

#include "collector/recorder-folder.h"
#include "collector/recorder-link.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "config/section-kind.h"
#include "ipc/profiler-client.h"
#include "process/supervisor.h"

/* A recorder that has not come back from a commit for so long counts as down. */
#define STALL_NS (5 * RECORDER_COMMIT_PERIOD_NS)
#define PROFILER_WAIT_NS (120 * NS_PER_SECOND)
#define PROFILER_POLL_MS 5000

struct recorder_process {
    struct supervisor *supervisor;
    struct server_process *server;
    struct recorder_link *link; /* NULL until a config has had a [recorder] */
    struct recorder_link *staged_link;
    const struct config_recorder *config; /* NULL while there is none */
    struct recorder_folder folder, staged;
    int profiler_fd;
    uint64_t n_ticks, n_unwanted_ticks;

    bool is_connected, is_stopping, is_stalled;
    uint64_t connected_ns;
    char *failure; /* how the last recorder ended, until the next one starts */
    double metrics[RECORDER_METRICS];
};

/* With `has_config`, the mark carries the config that is in force. */
static void mark(struct recorder_process *recorder, const char *kind, const char *text,
                 bool has_config) {
    AUTO_FREE char *line = text_printable(text);
    json_auto_t *mark = json_pack("[s{ss ss*}]", kind, "text", line, "config",
                                  has_config ? recorder->config->config_text : NULL);
    AUTO_FREE char *bytes = json_dumps(mark, JSON_COMPACT);
    if (bytes)
        recorder_link_add_event(recorder->link, RECORDER_MARK, bytes, strlen(bytes));
}

static int on_connect(void *userdata, int *sockets) {
    struct recorder_process *recorder = userdata;
    recorder->is_connected = true;
    recorder->is_stalled = false;
    recorder->connected_ns = monotonic_ns();
    if (recorder->failure) {
        AUTO_FREE char *failure = TAKE(recorder->failure);
        AUTO_FREE char *text = xasprintf("the recorder %s, and was started again", failure);
        mark(recorder, "start", text, true);
    }
    recorder_link_connect(recorder->link, take_fd(&sockets[0]), recorder->folder.fd);
    return 0;
}

static void on_disconnect(void *userdata) {
    struct recorder_process *recorder = userdata;
    recorder->is_connected = false;
    recorder_link_disconnect(recorder->link);
}

static void on_failure(void *userdata, const struct child_failure *failure) {
    struct recorder_process *recorder = userdata;
    free(recorder->failure);
    recorder->failure = child_failure_describe(failure);
    recorder_link_status(recorder->link)->metrics[RECORDER_UP] = 0;
    log_warning("the recorder %s; starting it again in %s", recorder->failure, failure->delay_text);
}

/* What is known of one folder says nothing of the next. */
static void start(struct recorder_process *recorder) {
    struct recorder_status *status = recorder_link_status(recorder->link);
    status->metrics[RECORDER_UP] = status->metrics[RECORDER_SIZE_BYTES] =
        status->metrics[RECORDER_RETAINED_SECONDS] = NAN;
    status->metrics[RECORDER_INCIDENTS_BYTES] = status->metrics[RECORDER_PENDING_INCIDENTS] = NAN;
    supervisor_start(recorder->supervisor);
}

static void on_stopped(void *userdata) {
    struct recorder_process *recorder = userdata;
    recorder->is_stopping = false;
    if (recorder->config)
        start(recorder);
}

static const struct supervisor_spec spec = {
    .role = &role_recorder,
    .n_sockets = 1,
    .first_backoff_ns = 100 * NS_PER_MS,
    .max_backoff_ns = 10 * NS_PER_SECOND,
    .exit_grace_ns = 8 * NS_PER_SECOND,
    .reads_usage = true,
    .connect = on_connect,
    .disconnect = on_disconnect,
    .failed = on_failure,
    .stopped = on_stopped,
};

struct recorder_process *recorder_process_new(sd_event *loop, struct server_process *server) {
    struct recorder_process *recorder = xcalloc(1, sizeof(*recorder));
    recorder->supervisor = supervisor_new(loop, &spec, recorder);
    recorder->server = server;
    recorder->folder = recorder->staged = RECORDER_FOLDER_NONE;
    recorder->profiler_fd = -1;
    return recorder;
}

/* The recorder waits only a few seconds for its last stacks. But the profiler may be far behind
 * after a short command, as it has had to read the symbols of every program that was sampled. */
static void await_profiler(int profiler_fd) {
    uint64_t asked_ns = monotonic_ns(), deadline_ns = asked_ns + PROFILER_WAIT_NS;
    struct profiling_request request = {.range.until = asked_ns / PROFILING_WINDOW_NS + 1};
    /* It answers once it has that window, or after a wait that is longer than this poll. */
    for (bool has_said = false; monotonic_ns() < deadline_ns; has_said = true) {
        AUTO_CLOSE int fd = profiler_client_send(profiler_fd, &request);
        if (fd < 0 || poll(&(struct pollfd){fd, POLLIN}, 1, PROFILER_POLL_MS) > 0)
            return;
        if (!has_said)
            log_info("waiting for the profiler to name the last samples");
    }
    log_warning("the profiler has not caught up, so the recording lacks the last samples");
}

void recorder_process_stop(struct recorder_process *recorder) {
    if (recorder->config)
        mark(recorder, "stop", "pmud stopped", false);
    if (recorder->config && recorder->config->is_temporary && recorder->profiler_fd >= 0)
        await_profiler(recorder->profiler_fd);
    supervisor_stop_and_wait(recorder->supervisor);
    recorder->config = NULL;
}

void recorder_process_free(struct recorder_process *recorder) {
    if (!recorder)
        return;
    supervisor_free(recorder->supervisor);
    recorder_link_free(recorder->link);
    recorder_link_free(recorder->staged_link);
    recorder_folder_deinit(&recorder->folder);
    recorder_folder_deinit(&recorder->staged);
    closep(&recorder->profiler_fd);
    free(recorder->failure);
    free(recorder);
}

int recorder_process_stage(struct recorder_process *recorder, const struct config *config,
                           struct error *error) {
    if (!config->recorder.is_on)
        return 0;
    int result =
        recorder->link || recorder->staged_link ? 0 : recorder_link_new(&recorder->staged_link);
    if (result < 0)
        return error_set(error, result, "cannot set up the recorder: %s", strerror(-result));
    return recorder_folder_open(&config->recorder.directory, &recorder->folder, &recorder->staged,
                                error);
}

void recorder_process_discard(struct recorder_process *recorder) {
    recorder_folder_deinit(&recorder->staged);
}

static void leave_folder(struct recorder_process *recorder) {
    mark(recorder, "stop", "a reload ended the recording in this folder", false);
    recorder->is_stopping = supervisor_stop(recorder->supervisor);
    recorder_link_drop_events(recorder->link);
    recorder_folder_deinit(&recorder->folder);
    free(TAKE(recorder->failure));
}

static bool has_triggers(const struct config *config) {
    ARRAY_FOREACH (section, config->sections, config->n_sections)
        if (text_equal(section->kind->name, "trigger"))
            return true;
    return false;
}

void recorder_process_apply(struct recorder_process *recorder, const struct config *config) {
    bool was_on = recorder->config, has_new_folder = recorder->staged.fd >= 0;
    if (was_on && (has_new_folder || !config->recorder.is_on))
        leave_folder(recorder);
    recorder->config = config->recorder.is_on ? &config->recorder : NULL;
    if (was_on && !recorder->config) {
        log_info("no longer recording");
        server_process_share_recordings(recorder->server, -1);
    }
    if (!recorder->config)
        return;

    if (!recorder->link)
        recorder->link = TAKE(recorder->staged_link);
    if (!was_on) {
        recorder->n_unwanted_ticks = recorder->n_ticks;
        recorder_link_set_profiler(recorder->link, recorder->profiler_fd);
    }
    recorder_link_set_settings(recorder->link,
                               &(struct recorder_settings){
                                   .max_bytes = config->recorder.max_bytes,
                                   .max_incidents_bytes = config->recorder.max_incidents_bytes,
                                   .max_age_ns = config->recorder.max_age_ns,
                                   .has_triggers = has_triggers(config),
                                   .n_unwanted_ticks = recorder->n_unwanted_ticks,
                               });
    if (!has_new_folder) {
        mark(recorder, "reload", "the config was reloaded", true);
        return;
    }
    recorder->folder = recorder->staged;
    recorder->staged = RECORDER_FOLDER_NONE;
    server_process_share_recordings(recorder->server, take_fd(&recorder->folder.reader_fd));
    if (!config->recorder.is_temporary)
        log_info("recording in %s", config->recorder.directory.path);
    mark(recorder, "start",
         recorder->n_ticks ? "a reload began the recording in this folder" : "pmud started", true);
    if (!recorder->is_stopping)
        start(recorder);
}

void recorder_process_connect_profiler(struct recorder_process *recorder, int fd) {
    closep(&recorder->profiler_fd);
    if (fd >= 0)
        recorder->profiler_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (recorder->config)
        recorder_link_set_profiler(recorder->link, recorder->profiler_fd);
}

void recorder_process_note_tick(struct recorder_process *recorder, int new_snapshot_fd) {
    recorder->n_ticks++;
    if (!recorder->link)
        return;
    /* The snapshot is kept until it is replaced, since two reloads may remove and add the recorder
     * between two ticks. */
    if (new_snapshot_fd >= 0)
        recorder_link_set_snapshot(recorder->link, recorder->config ? new_snapshot_fd : -1,
                                   recorder->n_ticks);
    else
        recorder_link_flush(recorder->link);
}

void recorder_process_mark_failed_reload(struct recorder_process *recorder, const char *message) {
    if (!recorder->config)
        return;
    AUTO_FREE char *text = xasprintf("the reload failed: %s", message);
    mark(recorder, "reload_failed", text, false);
}

void recorder_process_send_firing(struct recorder_process *recorder,
                                  const struct trigger_firing *firing) {
    if (recorder->config)
        recorder_link_add_event(recorder->link, RECORDER_FIRING, firing, sizeof(*firing));
}

static void watch_for_stall(struct recorder_process *recorder, uint64_t active_ns) {
    bool is_stalled = recorder->is_connected &&
                      monotonic_ns() > MAX(active_ns, recorder->connected_ns) + STALL_NS;
    if (is_stalled && !recorder->is_stalled)
        log_warning("the recorder has been held up for %d s; does the disk of %s hang?",
                    (int)(STALL_NS / NS_PER_SECOND), recorder->config->directory.path);
    else if (!is_stalled && recorder->is_stalled && recorder->is_connected)
        log_info("the recorder is no longer held up");
    recorder->is_stalled = is_stalled;
}

const double *recorder_process_metrics(struct recorder_process *recorder) {
    if (!recorder->config)
        return NULL;
    const struct recorder_status *status = recorder_link_status(recorder->link);
    for (size_t i = 0; i < RECORDER_METRICS; i++)
        recorder->metrics[i] = status->metrics[i];
    watch_for_stall(recorder, status->active_ns);
    if (recorder->is_stalled)
        recorder->metrics[RECORDER_UP] = 0;
    return recorder->metrics;
}

struct usage recorder_process_usage(struct recorder_process *recorder) {
    return supervisor_usage(recorder->supervisor);
}
