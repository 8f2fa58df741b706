#include "profiler/unwind-tables.h"

#include <fcntl.h>

#include "common/cleanup.h"
#include "common/log.h"
#include "common/text.h"
#include "unwind/table-builder.h"

/* Samples wait in their queue for this long, which is enough for several million rows. */
#define BRIEF_CPU_NS NS_PER_SECOND

enum {
    MAX_READER_SECONDS = 60,
    MAX_BYTES = 128 << 20,
};

struct shared_unwind_table {
    struct unwind_table table;
    unsigned n_references;
    struct shared_unwind_table *next;
};

static void remove_table(struct unwind_tables *tables, struct shared_unwind_table *shared) {
    struct shared_unwind_table **link = &tables->first;
    while (*link != shared)
        link = &(*link)->next;
    *link = shared->next;
    tables->bytes -= unwind_table_bytes(&shared->table);
    unwind_table_deinit(&shared->table);
    free(shared);
}

static void remove_pending(struct unwind_tables *tables, size_t index) {
    struct pending_unwind_table *pending = &tables->pending[index];
    free(pending->path);
    memmove(pending, pending + 1, (--tables->n_pending - index) * sizeof(*pending));
}

void unwind_tables_deinit(struct unwind_tables *tables) {
    while (tables->n_pending > 0)
        unwind_tables_remove_file(tables, tables->pending[0].file);
    idmap_deinit(&tables->by_file, NULL);
    while (tables->first)
        remove_table(tables, tables->first);
}

void unwind_tables_remove_file(struct unwind_tables *tables, uint64_t id) {
    for (size_t i = tables->n_pending; i-- > 0;)
        if (tables->pending[i].file == id) {
            reader_child_cancel(&tables->pending[i].child);
            remove_pending(tables, i);
        }
    struct shared_unwind_table *shared = idmap_remove(&tables->by_file, id);
    if (shared)
        memset(tables->recent, 0, sizeof(tables->recent));
    if (shared && --shared->n_references == 0)
        remove_table(tables, shared);
}

static bool load_libdw(struct unwind_tables *tables) {
    struct error error;
    if (!tables->has_tried_libdw) {
        tables->has_tried_libdw = true;
        tables->has_libdw = unwind_table_builder_load(&error) >= 0;
        if (!tables->has_libdw)
            log_warning("profiles will unwind only by frame pointers: %s", error.message);
    }
    return tables->has_libdw;
}

static bool write_table(const void *context, int result_fd) {
    const struct unwind_table_reading *request = context;
    struct unwind_table table = {0};
    AUTO_CLOSE int host_fd = open(PROFILING_DEBUG_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct elf_debug_search search = {request->path, request->folder_fd, request->debug_folder_fd,
                                      host_fd};
    struct unwind_source source = {request->fd, text_equal(request->path, PROFILING_VDSO_PATH),
                                   &search};
    unwind_table_build(&table, &source);
    return unwind_table_save(&table, result_fd);
}

/* Takes over the table if it is new. Returns NULL if there is no room for it. */
static struct shared_unwind_table *share(struct unwind_tables *tables, struct unwind_table *table) {
    for (struct shared_unwind_table *shared = tables->first; shared; shared = shared->next)
        if (unwind_table_equal(&shared->table, table))
            return shared;
    if (tables->bytes + unwind_table_bytes(table) > MAX_BYTES) {
        if (!tables->has_warned_of_limit)
            log_warning("the unwind tables of running programs take over %d MiB, so some stacks "
                        "are truncated",
                        MAX_BYTES >> 20);
        tables->has_warned_of_limit = true;
        return NULL;
    }
    struct shared_unwind_table *shared = xcalloc(1, sizeof(*shared));
    *shared = (struct shared_unwind_table){*table, .next = tables->first};
    tables->bytes += unwind_table_bytes(table);
    *table = (struct unwind_table){0};
    return tables->first = shared;
}

static void finish_pending(struct unwind_tables *tables, size_t index) {
    struct pending_unwind_table *pending = &tables->pending[index];
    AUTO_CLOSE int result_fd = reader_child_finish(&pending->child);
    CLEANUP(unwind_table_deinit) struct unwind_table table = {0};
    if (result_fd < 0 || !unwind_table_restore(&table, result_fd))
        log_warning("cannot read the unwind table of %s, so stacks are truncated there",
                    pending->path);
    struct shared_unwind_table *shared = table.rows.length > 0 ? share(tables, &table) : NULL;
    if (shared) {
        shared->n_references++;
        idmap_put(&tables->by_file, pending->file, shared);
    }
    remove_pending(tables, index);
}

bool unwind_tables_prepare(struct unwind_tables *tables, const struct record_file *record,
                           const int fds[PROFILING_MAX_FDS], struct unwind_table_reading *reading) {
    unwind_tables_remove_file(tables, record->id);
    if (!load_libdw(tables) || record->kind != RECORD_FILE_ELF || fds[0] < 0)
        return false;
    unwind_tables_collect(tables);
    if (tables->n_pending == ARRAY_SIZE(tables->pending))
        finish_pending(tables, 0);
    *reading = (struct unwind_table_reading){{write_table, reading, MAX_READER_SECONDS},
                                             record->id,
                                             xstrdup(record->path),
                                             fds[0],
                                             fds[1],
                                             fds[2]};
    return true;
}

void unwind_tables_read(struct unwind_tables *tables, struct unwind_table_reading *reading) {
    struct reader_child child = reading->step.child;
    if (child.pid == 0)
        child = reader_child_start(write_table, reading, MAX_READER_SECONDS);
    tables->pending[tables->n_pending++] =
        (struct pending_unwind_table){child, reading->file, text_printable(reading->path)};
    free(TAKE(reading->path));
    if (reader_child_wait_briefly(&child, BRIEF_CPU_NS))
        finish_pending(tables, tables->n_pending - 1);
}

void unwind_tables_collect(struct unwind_tables *tables) {
    for (size_t i = tables->n_pending; i-- > 0;)
        if (reader_child_has_ended(&tables->pending[i].child))
            finish_pending(tables, i);
}

struct rule_sources {
    struct unwind_tables *tables;
    const struct symbolizer *symbolizer;
};

static const struct unwind_rule *find_rule(const void *context, struct record_frame frame,
                                           bool is_jit) {
    const struct rule_sources *sources = context;
    if (is_jit)
        return symbolizer_find_jit_rule(sources->symbolizer, frame);
    struct unwind_tables *tables = sources->tables;
    struct cached_unwind_rule *cached =
        &tables->recent[record_frame_hash(frame) % ARRAY_SIZE(tables->recent)];
    if (cached->rule && record_frames_equal(cached->frame, frame))
        return cached->rule;
    const struct shared_unwind_table *shared = idmap_get(&tables->by_file, frame.file);
    *cached = (struct cached_unwind_rule){
        frame, shared ? unwind_table_find(&shared->table, frame.offset) : NULL};
    return cached->rule;
}

void unwind_tables_unwind(struct unwind_tables *tables, const struct symbolizer *symbolizer,
                          const struct record_user_stack *record, struct unwound_stack *stack) {
    if (tables->has_libdw)
        unwind_stack(record, find_rule, &(struct rule_sources){tables, symbolizer}, stack);
    else
        unwind_by_callchain(record, stack);
}
