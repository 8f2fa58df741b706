#include "recorder/file/fd-paths.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "common/cleanup.h"
#include "common/text.h"

/* "/pmud-fd/7/NAME" is a name in the folder 7, and "/pmud-fd/7" is the file 7. */
#define PREFIX "/pmud-fd/"

struct place {
    int fd;
    const char *name; /* NULL for the fd's own file */
};

char *fd_paths_uri(int fd, const char *name, const char *query) {
    struct buffer uri = {0};
    buffer_printf(&uri, "file:" PREFIX "%d%s", fd, name ? "/" : "");
    for (const char *at = name; at && *at; at++)
        buffer_printf(&uri, "%%%02x", (unsigned char)*at);
    buffer_printf(&uri, "?%s", query);
    return buffer_take(&uri);
}

static struct place find_place(const char *path) {
    if (!text_starts_with(path, PREFIX))
        return (struct place){AT_FDCWD, path};
    char *end;
    int fd = (int)strtol(path + strlen(PREFIX), &end, 10);
    if (*end == '/')
        return (struct place){fd, end + 1};
    /* A file that is known only by its fd has no "-journal" beside it. The empty name is ENOENT. */
    return *end ? (struct place){AT_FDCWD, ""} : (struct place){fd, NULL};
}

static int open_path(const char *path, int flags, int mode) {
    struct place place = find_place(path);
    if (!place.name)
        return fcntl(place.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    /* A FIFO in the place of the log must not make the process wait. */
    return openat(place.fd, place.name, flags | O_NONBLOCK | O_NOCTTY, mode);
}

static int stat_path(const char *path, struct stat *status) {
    struct place place = find_place(path);
    return place.name ? fstatat(place.fd, place.name, status, 0) : fstat(place.fd, status);
}

/* SQLite looks for symbolic links in each part of a path, and leaves missing parts as they are. */
static int lstat_path(const char *path, struct stat *status) {
    (void)path, (void)status;
    errno = ENOENT;
    return -1;
}

static int access_path(const char *path, int mode) {
    struct place place = find_place(path);
    return place.name ? faccessat(place.fd, place.name, mode, 0) : 0;
}

static int unlink_path(const char *path) {
    struct place place = find_place(path);
    return unlinkat(place.fd, place.name ?: "", 0);
}

/* SQLite syncs the folder of a log that it has created. */
static int open_folder_of(const char *path, int *fd) {
    *fd = openat(find_place(path).fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd >= 0 ? SQLITE_OK : SQLITE_CANTOPEN;
}

int fd_paths_install(sqlite3_vfs *vfs) {
    static const struct {
        const char *name;
        sqlite3_syscall_ptr function;
    } calls[] = {
        {"open", (sqlite3_syscall_ptr)open_path},
        {"stat", (sqlite3_syscall_ptr)stat_path},
        {"lstat", (sqlite3_syscall_ptr)lstat_path},
        {"access", (sqlite3_syscall_ptr)access_path},
        {"unlink", (sqlite3_syscall_ptr)unlink_path},
        {"openDirectory", (sqlite3_syscall_ptr)open_folder_of},
    };
    if (!vfs || vfs->iVersion < 3 || !vfs->xSetSystemCall)
        return -ENOTSUP;
    ARRAY_FOREACH (call, calls, ARRAY_SIZE(calls))
        if (vfs->xSetSystemCall(vfs, call->name, call->function) != SQLITE_OK)
            return -ENOTSUP;
    return 0;
}
