#include "common/file-stamp.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "common/blocking-call.h"
#include "common/cleanup.h"
#include "common/idmap.h"
#include "common/memory.h"
#include "common/monotonic.h"

/* Since Linux 5.12. */
#ifndef RESOLVE_CACHED
#define RESOLVE_CACHED 0x20
#endif

/* Several events may poll one path in a row. They share a lookup. */
#define LOOKUP_PAUSE_NS (500 * NS_PER_MS)
#define RECENT_NS (3 * NS_PER_SECOND)

/* The background lookups of one path. Only one runs at a time. */
struct path_lookup {
    struct background_call *call; /* or NULL */
    uint64_t started_ns;
    uint64_t stamp, stamped_ns; /* the last result, and when its lookup started */
};

static struct idmap lookups_by_path;

/* AT_STATX_DONT_SYNC keeps a network file system from asking its server for the attributes. */
static uint64_t stamp_at(int fd, const char *path) {
    struct statx status;
    if (statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0)
        return 0;
    const uint64_t fields[] = {status.stx_dev_major,
                               status.stx_dev_minor,
                               status.stx_ino,
                               status.stx_size,
                               (uint64_t)status.stx_ctime.tv_sec,
                               status.stx_ctime.tv_nsec};
    return hash_bytes(0, fields, sizeof(fields));
}

uint64_t file_stamp_of_fd(int fd) {
    return stamp_at(fd, "");
}

uint64_t file_stamp_of_path(const char *path) {
    return stamp_at(AT_FDCWD, path);
}

static int run_lookup(const char *path, void *stamp) {
    *(uint64_t *)stamp = file_stamp_of_path(path);
    return 0;
}

static void collect(struct path_lookup *lookup) {
    int result;
    if (lookup->call && background_call_finish(lookup->call, &result, &lookup->stamp)) {
        lookup->call = NULL;
        lookup->stamped_ns = lookup->started_ns;
    }
}

/* Forgets the paths that nobody polls any more. */
static bool keep_lookup(void *now_ns, uint64_t key, void *value) {
    struct path_lookup *lookup = value;
    (void)key;
    collect(lookup);
    if (lookup->call || lookup->started_ns + RECENT_NS > *(uint64_t *)now_ns)
        return true;
    free(lookup);
    return false;
}

static bool poll_in_background(const char *path, uint64_t *stamp) {
    static const struct blocking_op op = {run_lookup, sizeof(uint64_t)};
    uint64_t key = hash_bytes(0, path, strlen(path)), now_ns = monotonic_ns();
    struct path_lookup *lookup = idmap_get(&lookups_by_path, key);
    if (!lookup) {
        idmap_sift(&lookups_by_path, keep_lookup, &now_ns);
        lookup = xcalloc(1, sizeof(*lookup));
        idmap_put(&lookups_by_path, key, lookup);
    }

    collect(lookup);
    if (!lookup->call && lookup->started_ns + LOOKUP_PAUSE_NS <= now_ns) {
        lookup->call = background_call_start(&op, path, &lookup->stamp);
        lookup->started_ns = now_ns;
    }
    *stamp = lookup->stamp;
    return lookup->stamped_ns > 0 && lookup->stamped_ns + RECENT_NS > now_ns;
}

bool file_stamp_poll(const char *path, uint64_t *stamp) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    AUTO_CLOSE int fd = (int)syscall(__NR_openat2, AT_FDCWD, path, &how, sizeof(how));
    if (fd < 0 && errno != ENOENT)
        return poll_in_background(path, stamp);
    *stamp = fd < 0 ? 0 : file_stamp_of_fd(fd);
    return true;
}

bool file_is_in_memory(const char *path) {
    AUTO_FREE char *copy = xstrdup(path);
    struct statfs system;
    for (char *at = copy; statfs(at, &system) < 0; at = dirname(at))
        if (!strchr(at, '/') || strcmp(at, "/") == 0)
            return false;
    return system.f_type == TMPFS_MAGIC || system.f_type == TRACEFS_MAGIC;
}
