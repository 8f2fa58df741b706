#include "collector/collector.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>

#include "collector/engine.h"
#include "collector/notify-socket.h"
#include "collector/profiler-process.h"
#include "collector/recorder-process.h"
#include "collector/reload-waiters.h"
#include "collector/server-process.h"
#include "collector/signals.h"
#include "collector/systemd-notify.h"
#include "collector/tick-timer.h"
#include "collector/worker.h"
#include "common/blocking-call.h"
#include "common/file.h"
#include "common/log.h"
#include "store/trigger.h"

/* How long a stop waits for a reconcile that is being prepared. */
#define STOP_WAIT_NS (5 * NS_PER_SECOND)

/* The reconcile that is being prepared on the worker thread. */
struct reconcile_job {
    bool is_running;
    bool is_reload;
    int result;
    struct error error;
};

struct collector {
    const struct collector_options *options;
    sd_event *loop;
    struct tick_timer timer;
    sd_event_source *cgroup_watch;
    struct engine *engine;
    struct worker *worker;
    struct server_process *server;
    struct profiler_process *profiler;
    struct recorder_process *recorder;
    struct systemd_notifier notifier;
    struct reload_waiters waiters;

    struct reconcile_job job;
    bool wants_reload;
    bool reload_failed;
    struct error reload_error;
    bool publish_failed;
};

static uint64_t monotonic_ns(const struct collector *collector) {
    return collector->options->kernel->now_ns(collector->options->kernel, CLOCK_MONOTONIC);
}

static uint64_t interval_ns(const struct collector *collector) {
    return engine_config(collector->engine)->interval_ns;
}

static void arm_timer(struct collector *collector) {
    uint64_t reconcile_ns =
        collector->job.is_running ? UINT64_MAX : engine_due_ns(collector->engine);
    tick_timer_arm(&collector->timer, interval_ns(collector), reconcile_ns);
}

static void tick_soon(struct collector *collector) {
    tick_timer_schedule_soon(&collector->timer, monotonic_ns(collector), interval_ns(collector));
    arm_timer(collector);
}

static struct usage usage_of_others(const struct collector *collector) {
    struct usage usage = profiler_process_usage(collector->profiler);
    struct usage recorder = recorder_process_usage(collector->recorder);
    for (size_t kind = 0; kind < USAGE_KINDS; kind++)
        usage.values[kind] += recorder.values[kind];
    return usage;
}

static void tick(struct collector *collector) {
    int result = engine_tick(
        collector->engine,
        (struct store_moment){
            .reload_error = collector->reload_failed ? collector->reload_error.message : NULL,
            .past_cpu_seconds = server_process_past_cpu_seconds(collector->server),
            .others = usage_of_others(collector),
            .recorder_metrics = recorder_process_metrics(collector->recorder),
        });
    int new_snapshot_fd = result > 0 ? store_snapshot_fd(engine_store(collector->engine)) : -1;
    if (result >= 0)
        recorder_process_note_tick(collector->recorder, new_snapshot_fd);
    for (const struct trigger_firing *firing;
         (firing = store_take_firing(engine_store(collector->engine)));)
        recorder_process_send_firing(collector->recorder, firing);
    const struct collector_once *once = collector->options->once;
    if (result >= 0 && once)
        once->ticked(once->userdata);
    /* The first snapshot starts the server. */
    if (result > 0 && !once) {
        server_process_publish(collector->server, new_snapshot_fd);
        malloc_trim(0);
    }
    if (result < 0 && !collector->publish_failed)
        log_error("cannot make a snapshot: %s", strerror(-result));
    collector->publish_failed = result < 0;
    if (result >= 0)
        notifier_report_tick(&collector->notifier, collector->engine, collector->reload_failed);
    /* Reply only after the tick, so that a scrape right after `pmud reload` shows the new
     * config. */
    reload_waiters_reply(&collector->waiters);
    tick_timer_schedule_tick(&collector->timer, monotonic_ns(collector), interval_ns(collector));
}

/* A config with errors is handed on too: engine_prepare() finds the rest of them, and refuses it.
 */
static int load_config(const struct collector_options *options, struct config **result,
                       struct error *error) {
    if (options->once)
        return options->once->load_config(options->once->userdata, result, error);
    CLEANUP(config_freep) struct config *config = config_read(options->config_path);
    if (config_replace_listens(config, options->listens, error) < 0)
        return -EINVAL;
    *result = TAKE(config);
    return 0;
}

/* A file that could not be read in time only makes its events fail. But a reload must not give up
 * what is running for that. */
static int require_no_timeout(const struct engine *engine, struct error *error) {
    const char *path = blocking_calls_timed_out();
    if (!path)
        return 0;
    error_format(error, "cannot read %s: %s", path, file_strerror(-ETIME));
    return error_locate(error, -ETIME, engine_locate_file(engine, path));
}

/* Does every step of a reload that can fail or block. */
static int prepare_reload(struct collector *collector, struct error *error) {
    CLEANUP(http_setup_deinit) struct http_setup setup = {0};
    struct engine *engine = collector->engine;
    struct config *config = NULL;
    if (load_config(collector->options, &config, error) < 0 ||
        engine_prepare(engine, config, error) < 0 || require_no_timeout(engine, error) < 0 ||
        engine_require_events(engine, error) < 0)
        return -EINVAL;
    const struct config_http *http = &engine_prepared_config(engine)->http;
    if (http_setup_read(&setup, http, error) < 0 ||
        recorder_process_stage(collector->recorder, engine_prepared_config(engine), error) < 0)
        return -EINVAL;
    return server_process_stage(collector->server, &setup, http, error);
}

static void prepare(void *userdata) {
    struct collector *collector = userdata;
    struct reconcile_job *job = &collector->job;
    blocking_calls_limit(true);
    job->result = job->is_reload ? prepare_reload(collector, &job->error)
                                 : engine_prepare(collector->engine, NULL, &job->error);
    blocking_calls_limit(false);
}

static void report_reload(struct collector *collector) {
    const struct reconcile_job *job = &collector->job;
    collector->reload_failed = job->result < 0;
    collector->reload_error = job->error;
    reload_waiters_move(&collector->waiters, RELOAD_RUNNING,
                        collector->reload_failed ? RELOAD_FAILED : RELOAD_SUCCEEDED);
    if (collector->reload_failed) {
        engine_log_error(collector->engine, (const char *const[]){"PMUD_RELOAD=failed", NULL},
                         &job->error);
        log_error("the reload failed; going on with the config of before");
        recorder_process_mark_failed_reload(collector->recorder, job->error.message);
    } else {
        engine_log_summary(collector->engine, "reloaded ");
    }
    tick_soon(collector);
}

static void start_job(struct collector *collector);

static int on_cgroup_change(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct collector *collector = userdata;
    (void)source;
    (void)fd;
    (void)events;
    engine_take_news(collector->engine);
    start_job(collector);
    return 0;
}

static void watch_cgroups(struct collector *collector) {
    int fd = engine_news_fd(collector->engine);
    if (fd < 0 || collector->cgroup_watch)
        return;
    int result = sd_event_add_io(collector->loop, &collector->cgroup_watch, fd, EPOLLIN,
                                 on_cgroup_change, collector);
    if (result < 0)
        log_warning("cannot follow new cgroups: %s", strerror(-result));
}

static void finish_job(void *userdata) {
    struct collector *collector = userdata;
    if (collector->job.is_reload)
        report_reload(collector);
    else if (collector->job.result < 0)
        log_warning("cannot follow a change of the host: %s", collector->job.error.message);
    collector->job.is_running = false;
    watch_cgroups(collector);
    malloc_trim(0);
    start_job(collector);
    worker_wake(collector->worker);
}

/* If the profiler has to stop, the job ends only when it has. The ticks go on meanwhile. */
static void on_prepared(void *userdata) {
    struct collector *collector = userdata;
    if (collector->job.result < 0) {
        engine_discard(collector->engine);
        recorder_process_discard(collector->recorder);
        finish_job(collector);
        return;
    }
    if (engine_commit(collector->engine) || collector->job.is_reload)
        tick_soon(collector);
    if (collector->job.is_reload) {
        recorder_process_apply(collector->recorder, engine_config(collector->engine));
        server_process_apply(collector->server);
    }
    if (!profiler_process_update(collector->profiler))
        finish_job(collector);
}

static void start_job(struct collector *collector) {
    if (collector->job.is_running ||
        !(collector->wants_reload || engine_wants_reconcile(collector->engine))) {
        arm_timer(collector);
        return;
    }
    collector->job =
        (struct reconcile_job){.is_running = true, .is_reload = collector->wants_reload};
    collector->wants_reload = false;
    reload_waiters_move(&collector->waiters, RELOAD_QUEUED, RELOAD_RUNNING);
    engine_begin(collector->engine);
    worker_submit(collector->worker, (struct worker_job){prepare, on_prepared, collector});
    arm_timer(collector);
}

static int on_timer(sd_event_source *source, uint64_t time_us, void *userdata) {
    struct collector *collector = userdata;
    (void)source;
    (void)time_us;
    uint64_t now_ns = monotonic_ns(collector);
    bool polls = tick_timer_is_poll_due(&collector->timer, now_ns, interval_ns(collector));
    if (tick_timer_is_tick_due(&collector->timer, now_ns) ||
        (polls && engine_poll(collector->engine)))
        tick(collector);
    tick_timer_schedule_poll(&collector->timer, now_ns);
    start_job(collector);
    /* The ring reader and the BPF backend also queue fds for closing. */
    worker_wake(collector->worker);
    return 0;
}

/* A recording gets what has been counted since the last tick too. */
static int stop(struct collector *collector) {
    if (engine_config(collector->engine)->recorder.is_on)
        tick(collector);
    return sd_event_exit(collector->loop, 0);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    struct collector *collector = userdata;
    (void)source;
    if (info->ssi_signo == SIGTERM || info->ssi_signo == SIGINT)
        return stop(collector);

    bool wants_reply = (int)info->ssi_signo == RELOAD_REQUEST_SIGNAL;
    if (wants_reply)
        reload_waiters_add(&collector->waiters, (pid_t)info->ssi_pid);
    if (wants_reply || info->ssi_signo == SIGHUP)
        collector->wants_reload = true;
    else
        engine_lend(collector->engine, info->ssi_signo == SIGUSR1);
    start_job(collector);
    return 0;
}

static void on_server_ready(void *userdata) {
    struct collector *collector = userdata;
    notifier_report_ready(&collector->notifier);
    malloc_trim(0);
}

static void on_server_failed(void *userdata) {
    const struct collector *collector = userdata;
    sd_event_exit(collector->loop, -ECHILD);
}

static int set_up_loop(struct collector *collector) {
    int result = sd_event_new(&collector->loop);
    if (result >= 0)
        result = signals_attach(collector->loop, on_signal, collector);
    if (result >= 0)
        result = tick_timer_init(&collector->timer, collector->loop, on_timer, collector);
    if (result >= 0)
        result =
            worker_new(collector->loop, engine_fd_budget(collector->engine), &collector->worker);
    return result;
}

/* Bind the port before opening events. If it is in use, pmud can then exit at once, with no
 * tracepoints to close. The config and the secrets may come from pipes, and are waited for without
 * a limit. So they are read while SIGTERM still ends the process. */
static int start(struct collector *collector, struct error *error) {
    CLEANUP(config_freep) struct config *config = NULL;
    CLEANUP(http_setup_deinit) struct http_setup setup = {0};
    if (load_config(collector->options, &config, error) < 0)
        return -EINVAL;
    const struct collector_once *once = collector->options->once;
    bool is_valid = !diagnostics_has_error(&config->diagnostics);
    if (is_valid && http_setup_read(&setup, &config->http, error) < 0)
        return -EIO;

    collector->engine = engine_new(&(struct engine_options){
        collector->options->kernel, .profiled = once ? once->profiled : (struct pid_list){0}});
    int result = set_up_loop(collector);
    if (result < 0)
        return error_set(error, -EIO, "cannot set up the event loop: %s", strerror(-result));
    collector->server = server_process_new(
        collector->loop,
        &(struct server_process_hooks){on_server_ready, on_server_failed, collector});
    collector->recorder = recorder_process_new(collector->loop, collector->server);
    result = notifier_start_watchdog(&collector->notifier, collector->loop, collector->server);
    if (result < 0)
        return error_set(error, -EIO, "cannot set up the watchdog: %s", strerror(-result));
    blocking_calls_limit(true);
    result = is_valid ? server_process_stage(collector->server, &setup, &config->http, error) : 0;
    if (is_valid && result >= 0)
        result = recorder_process_stage(collector->recorder, config, error);
    blocking_calls_limit(false);
    if (result < 0)
        return -EIO;

    engine_begin(collector->engine);
    blocking_calls_limit(true);
    result = engine_prepare(collector->engine, TAKE(config), error);
    blocking_calls_limit(false);
    if (result == 0)
        result = engine_require_events(collector->engine, error);
    if (result == 0 && once)
        result = once->accept(engine_prepared(collector->engine), error);
    if (result < 0)
        return result;
    engine_commit(collector->engine);
    collector->profiler =
        profiler_process_new(collector->loop, collector->engine, collector->server,
                             collector->recorder, finish_job, collector);
    profiler_process_update(collector->profiler);
    if (!once)
        engine_log_summary(collector->engine, "");
    recorder_process_apply(collector->recorder, engine_config(collector->engine));
    server_process_apply(collector->server);
    worker_wake(collector->worker);
    watch_cgroups(collector);
    tick_soon(collector);
    return 0;
}

/* A job that is stuck in the kernel, as on a file system that hangs, may use any of the collector's
 * memory. So the process exits without freeing it. */
static void stop_worker_or_exit(const struct collector *collector) {
    blocking_calls_cancel(true);
    if (!worker_stop(collector->worker, STOP_WAIT_NS)) {
        log_warning("stopping without waiting for the reload that is under way");
        log_flush();
        _exit(EXIT_SUCCESS);
    }
    blocking_calls_cancel(false);
}

/* The server is stopped before the profiler, because the end of the profiler would be news to send
 * to it, and the loop can send nothing any more. The recorder still needs the profiler for its last
 * stacks. The port is freed before the events are closed,
 * since closing tracepoints can take many seconds. */
static void collector_deinit(struct collector *collector) {
    notifier_begin_stop(&collector->notifier);
    if (collector->server)
        server_process_stop(collector->server);
    if (collector->recorder)
        recorder_process_stop(collector->recorder);
    profiler_process_free(collector->profiler);
    if (collector->worker)
        stop_worker_or_exit(collector);
    blocking_calls_limit(true);
    server_process_free(collector->server);
    blocking_calls_limit(false);
    recorder_process_free(collector->recorder);
    sd_event_source_disable_unref(collector->cgroup_watch);
    worker_free(collector->worker);
    if (collector->engine) {
        engine_stop(collector->engine);
        notifier_finish_stop(&collector->notifier, engine_fd_budget(collector->engine));
    }
    engine_free(collector->engine);
    notify_socket_close();
    tick_timer_deinit(&collector->timer);
    sd_event_unref(collector->loop);
}

/* If stderr were closed, the next file to be opened would become fd 2 and receive the log. */
static void fill_standard_fds(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return;
}

int collector_run(const struct collector_options *options) {
    CLEANUP(collector_deinit)
    struct collector collector = {.options = options};
    struct error error;

    signals_block_early();
    fill_standard_fds();
    /* Otherwise glibc gives the worker thread its own malloc arena, which is never released. */
    mallopt(M_ARENA_MAX, 1);
    log_start_queue();
    notifier_init(&collector.notifier);
    int result = start(&collector, &error);
    if (result < 0) {
        engine_log_error(collector.engine, NULL, &error);
        return result;
    }
    result = sd_event_loop(collector.loop);
    if (result < 0 && result != -ECHILD)
        log_error("the event loop failed: %s", strerror(-result));
    return result < 0 ? -EIO : 0;
}
