#include "process/spawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/cleanup.h"
#include "common/monotonic.h"
#include "common/text.h"

/* The collector's environment, without the variables that systemd meant for the collector alone. */
static char **child_environment(void) {
    static const char *const withheld[] = {"NOTIFY_SOCKET=", "LISTEN_", "WATCHDOG_"};
    char **environment = NULL;
    size_t count = 0;
    for (char **variable = environ; variable && *variable; variable++) {
        bool passed = true;
        for (size_t i = 0; i < ARRAY_SIZE(withheld); i++)
            passed = passed && !text_starts_with(*variable, withheld[i]);
        if (passed)
            *ARRAY_APPEND(environment, count) = *variable;
    }
    *ARRAY_APPEND(environment, count) = NULL;
    return environment;
}

/* The child starts with these signals blocked, and unblocks them once child_init() ignores them. */
static void block_collector_signals(posix_spawnattr_t *attributes) {
    static const int held[] = {SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(held); i++)
        sigaddset(&signals, held[i]);
    posix_spawnattr_setsigmask(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK);
}

#if __GLIBC_PREREQ(2, 34)
#define add_closefrom posix_spawn_file_actions_addclosefrom_np
#else
DEFINE_CLEANUP(DIR, closedir)

static int add_closefrom(posix_spawn_file_actions_t *actions, int first) {
    CLEANUP(closedirp) DIR *folder = opendir("/proc/self/fd");
    int code = folder ? 0 : errno;
    for (const struct dirent *entry; code == 0 && (entry = readdir(folder));) {
        uint64_t fd;
        if (parse_unsigned(entry->d_name, &fd) == 0 && (int)fd >= first &&
            fcntl((int)fd, F_GETFD) == 0)
            code = posix_spawn_file_actions_addclose(actions, (int)fd);
    }
    return code;
}
#endif

/* /proc/self/exe is still this very binary after an upgrade, so both sides agree on the formats. */
int child_spawn(const char *argument, const int *fds, size_t n_fds, pid_t *pid) {
    char *arguments[] = {(char *)"pmud", (char *)argument, NULL};
    AUTO_FREE char **environment = child_environment();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    block_collector_signals(&attributes);

    /* Duplicate each fd to a spare number first, and only then to 3, 4, ... A direct dup2()
     * could overwrite an fd that has yet to be moved. */
    int code = 0, spare = CHILD_FIRST_FD + (int)n_fds;
    ARRAY_FOREACH (fd, fds, n_fds)
        spare = MAX(spare, *fd + 1);
    for (int i = 0; i < (int)n_fds && code == 0; i++)
        code = posix_spawn_file_actions_adddup2(&actions, fds[i], spare + i);
    for (int i = 0; i < (int)n_fds && code == 0; i++)
        code = posix_spawn_file_actions_adddup2(&actions, spare + i, CHILD_FIRST_FD + i);
    for (int i = 0; i < (int)n_fds && code == 0; i++)
        code = posix_spawn_file_actions_addclose(&actions, spare + i);
    if (code == 0)
        code = add_closefrom(&actions, CHILD_FIRST_FD + (int)n_fds);
    if (code == 0)
        code = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static uint64_t timeval_us(struct timeval time) {
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

static bool reap_within(pid_t pid, uint64_t timeout_ns, uint64_t *cpu_us) {
    uint64_t deadline_ns = monotonic_ns() + timeout_ns;
    struct rusage usage = {0};
    while (wait4(pid, NULL, WNOHANG, &usage) == 0) {
        if (monotonic_ns() >= deadline_ns)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
    *cpu_us = timeval_us(usage.ru_utime) + timeval_us(usage.ru_stime);
    return true;
}

uint64_t child_reap_us(pid_t pid) {
    uint64_t cpu_us = 0;
    reap_within(pid, 0, &cpu_us);
    return cpu_us;
}

char *child_describe_exit(const siginfo_t *info) {
    if (info->si_code == CLD_EXITED)
        return xasprintf("exited with status %d", info->si_status);
    return xasprintf("was ended by signal %d (%s)", info->si_status, strsignal(info->si_status));
}

/* Both waits have a timeout: the child may be in SIGSTOP, and the collector may lack CAP_KILL. */
uint64_t child_wait_or_kill_us(pid_t pid, uint64_t grace_ns) {
    uint64_t cpu_us = 0;
    kill(pid, SIGCONT);
    if (!reap_within(pid, grace_ns, &cpu_us) && kill(pid, SIGKILL) == 0)
        reap_within(pid, CHILD_EXIT_GRACE_NS, &cpu_us);
    return cpu_us;
}
