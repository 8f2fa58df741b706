#include "cli/report/table.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "profiler/formats/stack-quality.h"
#include "profiler/formats/wait-site.h"

enum {
    MAX_COLUMNS = REPORT_KEYS + 2,
    /* A longer cell is printed whole, and shifts the rest of its line. */
    MAX_COLUMN_WIDTH = 48,
};

/* Cells are separated by tabs, which a table's names never hold. */
static const struct {
    const char *names[3]; /* perf's, and that of `by` */
    const char *heading;
    enum profile_grouping grouping;
} key_table[REPORT_KEYS] = {
    [REPORT_BY_COMM] = {{"comm"}, "comm", PROFILE_BY_DEFAULT},
    [REPORT_BY_PID] = {{"pid", "tgid", "process"}, "pid", PROFILE_BY_PROCESS},
    [REPORT_BY_TID] = {{"tid", "thread"}, "tid", PROFILE_BY_THREAD},
    [REPORT_BY_CGROUP] = {{"cgroup"}, "cgroup", PROFILE_BY_DEFAULT},
    [REPORT_BY_DSO] = {{"dso", "library"}, "library", PROFILE_BY_LIBRARY},
    [REPORT_BY_SYMBOL] = {{"symbol", "sym"}, "symbol", PROFILE_BY_SYMBOL},
    [REPORT_BY_WAIT] = {{"wait"}, "call\twchan\tcaller", PROFILE_BY_WAIT},
};

struct report_row {
    char *cells;
    double self, total, base; /* shares */
    double rank;
    const struct profile_stack *last_stack; /* so that recursion counts once in the total */
};

struct report_table {
    const struct report_keys *keys;
    struct report_row *rows;
    size_t n_rows;
    struct map indexes;
    struct buffer cells;
};

static enum report_key find_key(const char *word) {
    for (enum report_key key = 0; key < REPORT_KEYS; key++)
        ARRAY_FOREACH (name, key_table[key].names, ARRAY_SIZE(key_table[key].names))
            if (text_equal(*name, word))
                return key;
    return REPORT_KEYS;
}

bool report_keys_have(const struct report_keys *keys, enum report_key key) {
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i] == key)
            return true;
    return false;
}

int report_keys_parse(struct report_keys *keys, const char *list, struct error *error) {
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, ",");
        enum report_key key = find_key(word);
        if (text_equal(word, "line") || text_equal(word, "srcline") || text_equal(word, "srcfile"))
            return error_set(error, -EINVAL,
                             "source lines are read from the programs' files, which a recording "
                             "does not hold");
        if (key == REPORT_KEYS)
            return error_set(error, -EINVAL,
                             "\"%.40s\" is none of comm, pid, tid, cgroup, dso, symbol and wait",
                             word);
        if (!report_keys_have(keys, key))
            keys->items[keys->count++] = key;
    }
    return 0;
}

enum profile_grouping report_keys_grouping(const struct report_keys *keys) {
    return keys->count == 1 ? key_table[keys->items[0]].grouping : PROFILE_BY_DEFAULT;
}

static void report_table_deinit(struct report_table *rows) {
    ARRAY_FOREACH (row, rows->rows, rows->n_rows)
        free(row->cells);
    free(rows->rows);
    map_deinit(&rows->indexes);
    buffer_deinit(&rows->cells);
}

static const char *or_dash(const char *text) {
    return *text ? text : "-";
}

/* A library goes by its file's name, so that two builds in different folders can be compared. */
static void add_cell(struct buffer *cells, enum report_key key,
                     const struct symbolized_profile *table, const struct profile_stack *stack,
                     const struct profile_frame *frame) {
    const char *library = profile_name(table, frame->library), *slash = strrchr(library, '/');
    if (key == REPORT_BY_PID || key == REPORT_BY_TID) {
        buffer_printf(cells, "%" PRIu32, key == REPORT_BY_PID ? stack->pid : stack->tid);
    } else if (key == REPORT_BY_DSO) {
        buffer_add_text(cells, slash ? slash + 1 : library);
    } else if (key == REPORT_BY_SYMBOL) {
        buffer_add_text(cells, frame->kernel ? "[k] " : "[.] ");
        buffer_add_text(cells, profile_name(table, frame->function));
    } else if (key == REPORT_BY_WAIT) {
        struct wait_site wait = wait_site_find(table, stack);
        buffer_printf(cells, "%s\t%s\t%s", or_dash(wait.call), or_dash(wait.wchan),
                      or_dash(wait.caller));
    } else {
        uint32_t name = key == REPORT_BY_COMM ? stack->comm : stack->cgroup;
        buffer_add_text(cells, or_dash(profile_name(table, name)));
    }
}

static struct report_row *find_row(struct report_table *rows,
                                   const struct symbolized_profile *table,
                                   const struct profile_stack *stack, size_t depth) {
    const struct profile_frame *frame = &table->frames[table->chains[stack->first_frame + depth]];
    rows->cells.length = 0;
    for (size_t i = 0; i < rows->keys->count; i++) {
        buffer_add_text(&rows->cells, i > 0 ? "\t" : "");
        add_cell(&rows->cells, rows->keys->items[i], table, stack, frame);
    }
    size_t index = rows->n_rows;
    if (!map_get(&rows->indexes, buffer_text(&rows->cells), &index)) {
        map_add(&rows->indexes, buffer_text(&rows->cells), index);
        ARRAY_APPEND(rows->rows, rows->n_rows)->cells = xstrdup(buffer_text(&rows->cells));
    }
    return &rows->rows[index];
}

/* Off-CPU time belongs to the function that called the scheduler. */
static struct report_row *find_own_row(struct report_table *rows,
                                       const struct symbolized_profile *table,
                                       const struct profile_stack *stack) {
    return find_row(rows, table, stack,
                    table->info.is_off_cpu ? wait_site_count_scheduler(table, stack) : 0);
}

static double share_of(const struct symbolized_profile *table, const struct profile_stack *stack) {
    return stack->weight > 0 ? (double)stack->weight / (double)table->weight : 0;
}

static void add_totals(struct report_table *rows, const struct symbolized_profile *table) {
    bool has_frames = report_keys_have(rows->keys, REPORT_BY_DSO) ||
                      report_keys_have(rows->keys, REPORT_BY_SYMBOL);
    ARRAY_FOREACH (stack, table->stacks, table->n_stacks)
        for (size_t depth = 0; depth < (has_frames ? stack->n_frames : 1); depth++) {
            struct report_row *row = find_row(rows, table, stack, depth);
            row->total += row->last_stack != stack ? share_of(table, stack) : 0;
            row->last_stack = stack;
        }
}

static int compare_rows(const void *first, const void *second) {
    const struct report_row *a = first, *b = second;
    int order = (a->rank < b->rank) - (a->rank > b->rank);
    order = order ?: (a->total < b->total) - (a->total > b->total);
    return order ?: strcmp(a->cells, b->cells);
}

static void measure_cells(const char *cells, size_t widths[MAX_COLUMNS]) {
    for (size_t length; cells[length = strcspn(cells, "\t")]; cells += length + 1, widths++)
        *widths = MAX(*widths, MIN(length, MAX_COLUMN_WIDTH));
}

static void print_cells(const char *cells, const size_t widths[MAX_COLUMNS], struct buffer *out) {
    for (size_t length; cells[length = strcspn(cells, "\t")]; cells += length + 1)
        buffer_printf(out, "%-*.*s  ", (int)*widths++, (int)length, cells);
    buffer_printf(out, "%s\n", cells);
}

static void print_description(const char *label, const struct symbolized_profile *table,
                              struct buffer *out) {
    AUTO_FREE char *description = profile_describe(table);
    buffer_printf(out, "# %s%s", label, description);
    stack_quality_describe(table, out);
    buffer_add_char(out, '\n');
}

static void print_rows(struct report_table *rows, bool has_base, size_t count, struct buffer *out) {
    size_t widths[MAX_COLUMNS] = {0};
    rows->cells.length = 0;
    for (size_t i = 0; i < rows->keys->count; i++)
        buffer_printf(&rows->cells, "%s%s", i > 0 ? "\t" : "",
                      key_table[rows->keys->items[i]].heading);
    measure_cells(buffer_text(&rows->cells), widths);
    ARRAY_FOREACH (row, rows->rows, count)
        measure_cells(row->cells, widths);

    buffer_add_text(out, has_base ? "# baseline     delta  " : "#  self    total  ");
    print_cells(buffer_text(&rows->cells), widths, out);
    ARRAY_FOREACH (row, rows->rows, count) {
        if (has_base)
            buffer_printf(out, "%9.2f%%  %+7.2f%%  ", 100 * row->base,
                          100 * (row->self - row->base));
        else
            buffer_printf(out, "%6.2f%%  %6.2f%%  ", 100 * row->self, 100 * row->total);
        print_cells(row->cells, widths, out);
    }
}

void report_table_encode(const struct symbolized_profile *table,
                         const struct symbolized_profile *base, const struct report_keys *keys,
                         size_t limit, struct buffer *out) {
    CLEANUP(report_table_deinit) struct report_table rows = {keys};
    ARRAY_FOREACH (stack, table->stacks, table->n_stacks)
        find_own_row(&rows, table, stack)->self += share_of(table, stack);
    if (base) {
        ARRAY_FOREACH (stack, base->stacks, base->n_stacks)
            find_own_row(&rows, base, stack)->base += share_of(base, stack);
        print_description("baseline: ", base, out);
    } else {
        add_totals(&rows, table);
    }
    print_description(base ? "compared: " : "", table, out);

    ARRAY_FOREACH (row, rows.rows, rows.n_rows)
        row->rank = fabs(row->self - row->base);
    if (rows.n_rows > 1)
        qsort(rows.rows, rows.n_rows, sizeof(*rows.rows), compare_rows);
    print_rows(&rows, base != NULL, limit > 0 ? MIN(limit, rows.n_rows) : rows.n_rows, out);
}
