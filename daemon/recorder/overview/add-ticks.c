#include "recorder/overview/add-ticks.h"

#include <sys/param.h>

#include "common/map.h"
#include "expose/history-json.h"
#include "recorder/overview/parts.h"
#include "recorder/ticks/reader.h"

/* A histogram series' buckets at the last tick that had it. They outlive a layout. */
struct earlier_buckets {
    uint64_t tick_number;
    uint64_t counts[SNAPSHOT_BUCKETS];
};

/* What a series adds to. It is looked up when the series first has a value. */
struct series_rows {
    bool is_known;
    struct overview_row *part, *cpu;
    struct earlier_buckets *earlier;
};

struct charted_family {
    struct overview_chart *chart;
    const struct history_chart *recorded;
    const struct snapshot_family *family; /* NULL if it has no series */
};

struct tick_adder {
    struct overview *overview;
    const struct snapshot *snapshot;
    uint64_t tick_number; /* skips one at a gap */
    uint64_t last_realtime_ns;
    struct idmap earlier_buckets; /* by a hash of the chart and the labels */

    /* Of the layout. */
    bool is_bound;
    struct charted_family *families;
    size_t n_families;
    struct series_rows *series;
    double *lowest_coverages; /* by section; NULL until the layout has been described */
    bool reload_failed;

    /* Of the tick. */
    ptrdiff_t point; /* -1 in the lead-in */
    uint64_t length_ns;
    struct overview_row **summed; /* the rows whose `tick_sum` is in use; two for each series */
    size_t n_summed;
};

static void unbind_layout(struct tick_adder *adder) {
    free(TAKE(adder->families));
    free(TAKE(adder->series));
    free(TAKE(adder->lowest_coverages));
    free(TAKE(adder->summed));
    adder->n_families = 0;
    adder->is_bound = false;
}

static void tick_adder_deinit(struct tick_adder *adder) {
    unbind_layout(adder);
    idmap_deinit(&adder->earlier_buckets, free);
}

static bool keep_recent_buckets(void *context, uint64_t key, void *value) {
    (void)key;
    const struct tick_adder *adder = context;
    bool is_recent = ((struct earlier_buckets *)value)->tick_number + 1 == adder->tick_number;
    if (!is_recent)
        free(value);
    return is_recent;
}

static struct overview_chart *chart_for(struct tick_adder *adder,
                                        const struct history_chart *recorded) {
    struct overview_chart *chart = idmap_get(&adder->overview->charts_by_id, recorded->id);
    if (!chart) {
        CLEANUP(buffer_deinit) struct buffer head = {0};
        buffer_add_char(&head, '{');
        expose_history_chart_head(adder->snapshot, recorded, &head);
        buffer_add_char(&head, '}');
        chart = overview_add_chart(adder->overview, recorded->id, head.data, head.length);
    }
    if (!chart || !chart->is_wanted)
        return NULL;
    chart->bucket_exponent = recorded->bucket_exponent;
    chart->has_parts |= recorded->views[HISTORY_BY_PART].n_rows > 0;
    chart->has_cpus |= recorded->views[HISTORY_BY_CPU].n_rows > 0;
    return chart;
}

static void bind_layout(struct tick_adder *adder) {
    const struct snapshot *snapshot = adder->snapshot;
    CLEANUP(map_deinit) struct map families = {0};
    for (size_t i = 0; i < snapshot->n_families; i++)
        map_add(&families, snapshot_text(snapshot, snapshot->families[i].name), i);
    idmap_sift(&adder->earlier_buckets, keep_recent_buckets, adder);
    overview_make_room(adder->overview);

    /* No real snapshot charts a series twice, so this bounds the work for a forged one. */
    size_t n_left = snapshot->n_series, index;
    ARRAY_FOREACH (recorded, snapshot->charts, snapshot->n_charts) {
        const struct snapshot_family *family =
            map_get(&families, snapshot_text(snapshot, recorded->name), &index)
                ? &snapshot->families[index]
                : NULL;
        struct overview_chart *chart = chart_for(adder, recorded);
        if (!chart || (family && (family->n_series > n_left || family->type != chart->type)))
            continue;
        n_left -= family ? family->n_series : 0;
        *ARRAY_APPEND(adder->families, adder->n_families) =
            (struct charted_family){chart, recorded, family};
    }
    adder->series = xcalloc(snapshot->n_series, sizeof(*adder->series));
    adder->summed = xcalloc(2 * snapshot->n_series, sizeof(struct overview_row *));
    adder->is_bound = true;
}

static void bind_series(struct tick_adder *adder, struct overview_chart *chart, size_t index) {
    const struct snapshot *snapshot = adder->snapshot;
    const struct snapshot_series *series = &snapshot->series[index];
    CLEANUP(label_set_deinit) struct label_set labels = {0};
    ARRAY_FOREACH (label, snapshot->labels + series->first_label, series->n_labels)
        label_set_add(&labels, snapshot_text(snapshot, label->name),
                      snapshot_text(snapshot, label->value));

    struct series_rows *rows = &adder->series[index];
    size_t size = strlen(label_set_key(&labels)) + 1;
    AUTO_FREE char *key = xcalloc(size, 1);
    uint64_t part = chart_part_of(&labels, key, size);
    uint32_t cpu = chart_cpu_of(&labels);
    rows->is_known = true;
    if (part != 0)
        rows->part = overview_row_of(adder->overview, chart, ROW_PART, part, key);
    if (cpu != SNAPSHOT_NONE)
        rows->cpu = overview_row_of(adder->overview, chart, ROW_CPU, cpu, NULL);
    if (chart->type != SNAPSHOT_HISTOGRAM)
        return;
    uint64_t id = hash_text(chart->id, label_set_key(&labels));
    rows->earlier = idmap_get(&adder->earlier_buckets, id);
    if (!rows->earlier) {
        rows->earlier = xcalloc(1, sizeof(*rows->earlier));
        idmap_put(&adder->earlier_buckets, id, rows->earlier);
    }
}

/* Adds the hits of this tick. Returns false if they are not known. */
static bool add_hits(const struct tick_adder *adder, const struct snapshot_family *family,
                     size_t index, uint64_t *hits) {
    const uint64_t *buckets = snapshot_histogram(adder->snapshot, family, index)->buckets;
    const struct snapshot_value *value = &adder->snapshot->tick->values[index];
    struct earlier_buckets *earlier = adder->series[index].earlier;
    struct earlier_buckets now = {.tick_number = adder->tick_number};
    for (size_t i = 0; i < buckets_count_native(family->schema); i++)
        now.counts[buckets_to_schema_0(family->schema, i)] += buckets[i];

    bool continues = earlier->tick_number + 1 == adder->tick_number;
    for (size_t i = 0; i < SNAPSHOT_BUCKETS; i++)
        continues &= now.counts[i] >= earlier->counts[i];
    /* A series that is new has only this tick's hits, and then its rate accounts for its count. */
    double expected = value->rate * (double)adder->length_ns / 1e9;
    bool is_new = !continues && value->value <= 1.1 * expected + 0.5;
    for (size_t i = 0; (continues || is_new) && i < SNAPSHOT_BUCKETS; i++)
        hits[i] += now.counts[i] - (continues ? earlier->counts[i] : 0);
    *earlier = now;
    return continues || is_new || !(value->rate > 0);
}

static void add_buckets(struct tick_adder *adder, struct overview_chart *chart, bool has_total,
                        const struct snapshot_family *family) {
    uint64_t hits[SNAPSHOT_BUCKETS] = {0};
    bool are_known = has_total;
    for (size_t i = family->first_series; i < family->first_series + family->n_series; i++)
        if (adder->series[i].earlier && !isnan(adder->snapshot->tick->values[i].value))
            are_known &= add_hits(adder, family, i, hits);
    struct overview *overview = adder->overview;
    struct overview_row *row = overview_row_of(overview, chart, ROW_BUCKETS_MEASURED, 0, NULL);
    if (!are_known || adder->point < 0 || !row)
        return;

    struct overview_cell cell = {.measured_ns = adder->length_ns};
    overview_add_cell(overview, row, (size_t)adder->point, &cell);
    for (size_t i = 0; i < SNAPSHOT_BUCKETS; i++) {
        row = hits[i] > 0 ? overview_row_of(overview, chart, ROW_BUCKET, i, NULL) : NULL;
        cell.sum = (double)hits[i];
        cell.max = (float)hits[i];
        if (row)
            overview_add_cell(overview, row, (size_t)adder->point, &cell);
    }
}

static void add_term(struct tick_adder *adder, struct overview_row *row, double value) {
    if (!row)
        return;
    if (row->tick_sum.count == 0 && !row->tick_sum.has_gap)
        adder->summed[adder->n_summed++] = row;
    chart_sum_add(&row->tick_sum, value);
}

/* Returns whether the value was measured. */
static bool add_value(struct tick_adder *adder, struct overview_row *row, double value,
                      bool is_alone) {
    float rounded = (float)value;
    uint64_t length_ns = adder->length_ns;
    if (adder->point < 0 || !isfinite(rounded))
        return false;
    overview_add_cell(adder->overview, row, (size_t)adder->point,
                      &(struct overview_cell){(double)rounded * (double)length_ns, length_ns,
                                              is_alone ? length_ns : 0, rounded, rounded});
    return true;
}

static void add_family(struct tick_adder *adder, const struct charted_family *charted) {
    const struct snapshot *snapshot = adder->snapshot;
    const struct snapshot_family *family = charted->family;
    struct overview_chart *chart = charted->chart;
    bool is_gauge = chart->type == SNAPSHOT_GAUGE;
    struct chart_sum total = {0};

    adder->n_summed = 0;
    for (size_t i = family->first_series; i < family->first_series + family->n_series; i++) {
        const struct snapshot_value *series = &snapshot->tick->values[i];
        double value = is_gauge ? series->value : series->rate;
        if (isnan(series->value))
            continue;
        if (!adder->series[i].is_known)
            bind_series(adder, chart, i);
        /* As in the live history, a series that has stopped makes no gap. */
        if (isnan(value) && snapshot->series[i].is_stopped)
            continue;
        chart_sum_add(&total, value);
        add_term(adder, adder->series[i].part, value);
        add_term(adder, adder->series[i].cpu, value);
    }

    bool has_total = add_value(adder, chart->total, chart_sum_result(&total, chart->type), false);
    ARRAY_FOREACH (row, adder->summed, adder->n_summed) {
        add_value(adder, *row, chart_sum_result(&(*row)->tick_sum, chart->type), !has_total);
        (*row)->tick_sum = (struct chart_sum){0};
    }
    if (chart->type == SNAPSHOT_HISTOGRAM)
        add_buckets(adder, chart, has_total, family);
}

/* Most ticks would add nothing to the description. */
static void describe_if_changed(struct tick_adder *adder) {
    const struct snapshot *snapshot = adder->snapshot;
    bool is_first = !adder->lowest_coverages;
    bool reload_failed = expose_history_reload_failed(snapshot);
    bool has_changed = is_first || reload_failed != adder->reload_failed;
    if (is_first)
        adder->lowest_coverages = xcalloc(snapshot->n_sections, sizeof(double));
    for (size_t i = 0; i < snapshot->n_sections; i++) {
        double coverage = snapshot->tick->values[snapshot->sections[i].coverage_series].value;
        if (is_first || coverage < adder->lowest_coverages[i]) {
            adder->lowest_coverages[i] = fmin(coverage, 1);
            has_changed = true;
        }
    }
    adder->reload_failed = reload_failed;
    if (has_changed)
        overview_description_add_snapshot(&adder->overview->description, snapshot);
}

/* Returns the tick's time. */
static struct overview_point take_tick(struct tick_adder *adder, const struct recorded_tick *next) {
    const struct snapshot_tick *tick = next->snapshot->tick;
    bool follows = adder->snapshot && !next->follows_gap;
    adder->length_ns = MAX(next->length_ns, 1);
    uint64_t start_ns = follows ? MIN(adder->last_realtime_ns, tick->realtime_ns)
                                : tick->realtime_ns - MIN(adder->length_ns, tick->realtime_ns);
    adder->tick_number += follows ? 1 : 2;
    adder->last_realtime_ns = tick->realtime_ns;
    if (next->is_new_layout || next->snapshot != adder->snapshot)
        unbind_layout(adder);
    adder->snapshot = next->snapshot;
    return (struct overview_point){start_ns, tick->realtime_ns, adder->length_ns};
}

void overview_add_ticks(struct overview *overview, struct recording *recording, int64_t run,
                        struct time_range range, uint64_t lead_in_ns) {
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader =
        tick_reader_new(recording, (struct time_range){lead_in_ns, range.to_ns});
    CLEANUP(tick_adder_deinit) struct tick_adder adder = {.overview = overview};
    struct recorded_tick tick;
    tick_reader_select_run(reader, run);
    while (overview->n_ticks <= overview->grid.n_points && tick_reader_next(reader, &tick)) {
        struct overview_point point = take_tick(&adder, &tick);
        adder.point = point.end_ns >= range.from_ns ? overview_add_point(overview, &point) : -1;
        if (!adder.is_bound)
            bind_layout(&adder);
        if (adder.point >= 0)
            describe_if_changed(&adder);
        ARRAY_FOREACH (charted, adder.families, adder.n_families) {
            if (adder.point >= 0) {
                charted->chart->n_series = charted->recorded->n_series;
                charted->chart->has_ticks = true;
            }
            if (charted->family && (adder.point >= 0 || charted->chart->type == SNAPSHOT_HISTOGRAM))
                add_family(&adder, charted);
        }
    }
}
