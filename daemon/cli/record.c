/* pmud record: runs the daemon's collector and recorder, without a server, for as long as a command
 * runs. The collector is a child, so that this process is free to look after the command. */
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "cli/record/output.h"
#include "cli/record/settings.h"
#include "cli/stat/workload.h"
#include "collector/collector.h"
#include "collector/failure-log.h"
#include "common/file.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "ipc/profiler-message.h"
#include "plan/sampling.h"

#define CHECK_PERIOD_NS (100 * NS_PER_MS)

struct record_run {
    struct record_options options;
    struct record_output output;
    struct workload workload;
    pid_t collector; /* 0 unless it runs */
    int started_fd;  /* in the collector, the pipe that tells its parent to go on */
};

static int load_config(void *userdata, struct config **config, struct error *error) {
    const struct record_run *run = userdata;
    return record_settings_load(&run->options, run->output.recorder_folder, config, error);
}

/* A daemon goes on without a profile, but here it is what the command is run for. */
static int require_profiles(const struct plan_status *status, struct error *error) {
    CLEANUP(failure_log_deinit) struct failure_log log = {0};
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        if (!plan_section_uses(section->section, BACKEND_SAMPLING) ||
            !section_status_is_shown(section) || !status_entry_failure(section->entries))
            continue;
        failure_log_update(&log, status);
        return error_set(error, -ENODEV, "the profile \"%s\" cannot be recorded",
                         section->section->config->name);
    }
    return 0;
}

static void report_start(void *userdata) {
    struct record_run *run = userdata;
    if (run->started_fd >= 0 && write(run->started_fd, "", 1) == 1)
        closep(&run->started_fd);
}

/* In a session of its own, it gets no Ctrl-C, and so records the command to its end. */
static _Noreturn void run_collector(struct record_run *run) {
    const struct record_options *options = &run->options;
    struct kernel kernel = kernel_linux;
    kernel.tracefs = options->tracefs ?: kernel.tracefs;
    struct collector_once once = {load_config, require_profiles, report_start, run, options->pids};
    if (options->command && options->pids.count == 0 && !options->is_system_wide)
        once.profiled = (struct pid_list){&run->workload.pid, 1};

    closep(&run->workload.socket);
    (void)setsid();
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGTERM, 0UL, 0UL, 0UL);
    (void)unsetenv("NOTIFY_SOCKET");
    (void)unsetenv("LISTEN_FDS");
    sigprocmask(SIG_SETMASK, &run->workload.mask, NULL);
    int result = collector_run(&(struct collector_options){.kernel = &kernel, .once = &once});
    log_flush();
    _exit(result == -EINVAL ? EXIT_USAGE : result < 0 ? EXIT_UNAVAILABLE : 0);
}

/* Returns its exit status. It has logged any failure. */
static int stop_collector(struct record_run *run) {
    int status;
    if (run->collector == 0)
        return 0;
    kill(run->collector, SIGTERM);
    pid_t pid = waitpid(run->collector, &status, 0);
    run->collector = 0;
    if (pid > 0 && WIFSIGNALED(status))
        log_error("the collector was ended by signal %d", WTERMSIG(status));
    return pid > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_UNAVAILABLE;
}

/* Returns 0 once it counts and samples, or else the status to exit with. */
static int start_collector(struct record_run *run) {
    int ends[2];
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0) {
        log_error("cannot start the collector: %s", strerror(errno));
        return EXIT_UNAVAILABLE;
    }
    run->started_fd = ends[1];
    AUTO_CLOSE int fd = ends[0];
    if (pid == 0)
        run_collector(run);
    run->collector = pid;
    closep(&run->started_fd);
    if (read(fd, &(char){0}, 1) == 1) {
        /* A profile begins with its first whole window. */
        uint64_t wait_ns = PROFILING_WINDOW_NS - monotonic_ns() % PROFILING_WINDOW_NS;
        nanosleep(&(struct timespec){.tv_nsec = (long)wait_ns}, NULL);
        return 0;
    }
    (void)waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    return stop_collector(run) ?: EXIT_UNAVAILABLE;
}

static bool read_status(pid_t pid, char **text) {
    AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
    return file_read_text(AT_FDCWD, path, text) == 0;
}

static int require_processes(struct pid_list pids, struct error *error) {
    ARRAY_FOREACH (pid, pids.items, pids.count) {
        AUTO_FREE char *status = NULL;
        const char *line = read_status(*pid, &status) ? strstr(status, "\nTgid:") : NULL;
        if (!line)
            return error_set(error, -ESRCH, "there is no process %d", *pid);
        long process = strtol(line + strlen("\nTgid:"), NULL, 10);
        if (process != *pid)
            return error_set(error, -ESRCH, "%d is a thread; its process is %ld", *pid, process);
    }
    return 0;
}

/* A process lives on while its main thread is a zombie and another thread runs. */
static bool have_all_ended(struct pid_list pids) {
    ARRAY_FOREACH (pid, pids.items, pids.count) {
        AUTO_FREE char *status = NULL;
        if (read_status(*pid, &status) &&
            !(strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n")))
            return false;
    }
    return pids.count > 0;
}

/* Returns false if the collector has ended before its time. */
static bool wait_for_end(struct record_run *run) {
    while (!workload_wait(&run->workload, monotonic_ns() + CHECK_PERIOD_NS) &&
           !have_all_ended(run->options.pids)) {
        siginfo_t end = {0};
        if (waitid(P_PID, (id_t)run->collector, &end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
            end.si_pid != 0)
            return false;
    }
    return true;
}

/* Returns 0 if the file was written in full, and else the status to exit with. */
static int record(struct record_run *run) {
    const struct record_options *options = &run->options;
    struct error error;
    if (require_processes(options->pids, &error) < 0 ||
        record_output_begin(&run->output, options->output, &error) < 0 ||
        (options->command && workload_prepare(&run->workload, options->command, &error) < 0)) {
        log_error("%s", error.message);
        return EXIT_UNAVAILABLE;
    }
    int status = start_collector(run);
    if (status != 0)
        return status;

    int result = options->command ? workload_release(&run->workload) : 0;
    if (result < 0) {
        log_error("cannot run %s: %s", options->command[0], strerror(-result));
        (void)stop_collector(run);
        return EXIT_UNAVAILABLE;
    }
    if (!options->command && !options->is_quiet)
        log_info("recording; Ctrl-C ends it");
    bool is_whole = wait_for_end(run);
    is_whole = stop_collector(run) == 0 && is_whole;
    if (!is_whole)
        log_error("the recording has ended early");
    return record_output_finish(&run->output, options->is_quiet) && is_whole ? 0 : EXIT_UNAVAILABLE;
}

int command_record(int argc, char **argv) {
    struct record_run run = {0};
    int status = record_options_parse(&run.options, argc, argv);
    bool has_run_command = false;
    if (status == RECORD_OPTIONS_PARSED) {
        workload_init(&run.workload);
        status = record(&run);
        has_run_command = status == 0 && run.options.command;
        if (status == 0)
            workload_terminate(&run.workload);
        else
            workload_abandon(&run.workload);
    }
    record_output_deinit(&run.output);
    record_options_deinit(&run.options);
    return has_run_command ? workload_pass_on(&run.workload) : status;
}
