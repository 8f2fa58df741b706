#include "recorder/file/export.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "recorder/file/internal.h"

enum {
    MAX_TRIMMED_BYTES = 256 << 20
};

struct chosen_block {
    struct recording_block block;
    size_t size;
    struct buffer trimmed; /* the new frame of a block at an edge */
    bool is_chosen;
};

struct export {
    struct recording *source;
    const struct recording_export *request;
    struct database *database;
    struct chosen_block *blocks; /* as the source's index */
    size_t n_blocks, n_chosen;
    uint64_t raw_bytes, trimmed_bytes;
};

static void export_deinit(struct export *export) {
    database_close(export->database);
    ARRAY_FOREACH (chosen, export->blocks, export->n_blocks)
        buffer_deinit(&chosen->trimmed);
    free(export->blocks);
}

static struct time_range clip(struct time_range range, struct time_range limit) {
    return (struct time_range){MAX(range.from_ns, limit.from_ns), MIN(range.to_ns, limit.to_ns)};
}

/* Returns whether anything of it is left. A damaged block is copied as it is, to show as such. */
static bool trim_block(struct export *export, struct chosen_block *chosen) {
    struct recording *source = export->source;
    struct time_range range = export->request->range;
    struct recording_block block = chosen->block;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    if (!export->request->trim ||
        (block.range.from_ns >= range.from_ns && block.range.to_ns <= range.to_ns) ||
        !recording_read(source, &block, &bytes))
        return true;
    if (!export->request->trim(source, &block, &bytes, range))
        return block_index_find(&source->index, chosen->block.id)->is_reported;
    if (bytes.length <= RECORDING_MAX_BLOCK_BYTES &&
        compression_pack(&source->compression, &bytes, &source->frame)) {
        buffer_add(&chosen->trimmed, source->frame.data, source->frame.length);
        export->trimmed_bytes += chosen->trimmed.length;
        chosen->block = block;
        chosen->size = bytes.length;
    }
    return true;
}

/* From the newest to the oldest, so that a block is known to be a base before its turn. */
static int choose_blocks(struct export *export, struct error *error) {
    const struct block_index *index = &export->source->index;
    export->n_blocks = index->count;
    export->blocks = xcalloc(index->count, sizeof(*export->blocks));
    for (size_t i = index->count; i-- > 0;) {
        struct chosen_block *chosen = &export->blocks[i];
        chosen->block = index->items[i].block;
        chosen->size = index->items[i].size;
        chosen->is_chosen = chosen->is_chosen ||
                            (!index->items[i].is_removed &&
                             time_ranges_overlap(chosen->block.range, export->request->range) &&
                             trim_block(export, chosen));
        if (export->trimmed_bytes > MAX_TRIMMED_BYTES)
            return error_set(error, -EFBIG, "the blocks at the ends of that range are too large");
        if (!chosen->is_chosen)
            continue;
        export->n_chosen++;
        export->raw_bytes += chosen->size;
        const struct indexed_block *base = block_index_find(index, chosen->block.base);
        if (base)
            export->blocks[base - index->items].is_chosen = true;
    }
    return 0;
}

/* The last mark with a config before the range's part of this run. */
static const struct recording_mark *config_in_force(const struct recording *source,
                                                    const struct recording_run *run) {
    const struct recording_mark *found = NULL;
    ARRAY_FOREACH (mark, source->marks, source->n_marks) {
        bool is_own = mark->run == run->id;
        if (is_own && strcmp(mark->kind, "start") == 0 && mark->time_ns >= run->range.from_ns)
            return mark;
        if ((mark->run < run->id || (is_own && mark->time_ns <= run->range.from_ns)) &&
            rows_mark_has_config(mark->kind) && (!found || mark->id > found->id))
            found = mark;
    }
    return found;
}

static int put_runs_and_marks(struct export *export, struct error *error) {
    enum {
        MAX_RUNS_WITH_A_SEARCH = 1000
    };
    struct time_range range = export->request->range;
    const struct recording_mark *marks;
    const struct recording_run *runs;
    size_t n_marks = recording_marks(export->source, range, &marks);
    size_t n_runs = recording_runs(export->source, &runs), n_put = 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < n_runs; i++) {
        if (!time_ranges_overlap(runs[i].range, range))
            continue;
        struct recording_run run = {runs[i].id, clip(runs[i].range, range), runs[i].description};
        const struct recording_mark *config =
            n_put++ < MAX_RUNS_WITH_A_SEARCH ? config_in_force(export->source, &run) : NULL;
        result = tables_put_run(export->database, &run, error);
        if (result == 0 && config && !time_range_contains(range, config->time_ns))
            result = tables_put_mark(export->database, config->id, config, 0, error);
    }
    for (size_t i = 0; result == 0 && i < n_marks; i++)
        result = tables_put_mark(export->database, marks[i].id, &marks[i], 0, error);
    if (result == 0 && n_put + n_marks + export->n_chosen == 0)
        return error_set(error, -ENODATA, "the recording holds nothing of that time");
    return result;
}

static int put_property(struct export *export, struct error *error) {
    json_t *missing = json_array();
    ARRAY_FOREACH (damage, export->source->damage, export->source->n_damage)
        if (damage->range.to_ns == TIME_RANGE_ALL.to_ns)
            json_array_append_new(
                missing, json_pack("{s:s, s:s}", "what", damage->what, "cause", damage->cause));
    json_auto_t *value = json_pack(
        "{s:O, s:o}", "description",
        export->request->description ?: recording_description(export->source), "missing", missing);
    return tables_put_property(export->database, PROPERTY_EXPORT, value, error);
}

static int refuse_size(const struct export *export, struct error *error) {
    return error_set(error, -EFBIG, "that range takes more than %" PRIu64 " bytes",
                     export->request->max_bytes);
}

/* All of the index comes before any contents, so a cut file can say what it lacks. */
static int put_blocks(struct export *export, struct error *error) {
    int result = 0;
    ARRAY_FOREACH (chosen, export->blocks, export->n_blocks)
        if (result == 0 && chosen->is_chosen)
            result = tables_put_block(export->database, &chosen->block, 0, chosen->size, error);
    uint64_t bytes = 0, max_bytes = export->request->max_bytes ?: UINT64_MAX;
    ARRAY_FOREACH (chosen, export->blocks, export->n_blocks) {
        bool is_trimmed = chosen->trimmed.length > 0;
        if (result < 0 || !chosen->is_chosen ||
            !(is_trimmed || contents_read_frame(export->source, &chosen->block)))
            continue;
        const struct buffer *frame = is_trimmed ? &chosen->trimmed : &export->source->frame;
        bytes += frame->length;
        result = bytes > max_bytes
                     ? refuse_size(export, error)
                     : tables_put_contents(export->database, chosen->block.id, frame, error);
    }
    return result;
}

/* SQLite puts the inner pages of a table behind their leaves, where a cut would take them. So a
 * page is made large enough that the table's root, which comes first, can list all leaves. */
static int set_page_size(struct export *export, struct error *error) {
    enum {
        BYTES_FOR_A_LEAF = 12
    };
    uint64_t page_bytes = 4096;
    while (page_bytes < 65536 && MIN(export->n_chosen, 2 * export->raw_bytes / page_bytes) >
                                     page_bytes / BYTES_FOR_A_LEAF)
        page_bytes *= 2;
    AUTO_FREE char *statement = xasprintf("PRAGMA page_size = %" PRIu64, page_bytes);
    return database_execute(export->database, statement, error);
}

int recording_export_to_fd(struct recording *recording, const struct recording_export *request,
                           int fd, struct error *error) {
    CLEANUP(export_deinit) struct export export = {recording, request};
    if (ftruncate(fd, 0) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    int result = choose_blocks(&export, error)
                     ?: database_open(DATABASE_WRITE_FILE, fd, NULL, &export.database, error)
                     ?: set_page_size(&export, error)
                     ?: database_execute(export.database, "PRAGMA journal_mode = OFF", error)
                     ?: database_execute(export.database, "PRAGMA synchronous = OFF", error)
                     ?: database_execute(export.database, "PRAGMA cache_size = -256", error)
                     ?: database_execute(export.database, "BEGIN", error)
                     ?: tables_create(export.database, error)
                     ?: put_runs_and_marks(&export, error)
                     ?: put_property(&export, error)
                     ?: put_blocks(&export, error)
                     ?: database_execute(export.database, "COMMIT", error);
    struct stat status;
    if (result == 0 && request->max_bytes && fstat(fd, &status) == 0 &&
        (uint64_t)status.st_size > request->max_bytes)
        return refuse_size(&export, error);
    return result;
}

int recording_export_to_name(struct recording *recording, const struct recording_export *request,
                             int folder_fd, const char *name, struct error *error) {
    struct stat status;
    if (fstatat(folder_fd, name, &status, 0) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "it exists, and is not a regular file");
    AUTO_FREE char *part = xasprintf(".%.200s.part", name);
    unlinkat(folder_fd, part, 0);
    AUTO_CLOSE int fd = openat(folder_fd, part, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    fchmod(fd, 0640);
    int result = recording_export_to_fd(recording, request, fd, error);
    if (result == 0 && (fsync(fd) < 0 || renameat(folder_fd, part, folder_fd, name) < 0))
        result = error_set(error, -errno, "%s", strerror(errno));
    if (result < 0) {
        unlinkat(folder_fd, part, 0);
        return result;
    }
    AUTO_CLOSE int synced_fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (synced_fd >= 0)
        fsync(synced_fd);
    return 0;
}
