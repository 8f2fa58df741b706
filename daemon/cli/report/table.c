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

struct row_weights {
    double self, total;
    uint64_t n_samples;
};

enum side {
    COMPARED,
    BASE,
    SIDES
};

struct report_row {
    char *cells;
    struct row_weights sides[SIDES]; /* shares, or amounts a second */
    double rank;
    const struct profile_stack *last_stack; /* so that recursion counts once in the total */
};

struct report_table {
    const struct report_keys *keys;
    bool has_base, has_rates, shows_samples;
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

/* Times become milliseconds. */
static double amount_of_weight(const struct profile_info *info) {
    return text_equal(info->unit, "nanoseconds") ? 1e-6 : info->is_off_cpu ? 1e-3 : 1;
}

static void add_side(struct report_table *rows, const struct report_profile *profile,
                     enum side side) {
    const struct symbolized_profile *table = profile->table;
    bool has_frames = report_keys_have(rows->keys, REPORT_BY_DSO) ||
                      report_keys_have(rows->keys, REPORT_BY_SYMBOL);
    bool has_totals = rows->has_rates || !rows->has_base;
    ARRAY_FOREACH (stack, table->stacks, table->n_stacks) {
        struct row_weights *own = &find_own_row(rows, table, stack)->sides[side];
        own->self += (double)stack->weight;
        own->n_samples += stack->count;
        for (size_t depth = 0; has_totals && depth < (has_frames ? stack->n_frames : 1); depth++) {
            struct report_row *row = find_row(rows, table, stack, depth);
            row->sides[side].total += row->last_stack != stack ? (double)stack->weight : 0;
            row->last_stack = stack;
        }
    }
    double divisor =
        rows->has_rates ? profile->seconds / amount_of_weight(&table->info) : (double)table->weight;
    ARRAY_FOREACH (row, rows->rows, divisor > 0 ? rows->n_rows : 0) {
        row->sides[side].self /= divisor;
        row->sides[side].total /= divisor;
    }
}

static double own_change(const struct report_row *row) {
    return row->sides[COMPARED].self - row->sides[BASE].self;
}

/* Every caller of a function has its change too. Weighing a change by its part of the row puts the
 * function in which it began above callers such as main(), which also have what did not change. */
static double weighed_change(const struct report_row *row) {
    double before = row->sides[BASE].total, after = row->sides[COMPARED].total;
    return before + after > 0 ? (after - before) * (after - before) / (before + after) : 0;
}

static int compare_descending(double a, double b) {
    return (a < b) - (a > b);
}

static int compare_rows(const void *first, const void *second) {
    const struct report_row *a = first, *b = second;
    int order = compare_descending(a->rank, b->rank);
    order = order ?: compare_descending(fabs(own_change(a)), fabs(own_change(b)));
    order = order ?: compare_descending(a->sides[COMPARED].total, b->sides[COMPARED].total);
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

static void print_numbers(const struct report_table *rows, const struct report_row *row,
                          struct buffer *out) {
    const struct row_weights *now = &row->sides[COMPARED], *base = &row->sides[BASE];
    if (rows->has_rates)
        buffer_printf(out, "%12.1f  %12.1f  %+12.1f  %+12.1f  ", base->total, now->total,
                      now->total - base->total, own_change(row));
    else if (rows->has_base)
        buffer_printf(out, "%9.2f%%  %+7.2f%%  ", 100 * base->self, 100 * own_change(row));
    else
        buffer_printf(out, "%6.2f%%  %6.2f%%  ", 100 * now->self, 100 * now->total);
    if (rows->shows_samples)
        buffer_printf(out, "%9" PRIu64 "  ", now->n_samples);
}

static void print_rows(struct report_table *rows, size_t count, struct buffer *out) {
    size_t widths[MAX_COLUMNS] = {0};
    rows->cells.length = 0;
    for (size_t i = 0; i < rows->keys->count; i++)
        buffer_printf(&rows->cells, "%s%s", i > 0 ? "\t" : "",
                      key_table[rows->keys->items[i]].heading);
    measure_cells(buffer_text(&rows->cells), widths);
    ARRAY_FOREACH (row, rows->rows, count)
        measure_cells(row->cells, widths);

    buffer_add_text(out, rows->has_rates
                             ? "#   baseline      compared        change    own change  "
                         : rows->has_base ? "# baseline     delta  "
                                          : "#  self    total  ");
    buffer_add_text(out, rows->shows_samples ? "  samples  " : "");
    print_cells(buffer_text(&rows->cells), widths, out);
    ARRAY_FOREACH (row, rows->rows, count) {
        print_numbers(rows, row, out);
        print_cells(row->cells, widths, out);
    }
}

void report_table_encode(const struct report_profile *profile, const struct report_profile *base,
                         const struct report_layout *layout, struct buffer *out) {
    const struct profile_info *info = &profile->table->info;
    CLEANUP(report_table_deinit)
    struct report_table rows = {layout->keys, base != NULL, base && !layout->compares_shares,
                                layout->shows_samples};
    add_side(&rows, profile, COMPARED);
    if (base) {
        add_side(&rows, base, BASE);
        print_description("baseline: ", base->table, out);
    }
    print_description(base ? "compared: " : "", profile->table, out);
    if (rows.has_rates)
        buffer_printf(out, "# %s a second, with callees\n",
                      info->is_off_cpu             ? "milliseconds blocked"
                      : amount_of_weight(info) < 1 ? "milliseconds of CPU time"
                                                   : "events");

    ARRAY_FOREACH (row, rows.rows, rows.n_rows)
        row->rank = rows.has_rates ? weighed_change(row) : fabs(own_change(row));
    if (rows.n_rows > 1)
        qsort(rows.rows, rows.n_rows, sizeof(*rows.rows), compare_rows);
    print_rows(&rows, MIN(layout->limit ?: SIZE_MAX, rows.n_rows), out);
}
