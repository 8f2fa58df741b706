#include "cli/recording-path.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "process/drop-privileges.h"

static int open_file(const char *text, struct recording_location *location, struct error *error) {
    struct stat status;
    location->file_fd = open(text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (location->file_fd < 0 || fstat(location->file_fd, &status) < 0)
        return error_set(error, -errno, "cannot open %s: %s", text, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a regular file; save it as one first", text);
    return 0;
}

int recording_path_open(const char *text, struct recording_path *path, struct error *error) {
    *path = RECORDING_PATH_NONE;
    path->is_folder = command_is_folder(text);
    AUTO_FREE char *file =
        path->is_folder ? xasprintf("%s/" RECORDING_FILE_NAME, text) : xstrdup(text);
    int result = open_file(file, &path->location, error);
    if (result < 0)
        return result;

    const char *slash = strrchr(text, '/');
    path->location.name = path->is_folder ? RECORDING_FILE_NAME : slash ? slash + 1 : text;
    AUTO_FREE char *log = xasprintf("%s-wal", file);
    if (path->is_folder || access(log, F_OK) == 0)
        path->location.folder_fd = open(dirname(file), O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    return 0;
}

void recording_path_close(struct recording_path *path) {
    closep(&path->location.file_fd);
    closep(&path->location.folder_fd);
}

int recording_path_drop_privileges(const struct recording_path *path, struct error *error) {
    struct stat folder;
    if (fstat(path->location.folder_fd, &folder) == 0 && folder.st_uid != 0)
        return privileges_drop_to(folder.st_uid, error);
    return privileges_drop(error);
}
