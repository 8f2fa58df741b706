#include "recorder/overview/parts.h"

#include "common/cleanup.h"

/* Several times as many as a query can ask for. */
#define PARTS_KEPT_IF_CROWDED 20000

struct ranked_row {
    struct overview_row *row;
    double sum, peak;
    bool is_eligible;
};

static int compare_rows(const struct ranked_row *a, const struct ranked_row *b, double a_score,
                        double b_score) {
    if (a->row->kind != b->row->kind)
        return a->row->kind < b->row->kind ? -1 : 1;
    if (a_score != b_score)
        return a_score > b_score ? -1 : 1;
    return a->row->kind == ROW_PART ? strverscmp(a->row->key, b->row->key)
                                    : array_compare_numbers(&a->row->id, &b->row->id);
}

static int compare_sums(const void *a, const void *b) {
    const struct ranked_row *x = a, *y = b;
    return compare_rows(x, y, x->sum, y->sum);
}

static int compare_peaks(const void *a, const void *b) {
    const struct ranked_row *x = a, *y = b;
    return compare_rows(x, y, x->peak, y->peak);
}

static size_t choose(const struct ranked_row *part) {
    if (!part->is_eligible || part->row->is_chosen)
        return 0;
    part->row->is_chosen = true;
    return 1;
}

static void choose_parts_of(struct overview *overview, struct overview_chart *chart,
                            size_t n_parts) {
    size_t count = chart->n_rows;
    AUTO_FREE struct ranked_row *by_sum = xcalloc(count, sizeof(*by_sum));
    AUTO_FREE struct ranked_row *by_peak = xcalloc(count, sizeof(*by_peak));
    for (size_t i = 0; i < count; i++) {
        struct overview_row *row = chart->rows[i];
        struct overview_cell whole =
            row->kind == ROW_PART ? overview_row_whole(overview, row) : (struct overview_cell){0};
        row->is_chosen = false;
        by_sum[i] = by_peak[i] =
            (struct ranked_row){row, fabs(whole.sum), fmaxf(fabsf(whole.min), fabsf(whole.max)),
                                overview_keeps_part(chart, &whole)};
    }
    qsort(by_sum, count, sizeof(*by_sum), compare_sums);
    qsort(by_peak, count, sizeof(*by_peak), compare_peaks);

    for (size_t i = 0, n_chosen = 0; i < count; i++) {
        chart->rows[i] = by_sum[i].row;
        n_chosen += n_chosen < n_parts ? choose(&by_sum[i]) : 0;
        n_chosen += n_chosen < n_parts ? choose(&by_peak[i]) : 0;
    }
    overview_drop_parts(overview, chart);
}

void overview_choose_parts(struct overview *overview, size_t n_parts) {
    ARRAY_FOREACH (chart, overview->charts, overview->n_charts)
        choose_parts_of(overview, *chart, n_parts);
}

void overview_make_room(struct overview *overview) {
    ARRAY_FOREACH (chart, overview->charts,
                   overview_is_crowded(overview) ? overview->n_charts : 0) {
        if ((*chart)->rows_by_id[ROW_PART].count <= (size_t)2 * PARTS_KEPT_IF_CROWDED)
            continue;
        choose_parts_of(overview, *chart, PARTS_KEPT_IF_CROWDED);
        /* A forgotten part may come back, and then lacks its earlier cells. */
        overview->lacks_cells = true;
    }
}
