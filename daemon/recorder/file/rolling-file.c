#include "recorder/file/rolling-file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/monotonic.h"
#include "recorder/file/writer.h"

enum {
    LOG_FRAME_BYTES = ROLLING_PAGE_BYTES + 24
};
#define MAX_LOG_SHARE (UINT64_C(64) << 20)
#define CHECKPOINT_BYTES (UINT64_C(1) << 20)
/* A copy of the file without its log lacks at most this much. */
#define CHECKPOINT_INTERVAL_NS (60 * NS_PER_SECOND)

static int move_aside(struct rolling_file *file, const char *cause, struct error *error) {
    int fd = file->folder_fd;
    unlinkat(fd, RECORDING_DAMAGED_FILE_NAME "-wal", 0);
    if (renameat(fd, RECORDING_FILE_NAME, fd, RECORDING_DAMAGED_FILE_NAME) < 0)
        return error_set(error, -errno, "%s; and it cannot be renamed: %s", cause, strerror(errno));
    renameat(fd, RECORDING_FILE_NAME "-wal", fd, RECORDING_DAMAGED_FILE_NAME "-wal");
    unlinkat(fd, RECORDING_FILE_NAME "-shm", 0);
    free(file->moved_because);
    file->moved_because = xasprintf(
        RECORDING_FILE_NAME " could not be continued (%s); it is now " RECORDING_DAMAGED_FILE_NAME
                            ", and a new recording begins",
        cause);
    log_warning("%s", file->moved_because);
    return 0;
}

/* Reads the file without changing it. Returns -EUCLEAN if it cannot be continued. */
static int inspect(const struct rolling_file *file, struct error *error) {
    CLEANUP(recording_closep) struct recording *recording = NULL;
    struct recording_location location = {-1, file->folder_fd, RECORDING_FILE_NAME};
    int result = recording_open(&location, &recording, error);
    /* Only a writer can tell damage from a log that is yet to be recovered. */
    if (result < 0)
        return result == -EUCLEAN ? 0 : result == -EMEDIUMTYPE ? -EUCLEAN : result;
    if (!recording_is_rolling(recording))
        return error_set(error, -EUCLEAN, "it is an export, not a rolling recording");
    return 0;
}

static int execute_all(struct database *database, const char *const *statements,
                       struct error *error) {
    int result = 0;
    for (; result == 0 && *statements; statements++)
        result = database_execute(database, *statements, error);
    return result;
}

/* The file gets its name only when it is complete, so a crash never leaves half of one. */
static int create(const struct rolling_file *file, struct error *error) {
    static const char name[] = "." RECORDING_FILE_NAME ".part";
    static const char *const setup[] = {"PRAGMA page_size = 1024", "PRAGMA journal_mode = OFF",
                                        "PRAGMA auto_vacuum = INCREMENTAL", "BEGIN", NULL};
    _Static_assert(ROLLING_PAGE_BYTES == 1024, "the statement has the size");
    int folder_fd = file->folder_fd;
    unlinkat(folder_fd, RECORDING_FILE_NAME "-wal", 0);
    unlinkat(folder_fd, RECORDING_FILE_NAME "-shm", 0);
    unlinkat(folder_fd, name, 0);
    AUTO_CLOSE int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    fchmod(fd, 0640);
    CLEANUP(database_closep) struct database *database = NULL;
    int result = database_open(DATABASE_WRITE_FILE, fd, NULL, &database, error)
                     ?: execute_all(database, setup, error)
                     ?: tables_create(database, error)
                     ?: database_execute(database, "COMMIT", error);
    if (result == 0 && renameat(folder_fd, name, folder_fd, RECORDING_FILE_NAME) < 0)
        result = error_set(error, -errno, "%s", strerror(errno));
    if (result < 0)
        unlinkat(folder_fd, name, 0);
    return result;
}

static bool keep_is_wal(void *is_wal, const struct sql_value *columns) {
    *(bool *)is_wal = columns[0].type == SQL_TEXT && strcmp(columns[0].bytes, "wal") == 0;
    return true;
}

static int enter_log_mode(struct database *database, struct error *error) {
    bool is_wal = false;
    struct sql_statement mode = {"PRAGMA journal_mode", .on_row = keep_is_wal, .context = &is_wal};
    int result = database_run(database, &mode, error);
    if (result < 0 || is_wal)
        return result;
    /* The change rewrites only the header, which needs no journal. */
    mode.text = "PRAGMA journal_mode = WAL";
    result = database_execute(database, "PRAGMA journal_mode = OFF", error)
                 ?: database_run(database, &mode, error);
    if (result == 0 && !is_wal)
        return error_set(error, -ENOTSUP, "its file system does not support a write-ahead log");
    return result;
}

static int connect_file(struct rolling_file *file, struct recording *recording,
                        struct error *error) {
    static const char *const setup[] = {"PRAGMA synchronous = FULL",   "PRAGMA secure_delete = OFF",
                                        "PRAGMA cache_size = -256",    "PRAGMA temp_store = MEMORY",
                                        "PRAGMA cell_size_check = ON", NULL};
    struct stat status;
    if (fstatat(file->folder_fd, RECORDING_FILE_NAME, &status, 0) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    file->inode = status.st_ino;
    file->checkpoint_ns = 0;
    file->log_bytes = rolling_file_size(file, "-wal");
    file->is_log_held = file->log_bytes > 0;
    struct database **database = &recording->database;
    int result = database_open(DATABASE_WRITE_SHARED, file->folder_fd, RECORDING_FILE_NAME,
                               database, error)
                     ?: database_execute(*database, "PRAGMA busy_timeout = 100", error)
                     ?: tables_check(*database, error) ?: enter_log_mode(*database, error) ?: execute_all(*database, setup, error)
                     ?: rows_load(recording, error);
    if (result < 0) {
        database_close(TAKE(*database));
        block_index_clear(&recording->index);
    }
    return result == -EMEDIUMTYPE ? -EUCLEAN : result;
}

int rolling_file_open(struct rolling_file *file, struct recording *recording, struct error *error) {
    int result = inspect(file, error) ?: connect_file(file, recording, error);
    if (result == -EUCLEAN) {
        AUTO_FREE char *cause = xstrdup(error->message);
        result = move_aside(file, cause, error) ?: -ENOENT;
    }
    if (result == -ENOENT || result == -ENODATA)
        result = create(file, error) ?: connect_file(file, recording, error);
    damage_clear(recording);
    return result;
}

void rolling_file_close(struct rolling_file *file, struct recording *recording, const char *cause) {
    if (!recording->database)
        return;
    /* Out of the log's mode, other programs can open the file without writing beside it. */
    if (!cause && !rolling_file_is_gone(file))
        database_execute(recording->database, "PRAGMA journal_mode = OFF", NULL);
    database_close(TAKE(recording->database));
    block_index_clear(&recording->index);
    if (cause)
        move_aside(file, cause, NULL);
}

bool rolling_file_is_gone(const struct rolling_file *file) {
    struct stat status;
    if (fstatat(file->folder_fd, RECORDING_FILE_NAME, &status, 0) < 0)
        return errno == ENOENT;
    return status.st_ino != file->inode;
}

uint64_t rolling_file_size(const struct rolling_file *file, const char *suffix) {
    char name[64];
    snprintf(name, sizeof(name), RECORDING_FILE_NAME "%s", suffix);
    struct stat status;
    return fstatat(file->folder_fd, name, &status, 0) == 0 ? (uint64_t)status.st_size : 0;
}

uint64_t rolling_file_log_share(uint64_t max_bytes) {
    return MIN(max_bytes / 8, MAX_LOG_SHARE);
}

int rolling_file_commit(struct rolling_file *file, struct database *database, struct error *error) {
    int result = database_execute(database, "COMMIT", error);
    if (result == 0)
        file->log_bytes = database_log_frames(database) * LOG_FRAME_BYTES;
    return result;
}

int rolling_file_checkpoint(struct rolling_file *file, struct database *database,
                            uint64_t max_bytes, bool is_urgent, struct error *error) {
    uint64_t share = rolling_file_log_share(max_bytes), now_ns = monotonic_ns();
    uint64_t threshold = MIN(share / 4, CHECKPOINT_BYTES);
    if (!is_urgent && !file->is_log_held && file->log_bytes < threshold && file->checkpoint_ns &&
        now_ns - file->checkpoint_ns < CHECKPOINT_INTERVAL_NS)
        return 0;
    /* A log that keeps its length is overwritten in place, which is cheaper to sync. */
    bool truncates = rolling_file_size(file, "-wal") > 2 * threshold;
    int64_t is_held = 1;
    int result = database_integer(
        database, truncates ? "PRAGMA wal_checkpoint(TRUNCATE)" : "PRAGMA wal_checkpoint(RESTART)",
        &is_held, error);
    file->is_log_held = result < 0 || is_held;
    if (!file->is_log_held) {
        file->log_bytes = 0;
        file->checkpoint_ns = now_ns;
    }
    return result;
}
