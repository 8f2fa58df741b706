/* Opens a recording for reading, and tells what a file is if it is none. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "recorder/file/internal.h"

enum {
    HEADER_BYTES = 100,
    LOG_HEADER_BYTES = 32,
    /* In a cut file up to this size, every block is tried at once, to list those that are lost. */
    MAX_CHECKED_BYTES = 64 << 20,
};

int recording_load_libraries(struct error *error) {
    return database_load_library(error) ?: compression_load_library(error);
}

static int check_header(int fd, const struct stat *status, struct error *error) {
    static const char sqlite_magic[] = "SQLite format 3";
    static const struct {
        const char *magic, *what;
    } others[] = {
        {"\x1f\x8b", "compressed with gzip; unpack it with gunzip first"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it with unzstd first"},
        {"\xfd\x37zXZ", "compressed with xz; unpack it with unxz first"},
        {"BZh", "compressed with bzip2; unpack it with bunzip2 first"},
        {"PK\x03\x04", "a zip archive; unpack it first"},
        {"PERFILE2", "a perf.data file, which `perf report` reads"},
        {"\x37\x7f\x06", "a write-ahead log; open the file whose name lacks the \"-wal\""},
    };
    if (S_ISDIR(status->st_mode))
        return error_set(error, -EISDIR,
                         "it is a folder, not a pmud recording; name a file, such as "
                         "its " RECORDING_FILE_NAME);
    if (!S_ISREG(status->st_mode))
        return error_set(error, -ESPIPE,
                         "it is a pipe or a device, and a pmud recording must be a regular file");
    char header[HEADER_BYTES] = {0};
    ssize_t length = pread(fd, header, sizeof(header), 0);
    if (length < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    if (length == 0)
        return error_set(error, -ENODATA, "it is empty, and not a pmud recording");
    ARRAY_FOREACH (other, others, ARRAY_SIZE(others))
        if (memcmp(header, other->magic, strlen(other->magic)) == 0)
            return error_set(error, -EMEDIUMTYPE, "it is not a pmud recording: it is %s",
                             other->what);
    if (memcmp(header, sqlite_magic, sizeof(sqlite_magic)) != 0)
        return error_set(error, -EMEDIUMTYPE, "it is not a pmud recording");
    if (length < HEADER_BYTES)
        return error_set(error, -EUCLEAN, "it is cut short after %zd bytes", length);
    return 0;
}

static uint64_t big_endian_at(const unsigned char *bytes, size_t length) {
    uint64_t number = 0;
    for (size_t i = 0; i < length; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* The size that SQLite's header gives: its page size times its count of pages. */
static uint64_t full_size(int fd) {
    unsigned char header[HEADER_BYTES] = {0};
    if (pread(fd, header, sizeof(header), 0) < 0)
        return 0;
    uint64_t page_bytes = big_endian_at(header + 16, 2);
    return (page_bytes == 1 ? 65536 : page_bytes) * big_endian_at(header + 28, 4);
}

static int open_database(struct recording *recording, enum database_mode mode, int fd,
                         const char *name, struct error *error) {
    CLEANUP(database_closep) struct database *database = NULL;
    int result = database_open(mode, fd, name, &database, error) ?: tables_check(database, error);
    if (result == 0)
        recording->database = TAKE(database);
    return result;
}

static void list_lost_blocks(struct recording *recording) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    ARRAY_FOREACH (item, recording->index.items, recording->index.count)
        recording_read(recording, &item->block, &bytes);
}

static int open_file(struct recording *recording, const struct recording_location *location,
                     bool *is_cut, struct error *error) {
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    AUTO_CLOSE int own_fd =
        location->file_fd < 0 ? openat(location->folder_fd, location->name, flags) : -1;
    int fd = location->file_fd < 0 ? own_fd : location->file_fd;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    int result = check_header(fd, &status, error);
    if (result < 0)
        return result;

    recording->bytes = (uint64_t)status.st_size;
    uint64_t full_bytes = full_size(fd);
    *is_cut = recording->bytes < full_bytes;
    AUTO_FREE char *cut = xasprintf("it is cut short: it has %" PRIu64 " of its %" PRIu64 " bytes",
                                    recording->bytes, full_bytes);
    result = open_database(recording, DATABASE_READ_FILE, fd, NULL, error);
    if (result == -EUCLEAN && *is_cut)
        error_format(error, "%s, and nothing in them can be read", cut);
    else if (result == -EUCLEAN)
        error_prefix(error, "it is damaged, and nothing in it can be read: ");
    else if (*is_cut)
        damage_add(recording, TIME_RANGE_ALL, "the end of the file", cut);
    return result;
}

static bool stat_beside(const struct recording_location *location, const char *suffix,
                        struct stat *status) {
    AUTO_FREE char *name = xasprintf("%s%s", location->name, suffix);
    return fstatat(location->folder_fd, name, status, 0) == 0 && S_ISREG(status->st_mode);
}

/* A writer that is killed as it begins a log leaves only the log's header. A read-only SQLite then
 * retries for 10 s and fails, though the file alone has everything. A live writer soon adds more.
 */
static bool has_log(const struct recording_location *location, struct stat *log) {
    for (int tries = 0; tries < 20 && stat_beside(location, "-wal", log); tries++) {
        if (log->st_size != LOG_HEADER_BYTES)
            return true;
        usleep(10000);
    }
    return false;
}

/* Returns -ENOENT if it has no write-ahead log. */
static int open_with_log(struct recording *recording, const struct recording_location *location,
                         struct error *error) {
    struct stat file, log, other;
    if (location->folder_fd == -1 || !location->name || !stat_beside(location, "", &file) ||
        file.st_size == 0 || !has_log(location, &log))
        return -ENOENT;
    if (location->file_fd >= 0 && (fstat(location->file_fd, &other) < 0 ||
                                   other.st_dev != file.st_dev || other.st_ino != file.st_ino))
        return -ENOENT;
    recording->bytes = (uint64_t)(file.st_size + log.st_size);
    bool is_shared = stat_beside(location, "-shm", &other);
    int result = open_database(recording, is_shared ? DATABASE_READ_SHARED : DATABASE_READ_COPY,
                               location->folder_fd, location->name, error);
    /* The recorder may have grown the files meanwhile. */
    if (stat_beside(location, "", &file) && stat_beside(location, "-wal", &log))
        recording->bytes = (uint64_t)(file.st_size + log.st_size);
    return result;
}

int recording_open(const struct recording_location *location, struct recording **recording,
                   struct error *error) {
    int result = recording_load_libraries(error);
    if (result < 0)
        return result;
    CLEANUP(recording_closep) struct recording *opened = xcalloc(1, sizeof(*opened));
    struct error cause;
    bool is_cut = false;
    int log_result = open_with_log(opened, location, &cause);
    /* A reader cannot index the log itself while a writer that has just started is about to. */
    for (int tries = 0; log_result == -EACCES && tries < 20; tries++) {
        usleep(10000);
        log_result = open_with_log(opened, location, &cause);
    }
    if (log_result == -EPROTONOSUPPORT || log_result == -EBUSY)
        return error_set(error, log_result, "%s", cause.message);
    if (log_result < 0 && (result = open_file(opened, location, &is_cut, error)) < 0)
        return result;
    if (log_result < 0 && log_result != -ENOENT)
        damage_add(opened, TIME_RANGE_ALL, "the newest data, in the -wal file", cause.message);

    rows_load(opened, &cause);
    if (is_cut && opened->bytes <= MAX_CHECKED_BYTES)
        list_lost_blocks(opened);
    *recording = TAKE(opened);
    return 0;
}

void recording_close(struct recording *recording) {
    if (!recording)
        return;
    database_close(recording->database);
    rows_forget_runs_and_marks(recording);
    damage_clear(recording);
    json_decref(recording->export);
    json_decref(recording->writer);
    block_index_deinit(&recording->index);
    compression_deinit(&recording->compression);
    buffer_deinit(&recording->frame);
    free(recording);
}

uint64_t recording_bytes(const struct recording *recording) {
    return recording->bytes;
}

struct time_range recording_range(struct recording *recording) {
    const struct recording_run *runs;
    size_t n_runs = recording_runs(recording, &runs);
    struct time_range whole = n_runs > 0 ? runs[0].range : (struct time_range){0};
    ARRAY_FOREACH (run, runs, n_runs) {
        whole.from_ns = MIN(whole.from_ns, run->range.from_ns);
        whole.to_ns = MAX(whole.to_ns, run->range.to_ns);
    }
    whole.to_ns = MAX(whole.from_ns, whole.to_ns);
    return whole;
}
