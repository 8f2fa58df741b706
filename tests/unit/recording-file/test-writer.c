/* What is committed can be read, whatever becomes of the writer. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "recordings.h"

TestSuite(writer, .init = scratch_enter, .fini = scratch_remove);

static size_t count_in(const char *name) {
    AUTO_RECORDING *recording = open_recording(name);
    size_t count = count_intact(recording);
    cr_expect_str_empty(damage_text(recording));
    return count;
}

/* Three blocks are committed, of which the last two are only in the log. A fourth is not. */
static void write_and_be_killed(void) {
    current_folder();
    pid_t child = fork();
    if (child == 0) {
        struct recording_writer *writer = start_writer(10);
        for (uint64_t i = 1; i <= 3; i++) {
            add_noise(writer, 10 * i, 3000, 0);
            recording_writer_commit(writer, &NO_LIMITS, NULL);
        }
        add_noise(writer, 40, 1 << 20, 0);
        (void)raise(SIGKILL);
    }
    cr_assert_eq(waitpid(child, NULL, 0), child);
}

Test(writer, a_closed_recording_is_one_file_with_its_runs_marks_and_blocks) {
    umask(077);
    write_noise(3, 100);
    struct recording_writer *writer = start_writer(500);
    cr_expect_eq(add_noise(writer, 500, 0, 0), 4);
    add_mark(writer, 505, "reload");
    recording_writer_close(writer);

    struct stat status;
    cr_assert_eq(stat(RECORDING_FILE_NAME, &status), 0);
    cr_expect_eq(status.st_mode & 0777, 0640);
    cr_expect(access(WAL_NAME, F_OK) < 0 && access(RECORDING_FILE_NAME "-shm", F_OK) < 0);
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    cr_expect(recording_is_rolling(recording));
    cr_expect_eq(count_intact(recording), 4);
    cr_expect_str_eq(marks_text(recording), "start@10 start@500 reload@505");
    const struct recording_run *runs;
    cr_assert_eq(recording_runs(recording, &runs), 2);
    cr_expect(runs[0].range.from_ns == 10 && runs[0].range.to_ns == 39);
    cr_expect(runs[1].range.from_ns == 500 && runs[1].range.to_ns == 509);
    cr_expect_str_eq(json_string_value(json_object_get(runs[1].description, "host")), "example");
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks;
    recording_list(recording, "noise", "", 0, (struct time_range){19, 20}, &blocks);
    cr_expect(blocks.count == 2 && blocks.items[0].id == 1 && blocks.items[1].id == 2);
}

Test(writer, a_reader_sees_one_state_while_the_writer_goes_on) {
    AUTO_WRITER *writer = start_writer(10);
    int64_t first = add_noise(writer, 10, 5000, 0);
    commit(writer, NO_LIMITS);
    add_noise(writer, 20, 5000, 0);
    cr_expect_eq(count_intact(recording_writer_reader(writer)), 2);
    AUTO_RECORDING *early = open_recording(RECORDING_FILE_NAME);
    recording_writer_remove(writer, first);
    add_noise(writer, 30, 5000, 0);
    commit(writer, NO_LIMITS);
    cr_expect_eq(count_intact(early), 1);
    cr_expect_eq(count_in(RECORDING_FILE_NAME), 2);
}

Test(writer, a_killed_writer_leaves_what_it_committed_also_in_copies) {
    write_and_be_killed();
    cr_expect_eq(count_in(RECORDING_FILE_NAME), 3);
    copy_file(RECORDING_FILE_NAME, "a copy?%41.pmud");
    cr_expect_eq(count_in("a copy?%41.pmud"), 1);
    copy_file(WAL_NAME, "a copy?%41.pmud-wal");
    cr_expect_eq(count_in("a copy?%41.pmud"), 3);
    cr_expect(access("a copy?%41.pmud-shm", F_OK) < 0, "a reader creates nothing");
    cr_expect_eq(size_of("a copy?%41.pmud-wal"), size_of(WAL_NAME));

    write_noise(1, 100);
    cr_expect_eq(count_in(RECORDING_FILE_NAME), 4);
}

Test(writer, a_log_that_has_only_its_header_is_empty) {
    write_and_be_killed();
    cr_assert_eq(truncate(WAL_NAME, 32), 0);
    cr_expect_eq(count_in(RECORDING_FILE_NAME), 1);
}

/* Commits without a pause, and notes the time of each block that it has committed. */
static _Noreturn void write_until_killed(volatile uint64_t *committed_ns) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct recording_writer *writer = start_writer(*committed_ns + 10);
    for (uint64_t time_ns = *committed_ns + 10;; time_ns += 10) {
        add_noise(writer, time_ns, time_ns * 7919 % 40000, 0);
        struct recording_limits limits = {1 << 20, INT64_MAX};
        if (recording_writer_commit(writer, &limits, NULL) == 0)
            *committed_ns = time_ns;
    }
}

static void expect_block_at(uint64_t time_ns) {
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks;
    recording_list(recording, NULL, NULL, 0, (struct time_range){time_ns, INT64_MAX}, &blocks);
    cr_assert_gt(count_intact(recording), 0);
    cr_assert_str_empty(damage_text(recording), "%s", damage_text(recording));
    cr_assert_gt(blocks.count, 0);
}

Test(writer, a_reader_finds_every_commit_while_writers_are_killed_in_the_middle_of_their_work) {
    volatile uint64_t *committed_ns =
        mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    write_and_be_killed();
    *committed_ns = 30;
    for (unsigned round = 1; round <= 12; round++) {
        uint64_t goal_ns = *committed_ns + UINT64_C(10) * (round % 4);
        pid_t child = fork();
        if (child == 0)
            write_until_killed(committed_ns);
        do {
            expect_block_at(*committed_ns);
            usleep(2000);
        } while (*committed_ns < goal_ns);
        usleep(round * 397 % 5000);
        cr_assert(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        expect_block_at(*committed_ns);
    }
    cr_expect(access(RECORDING_DAMAGED_FILE_NAME, F_OK) < 0);
}

/* The folder above is closed to that user. The child's exit status is the count of blocks. */
static int count_as_member_of_group(int file_fd, int folder_fd) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        struct recording *recording;
        struct recording_location location = {file_fd, folder_fd, RECORDING_FILE_NAME};
        if (setgroups(0, NULL) < 0 || setuid(65534) < 0 ||
            recording_open(&location, &recording, NULL) < 0)
            _exit(100);
        _exit((int)count_intact(recording));
    }
    cr_assert_eq(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

Test(writer, another_user_reads_through_fds) {
    if (geteuid() != 0)
        cr_skip_test("needs root");
    cr_assert(mkdir("inner", 0700) == 0 && chmod("inner", 0750) == 0 && chdir("inner") == 0);
    write_and_be_killed();
    cr_expect_eq(count_as_member_of_group(-1, current_folder()), 3);
    write_noise(1, 100);
    cr_assert_eq(chmod(RECORDING_FILE_NAME, 0600), 0);
    AUTO_CLOSE int fd = open(RECORDING_FILE_NAME, O_RDONLY | O_CLOEXEC);
    cr_expect_eq(count_as_member_of_group(fd, -1), 4);
    cr_expect_eq(count_as_member_of_group(-1, current_folder()), 100);
}

Test(writer, a_failed_commit_undoes_blocks_but_keeps_the_run_and_marks_for_the_next) {
    AUTO_WRITER *writer = start_writer(10);
    struct rlimit limit;
    (void)signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, limit.rlim_max});
    add_noise(writer, 10, 100, 0);
    add_noise(writer, 20, 1 << 20, 0);
    add_noise(writer, 30, 100, 0);
    struct error error;
    int result = recording_writer_commit(writer, &NO_LIMITS, &error);
    setrlimit(RLIMIT_FSIZE, &limit);
    cr_expect_eq(result, -EFBIG);
    cr_expect_str_eq(error.message, "cannot write recording.pmud: File too large");
    cr_expect_eq(count_intact(recording_writer_reader(writer)), 0);

    cr_expect_eq(add_noise(writer, 40, 100, 0), 4);
    commit(writer, NO_LIMITS);
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    cr_expect_eq(count_intact(recording), 1);
    cr_expect_str_eq(marks_text(recording), "start@10");
}

Test(writer, an_id_is_not_used_again_after_a_restart) {
    struct recording_writer *writer = start_writer(10);
    recording_writer_remove(writer, add_noise(writer, 10, 100, 0));
    recording_writer_close(writer);
    AUTO_WRITER *next = start_writer(20);
    cr_expect_eq(add_noise(next, 20, 100, 0), 2);
}

Test(writer, a_removed_file_is_followed_by_a_new_one_with_the_run_and_its_config) {
    AUTO_WRITER *writer = start_writer(10);
    add_noise(writer, 10, 100, 0);
    commit(writer, NO_LIMITS);
    cr_assert_eq(unlink(RECORDING_FILE_NAME), 0);
    add_noise(writer, 20, 100, 0);
    cr_expect_eq(recording_writer_commit(writer, &NO_LIMITS, NULL), -ESTALE);
    add_noise(writer, 30, 100, 0);
    commit(writer, NO_LIMITS);
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    cr_expect_eq(count_intact(recording), 1);
    cr_expect_str_eq(marks_text(recording), "start@10");
    const struct recording_run *runs;
    cr_assert_eq(recording_runs(recording, &runs), 1);
    cr_expect_eq(runs[0].range.from_ns, 30);
}

Test(writer, a_damaged_file_is_moved_aside) {
    for (int round = 0; round < 2; round++) {
        write_noise(50, 3000);
        if (round == 0)
            cr_assert_eq(truncate(RECORDING_FILE_NAME, 50000), 0);
        else
            scratch_write(RECORDING_FILE_NAME, "not a database");
        uint64_t size = size_of(RECORDING_FILE_NAME);
        write_noise(1, 100);
        cr_expect_eq(size_of(RECORDING_DAMAGED_FILE_NAME), size);
        AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
        cr_expect_eq(count_intact(recording), 1);
        expect_text(marks_text(recording), "start@10 loss@");
    }
}

Test(writer, a_newer_file_is_refused_and_left_alone) {
    write_noise(1, 100);
    alter(RECORDING_FILE_NAME, "PRAGMA user_version = 2");
    struct stat before, after;
    cr_assert_eq(stat(RECORDING_FILE_NAME, &before), 0);
    struct recording_writer *writer;
    struct error error;
    cr_expect_eq(recording_writer_open(current_folder(), &writer, &error), -EPROTONOSUPPORT);
    expect_text(error.message, "format version 2");
    cr_assert_eq(stat(RECORDING_FILE_NAME, &after), 0);
    cr_expect_arr_eq(&before.st_mtim, &after.st_mtim, sizeof(before.st_mtim));
    cr_expect(access(WAL_NAME, F_OK) < 0 && access(RECORDING_DAMAGED_FILE_NAME, F_OK) < 0);
}
