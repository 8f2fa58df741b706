#include "profiler/reader-child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "common/cleanup.h"
#include "ipc/profiler-message.h"

enum {
    MAX_CPU_SECONDS = 8,
    POLL_MS = 20,
    /* So that a child that hangs on its file system is not waited for much longer. */
    MAX_POLLS = 200,
};

static void limit_time(unsigned seconds) {
    alarm(seconds);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MAX_CPU_SECONDS}, NULL);
}

static void limit_child(unsigned seconds) {
    close(PROFILING_RECORDS_FD);
    close(PROFILING_REQUESTS_FD);
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    limit_time(seconds);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    setrlimit(RLIMIT_DATA, &(struct rlimit){READER_CHILD_MAX_BYTES, READER_CHILD_MAX_BYTES});
#endif
}

struct reader_child reader_child_start(bool (*write_result)(const void *context, int result_fd),
                                       const void *context, unsigned seconds) {
    int result_fd = memfd_create("pmud-reader", MFD_CLOEXEC);
    pid_t pid = result_fd < 0 ? -1 : fork();
    if (pid == 0) {
        limit_child(seconds);
        _exit(!write_result(context, result_fd));
    }
    return (struct reader_child){pid, result_fd};
}

/* The child writes a byte to `done_fd` once it has the first result. */
struct two_steps {
    const struct reader_step *first, *second;
    int first_result_fd, done_fd;
};

static bool write_both_results(const void *context, int second_result_fd) {
    const struct two_steps *steps = context;
    if (!steps->first->write_result(steps->first->context, steps->first_result_fd) ||
        write(steps->done_fd, "", 1) != 1)
        return false;
    limit_time(steps->second->seconds);
    return steps->second->write_result(steps->second->context, second_result_fd);
}

int reader_child_run(const struct reader_step *step, struct reader_step *next) {
    struct reader_child child;
    if (!next) {
        child = reader_child_start(step->write_result, step->context, step->seconds);
        return reader_child_finish(&child);
    }

    int ends[2];
    AUTO_CLOSE int result_fd = memfd_create("pmud-reader", MFD_CLOEXEC);
    if (result_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int read_fd = ends[0];
    child = reader_child_start(write_both_results,
                               &(struct two_steps){step, next, result_fd, ends[1]}, step->seconds);
    close(ends[1]);
    if (read(read_fd, &(char){0}, 1) != 1) {
        reader_child_cancel(&child);
        return -1;
    }
    next->child = child;
    return take_fd(&result_fd);
}

bool reader_child_has_ended(const struct reader_child *child) {
    siginfo_t info = {0};
    return child->pid < 0 ||
           waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
           info.si_pid != 0;
}

static uint64_t cpu_time_ns(pid_t pid) {
    clockid_t clock;
    struct timespec used;
    return clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0
               ? timespec_ns(used)
               : 0;
}

bool reader_child_wait_briefly(const struct reader_child *child, uint64_t cpu_ns) {
    /* It becomes readable when the child ends. Without it, poll() just sleeps. */
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, child->pid, 0U);
    uint64_t last_ns = cpu_time_ns(child->pid) + cpu_ns;
    for (unsigned i = 0; !reader_child_has_ended(child); i++) {
        if (i == MAX_POLLS || cpu_time_ns(child->pid) >= last_ns)
            return false;
        (void)poll(&(struct pollfd){pid_fd, POLLIN}, 1, POLL_MS);
    }
    return true;
}

int reader_child_finish(struct reader_child *child) {
    AUTO_CLOSE int result_fd = take_fd(&child->result_fd);
    int status;
    return child->pid > 0 && waitpid(child->pid, &status, 0) >= 0 && status == 0
               ? take_fd(&result_fd)
               : -1;
}

void reader_child_cancel(struct reader_child *child) {
    if (child->pid > 0)
        kill(child->pid, SIGKILL);
    int result_fd = reader_child_finish(child);
    closep(&result_fd);
}
