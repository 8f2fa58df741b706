#include "cli/record/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/recording-path.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "process/spawn.h"
#include "recorder/block-kinds.h"
#include "recorder/file/export.h"
#include "recorder/stacks/answer.h"

enum {
    FILE_MODE = 0640,
    MAX_DEPTH = 2, /* that of the incidents' folder */
};

/* What the child that exports tells its parent, in shared memory. */
struct export_result {
    struct error error;
    size_t n_profiles;
    uint64_t n_samples, n_lost;
};

int record_output_begin(struct record_output *output, const char *path, struct error *error) {
    struct stat status;
    output->path = path;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, -EIO, "cannot write %s: it is not a regular file", path);
    /* The collector follows no symbolic link of another user. */
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_FREE char *parent = realpath(dirname(copy), NULL);
    AUTO_FREE char *folder = xasprintf("%s/pmud-record.XXXXXX", parent ?: "");
    if (!parent || !mkdtemp(folder))
        return error_set(error, -EIO, "cannot write %s: %s", path, strerror(errno));
    output->recorder_folder = xasprintf("%s/recorder", folder);
    output->work_folder = TAKE(folder);
    return 0;
}

/* Sampling goes on while the profiler catches up. That is left out, but for the window in which the
 * recording was stopped. */
static struct time_range range_until_stop(struct recording *recording) {
    struct time_range range = TIME_RANGE_ALL;
    const struct recording_mark *marks;
    size_t count = recording_marks(recording, range, &marks);
    const struct recording_run *runs;
    /* If the clock has been set back, an earlier run may have later times. */
    if (recording_runs(recording, &runs) == 1)
        ARRAY_FOREACH (mark, marks, count)
            if (text_equal(mark->kind, "stop"))
                range.to_ns = mark->time_ns + PROFILING_WINDOW_NS;
    return range;
}

static void count_samples(struct recording *recording, struct export_result *result) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(recording, false, TIME_RANGE_ALL, &names);
    result->n_profiles = names.count;
    ARRAY_FOREACH (name, names.items, names.count) {
        CLEANUP(buffer_deinit) struct buffer body = {0};
        struct recorded_request request = {{.format = PROFILING_JSON, .limit = 1}, TIME_RANGE_ALL};
        (void)snprintf(request.request.name, sizeof(request.request.name), "%s", *name);
        result->n_lost += recorded_stacks_answer(recording, &request, &body).response.n_lost;
        json_auto_t *table = json_loads(buffer_text(&body), 0, NULL);
        result->n_samples += (uint64_t)json_integer_value(json_object_get(table, "samples"));
    }
}

static int export_without_privileges(const char *folder, int fd, struct export_result *result) {
    CLEANUP(recording_path_close) struct recording_path path = RECORDING_PATH_NONE;
    CLEANUP(recording_closep) struct recording *recording = NULL;
    struct error *error = &result->error;
    if (recording_path_open(folder, &path, error) < 0 ||
        recording_path_drop_privileges(&path, error) < 0 ||
        recording_open(&path.location, &recording, error) < 0)
        return -EIO;
    struct recording_export request = {range_until_stop(recording), block_kinds_trim};
    CLEANUP(recording_closep) struct recording *exported = NULL;
    if (recording_export_to_fd(recording, &request, fd, error) < 0 ||
        recording_open(&(struct recording_location){fd, -1}, &exported, error) < 0)
        return -EIO;
    count_samples(exported, result);
    return 0;
}

/* The recorder has handled what any program chose to call itself, so root does not parse its
 * file. */
static int export_in_child(const char *folder, int fd, struct export_result *result) {
    struct export_result *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = shared == MAP_FAILED ? -1 : fork();
    if (pid == 0)
        _exit(export_without_privileges(folder, fd, shared) < 0);
    siginfo_t end;
    if (pid < 0 || waitid(P_PID, (id_t)pid, &end, WEXITED) < 0)
        return error_set(&result->error, -errno, "%s", strerror(errno));
    *result = *shared;
    result->error.message[sizeof(result->error.message) - 1] = '\0';
    munmap(shared, sizeof(*shared));
    AUTO_FREE char *how = child_describe_exit(&end);
    if (end.si_code != CLD_EXITED)
        return error_set(&result->error, -EIO, "the export %s", how);
    return end.si_status == 0 ? 0 : -EIO;
}

static int write_file(const struct record_output *output, struct export_result *result,
                      struct stat *status) {
    AUTO_FREE char *draft = xasprintf("%s/export", output->work_folder);
    AUTO_FREE char *old = xasprintf("%s.old", output->path);
    AUTO_CLOSE int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (fd >= 0 && export_in_child(output->recorder_folder, fd, result) < 0)
        return -EIO;
    if (fd < 0 || fsync(fd) < 0 || fstat(fd, status) < 0 ||
        (rename(output->path, old) < 0 && errno != ENOENT) || rename(draft, output->path) < 0)
        return error_set(&result->error, -errno, "%s", strerror(errno));
    return 0;
}

bool record_output_finish(struct record_output *output, bool is_quiet) {
    struct export_result result = {0};
    struct stat status = {0};
    if (write_file(output, &result, &status) < 0) {
        log_error("cannot write %s: %s; what was recorded is in %s", output->path,
                  result.error.message, output->recorder_folder);
        free(TAKE(output->work_folder));
        return false;
    }
    CLEANUP(buffer_deinit) struct buffer samples = {0};
    if (result.n_profiles > 0)
        buffer_printf(&samples, ", %" PRIu64 " sample%s", result.n_samples,
                      result.n_samples == 1 ? "" : "s");
    if (result.n_lost > 0)
        buffer_printf(&samples, ", and %" PRIu64 " lost", result.n_lost);
    if (!is_quiet)
        log_info("wrote %s: %.3f MB%s", output->path, (double)status.st_size / 1e6,
                 buffer_text(&samples));
    return true;
}

/* It follows no link, wherever the recorder's user may have put one. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void remove_folder(int parent_fd, const char *name, unsigned depth) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        (void)file_list(fd, ".", &names);
    ARRAY_FOREACH (entry, names.items, names.count)
        if (unlinkat(fd, *entry, 0) < 0 && depth < MAX_DEPTH)
            remove_folder(fd, *entry, depth + 1);
    (void)unlinkat(parent_fd, name, AT_REMOVEDIR);
}

void record_output_deinit(struct record_output *output) {
    if (output->work_folder)
        remove_folder(AT_FDCWD, output->work_folder, 0);
    free(output->work_folder);
    free(output->recorder_folder);
}
