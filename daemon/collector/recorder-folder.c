#include "collector/recorder-folder.h"

#include <dirent.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "common/blocking-call.h"
#include "common/file.h"
#include "common/text.h"
#include "process/drop-privileges.h"

enum {
    FOLDER_MODE = 0750,
    PARENT_MODE = 0755,
    MAX_LINKS = 40,
    /* The recorder of a pmud that has just been stopped or killed may still hold the lock. */
    LOCK_TRIES = 100,
    LOCK_PAUSE_US = 20000,
};

struct folder_request {
    bool is_trial;
    struct recorder_folder running, folder;
    struct folder_report report; /* of a trial */
    struct error error;
};

void recorder_folder_deinit(struct recorder_folder *folder) {
    closep(&folder->fd);
    closep(&folder->reader_fd);
    *folder = RECORDER_FOLDER_NONE;
}

/* Describes errno. `name` is a part of the path, or NULL for the folder itself. */
static int fail(struct folder_request *request, const char *action, const char *name) {
    int code = errno;
    AUTO_FREE char *object = name ? xasprintf("\"%s\"", name) : xstrdup("it");
    bool lacks_right = code == EACCES || code == EROFS || code == EPERM;
    return error_set(&request->error, -code, "cannot %s %s: %s%s", action, object, strerror(code),
                     lacks_right ? "; make the folder for pmud's user, and under systemd name it "
                                   "in StateDirectory= or ReadWritePaths="
                                 : "");
}

/* Puts the link's target before the rest of the path. Whoever else owns a link could aim it at any
 * folder. */
static int follow_link(struct folder_request *request, int link_fd, uid_t owner, const char *name,
                       const char *rest, char **path) {
    char target[PATH_MAX];
    if (owner != 0 && owner != geteuid())
        return error_set(&request->error, -ELOOP,
                         "\"%s\" is a symbolic link that belongs to user %u; name the folder that "
                         "it leads to",
                         name, owner);
    ssize_t length = readlinkat(link_fd, "", target, sizeof(target) - 1);
    if (length < 0)
        return fail(request, "read", name);
    *path = xasprintf("%.*s/%s", (int)length, target, rest);
    return 0;
}

static uint64_t count_free_bytes(int fd) {
    struct statvfs file_system;
    if (fstatvfs(fd, &file_system) < 0 || file_system.f_blocks == 0)
        return UINT64_MAX / 2;
    return (uint64_t)file_system.f_bavail * file_system.f_frsize;
}

/* Those of the files in it, and in its folders so many levels down. */
static uint64_t count_used_bytes(int fd, unsigned depth) { /* NOLINT(misc-no-recursion) */
    CLEANUP(strlist_deinit) struct strlist names = {0};
    uint64_t bytes = 0;
    (void)file_list(fd, ".", &names);
    ARRAY_FOREACH (name, names.items, names.count) {
        struct stat status;
        AUTO_CLOSE int entry_fd = openat(fd, *name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fstat(entry_fd, &status) < 0)
            continue;
        bytes += (uint64_t)status.st_size;
        if (S_ISDIR(status.st_mode) && depth > 0)
            bytes += count_used_bytes(entry_fd, depth - 1);
    }
    return bytes;
}

/* Returns an O_PATH fd, or -ENODATA in a trial if it could be made. */
static int open_or_make(struct folder_request *request, int parent_fd, const char *name,
                        bool is_last) {
    int fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT)
        return fd >= 0 ? fd : fail(request, "open", name);
    request->report.room_bytes = count_free_bytes(parent_fd);
    if (request->is_trial)
        return faccessat(parent_fd, ".", W_OK | X_OK, AT_EACCESS) < 0 ? fail(request, "make", name)
                                                                      : -ENODATA;
    if (mkdirat(parent_fd, name, is_last ? FOLDER_MODE : PARENT_MODE) < 0 && errno != EEXIST)
        return fail(request, "make", name);
    fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 ? fd : fail(request, "open", name);
}

/* Walks the path one name at a time, and returns an O_PATH fd. */
static int walk(struct folder_request *request, const char *whole_path) {
    AUTO_FREE char *path = xstrdup(whole_path);
    AUTO_CLOSE int fd = open(".", O_PATH | O_CLOEXEC);
    unsigned n_links = 0;
    for (const char *rest = path; *rest;) {
        AUTO_FREE char *name = *rest == '/' ? xstrdup("/") : xstrndup(rest, strcspn(rest, "/"));
        rest += strlen(name);
        rest += strspn(rest, "/");
        AUTO_CLOSE int next_fd = open_or_make(request, fd, name, !*rest);
        struct stat status;
        if (next_fd < 0)
            return next_fd;
        if (fstat(next_fd, &status) < 0)
            return fail(request, "open", name);
        if (S_ISDIR(status.st_mode)) {
            closep(&fd);
            fd = take_fd(&next_fd);
            continue;
        }
        errno = S_ISLNK(status.st_mode) ? ELOOP : ENOTDIR;
        if (!S_ISLNK(status.st_mode) || ++n_links > MAX_LINKS)
            return fail(request, "open", name);
        char *followed = NULL;
        int result = follow_link(request, next_fd, status.st_uid, name, rest, &followed);
        if (!followed)
            return result;
        free(path);
        rest = path = followed;
    }
    return take_fd(&fd);
}

static bool is_empty(int fd) {
    struct dirent **entries;
    int count = scandirat(fd, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    if (count >= 0)
        free(entries);
    return count >= 0 && count <= 2;
}

/* The group stays, so that an administrator can choose who may read the recordings. */
static int hand_over(struct folder_request *request, int fd, const struct stat *status) {
    uid_t user = privileges_child_user();
    if (request->is_trial)
        return 0;
    if ((status->st_mode & ACCESSPERMS) != FOLDER_MODE &&
        fchmod(fd, FOLDER_MODE | (status->st_mode & S_ISGID)) < 0)
        return fail(request, "change the mode of", NULL);
    /* Another user may have put a file there before the mode changed. */
    if (status->st_mode & (S_IWGRP | S_IWOTH) && !is_empty(fd))
        return error_set(&request->error, -ENOTEMPTY, "another program has just written to it");
    if (status->st_uid == user || fchown(fd, user, (gid_t)-1) == 0)
        return 0;
    return error_set(&request->error, -errno,
                     "cannot give it to user %u, as whom the recorder runs: %s; grant CAP_CHOWN, "
                     "or make the folder for that user",
                     user, strerror(errno));
}

/* Only a folder that is empty, and belongs to the collector's user, is ever changed. */
static int make_usable(struct folder_request *request, int fd, const struct stat *status) {
    uid_t user = privileges_child_user();
    struct statvfs file_system;
    if (fstatvfs(fd, &file_system) == 0 && file_system.f_flag & ST_RDONLY) {
        errno = EROFS;
        return fail(request, "write to", NULL);
    }
    if (status->st_uid == geteuid() && !(status->st_mode & S_ISVTX) && is_empty(fd))
        return hand_over(request, fd, status);
    if (status->st_mode & S_IWOTH)
        return error_set(&request->error, -EPERM,
                         "every user can write to it; name a folder inside it, which pmud makes");
    if (user == geteuid())
        return faccessat(fd, ".", R_OK | W_OK | X_OK, 0) < 0 ? fail(request, "write to", NULL) : 0;
    if (request->is_trial && status->st_uid != 0)
        user = request->report.user = status->st_uid;
    if (status->st_uid == user && (status->st_mode & S_IRWXU) == S_IRWXU)
        return 0;
    return error_set(
        &request->error, -EACCES,
        "the recorder runs as user %u, who does not own it or cannot write to it; name "
        "a new or empty folder, or give this one to that user with chown -R",
        user);
}

static int lock(struct folder_request *request, int fd) {
    for (unsigned tries = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK)
            return fail(request, "lock", NULL);
        if (tries == LOCK_TRIES)
            return error_set(&request->error, -EBUSY,
                             "another pmud records there; give each one a directory of its own");
        usleep(LOCK_PAUSE_US);
    }
    return 0;
}

static int open_folder(const char *path, void *data) {
    struct folder_request *request = data;
    AUTO_CLOSE int path_fd = walk(request, path);
    if (path_fd < 0)
        return path_fd == -ENODATA ? 0 : path_fd;

    struct stat status;
    AUTO_CLOSE int fd = openat(path_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int reader_fd = openat(path_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || reader_fd < 0 || fstat(fd, &status) < 0)
        return fail(request, "open", NULL);
    const struct recorder_folder *running = &request->running;
    if (running->fd >= 0 && running->device == status.st_dev && running->inode == status.st_ino)
        return 1;

    if (request->is_trial)
        request->report.room_bytes = count_free_bytes(fd) + count_used_bytes(fd, 1);
    int result = request->is_trial ? 0 : lock(request, fd);
    if (result == 0)
        result = make_usable(request, fd, &status);
    if (result == 0)
        request->folder = (struct recorder_folder){take_fd(&fd), take_fd(&reader_fd), status.st_dev,
                                                   status.st_ino};
    return result;
}

static void release_request(void *data) {
    struct folder_request *request = data;
    recorder_folder_deinit(&request->folder);
}

static int run_request(const struct config_file *directory, struct folder_request *request,
                       struct error *error) {
    static const struct blocking_op op = {open_folder, sizeof(*request), release_request};
    int result = blocking_call(&op, directory->path, request);
    if (result >= 0)
        return result;
    error_format(error, "cannot record in %s: %s", directory->path,
                 result == -ETIME ? file_strerror(result) : request->error.message);
    return error_locate(error, result, directory->at);
}

int recorder_folder_open(const struct config_file *directory, const struct recorder_folder *running,
                         struct recorder_folder *folder, struct error *error) {
    struct folder_request request = {.running = *running, .folder = RECORDER_FOLDER_NONE};
    int result = run_request(directory, &request, error);
    if (result == 0)
        *folder = request.folder;
    return result;
}

int recorder_folder_check(const struct config_file *directory, struct folder_report *report,
                          struct error *error) {
    struct folder_request request = {
        true, RECORDER_FOLDER_NONE, RECORDER_FOLDER_NONE, {privileges_child_user()}};
    int result = run_request(directory, &request, error);
    release_request(&request);
    *report = request.report;
    return result;
}
