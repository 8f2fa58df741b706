/* The rows of all charts over some time, added up from ticks or from the points of a finer level.
 *
 * The time is divided into points, and a row has a cell for each. A tick belongs to the point in
 * which it ends. Memory is bounded: rows that find no room keep one cell for the whole time. */
#pragma once

#include "common/idmap.h"
#include "common/time-range.h"
#include "ipc/chart-rules.h"
#include "recorder/overview/description.h"

/* Steps of a grid. */
#define STEP_EACH_TICK UINT64_C(0)
#define STEP_WHOLE_RANGE UINT64_MAX

/* These numbers are stored in recordings. */
enum row_kind {
    ROW_TOTAL = 0,
    ROW_PART = 1,
    ROW_CPU = 2,
    ROW_BUCKET = 3,
    ROW_BUCKETS_MEASURED = 4, /* a bucket's row has cells only for hits; this says where it is 0 */
    ROW_KINDS
};

struct overview_cell {
    double sum;           /* of each tick's value times its nanoseconds; of a bucket, of its hits */
    uint64_t measured_ns; /* 0 if the cell is empty */
    uint64_t alone_ns;    /* the share of that in which the chart's total was not measured */
    float min, max;
};

struct overview_row {
    enum row_kind kind;
    uint64_t id; /* a part's id, or the number of a CPU or a bucket */
    char *key;   /* of a part's labels */
    struct overview_cell *cells;
    struct overview_cell whole; /* in place of `cells`, if they found no room */
    struct chart_sum tick_sum;  /* for the tick that is being added */
    bool is_chosen;
};

struct overview_chart {
    uint64_t id;
    json_t *head; /* see expose_history_chart_head() */
    enum snapshot_type type;
    int32_t bucket_exponent;
    uint32_t n_series;
    bool has_ticks; /* it existed at a tick that was added */
    bool has_parts, has_cpus;
    bool is_wanted, are_cpus_wanted;
    struct overview_row *total;
    struct overview_row **rows; /* with the total */
    size_t n_rows;
    struct idmap rows_by_id[ROW_KINDS];
};

struct overview_point {
    uint64_t start_ns, end_ns; /* of its first and of its last tick */
    uint64_t duration_ns;      /* of its ticks together; 0 if it has none */
};

/* Point N has the ticks that end after N * `step_ns`, up to and including (N + 1) * `step_ns`. */
struct overview_grid {
    uint64_t step_ns;
    uint64_t first_point;
    size_t n_points; /* with STEP_EACH_TICK, the most that there is room for */
};

struct overview {
    /* The caller sets these, and zeroes the rest. */
    size_t max_cells;
    const struct strlist *sections; /* as in struct overview_query */
    const char *cpus_of;
    bool is_closed; /* to new rows */

    struct overview_grid grid;
    struct overview_point *points;
    size_t n_ticks; /* with STEP_EACH_TICK; above the grid's points if they are too few */
    struct overview_description description;
    struct overview_chart **charts;
    size_t n_charts;
    struct idmap charts_by_id;
    size_t n_cells, n_row_bytes;
    bool lacks_cells; /* some row has only `whole` */
    bool lacks_rows;
};

void overview_deinit(struct overview *overview);
struct overview_grid overview_grid_of(struct time_range range, uint64_t step_ns);
/* Empties all cells, and keeps the charts and their rows. */
void overview_set_grid(struct overview *overview, struct overview_grid grid);

/* Adds the time of a tick, or of a finer point. Returns its index, or -1 if the grid lacks it. */
ptrdiff_t overview_add_point(struct overview *overview, const struct overview_point *point);
/* Returns NULL if the head is not a chart's, or if there is no room. */
struct overview_chart *overview_add_chart(struct overview *overview, uint64_t id, const char *head,
                                          size_t head_length);
/* Finds or adds a row. Returns NULL if it is not wanted, or if there is no room. */
struct overview_row *overview_row_of(struct overview *overview, struct overview_chart *chart,
                                     enum row_kind kind, uint64_t id, const char *key);
void overview_add_cell(struct overview *overview, struct overview_row *row, size_t point,
                       const struct overview_cell *cell);

/* One cell for all of a row's time. */
struct overview_cell overview_row_whole(const struct overview *overview,
                                        const struct overview_row *row);
/* Whether a part is stored and served. In a family of many parts, one without hits is not. */
bool overview_keeps_part(const struct overview_chart *chart, const struct overview_cell *whole);
/* Frees the parts without `is_chosen`. */
void overview_drop_parts(struct overview *overview, struct overview_chart *chart);
/* Whether the rows have taken half of their room. */
bool overview_is_crowded(const struct overview *overview);

static inline bool overview_cell_is_idle(const struct overview_cell *cell) {
    return cell->min == 0 && cell->max == 0;
}
