#include "source/sampling/jit-map.h"

#include <fcntl.h>
#include <inttypes.h>

#include "common/beneath.h"
#include "common/cleanup.h"
#include "common/file.h"
#include "common/text.h"
#include "common/units.h"
#include "source/sampling/live-thread.h"

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

enum {
    MAX_PROC_BYTES = 1 << 20
};

static char *read_in_proc(const struct kernel *kernel, uint32_t pid, const char *name) {
    AUTO_FREE char *path = xasprintf("%s/%u/%s", kernel->procfs, pid, name);
    struct buffer text = {0};
    (void)file_read(AT_FDCWD, path, MAX_PROC_BYTES, &text);
    return buffer_take(&text);
}

/* The index-th number, from 1, on a line of /proc/PID/status, or the last if there are fewer. */
static uint64_t status_number(const char *status, const char *heading, unsigned index) {
    char *at = (char *)strstr(status, heading);
    uint64_t number = UINT64_MAX;
    for (at = at ? at + strlen(heading) : NULL; at && *at == '\t' && index-- > 0;)
        number = strtoull(at, &at, 10);
    return number;
}

/* When the process started, on CLOCK_REALTIME, less a second because file times are coarse. */
static uint64_t start_time_ns(const struct kernel *kernel, uint32_t pid) {
    AUTO_FREE char *text = read_in_proc(kernel, pid, "stat");
    const char *at = strrchr(text, ')');
    for (unsigned field = 2; at && field < 22; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return UINT64_MAX;
    uint64_t boot_ns =
        kernel->now_ns(kernel, CLOCK_REALTIME) - kernel->now_ns(kernel, CLOCK_BOOTTIME);
    return boot_ns - NS_PER_SECOND +
           strtoull(at, NULL, 10) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* Linux tells this from 5.8 on. */
static bool is_mount_point(int fd) {
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* In a user namespace, anyone can mount a file or folder of root's at the map's path. So root's
 * file must be one that the process could read itself. */
static bool is_owner_trusted(const struct stat *status, uint64_t process_uid) {
    return status->st_uid == process_uid || (status->st_uid == 0 && status->st_mode & S_IROTH);
}

static int open_tmp(const struct kernel *kernel, uint32_t tid, struct stat *status) {
    AUTO_FREE char *root = xasprintf("%s/%u/root", kernel->procfs, tid);
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = root_fd < 0 ? -1 : beneath_find(root_fd, "tmp");
    return fd < 0 || fstat(fd, status) < 0 ? -1 : take_fd(&fd);
}

static int open_map(int tmp_fd, const struct jit_map_place *place, struct stat *status) {
    AUTO_FREE char *name = xasprintf("perf-%" PRIu64 ".map", place->inner_pid);
    AUTO_CLOSE int fd = beneath_find(tmp_fd, name);
    if (fd < 0 || fstat(fd, status) < 0 || is_mount_point(fd) ||
        !is_owner_trusted(status, place->uid) || timespec_ns(status->st_mtim) < place->start_ns)
        return -1;
    return take_fd(&fd);
}

int jit_map_find(const struct kernel *kernel, uint32_t pid, struct jit_map_place *place,
                 struct stat *status) {
    uint32_t tid = live_thread_find(kernel, pid);
    AUTO_FREE char *text = read_in_proc(kernel, tid, "status");
    uint64_t start_ns = start_time_ns(kernel, pid);
    struct stat folder;
    AUTO_CLOSE int tmp_fd = open_tmp(kernel, tid, &folder);
    if (tmp_fd < 0)
        return -1;
    *place = (struct jit_map_place){status_number(text, "\nNStgid:", UINT32_MAX),
                                    status_number(text, "\nUid:", 2), start_ns, folder.st_dev,
                                    folder.st_ino};
    return open_map(tmp_fd, place, status);
}

int jit_map_find_through(const struct kernel *kernel, uint32_t other_pid,
                         const struct jit_map_place *place, struct stat *status) {
    struct stat folder;
    AUTO_CLOSE int tmp_fd = open_tmp(kernel, live_thread_find(kernel, other_pid), &folder);
    return tmp_fd >= 0 && folder.st_dev == place->device && folder.st_ino == place->inode
               ? open_map(tmp_fd, place, status)
               : -1;
}
