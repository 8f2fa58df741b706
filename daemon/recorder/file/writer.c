#include "recorder/file/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "common/monotonic.h"
#include "recorder/file/retention.h"
#include "recorder/file/rolling-file.h"

enum {
    MAX_WAITING_MARKS = 1000,
    /* What a row changes in the log beside its own bytes, at most. */
    ROW_LOG_BYTES = 8 * ROLLING_PAGE_BYTES,
};
/* How long a commit may go on dropping, after a limit was lowered. */
#define MAX_DROPPING_NS (500 * NS_PER_MS)

struct recording_writer {
    struct recording *recording;
    struct rolling_file file;
    struct recording_limits limits; /* of the last commit */
    struct retention retention;

    /* The recording's own clock is CLOCK_BOOTTIME plus this. It goes on from one boot to the next,
     * and no change of the date moves it, so it gives the age of a block. */
    int64_t clock_offset_ns;
    int64_t next_block_id, next_mark_id, next_run_id;

    /* The last run is the current one. Runs before `n_stored_runs` are committed. */
    struct recording_run *runs;
    size_t n_runs, n_stored_runs;
    struct recording_mark *marks; /* not committed yet */
    size_t n_marks;
    struct recording_mark config_mark; /* the last one, which a new file needs again */

    bool is_in_transaction;
    uint64_t new_log_bytes; /* an estimate for this transaction */
    int failure;            /* the first one in this transaction */
    struct error cause;
};

static int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)timespec_ns(now);
}

static uint64_t elapsed_ns(const struct recording_writer *writer) {
    return (uint64_t)(clock_ns(CLOCK_BOOTTIME) + writer->clock_offset_ns);
}

static int64_t stored_number(const struct recording_writer *writer, const char *key) {
    json_int_t number = json_integer_value(json_object_get(writer->recording->writer, key));
    return number > -TABLES_MAX_ID / 2 && number < TABLES_MAX_ID / 2 ? number : 0;
}

/* The time since the last write counts only as far as both the uptime and the date show it. The
 * date may have jumped, and the uptime may be another machine's. */
static void continue_clock(struct recording_writer *writer, int64_t last_elapsed_ns,
                           int64_t last_time_ns) {
    int64_t uptime_ns = clock_ns(CLOCK_BOOTTIME);
    int64_t last_uptime_ns = last_elapsed_ns - stored_number(writer, "clock_offset_ns");
    int64_t by_uptime = uptime_ns >= last_uptime_ns ? uptime_ns - last_uptime_ns : uptime_ns;
    int64_t by_date = clock_ns(CLOCK_REALTIME) - last_time_ns;
    int64_t pause_ns = last_time_ns ? MAX(0, MIN(by_uptime, by_date)) : 0;
    writer->clock_offset_ns = last_elapsed_ns + pause_ns - uptime_ns;
}

static bool keep_row(void *row, const struct sql_value *columns) {
    for (size_t i = 0; i < 3; i++)
        ((int64_t *)row)[i] = MAX(0, MIN(columns[i].integer, TABLES_MAX_ID));
    return false;
}

/* Takes the ids and the clock over from the file. */
static int continue_file(struct recording_writer *writer, struct error *error) {
    struct recording *recording = writer->recording;
    int64_t run_id = 0, last[3] = {0}; /* a mark's id, elapsed_ns and time_ns */
    struct sql_statement mark = {"SELECT id, elapsed_ns, time_ns FROM marks ORDER BY id DESC",
                                 .on_row = keep_row, .context = last};
    int result = database_integer(recording->database, "SELECT max(id) FROM runs", &run_id, error)
                     ?: database_run(recording->database, &mark, error);
    writer->next_run_id = MAX(writer->next_run_id, MIN(run_id, TABLES_MAX_ID) + 1);
    writer->next_mark_id = last[0] + 1;
    int64_t block_id = stored_number(writer, "last_block");
    ARRAY_FOREACH (item, recording->index.items, recording->index.count) {
        block_id = MAX(block_id, item->block.id);
        if (item->elapsed_ns > (uint64_t)last[1] && item->elapsed_ns < TABLES_MAX_ID)
            last[1] = (int64_t)item->elapsed_ns, last[2] = 0;
        if (item->elapsed_ns == (uint64_t)last[1])
            last[2] = MAX(last[2], (int64_t)item->block.range.to_ns);
    }
    writer->next_block_id = MAX(writer->next_block_id, block_id + 1);
    int64_t dropped_run = MAX(writer->retention.dropped_run, stored_number(writer, "dropped_run"));
    writer->retention = (struct retention){.dropped_run = dropped_run};
    continue_clock(writer, last[1], last[2]);
    return result;
}

static int open_file(struct recording_writer *writer, struct error *error) {
    return rolling_file_open(&writer->file, writer->recording, error)
               ?: continue_file(writer, error);
}

static int64_t current_run(const struct recording_writer *writer) {
    return writer->n_runs ? writer->runs[writer->n_runs - 1].id : 0;
}

static void free_mark(struct recording_mark *mark) {
    free(TAKE(mark->kind));
    json_decref(TAKE(mark->details));
}

static struct recording_mark copy_mark(const struct recording_mark *mark) {
    return (struct recording_mark){mark->run, mark->time_ns, xstrdup(mark->kind),
                                   json_deep_copy(mark->details)};
}

void recording_writer_begin_run(struct recording_writer *writer, uint64_t time_ns,
                                json_t *description) {
    *ARRAY_APPEND(writer->runs, writer->n_runs) = (struct recording_run){
        writer->next_run_id++, {time_ns, time_ns}, json_deep_copy(description)};
}

void recording_writer_mark(struct recording_writer *writer, uint64_t time_ns, const char *kind,
                           json_t *details) {
    struct recording_mark mark = {current_run(writer), MIN(time_ns, INT64_MAX), (char *)kind,
                                  details};
    if (writer->n_marks == MAX_WAITING_MARKS)
        free_mark(&writer->marks[--writer->n_marks]);
    *ARRAY_APPEND(writer->marks, writer->n_marks) = copy_mark(&mark);
    if (rows_mark_has_config(kind)) {
        free_mark(&writer->config_mark);
        writer->config_mark = copy_mark(&mark);
    }
}

/* Returns whether the transaction can go on. */
static bool begin(struct recording_writer *writer) {
    if (writer->failure || writer->is_in_transaction)
        return !writer->failure;
    struct recording *recording = writer->recording;
    if (!recording->database && (writer->failure = open_file(writer, &writer->cause)) < 0)
        return false;
    if (writer->file.is_log_held)
        rolling_file_checkpoint(&writer->file, recording->database, writer->limits.max_bytes, true,
                                NULL);
    writer->retention.first_new_id = writer->next_block_id;
    writer->new_log_bytes = 0;
    writer->failure = database_execute(recording->database, "BEGIN IMMEDIATE", &writer->cause);
    return writer->is_in_transaction = !writer->failure;
}

/* While a reader holds the log, the log only grows. */
static int reserve_log(struct recording_writer *writer, size_t bytes, struct error *error) {
    struct rolling_file *file = &writer->file;
    writer->new_log_bytes += bytes + bytes / 16 + ROW_LOG_BYTES;
    if (file->is_log_held && file->log_bytes + writer->new_log_bytes + rolling_file_size(file, "") >
                                 writer->limits.max_bytes)
        return error_set(error, -EBUSY,
                         "its write-ahead log has filled max_size, as a program that reads the "
                         "file keeps it from being emptied");
    return 0;
}

static int add_block(struct recording_writer *writer, const struct recording_block *block,
                     const struct buffer *bytes, struct error *error) {
    struct recording *recording = writer->recording;
    uint64_t now_ns = elapsed_ns(writer);
    if (bytes->length > RECORDING_MAX_BLOCK_BYTES)
        return error_set(error, -EFBIG, "a block of %s has %zu bytes, and the limit is %d",
                         block->kind, bytes->length, RECORDING_MAX_BLOCK_BYTES);
    if (block->range.from_ns > block->range.to_ns)
        return error_set(error, -EINVAL, "a block of %s ends before it begins", block->kind);
    if (block->base && !block_index_find(&recording->index, block->base))
        return error_set(error, -ENOENT, "a block of %s needs one that is gone", block->kind);
    if (!compression_pack(&recording->compression, bytes, &recording->frame))
        return error_set(error, -ENOMEM, "%s", strerror(ENOMEM));
    int result = reserve_log(writer, recording->frame.length, error)
                     ?: tables_put_block(recording->database, block, now_ns, bytes->length, error)
                     ?: tables_put_contents(recording->database, block->id, &recording->frame, error);
    if (result == 0 && !block_index_add(&recording->index, block, now_ns, bytes->length))
        return error_set(error, -E2BIG, "it has too many blocks");
    return result;
}

int64_t recording_writer_add(struct recording_writer *writer, const struct recording_block *block,
                             const struct buffer *bytes) {
    bool can_write = begin(writer);
    struct recording_block added = *block;
    added.id = writer->next_block_id++;
    added.run = block->run ?: current_run(writer);
    if (can_write)
        writer->failure = add_block(writer, &added, bytes, &writer->cause);
    return added.id;
}

void recording_writer_remove(struct recording_writer *writer, int64_t id) {
    struct recording *recording = writer->recording;
    struct indexed_block *item = begin(writer) ? block_index_find(&recording->index, id) : NULL;
    if (!item)
        return;
    writer->failure = tables_delete_block(recording->database, id, &writer->cause);
    block_index_remove(&recording->index, item);
}

struct recording *recording_writer_reader(struct recording_writer *writer) {
    return writer->recording;
}

static int store_runs_and_marks(struct recording_writer *writer, struct error *error) {
    struct database *database = writer->recording->database;
    uint64_t now_ns = elapsed_ns(writer);
    int result = 0;
    for (size_t i = writer->n_stored_runs; result == 0 && i < writer->n_runs; i++)
        result = tables_put_run(database, &writer->runs[i], error);
    for (size_t i = 0; result == 0 && i < writer->n_marks; i++) {
        result =
            tables_put_mark(database, writer->next_mark_id++, &writer->marks[i], now_ns, error);
        /* A mark that the format cannot hold would make every later commit fail. */
        result = result == -ERANGE ? 0 : result;
        writer->retention.oldest_mark_ns = MIN(writer->retention.oldest_mark_ns, now_ns);
    }
    return result;
}

/* It is written only when it changes, which is seldom. */
static int store_state(struct recording_writer *writer, struct error *error) {
    struct recording *recording = writer->recording;
    int64_t last_id = writer->next_block_id - 1;
    if (block_index_find(&recording->index, last_id))
        last_id = stored_number(writer, "last_block");
    if (recording->writer && last_id == stored_number(writer, "last_block") &&
        writer->clock_offset_ns == stored_number(writer, "clock_offset_ns") &&
        writer->retention.dropped_run == stored_number(writer, "dropped_run"))
        return 0;
    json_decref(recording->writer);
    recording->writer = json_pack(
        "{s:I, s:I, s:I}", "clock_offset_ns", (json_int_t)writer->clock_offset_ns, "last_block",
        (json_int_t)last_id, "dropped_run", (json_int_t)writer->retention.dropped_run);
    return tables_put_property(recording->database, PROPERTY_WRITER, recording->writer, error);
}

static int apply_limits(struct recording_writer *writer, struct error *error) {
    struct retention *retention = &writer->retention;
    const struct recording_limits *limits = &writer->limits;
    uint64_t log_share = rolling_file_log_share(limits->max_bytes), now_ns = elapsed_ns(writer);
    retention->max_bytes = limits->max_bytes - log_share;
    retention->horizon_ns = now_ns - MIN(now_ns, limits->max_age_ns);
    retention->run = current_run(writer);
    retention->step_bytes = MAX(MIN(log_share / 2, 4 << 20), 32 << 10) + writer->new_log_bytes;
    int result = retention_apply(retention, writer->recording, error);
    if (result == 0 && retention->is_over_size && retention->first_new_id < writer->next_block_id)
        return error_set(error, -EFBIG, "the newest data alone exceed max_size; raise it");
    return result;
}

/* The next transaction opens a file again, which may be a new one. */
static void leave_file(struct recording_writer *writer, const char *damage) {
    rolling_file_close(&writer->file, writer->recording, damage);
    writer->n_stored_runs = MIN(writer->n_stored_runs, writer->n_runs ? writer->n_runs - 1 : 0);
    bool has_config = false;
    ARRAY_FOREACH (mark, writer->marks, writer->n_marks)
        has_config |= rows_mark_has_config(mark->kind);
    if (writer->config_mark.kind && !has_config)
        *ARRAY_APPEND(writer->marks, writer->n_marks) = copy_mark(&writer->config_mark);
    writer->retention.dropped_run = current_run(writer);
}

static void roll_back(struct recording_writer *writer, int failure, const char *cause) {
    struct recording *recording = writer->recording;
    struct error error;
    if (!recording->database)
        return;
    /* SQLite may have rolled back already. */
    database_execute(recording->database, "ROLLBACK", NULL);
    writer->retention.oldest_mark_ns = 0;
    if (failure == -EUCLEAN || rolling_file_is_gone(&writer->file))
        leave_file(writer, failure == -EUCLEAN ? cause : NULL);
    else if (rows_load(recording, &error) < 0)
        leave_file(writer, NULL);
    else /* On a full disk, the next commit can then reuse the log's space. */
        rolling_file_checkpoint(&writer->file, recording->database, writer->limits.max_bytes, true,
                                NULL);
}

static int end_transaction(struct recording_writer *writer, bool stores_marks) {
    struct recording *recording = writer->recording;
    struct error *cause = &writer->cause;
    if (begin(writer) && rolling_file_is_gone(&writer->file))
        writer->failure = error_set(cause, -ESTALE, "it was removed, so a new one begins");
    if (!writer->failure)
        writer->failure = reserve_log(writer, 0, cause)
                              ?: (stores_marks ? store_runs_and_marks(writer, cause) : 0)
                              ?: apply_limits(writer, cause)
                              ?: store_state(writer, cause)
                              ?: rolling_file_commit(&writer->file, recording->database, cause);
    int result = writer->failure;
    writer->failure = 0;
    writer->is_in_transaction = false;
    if (writer->n_marks > 0 || writer->n_stored_runs < writer->n_runs)
        rows_forget_runs_and_marks(recording);
    if (result < 0) {
        roll_back(writer, result, cause->message);
        return result;
    }
    block_index_compact(&recording->index);
    /* The commit is durable even if this fails. The log is then held, and the next one tries. */
    rolling_file_checkpoint(&writer->file, recording->database, writer->limits.max_bytes,
                            writer->retention.has_more, NULL);
    return 0;
}

static void mark_moved_file(struct recording_writer *writer) {
    if (!writer->file.moved_because || writer->n_runs == 0)
        return;
    AUTO_FREE char *text = TAKE(writer->file.moved_because);
    json_auto_t *details = json_pack("{s:s}", "text", text);
    recording_writer_mark(writer, (uint64_t)clock_ns(CLOCK_REALTIME), "loss", details);
}

static void forget_stored(struct recording_writer *writer) {
    ARRAY_FOREACH (mark, writer->marks, writer->n_marks)
        free_mark(mark);
    free(TAKE(writer->marks));
    writer->n_marks = 0;
    for (size_t i = 0; i + 1 < writer->n_runs; i++)
        json_decref(TAKE(writer->runs[i].description));
    if (writer->n_runs > 1) {
        writer->runs[0] = writer->runs[writer->n_runs - 1];
        writer->n_runs = 1;
    }
    writer->n_stored_runs = writer->n_runs;
}

int recording_writer_commit(struct recording_writer *writer, const struct recording_limits *limits,
                            struct error *error) {
    struct recording *recording = writer->recording;
    uint64_t start_ns = monotonic_ns();
    writer->limits = *limits;
    begin(writer);
    mark_moved_file(writer);
    int result = end_transaction(writer, true);
    if (result < 0)
        error_format(error, "cannot write " RECORDING_FILE_NAME ": %s", writer->cause.message);
    else
        forget_stored(writer);

    /* Old data must go even while nothing new can be written. */
    bool has_more = result < 0 ? recording->database != NULL : writer->retention.has_more;
    while (has_more && !writer->file.is_log_held && end_transaction(writer, false) == 0)
        has_more = writer->retention.has_more && monotonic_ns() - start_ns < MAX_DROPPING_NS;
    recording->bytes =
        rolling_file_size(&writer->file, "") + rolling_file_size(&writer->file, "-wal");
    damage_clear(recording);
    return result;
}

int recording_writer_open(int folder_fd, struct recording_writer **writer, struct error *error) {
    int result = recording_load_libraries(error);
    if (result < 0)
        return result;
    CLEANUP(recording_writer_closep) struct recording_writer *opened = xcalloc(1, sizeof(*opened));
    opened->recording = xcalloc(1, sizeof(*opened->recording));
    opened->recording->is_written = true;
    opened->limits = (struct recording_limits){INT64_MAX, INT64_MAX};
    opened->file.folder_fd = fcntl(folder_fd, F_DUPFD_CLOEXEC, 0);
    result = opened->file.folder_fd < 0 ? error_set(&opened->cause, -errno, "%s", strerror(errno))
                                        : open_file(opened, &opened->cause);
    if (result < 0)
        return error_set(error, result, "cannot write " RECORDING_FILE_NAME ": %s",
                         opened->cause.message);
    *writer = TAKE(opened);
    return 0;
}

void recording_writer_close(struct recording_writer *writer) {
    if (!writer)
        return;
    if (writer->is_in_transaction || writer->n_marks || writer->n_stored_runs < writer->n_runs)
        end_transaction(writer, true);
    rolling_file_close(&writer->file, writer->recording, NULL);
    recording_close(writer->recording);
    forget_stored(writer);
    ARRAY_FOREACH (run, writer->runs, writer->n_runs)
        json_decref(run->description);
    free(writer->runs);
    free_mark(&writer->config_mark);
    free(writer->file.moved_because);
    closep(&writer->file.folder_fd);
    free(writer);
}
