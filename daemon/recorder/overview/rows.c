#include "recorder/overview/rows.h"

#include <sys/param.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "expose/expose.h"

enum {
    MAX_PARTS_WITH_IDLE = 64,
    /* For the rows and charts without their cells: about 400,000 rows. */
    MAX_ROW_BYTES = 96 << 20,
    /* Estimates of what the allocator, the maps and jansson add. */
    ROW_OVERHEAD_BYTES = 80,
    HEAD_BYTES_PER_BYTE = 16,
};

static size_t row_bytes(const char *key) {
    return sizeof(struct overview_row) + ROW_OVERHEAD_BYTES + (key ? strlen(key) : 0);
}

static bool take_room(struct overview *overview, size_t bytes) {
    bool fits = bytes <= MAX_ROW_BYTES - overview->n_row_bytes;
    overview->n_row_bytes += fits ? bytes : 0;
    overview->lacks_rows |= !fits;
    return fits;
}

bool overview_is_crowded(const struct overview *overview) {
    return overview->n_row_bytes > MAX_ROW_BYTES / 2;
}

static void clear_row(struct overview *overview, struct overview_row *row) {
    overview->n_cells -= row->cells ? overview->grid.n_points : 0;
    free(TAKE(row->cells));
    row->whole = (struct overview_cell){0};
}

static void free_row(struct overview *overview, struct overview_row *row) {
    clear_row(overview, row);
    overview->n_row_bytes -= row_bytes(row->key);
    free(row->key);
    free(row);
}

void overview_deinit(struct overview *overview) {
    ARRAY_FOREACH (chart, overview->charts, overview->n_charts) {
        ARRAY_FOREACH (row, (*chart)->rows, (*chart)->n_rows)
            free_row(overview, *row);
        for (size_t kind = 0; kind < ROW_KINDS; kind++)
            idmap_deinit(&(*chart)->rows_by_id[kind], NULL);
        json_decref((*chart)->head);
        free((*chart)->rows);
        free(*chart);
    }
    idmap_deinit(&overview->charts_by_id, NULL);
    overview_description_deinit(&overview->description);
    free(overview->charts);
    free(overview->points);
}

static uint64_t point_at(uint64_t time_ns, uint64_t step_ns) {
    return (MAX(time_ns, 1) - 1) / step_ns;
}

struct overview_grid overview_grid_of(struct time_range range, uint64_t step_ns) {
    uint64_t first = point_at(range.from_ns, step_ns);
    return (struct overview_grid){step_ns, first,
                                  MIN(point_at(range.to_ns, step_ns) - first + 1, SIZE_MAX)};
}

void overview_set_grid(struct overview *overview, struct overview_grid grid) {
    ARRAY_FOREACH (chart, overview->charts, overview->n_charts)
        ARRAY_FOREACH (row, (*chart)->rows, (*chart)->n_rows)
            clear_row(overview, *row);
    free(overview->points);
    overview->points = xcalloc(grid.n_points, sizeof(*overview->points));
    overview->grid = grid;
    overview->n_ticks = 0;
    overview->lacks_cells = false;
}

ptrdiff_t overview_add_point(struct overview *overview, const struct overview_point *point) {
    const struct overview_grid *grid = &overview->grid;
    uint64_t index = grid->step_ns == STEP_EACH_TICK
                         ? overview->n_ticks++
                         : point_at(point->end_ns, grid->step_ns) - grid->first_point;
    if (index >= grid->n_points)
        return -1;
    struct overview_point *sum = &overview->points[index];
    sum->start_ns = sum->duration_ns > 0 ? MIN(sum->start_ns, point->start_ns) : point->start_ns;
    sum->end_ns = MAX(sum->end_ns, point->end_ns);
    sum->duration_ns += point->duration_ns;
    return (ptrdiff_t)index;
}

static enum snapshot_type type_named(const char *name) {
    enum snapshot_type type = 0;
    while (type < SNAPSHOT_TYPES &&
           !text_equal(name, expose_type_name(&(struct snapshot_family){.type = type})))
        type++;
    return type;
}

struct overview_chart *overview_add_chart(struct overview *overview, uint64_t id, const char *head,
                                          size_t head_length) {
    if (overview->is_closed ||
        !take_room(overview, sizeof(struct overview_chart) +
                                 MIN(head_length, MAX_ROW_BYTES) * HEAD_BYTES_PER_BYTE))
        return NULL;
    json_auto_t *object = json_loadb(head, head_length, 0, NULL);
    const char *name, *section, *type;
    if (json_unpack(object, "{ss ss ss}", "name", &name, "section", &section, "type", &type) < 0 ||
        type_named(type) == SNAPSHOT_TYPES)
        return NULL;

    const struct strlist *sections = overview->sections;
    struct overview_chart *chart = xcalloc(1, sizeof(*chart));
    *chart = (struct overview_chart){
        .id = id,
        .head = json_incref(object),
        .type = type_named(type),
        .is_wanted = !sections || sections->count == 0 || strlist_has(sections, section),
        .are_cpus_wanted = !overview->cpus_of || text_equal(overview->cpus_of, name),
    };
    *ARRAY_APPEND(overview->charts, overview->n_charts) = chart;
    idmap_put(&overview->charts_by_id, id, chart);
    chart->total = overview_row_of(overview, chart, ROW_TOTAL, 0, NULL);
    chart->is_wanted = chart->total != NULL;
    return chart;
}

struct overview_row *overview_row_of(struct overview *overview, struct overview_chart *chart,
                                     enum row_kind kind, uint64_t id, const char *key) {
    struct overview_row *row = idmap_get(&chart->rows_by_id[kind], id);
    chart->has_parts |= kind == ROW_PART;
    chart->has_cpus |= kind == ROW_CPU;
    if (row || overview->is_closed || !chart->is_wanted ||
        (kind == ROW_CPU && !chart->are_cpus_wanted) || !take_room(overview, row_bytes(key)))
        return row;
    row = xcalloc(1, sizeof(*row));
    *row = (struct overview_row){.kind = kind, .id = id, .key = key ? xstrdup(key) : NULL};
    idmap_put(&chart->rows_by_id[kind], id, row);
    *ARRAY_APPEND(chart->rows, chart->n_rows) = row;
    return row;
}

static void merge_cell(struct overview_cell *sum, const struct overview_cell *cell) {
    if (sum->measured_ns == 0) {
        *sum = *cell;
    } else if (cell->measured_ns > 0) {
        sum->sum += cell->sum;
        sum->measured_ns += cell->measured_ns;
        sum->alone_ns += cell->alone_ns;
        sum->min = MIN(sum->min, cell->min);
        sum->max = MAX(sum->max, cell->max);
    }
}

void overview_add_cell(struct overview *overview, struct overview_row *row, size_t point,
                       const struct overview_cell *cell) {
    size_t n_points = overview->grid.n_points;
    if (!row->cells && row->whole.measured_ns == 0) {
        bool fits = overview->n_cells + n_points <= overview->max_cells;
        row->cells = fits ? xcalloc(n_points, sizeof(*row->cells)) : NULL;
        overview->n_cells += fits ? n_points : 0;
        overview->lacks_cells |= !fits;
    }
    merge_cell(row->cells ? &row->cells[point] : &row->whole, cell);
}

struct overview_cell overview_row_whole(const struct overview *overview,
                                        const struct overview_row *row) {
    struct overview_cell whole = row->whole;
    ARRAY_FOREACH (cell, row->cells, overview->grid.n_points)
        merge_cell(&whole, cell);
    return whole;
}

bool overview_keeps_part(const struct overview_chart *chart, const struct overview_cell *whole) {
    return whole->measured_ns > 0 &&
           (!overview_cell_is_idle(whole) || chart->type == SNAPSHOT_GAUGE ||
            chart->rows_by_id[ROW_PART].count <= MAX_PARTS_WITH_IDLE);
}

void overview_drop_parts(struct overview *overview, struct overview_chart *chart) {
    size_t n_kept = 0;
    ARRAY_FOREACH (row, chart->rows, chart->n_rows) {
        if ((*row)->kind != ROW_PART || (*row)->is_chosen) {
            chart->rows[n_kept++] = *row;
        } else {
            idmap_remove(&chart->rows_by_id[ROW_PART], (*row)->id);
            free_row(overview, *row);
        }
    }
    chart->n_rows = n_kept;
}
