#include "cli/report/increases.h"

#include <math.h>
#include <sys/param.h>

#include "cli/report/incident.h"
#include "common/text.h"
#include "common/units.h"
#include "recorder/ticks/export-samples.h"
#include "recorder/ticks/reader.h"

/* Times are printed in whole milliseconds, and a tick's printed time must stand for that tick. */
#define TIME_SLACK_NS NS_PER_MS
/* A recorded rate is within 0.07% of the live one. */
#define RATE_TOLERANCE 0.002

/* A series as it was last seen. */
struct total {
    size_t row;
    double value; /* NaN if it is not known */
    uint64_t created_ns;
};

struct increase_reader {
    struct increases *increases;
    const struct report_source *source;
    struct total *totals;
    size_t n_totals;
    struct map total_indexes;

    /* By index in the snapshot. A series has its total's index plus 1, or 0 until it is measured.
     */
    bool *is_selected;
    size_t *series_totals;
};

void increases_deinit(struct increases *increases) {
    ARRAY_FOREACH (row, increases->rows, increases->n_rows) {
        free(row->name);
        free(row->section);
    }
    free(increases->rows);
    free(increases->ticks_up);
    map_deinit(&increases->section_indexes);
    map_deinit(&increases->row_indexes);
    map_deinit(&increases->family_indexes);
}

static void increase_reader_deinit(struct increase_reader *reader) {
    free(reader->totals);
    map_deinit(&reader->total_indexes);
    free(reader->is_selected);
    free(reader->series_totals);
}

static struct increase *find_row(struct increases *increases, const char *name) {
    size_t index = increases->n_rows;
    if (!map_get(&increases->row_indexes, name, &index)) {
        map_add(&increases->row_indexes, name, index);
        *ARRAY_APPEND(increases->rows, increases->n_rows) =
            (struct increase){.name = xstrdup(name)};
    }
    return &increases->rows[index];
}

static size_t find_family(struct increases *increases, const char *name) {
    size_t index = increases->n_families;
    if (!map_get(&increases->family_indexes, name, &index))
        map_add(&increases->family_indexes, name, increases->n_families++);
    return index;
}

static void note_sections(struct increases *increases, const struct snapshot *snapshot) {
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections) {
        const char *name = snapshot_text(snapshot, section->name);
        size_t index = increases->n_sections;
        if (!map_get(&increases->section_indexes, name, &index)) {
            map_add(&increases->section_indexes, name, index);
            *ARRAY_APPEND(increases->ticks_up, increases->n_sections) = 0;
        }
        increases->ticks_up[index] += section->up_series < snapshot->n_series &&
                                      snapshot->tick->values[section->up_series].value == 1;
    }
}

bool increases_have_section(const struct increases *increases, const char *section) {
    size_t index;
    return !section || (map_get(&increases->section_indexes, section, &index) &&
                        increases->ticks_up[index] >= increases->n_ticks);
}

static char *name_series(const struct snapshot *snapshot, const struct snapshot_family *family,
                         const struct snapshot_series *series, const char *omitted_label) {
    struct buffer name = {0};
    size_t count = 0;
    buffer_add_text(&name, snapshot_text(snapshot, family->name));
    buffer_add_text(&name, family->type == SNAPSHOT_HISTOGRAM ? "_count" : "");
    ARRAY_FOREACH (label, snapshot->labels + series->first_label, series->n_labels)
        if (!text_equal(snapshot_text(snapshot, label->name), omitted_label))
            buffer_printf(&name, "%c%s=\"%s\"", count++ > 0 ? ',' : '{',
                          snapshot_text(snapshot, label->name),
                          snapshot_text(snapshot, label->value));
    buffer_add_text(&name, count > 0 ? "}" : "");
    return buffer_take(&name);
}

static size_t find_total(struct increase_reader *reader, const struct snapshot *snapshot,
                         const struct snapshot_family *family,
                         const struct snapshot_series *series) {
    AUTO_FREE char *key = name_series(snapshot, family, series, NULL);
    size_t index = reader->n_totals;
    if (reader->totals && map_get(&reader->total_indexes, key, &index))
        return index;
    map_add(&reader->total_indexes, key, index);

    AUTO_FREE char *name = name_series(snapshot, family, series, "cpu");
    struct increase *row = find_row(reader->increases, name);
    row->family = find_family(reader->increases, snapshot_text(snapshot, family->name));
    if (!row->section && series->section != SNAPSHOT_NONE) {
        row->section = xstrdup(snapshot_text(snapshot, snapshot->sections[series->section].name));
        row->is_operand = report_incident_has_operand(reader->source, row->section);
    }
    *ARRAY_APPEND(reader->totals, reader->n_totals) =
        (struct total){(size_t)(row - reader->increases->rows), NAN};
    return index;
}

/* Whether all of a series' total was counted in this tick. */
static bool is_new(const struct recorded_tick *tick, size_t series) {
    const struct snapshot_tick *now = tick->snapshot->tick;
    const struct snapshot_value *value = &now->values[series];
    double in_tick = value->rate * (double)tick->length_ns / NS_PER_SECOND;
    return value->value == 0 || fabs(value->value - in_tick) <= RATE_TOLERANCE * value->value ||
           tick->snapshot->series[series].created_ns + tick->length_ns + TIME_SLACK_NS >=
               now->realtime_ns;
}

/* Without the tick before it, a tick's increases are known only if the counting began in it. */
static bool begins_counting(const struct recorded_tick *tick) {
    const struct snapshot *snapshot = tick->snapshot;
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        for (size_t i = family->first_series; i < family->first_series + family->n_series; i++)
            if (family->type != SNAPSHOT_GAUGE && !isnan(snapshot->tick->values[i].value) &&
                snapshot->series[i].section != SNAPSHOT_NONE && !is_new(tick, i))
                return false;
    return true;
}

static void add_series(struct increase_reader *reader, const struct recorded_tick *tick,
                       const struct snapshot_family *family, size_t index, bool is_counted) {
    const struct snapshot *snapshot = tick->snapshot;
    const struct snapshot_series *series = &snapshot->series[index];
    double value = snapshot->tick->values[index].value;
    if (isnan(value))
        return;
    if (!reader->series_totals[index])
        reader->series_totals[index] = find_total(reader, snapshot, family, series) + 1;
    struct total *total = &reader->totals[reader->series_totals[index] - 1];
    struct increase *row = &reader->increases->rows[total->row];

    if (is_counted && total->created_ns == series->created_ns && value >= total->value)
        row->amount += value - total->value;
    else if (is_counted && is_new(tick, index))
        row->amount += value;
    else
        row->is_partial |= is_counted;
    *total = (struct total){total->row, value, series->created_ns};
}

static void add_tick(struct increase_reader *reader, const struct recorded_tick *tick,
                     bool is_counted) {
    const struct snapshot *snapshot = tick->snapshot;
    struct increases *increases = reader->increases;
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families) {
        if (family->type == SNAPSHOT_GAUGE || !reader->is_selected[family - snapshot->families])
            continue;
        for (size_t i = family->first_series; i < family->first_series + family->n_series; i++)
            add_series(reader, tick, family, i, is_counted);
    }
    if (!is_counted)
        return;
    note_sections(increases, snapshot);
    uint64_t end_ns = snapshot->tick->realtime_ns, start_ns = end_ns - MIN(tick->length_ns, end_ns);
    if (increases->n_ticks++ == 0 || start_ns < increases->range.from_ns)
        increases->range.from_ns = start_ns;
    increases->range.to_ns = MAX(increases->range.to_ns, end_ns);
    increases->seconds += (double)tick->length_ns / NS_PER_SECOND;
}

/* The last tick up to that time has the totals that the increases start from. */
static uint64_t time_of_last_tick(struct recording *recording, uint64_t time_ns) {
    AUTO_CLOSE int fd = recorded_snapshot_fd(recording, time_ns);
    CLEANUP(snapshot_freep) struct snapshot *snapshot = NULL;
    if (fd < 0 || snapshot_open(fd, &snapshot) < 0)
        return time_ns;
    snapshot_refresh(snapshot);
    return MIN(snapshot->tick->realtime_ns, time_ns);
}

void increases_read(struct increases *increases, const struct report_source *source,
                    const struct strlist *metrics) {
    uint64_t from_ns = source->range.from_ns + TIME_SLACK_NS;
    struct series_selection selection = {
        {time_of_last_tick(source->recording, from_ns), source->range.to_ns + TIME_SLACK_NS},
        metrics};
    CLEANUP(tick_reader_freep)
    struct tick_reader *ticks = tick_reader_new(source->recording, selection.range);
    CLEANUP(increase_reader_deinit) struct increase_reader reader = {increases, source};

    for (struct recorded_tick tick; tick_reader_next(ticks, &tick);) {
        bool follows_gap = tick.follows_gap || !reader.is_selected;
        if (tick.is_new_layout || !reader.is_selected) {
            free(reader.is_selected);
            free(reader.series_totals);
            reader.is_selected = export_select_families(&selection, tick.snapshot);
            reader.series_totals = xcalloc(tick.snapshot->n_series, sizeof(size_t));
        }
        for (size_t i = 0; follows_gap && i < reader.n_totals; i++)
            reader.totals[i].value = NAN;
        add_tick(&reader, &tick,
                 tick.snapshot->tick->realtime_ns > from_ns &&
                     (!follows_gap || begins_counting(&tick)));
    }
    ARRAY_FOREACH (row, increases->rows, increases->n_rows)
        row->is_partial |= !increases_have_section(increases, row->section);
}
