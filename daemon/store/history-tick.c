/* Adds one tick to the history. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "store/internal.h"

/* A part's score is its highest value, multiplied by SCORE_DECAY at each tick. Another part takes
 * its row only by exceeding the score times SCORE_MARGIN. So a burst gets a row at once, and parts
 * with similar values do not keep swapping. */
#define SCORE_DECAY 0.95
#define SCORE_MARGIN 1.25

static void put(const struct history_writer *writer, const struct history_rows *rows, size_t row,
                double value) {
    float *cells = history_row(writer->history, &writer->shape, rows, row);
    cells[writer->history->n_ticks % rows->length] = (float)value;
}

static double result(const struct chart_writer *chart, const struct chart_sum *sum) {
    return chart_sum_result(sum, chart->published.type);
}

static double sum_series(const struct chart_writer *chart, struct chart_sum *parts,
                         struct chart_sum *cpus) {
    const struct store_family *family = chart->family;
    bool is_gauge = chart->published.type == SNAPSHOT_GAUGE;
    struct chart_sum total = {0};
    for (size_t i = 0; i < family->n_series; i++) {
        const struct store_series *series = family->series[i];
        const struct chart_slot *slot = &chart->slots[i];
        double value = is_gauge ? series->published.value : series->published.rate;
        /* Skip a series that was never measured or has stopped, instead of making a gap. */
        if (isnan(value) && (is_gauge || !series->served || !series->declared))
            continue;
        chart_sum_add(&total, value);
        if (slot->part != SNAPSHOT_NONE)
            chart_sum_add(&parts[slot->part], value);
        if (slot->cpu != SNAPSHOT_NONE)
            chart_sum_add(&cpus[slot->cpu - chart->published.first_cpu], value);
    }
    return result(chart, &total);
}

static size_t find_row(const struct history_part *owners, uint64_t id) {
    size_t row = 0;
    while (row < HISTORY_PARTS && owners[row].id != id)
        row++;
    return row;
}

static size_t find_lowest_score(const struct history_part *owners) {
    size_t lowest = find_row(owners, 0);
    if (lowest < HISTORY_PARTS)
        return lowest;
    lowest = 0;
    for (size_t row = 1; row < HISTORY_PARTS; row++)
        if (owners[row].score < owners[lowest].score)
            lowest = row;
    return lowest;
}

/* Remembers whose the row's cells have been until this tick. If there are too many former parts,
 * the one with the lowest peak is forgotten, so that spikes stay. */
static void retire_part(const struct history_writer *writer, const struct history_rows *rows,
                        struct history_part *owners, size_t row) {
    const float *cells = history_row(writer->history, &writer->shape, rows, row);
    uint64_t now = writer->history->n_ticks, oldest = now - MIN(now, rows->length - 1);
    double peak = 0;
    for (uint64_t tick = MAX(owners[row].first_tick, oldest); tick < now; tick++)
        peak = fmax(peak, fabsf(cells[tick % rows->length]));

    struct history_part *lowest = &owners[HISTORY_PARTS];
    ARRAY_FOREACH (former, owners + HISTORY_PARTS, HISTORY_FORMER_PARTS) {
        if (former->end_tick <= oldest)
            former->score = 0;
        if (former->score < lowest->score)
            lowest = former;
    }
    if (peak <= lowest->score)
        return;
    *lowest = owners[row];
    lowest->score = peak;
    lowest->end_tick = now;
}

/* Gives each part a free row, or that of the lowest score if it clearly exceeds that. */
static void assign_part_rows(const struct history_writer *writer, const struct chart_writer *chart,
                             struct history_part *owners, const struct chart_sum *sums) {
    const struct history_rows *rows = &chart->published.views[HISTORY_BY_PART];
    size_t lowest = find_lowest_score(owners);
    for (size_t i = 0; i < chart->n_parts; i++) {
        const struct chart_part *part = &chart->parts[i];
        struct history_part *owner = &owners[lowest];
        double value = result(chart, &sums[i]);
        if (isnan(value) || (owner->id != 0 && fabs(value) <= SCORE_MARGIN * owner->score) ||
            find_row(owners, part->id) < HISTORY_PARTS)
            continue;

        if (owner->id != 0)
            retire_part(writer, rows, owners, lowest);
        const struct label_set labels = label_set_view(chart->family->series[part->series]->key);
        owner->id = chart_part_of(&labels, owner->key, sizeof(owner->key));
        owner->score = fabs(value);
        owner->first_tick = writer->history->n_ticks;
        owner->row = lowest;
        put(writer, rows, lowest, value);
        lowest = find_lowest_score(owners);
    }
}

static void record_parts(const struct history_writer *writer, const struct chart_writer *chart,
                         const struct chart_sum *sums) {
    const struct history_rows *rows = &chart->published.views[HISTORY_BY_PART];
    struct history_part *owners =
        history_parts(writer->history, &writer->shape) + chart->published.first_part;
    for (size_t row = 0; row < HISTORY_PARTS; row++) {
        owners[row].score *= SCORE_DECAY;
        put(writer, rows, row, NAN);
    }
    for (size_t i = 0; i < chart->n_parts; i++) {
        size_t row = find_row(owners, chart->parts[i].id);
        if (row == HISTORY_PARTS)
            continue;
        double value = result(chart, &sums[i]);
        owners[row].score = fmax(owners[row].score, fabs(value));
        put(writer, rows, row, value);
    }
    assign_part_rows(writer, chart, owners, sums);
}

static void record_chart(const struct history_writer *writer, const struct chart_writer *chart) {
    const struct history_rows *views = chart->published.views;
    struct chart_sum *parts = writer->sums, *cpus = parts + chart->n_parts;
    memset(parts, 0, (chart->n_parts + chart->n_cpus) * sizeof(*parts));

    double total = sum_series(chart, parts, cpus);
    put(writer, &views[HISTORY_TOTAL], 0, total);
    if (views[HISTORY_BY_PART].n_rows > 0)
        record_parts(writer, chart, parts);
    for (size_t i = 0; i < views[HISTORY_BY_CPU].n_rows; i++)
        put(writer, &views[HISTORY_BY_CPU], i, result(chart, &cpus[i]));

    float *counts = chart->family->pending_buckets;
    for (size_t i = 0; i < views[HISTORY_BY_BUCKET].n_rows; i++)
        put(writer, &views[HISTORY_BY_BUCKET], i, isnan(total) ? NAN : counts[i]);
    if (chart->published.type == SNAPSHOT_HISTOGRAM)
        memset(counts, 0, sizeof(chart->family->pending_buckets));
}

void history_writer_tick(struct history_writer *writer, uint64_t realtime_ns,
                         const char *reload_error) {
    struct history *history = writer->history;
    (void)snprintf(history->reload_error, sizeof(history->reload_error), "%s",
                   reload_error ? reload_error : "");
    if (history->n_ticks == 0)
        history->first_realtime_ns = realtime_ns;
    history->realtimes_ns[history->n_ticks % writer->shape.length] = realtime_ns;
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts)
        record_chart(writer, chart);
    history->n_ticks++;
}
