/* Two steps in one child. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>

#include "common/cleanup.h"
#include "ipc/profiler-message.h"
#include "profiler/reader-child.h"

/* The child closes the fds that the profiler's sockets would have. */
static void take_low_fds(void) {
    while (open("/dev/null", O_RDONLY) < PROFILING_REQUESTS_FD)
        continue;
}

TestSuite(reader_child, .init = take_low_fds);

static bool write_pid(const void *context, int result_fd) {
    (void)context;
    return write(result_fd, &(pid_t){getpid()}, sizeof(pid_t)) == sizeof(pid_t);
}

static bool die(const void *context, int result_fd) {
    return write_pid(context, result_fd) && raise(SIGKILL) == 0;
}

static bool hang(const void *context, int result_fd) {
    return write_pid(context, result_fd) && pause() == 0;
}

static pid_t read_pid(int result_fd) {
    AUTO_CLOSE int fd = result_fd;
    pid_t pid;
    return pread(fd, &pid, sizeof(pid), 0) == sizeof(pid) ? pid : -1;
}

Test(reader_child, goes_on_with_the_next_step) {
    struct reader_step next = {write_pid, NULL, 60};
    pid_t pid = read_pid(reader_child_run(&(struct reader_step){write_pid, NULL, 60}, &next));
    cr_expect_gt(pid, 0);
    cr_expect_eq(read_pid(reader_child_finish(&next.child)), pid);
}

Test(reader_child, the_first_result_survives_a_next_step_that_hangs) {
    struct reader_step next = {hang, NULL, 1};
    cr_expect_gt(read_pid(reader_child_run(&(struct reader_step){write_pid, NULL, 600}, &next)), 0);
    cr_expect_eq(reader_child_finish(&next.child), -1);
}

Test(reader_child, a_failed_step_leaves_the_next_to_another_child) {
    struct reader_step next = {write_pid, NULL, 600};
    cr_expect_eq(reader_child_run(&(struct reader_step){die, NULL, 60}, &next), -1);
    cr_expect_eq(reader_child_run(&(struct reader_step){hang, NULL, 1}, &next), -1);
    cr_expect_eq(next.child.pid, 0);
}
