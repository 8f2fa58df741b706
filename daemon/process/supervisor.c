#include "process/supervisor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/cleanup.h"
#include "common/file.h"
#include "common/monotonic.h"
#include "process/spawn.h"

/* The fields of /proc/PID/stat. */
enum {
    FIELD_AFTER_NAME = 3,
    FIELD_USER_TIME = 14,
    FIELD_CHILDREN_SYSTEM_TIME = 17,
    FIELD_VIRTUAL_BYTES = 23,
    FIELD_RESIDENT_PAGES = 24,
};

struct supervisor {
    sd_event *loop;
    const struct supervisor_spec *spec;
    void *userdata;

    pid_t pid; /* 0 while no child is running */
    int stat_fd;
    sd_event_source *exit_watch;
    sd_event_source *restart_timer;
    sd_event_source *stop_timer; /* set while the child is being stopped */
    bool was_killed;             /* by that timer */
    uint64_t start_ns;           /* of the last attempt to start */
    uint64_t backoff_ns;
    pid_t *left_behind; /* children that were killed, and have not been reaped */
    size_t n_left_behind;
    double past_cpu_seconds; /* of the runs that have ended */
    double cpu_seconds;      /* of the running child, when it was last read */
};

/* Both ends of each socket pair. One that is not open, or has been taken, is -1. */
struct child_sockets {
    int parent[SUPERVISOR_MAX_SOCKETS];
    int child[SUPERVISOR_MAX_SOCKETS];
};

static void child_sockets_deinit(struct child_sockets *sockets) {
    for (size_t i = 0; i < SUPERVISOR_MAX_SOCKETS; i++) {
        closep(&sockets->parent[i]);
        closep(&sockets->child[i]);
    }
}

static int child_sockets_open(struct child_sockets *sockets, size_t count) {
    for (size_t i = 0; i < SUPERVISOR_MAX_SOCKETS; i++)
        sockets->parent[i] = sockets->child[i] = -1;
    if (count > SUPERVISOR_MAX_SOCKETS)
        return -EINVAL;
    for (size_t i = 0; i < count; i++) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
            return -errno;
        sockets->parent[i] = pair[0];
        sockets->child[i] = pair[1];
    }
    return 0;
}

char *child_failure_describe(const struct child_failure *failure) {
    return failure->exit_text
               ? xstrdup(failure->exit_text)
               : xasprintf("could not be started (%s)", strerror(-failure->start_error));
}

struct supervisor *supervisor_new(sd_event *loop, const struct supervisor_spec *spec,
                                  void *userdata) {
    struct supervisor *supervisor = xcalloc(1, sizeof(*supervisor));
    *supervisor = (struct supervisor){loop, spec, userdata, .stat_fd = -1,
                                      .backoff_ns = spec->first_backoff_ns};
    return supervisor;
}

void supervisor_free(struct supervisor *supervisor) {
    if (!supervisor)
        return;
    supervisor_stop_and_wait(supervisor);
    free(supervisor->left_behind);
    free(supervisor);
}

/* `cpu_us` is 0 if the child could not be reaped, and the total must never go down. */
static void finish_run(struct supervisor *supervisor, uint64_t cpu_us) {
    supervisor->past_cpu_seconds += MAX((double)cpu_us / 1e6, supervisor->cpu_seconds);
    supervisor->cpu_seconds = 0;
    supervisor->pid = 0;
    supervisor->exit_watch = sd_event_source_disable_unref(supervisor->exit_watch);
    supervisor->stop_timer = sd_event_source_disable_unref(supervisor->stop_timer);
    supervisor->was_killed = false;
    closep(&supervisor->stat_fd);
}

/* Returns whether there is a child. */
static bool ask_to_exit(struct supervisor *supervisor) {
    supervisor->restart_timer = sd_event_source_disable_unref(supervisor->restart_timer);
    if (supervisor->pid == 0)
        return false;
    /* Without CAP_KILL the signal may be refused, but a child also exits when its sockets close. */
    supervisor->spec->disconnect(supervisor->userdata);
    if (supervisor->spec->stop_signal != 0)
        kill(supervisor->pid, supervisor->spec->stop_signal);
    kill(supervisor->pid, SIGCONT);
    return true;
}

static uint64_t grace_ns(const struct supervisor *supervisor) {
    uint64_t own_ns = supervisor->spec->exit_grace_ns;
    return own_ns && !supervisor->was_killed ? own_ns : CHILD_EXIT_GRACE_NS;
}

void supervisor_stop_and_wait(struct supervisor *supervisor) {
    if (ask_to_exit(supervisor))
        finish_run(supervisor, child_wait_or_kill_us(supervisor->pid, grace_ns(supervisor)));
}

/* Stops supervising a child that does not die. */
static void leave_behind(struct supervisor *supervisor) {
    *ARRAY_APPEND(supervisor->left_behind, supervisor->n_left_behind) = supervisor->pid;
    supervisor_kill(supervisor);
    finish_run(supervisor, 0);
}

static void reap_left_behind(struct supervisor *supervisor) {
    size_t n_left = 0;
    ARRAY_FOREACH (pid, supervisor->left_behind, supervisor->n_left_behind)
        if (waitpid(*pid, NULL, WNOHANG) == 0)
            supervisor->left_behind[n_left++] = *pid;
    supervisor->n_left_behind = n_left;
}

static uint64_t grace_end_us(const struct supervisor *supervisor) {
    return (monotonic_ns() + grace_ns(supervisor)) / NS_PER_US;
}

static int on_stop_timer(sd_event_source *source, uint64_t now_us, void *userdata) {
    struct supervisor *supervisor = userdata;
    (void)now_us;
    if (supervisor->was_killed) {
        leave_behind(supervisor);
        supervisor->spec->stopped(supervisor->userdata);
        return 0;
    }
    supervisor_kill(supervisor);
    supervisor->was_killed = true;
    sd_event_source_set_time(source, grace_end_us(supervisor));
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

bool supervisor_stop(struct supervisor *supervisor) {
    if (!supervisor->stop_timer && ask_to_exit(supervisor) &&
        sd_event_add_time(supervisor->loop, &supervisor->stop_timer, CLOCK_MONOTONIC,
                          grace_end_us(supervisor), 0, on_stop_timer, supervisor) < 0)
        leave_behind(supervisor);
    return supervisor->stop_timer;
}

void supervisor_kill(const struct supervisor *supervisor) {
    if (supervisor->pid != 0)
        kill(supervisor->pid, SIGKILL);
}

static int on_restart(sd_event_source *source, uint64_t now_us, void *userdata) {
    struct supervisor *supervisor = userdata;
    (void)source;
    (void)now_us;
    supervisor->restart_timer = sd_event_source_disable_unref(supervisor->restart_timer);
    supervisor_start(supervisor);
    return 0;
}

static void handle_failure(struct supervisor *supervisor, struct child_failure failure) {
    const struct supervisor_spec *spec = supervisor->spec;
    uint64_t now_ns = monotonic_ns();
    bool was_stable = now_ns - supervisor->start_ns >= spec->max_backoff_ns;
    uint64_t delay_ns = was_stable ? spec->first_backoff_ns : supervisor->backoff_ns;
    supervisor->backoff_ns = MIN(2 * delay_ns, spec->max_backoff_ns);

    AUTO_FREE char *delay_text = format_duration(delay_ns);
    failure.delay_text = delay_text;
    failure.will_restart = (!spec->may_restart || spec->may_restart(supervisor->userdata)) &&
                           sd_event_add_time(supervisor->loop, &supervisor->restart_timer,
                                             CLOCK_MONOTONIC, (now_ns + delay_ns) / NS_PER_US,
                                             NS_PER_MS / NS_PER_US, on_restart, supervisor) >= 0;
    spec->failed(supervisor->userdata, &failure);
}

static int on_child_exit(sd_event_source *source, const siginfo_t *info, void *userdata) {
    struct supervisor *supervisor = userdata;
    AUTO_FREE char *exit_text = child_describe_exit(info);
    bool was_asked = supervisor->stop_timer;
    (void)source;
    finish_run(supervisor, child_reap_us(supervisor->pid));
    if (was_asked) {
        supervisor->spec->stopped(supervisor->userdata);
        return 0;
    }
    supervisor->spec->disconnect(supervisor->userdata);
    handle_failure(supervisor, (struct child_failure){.exit_text = exit_text});
    return 0;
}

static int spawn_and_connect(struct supervisor *supervisor) {
    const struct supervisor_spec *spec = supervisor->spec;
    CLEANUP(child_sockets_deinit) struct child_sockets sockets;
    int r = child_sockets_open(&sockets, spec->n_sockets);
    if (r >= 0)
        r = child_spawn(spec->role->argument, sockets.child, spec->n_sockets, &supervisor->pid);
    /* Closed at once, which leaves room for the fds below even at RLIMIT_NOFILE. */
    ARRAY_FOREACH (fd, sockets.child, ARRAY_SIZE(sockets.child))
        closep(fd);
    if (r >= 0)
        r = sd_event_add_child(supervisor->loop, &supervisor->exit_watch, supervisor->pid, WEXITED,
                               on_child_exit, supervisor);
    /* When SIGTERM is sent to all of pmud's processes, the collector must handle its own signal
     * first. Otherwise it would take the child's exit for a crash. */
    if (r >= 0)
        r = sd_event_source_set_priority(supervisor->exit_watch, SD_EVENT_PRIORITY_NORMAL + 1);
    if (r < 0)
        return r;

    if (spec->reads_usage) {
        AUTO_FREE char *path = xasprintf("/proc/%d/stat", supervisor->pid);
        supervisor->stat_fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    return spec->connect(supervisor->userdata, sockets.parent);
}

void supervisor_start(struct supervisor *supervisor) {
    if (supervisor->pid != 0 || supervisor->restart_timer)
        return;
    supervisor->start_ns = monotonic_ns();
    int r = spawn_and_connect(supervisor);
    if (r < 0) {
        /* A child that has just been spawned dies at once, so this is no real wait. */
        supervisor_kill(supervisor);
        supervisor_stop_and_wait(supervisor);
        handle_failure(supervisor, (struct child_failure){.start_error = r});
    }
}

struct usage supervisor_usage(struct supervisor *supervisor) {
    struct usage usage = {0};
    char text[1024];
    bool is_read =
        supervisor->stat_fd >= 0 && file_reread(supervisor->stat_fd, text, sizeof(text)) >= 0;
    const char *at = is_read ? strrchr(text, ')') : NULL;
    double n_ticks = 0;

    reap_left_behind(supervisor);
    for (unsigned field = FIELD_AFTER_NAME;
         at && field <= FIELD_RESIDENT_PAGES && (at = strchr(at + 1, ' ')); field++) {
        double value = (double)strtoull(at, NULL, 10);
        if (field >= FIELD_USER_TIME && field <= FIELD_CHILDREN_SYSTEM_TIME)
            n_ticks += value;
        else if (field == FIELD_VIRTUAL_BYTES)
            usage.values[USAGE_VIRTUAL_BYTES] = value;
        else if (field == FIELD_RESIDENT_PAGES)
            usage.values[USAGE_RESIDENT_BYTES] = value * (double)sysconf(_SC_PAGESIZE);
    }
    if (n_ticks > 0)
        supervisor->cpu_seconds =
            MAX(supervisor->cpu_seconds, n_ticks / (double)sysconf(_SC_CLK_TCK));
    usage.values[USAGE_CPU_SECONDS] = supervisor->past_cpu_seconds + supervisor->cpu_seconds;
    return usage;
}
