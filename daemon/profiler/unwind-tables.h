/* The unwind tables of the files that the collector has announced, within a budget. Files with the
 * same rules share one table, as the copies of a library in many containers do. They are compared
 * by those rules, since any program can claim another's build id. A zeroed struct is empty. */
#pragma once

#include "profiler/reader-child.h"
#include "profiler/symbolizer.h"
#include "unwind/unwinder.h"

/* A table that a child is still reading. */
struct pending_unwind_table {
    struct reader_child child;
    uint64_t file;
    char *path;
};

/* The reading of one file's table. It does not point into the collector's packet, which is erased
 * in a child. */
struct unwind_table_reading {
    struct reader_step step;
    uint64_t file;
    char *path;
    int fd, folder_fd, debug_folder_fd;
};

struct cached_unwind_rule {
    struct record_frame frame;
    const struct unwind_rule *rule; /* NULL in a free slot */
};

struct unwind_tables {
    struct idmap by_file;
    struct shared_unwind_table *first;
    struct pending_unwind_table pending[4]; /* the oldest first */
    size_t n_pending;
    size_t bytes;
    /* Most frames of a stack are return addresses that the last stacks had too. */
    struct cached_unwind_rule recent[512];
    bool has_tried_libdw, has_libdw;
    bool has_warned_of_limit;
};

void unwind_tables_deinit(struct unwind_tables *tables);
/* Forgets any file with that id. Returns whether the new one has a table to read. If so, pass
 * `reading` to unwind_tables_read(). In between, another reader's child may take on its step. */
bool unwind_tables_prepare(struct unwind_tables *tables, const struct record_file *record,
                           const int fds[PROFILING_MAX_FDS], struct unwind_table_reading *reading);
/* Reads the table in a child process. It waits only briefly, so that a large or hostile file does
 * not hold up the samples of others. Meanwhile, or if the child fails, stacks are cut in the file.
 * Only its table can tell which of its functions keep a frame pointer. */
void unwind_tables_read(struct unwind_tables *tables, struct unwind_table_reading *reading);
/* Adds the tables that took longer, and are now ready. */
void unwind_tables_collect(struct unwind_tables *tables);
void unwind_tables_remove_file(struct unwind_tables *tables, uint64_t id);
/* The symbolizer has the perf maps. */
void unwind_tables_unwind(struct unwind_tables *tables, const struct symbolizer *symbolizer,
                          const struct record_user_stack *record, struct unwound_stack *stack);
