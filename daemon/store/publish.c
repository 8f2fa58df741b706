/* Copies each tick into the snapshot. When names or labels change, it fills in spare series, or
 * else builds a new snapshot. */
#include <string.h>
#include <sys/param.h>

#include "store/internal.h"

/* A family with keys gets spare rows for an eighth more series, and for at least a few. So a new
 * snapshot, whose cost grows with all series, gets rarer as they grow. One whose series come and go
 * never stops needing rows, and gets more. */
enum {
    SERIES_PER_SPARE = 8,
    SERIES_PER_SPARE_WITH_CHURN = 2,
    MIN_SPARES = 16,
};

/* Its `created_ns`, which is 0 unless it has a total. */
static uint64_t created_ns(struct store_series *series) {
    const struct store_family *family = series->family;
    if (family->kind != STORE_COUNTER && family->kind != STORE_HISTOGRAM)
        return 0;
    if (!series->birth.is_realtime)
        series->birth = (struct series_birth){
            series->birth.ns + family->section->store->realtime_offset_ns, true};
    return series->birth.ns;
}

static void add_series(struct store_layout *layout, uint32_t section, struct store_series *series,
                       const struct snapshot_value *value) {
    const struct label_set labels = label_set_view(series->key);
    layout_add(layout, section, &labels, value);
    if (value == &series->published)
        snapshot_writer_mark_created(layout->writer, created_ns(series));
    if (series->is_stopped)
        snapshot_writer_mark_stopped(layout->writer);
}

static void add_spares(struct store_layout *layout, uint32_t section,
                       const struct store_family *family) {
    for (size_t i = 0; i < family->rows.n_spare; i++)
        layout_add_spare(layout, section, family->series[family->n_series - 1]);
}

/* A shared family appears once in the snapshot, with the series of all its sections. */
static void add_shared_family(struct store_layout *layout, const struct store *store,
                              const struct store_family *first) {
    snapshot_writer_add_family(layout->writer, first->name, first->help, first->unit,
                               first->kind == STORE_COUNTER ? SNAPSHOT_COUNTER : SNAPSHOT_GAUGE);
    for (uint32_t i = 0; i < store->n_sections; i++)
        ARRAY_FOREACH (family, store->sections[i]->families, store->sections[i]->n_families)
            if (strcmp((*family)->name, first->name) == 0)
                ARRAY_FOREACH (series, (*family)->series, (*family)->n_series)
                    add_series(layout, i, *series, &(*series)->published);
}

static size_t count_spares(const struct store_family *family) {
    if (family->has_churn)
        return MAX(family->n_series / SERIES_PER_SPARE_WITH_CHURN, MIN_SPARES);
    return family->max_series ? MAX(family->n_series / SERIES_PER_SPARE, MIN_SPARES) : 0;
}

static void add_histogram(struct store_layout *layout, const struct store_family *family,
                          const struct snapshot_histogram *histogram) {
    const struct bucket_options *options = &family->bucket_options;
    *ARRAY_APPEND(layout->histograms, layout->n_histograms) = (struct histogram_source){
        histogram, snapshot_histogram_words(options->schema, options->n_exact)};
}

static void add_family(struct store_layout *layout, uint32_t section, struct store_family *family) {
    family->rows = (struct family_rows){0};
    family->has_stale_stopped = false;
    if (family->kind == STORE_OPERAND || family->n_series == 0)
        return;
    family->rows = (struct family_rows){
        .n_used = family->n_series,
        .n_spare = count_spares(family),
        .first_value = (uint32_t)layout->n_values,
        .first_histogram = (uint32_t)layout->n_histograms,
    };

    if (family->kind == STORE_HISTOGRAM)
        snapshot_writer_add_histogram_family(layout->writer, family->name, family->help,
                                             family->unit, family->bucket_exponent,
                                             family->classic_bounds);
    else
        snapshot_writer_add_family(layout->writer, family->name, family->help, family->unit,
                                   family->kind == STORE_COUNTER ? SNAPSHOT_COUNTER
                                                                 : SNAPSHOT_GAUGE);
    if (family->kind == STORE_HISTOGRAM)
        snapshot_writer_refine_buckets(layout->writer, &family->bucket_options, family->resolution);
    snapshot_writer_describe_family(layout->writer, &family->metric);
    ARRAY_FOREACH (series, family->series, family->n_series) {
        add_series(layout, section, *series, &(*series)->published);
        if ((*series)->histogram)
            add_histogram(layout, family, (*series)->histogram->published);
    }
    add_spares(layout, section, family);
    for (size_t i = 0; family->kind == STORE_HISTOGRAM && i < family->rows.n_spare; i++)
        add_histogram(layout, family, NULL);
    if (!family->peak_name)
        return;

    family->rows.first_peak = (uint32_t)layout->n_values;
    AUTO_FREE char *help =
        xasprintf("Highest rate of %s in one interval of the window", family->name);
    snapshot_writer_add_family(layout->writer, family->peak_name, help, "", SNAPSHOT_GAUGE);
    ARRAY_FOREACH (series, family->series, family->n_series)
        add_series(layout, section, *series, &(*series)->recent->peak);
    add_spares(layout, section, family);
}

static bool fill_spare(struct store_layout *layout, size_t index, const struct store_series *series,
                       const struct snapshot_value *value, uint64_t created_at_ns) {
    const struct label_set labels = label_set_view(series->key);
    layout->values[index] = value;
    return snapshot_writer_fill_series(layout->writer, (uint32_t)index, &labels, created_at_ns);
}

/* Gives the family's new series their rows, and marks those that have stopped.
 * Returns false if that takes a new snapshot. */
static bool fill_spares(struct store_layout *layout, struct store_family *family) {
    struct family_rows *rows = &family->rows;
    for (; rows->n_spare > 0 && rows->n_used < family->n_series; rows->n_used++, rows->n_spare--) {
        size_t i = rows->n_used;
        struct store_series *series = family->series[i];
        if (!fill_spare(layout, rows->first_value + i, series, &series->published,
                        created_ns(series)) ||
            (family->peak_name &&
             !fill_spare(layout, rows->first_peak + i, series, &series->recent->peak, 0)))
            return false;
        if (series->histogram)
            layout->histograms[rows->first_histogram + i].histogram = series->histogram->published;
    }
    for (size_t i = 0; family->has_stale_stopped && i < rows->n_used; i++)
        snapshot_writer_set_stopped(layout->writer, (uint32_t)(rows->first_value + i),
                                    family->series[i]->is_stopped);
    family->has_stale_stopped = false;
    return true;
}

/* Returns whether the snapshot now has all series. */
static bool layout_extend(struct store *store) {
    struct store_layout *layout = &store->layout;
    if (store->layout_is_stale || history_writer_is_stale(&layout->history_writer, store))
        return false;
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        ARRAY_FOREACH (family, (*section)->families, (*section)->n_families)
            if (!fill_spares(layout, *family))
                return false;
    return history_writer_extend(&layout->history_writer, layout->writer);
}

static int layout_rebuild(struct store *store) {
    struct store_layout fresh = {.writer = snapshot_writer_new()}, *layout = &fresh;
    CLEANUP(map_deinit) struct map shared = {0};

    for (uint32_t i = 0; i < store->n_sections; i++)
        ARRAY_FOREACH (family, store->sections[i]->families, store->sections[i]->n_families)
            family_drop_expired(*family);
    for (uint32_t i = 0; i < store->n_sections; i++)
        ARRAY_FOREACH (family, store->sections[i]->families, store->sections[i]->n_families)
            if (!(*family)->is_shared)
                add_family(layout, i, *family);
            else if (map_add(&shared, (*family)->name, 0))
                add_shared_family(layout, store, *family);
    health_lay_out(layout, store);
    history_writer_lay_out(&layout->history_writer, store, layout->writer);
    if (store->health.has_recorder)
        snapshot_writer_keep_ticks(layout->writer, store->interval_ns);

    int result = snapshot_writer_seal(layout->writer);
    store->layout_is_stale = result < 0;
    if (result < 0) {
        layout_deinit(layout);
        return result;
    }
    history_writer_inherit(&layout->history_writer, layout->writer, &store->layout.history_writer);
    layout_deinit(&store->layout);
    store->layout = fresh;
    return 0;
}

int publish_tick(struct store *store, const struct store_moment *moment) {
    store->realtime_offset_ns = moment->realtime_ns - moment->monotonic_ns;
    bool is_new = !layout_extend(store);
    int result = is_new ? layout_rebuild(store) : 0;
    if (result < 0)
        return result;

    struct snapshot_tick *tick = snapshot_writer_begin(store->layout.writer);
    tick->monotonic_ns = moment->monotonic_ns;
    tick->realtime_ns = moment->realtime_ns;
    tick->interval_ns = store->interval_ns;
    for (size_t i = 0; i < store->layout.n_values; i++)
        tick->values[i] = *store->layout.values[i];
    uint64_t *words = snapshot_histogram_area(tick, store->layout.n_values);
    ARRAY_FOREACH (source, store->layout.histograms, store->layout.n_histograms) {
        if (source->histogram)
            memcpy(words, source->histogram, source->n_words * sizeof(*words));
        words += source->n_words;
    }
    history_writer_tick(&store->layout.history_writer, moment->realtime_ns, moment->reload_error);
    snapshot_writer_publish(store->layout.writer);
    return is_new;
}

int store_snapshot_fd(const struct store *store) {
    return snapshot_writer_fd(store->layout.writer);
}
