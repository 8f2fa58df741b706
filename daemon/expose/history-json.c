/* Most of the output is rows of numbers, which are printed directly. jansson escapes the
 * strings. */
#include "expose/history-json.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include "build-info.h"
#include "common/labels.h"
#include "common/text.h"
#include "expose/expose.h"
#include "expose/number.h"
#include "ipc/trace-message.h"

struct history_encoder {
    const struct snapshot *snapshot;
    const struct history_shape *shape;
    struct history *history;
    const struct history_query *query;
    uint64_t first_tick;
    struct buffer *out;
};

static int append(const char *text, size_t length, void *out) {
    buffer_add(out, text, length);
    return 0;
}

static void add_string(struct buffer *out, const char *before, const char *text) {
    AUTO_FREE char *valid = text_valid_utf8(text);
    json_t *string = json_string_nocheck(valid);
    buffer_add_text(out, before);
    if (json_dump_callback(string, append, out, JSON_ENCODE_ANY) != 0)
        abort();
    json_decref(string);
}

static void start_element(struct buffer *out) {
    if (!strchr("[{", out->data[out->length - 1]))
        buffer_add_char(out, ',');
}

/* Every row ends at the last tick. A row with a shorter ring than the timestamps starts later. */
static uint64_t first_of_row(const struct history_encoder *encoder,
                             const struct history_rows *rows) {
    uint64_t end = encoder->history->n_ticks;
    return MAX(encoder->first_tick, end - MIN(end, rows->length));
}

void expose_history_value(float value, struct buffer *out) {
    if (!isfinite(value))
        buffer_add_text(out, "null");
    else if (value == 0)
        buffer_add_char(out, '0');
    else
        buffer_printf(out, "%.6g", value);
}

/* The ticks outside of `first` to `end` are null. */
static void add_cells(const struct history_encoder *encoder, const struct history_rows *rows,
                      size_t row, uint64_t first, uint64_t end) {
    const float *cells = history_row(encoder->history, encoder->shape, rows, row);
    buffer_add_char(encoder->out, '[');
    for (uint64_t tick = first_of_row(encoder, rows); tick < encoder->history->n_ticks; tick++) {
        float value = cells[tick % rows->length];
        start_element(encoder->out);
        expose_history_value(tick < first || tick >= end ? NAN : value, encoder->out);
    }
    buffer_add_char(encoder->out, ']');
}

static void add_row(const struct history_encoder *encoder, const struct history_rows *rows,
                    size_t row) {
    add_cells(encoder, rows, row, 0, UINT64_MAX);
}

/* Looks at the whole ring, so that a client gets the same rows whichever ticks it asks for. */
static bool row_is_used(const struct history_encoder *encoder, const struct history_rows *rows,
                        size_t row, bool by_zeros_too) {
    const float *cells = history_row(encoder->history, encoder->shape, rows, row);
    for (size_t i = 0; i < rows->length; i++)
        if (isfinite(cells[i]) && (by_zeros_too || cells[i] != 0))
            return true;
    return false;
}

void expose_history_labels(const char *part_key, uint64_t id, struct buffer *out) {
    AUTO_FREE char *key = xstrndup(part_key, HISTORY_KEY_SIZE - 1);
    const struct label_set labels = label_set_view(key);
    struct label label;
    buffer_add_text(out, "\"labels\":{");
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label);) {
        AUTO_FREE char *name = xstrndup(label.name, label.name_length);
        AUTO_FREE char *marked = xasprintf("%.*s%s", (int)label.value_length, label.value,
                                           label.is_truncated ? "..." : "");
        start_element(out);
        add_string(out, "", name);
        add_string(out, ":", marked);
    }
    buffer_add_char(out, '}');
    /* Labels that were cut may equal those of another part. */
    if (strlen(key) == HISTORY_KEY_SIZE - 1)
        buffer_printf(out, ",\"id\":\"%016" PRIx64 "\"", id);
}

static bool part_has_values(const struct history_encoder *encoder, const struct history_rows *rows,
                            const struct history_part *part, uint64_t end) {
    if (part->id == 0 || part->row >= rows->n_rows)
        return false;
    const float *cells = history_row(encoder->history, encoder->shape, rows, part->row);
    uint64_t now = encoder->history->n_ticks;
    for (uint64_t tick = MAX(part->first_tick, now - MIN(now, rows->length)); tick < MIN(end, now);
         tick++)
        if (isfinite(cells[tick % rows->length]))
            return true;
    return false;
}

static void add_parts(const struct history_encoder *encoder, const struct history_chart *chart,
                      bool are_former) {
    const struct history_rows *rows = &chart->views[HISTORY_BY_PART];
    const struct history_part *parts = history_parts(encoder->history, encoder->shape) +
                                       chart->first_part + (are_former ? rows->n_rows : 0);
    size_t n_parts = are_former ? HISTORY_FORMER_PARTS : rows->n_rows;
    struct buffer *out = encoder->out;
    buffer_add_text(out, are_former ? ",\"former_parts\":[" : ",\"parts\":[");
    ARRAY_FOREACH (part, parts, n_parts) {
        uint64_t end = are_former ? part->end_tick : UINT64_MAX;
        if (!part_has_values(encoder, rows, part, end))
            continue;
        start_element(out);
        buffer_add_char(out, '{');
        expose_history_labels(part->key, part->id, out);
        buffer_add_text(out, ",\"values\":");
        add_cells(encoder, rows, part->row, part->first_tick, end);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

static void add_view(const struct history_encoder *encoder, const struct history_chart *chart,
                     enum history_view view, const char *name) {
    const struct history_rows *rows = &chart->views[view];
    struct snapshot_family scale = {.bucket_exponent = chart->bucket_exponent};
    struct buffer *out = encoder->out;
    if (rows->n_rows == 0)
        return;

    buffer_printf(out, ",\"%s\":[", name);
    for (uint32_t row = 0; row < rows->n_rows; row++) {
        if (!row_is_used(encoder, rows, row, view != HISTORY_BY_BUCKET))
            continue;
        start_element(out);
        buffer_add_char(out, '{');
        if (view == HISTORY_BY_CPU) {
            buffer_printf(out, "\"cpu\":%" PRIu32, chart->first_cpu + row);
        } else {
            buffer_add_text(out, "\"le\":");
            number_print(out, expose_bucket_bound(&scale, row));
        }
        buffer_add_text(out, ",\"values\":");
        add_row(encoder, rows, row);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

void expose_history_chart_head(const struct snapshot *snapshot, const struct history_chart *chart,
                               struct buffer *out) {
    add_string(out, "\"name\":", snapshot_text(snapshot, chart->name));
    add_string(out,
               ",\"section\":", snapshot_text(snapshot, snapshot->sections[chart->section].name));
    add_string(out, ",\"type\":", expose_type_name(&(struct snapshot_family){.type = chart->type}));
    add_string(out, ",\"unit\":", snapshot_text(snapshot, chart->unit));
    add_string(out, ",\"help\":", snapshot_text(snapshot, chart->help));
    expose_json_perf_metric(snapshot, &chart->metric, out);
    buffer_printf(out, ",\"id\":\"%016" PRIx64 "\"", chart->id);
}

static void add_chart(const struct history_encoder *encoder, const struct history_chart *chart) {
    const char *name = snapshot_text(encoder->snapshot, chart->name);
    struct buffer *out = encoder->out;

    start_element(out);
    buffer_add_char(out, '{');
    expose_history_chart_head(encoder->snapshot, chart, out);
    buffer_printf(out, ",\"series\":%" PRIu32 ",\"per_cpu\":%s,\"values\":", chart->n_series,
                  chart->views[HISTORY_BY_CPU].n_rows > 0 ? "true" : "false");
    add_row(encoder, &chart->views[HISTORY_TOTAL], 0);
    if (chart->views[HISTORY_BY_PART].n_rows > 0) {
        add_parts(encoder, chart, false);
        add_parts(encoder, chart, true);
    }
    add_view(encoder, chart, HISTORY_BY_BUCKET, "buckets");
    if (!encoder->query->cpus_of || text_equal(encoder->query->cpus_of, name))
        add_view(encoder, chart, HISTORY_BY_CPU, "cpus");
    buffer_add_char(out, '}');
}

static const struct snapshot_family *find_family(const struct snapshot *snapshot,
                                                 const char *name) {
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        if (family->n_series > 0 && text_equal(snapshot_text(snapshot, family->name), name))
            return family;
    return NULL;
}

bool expose_history_reload_failed(const struct snapshot *snapshot) {
    const struct snapshot_family *family =
        find_family(snapshot, "pmud_config_last_reload_successful");
    return family && snapshot->tick->values[family->first_series].value == 0;
}

/* Lists the profiles that take samples, by the names of their sections. */
static void add_profiles(const struct snapshot *snapshot, struct buffer *out) {
    const struct snapshot_family *family = find_family(snapshot, "pmud_profile_samples_total");
    buffer_add_text(out, ",\"profiles\":[");
    for (size_t i = 0; family && i < family->n_series; i++) {
        uint32_t section = snapshot->series[family->first_series + i].section;
        if (section == SNAPSHOT_NONE)
            continue;
        start_element(out);
        add_string(out, "", snapshot_text(snapshot, snapshot->sections[section].name));
    }
    buffer_add_char(out, ']');
}

/* NaN if the section has no series in that family. */
static double value_of_section(const struct snapshot *snapshot,
                               const struct snapshot_family *family, size_t section) {
    for (size_t i = 0; family && i < family->n_series; i++)
        if (snapshot->series[family->first_series + i].section == section)
            return snapshot->tick->values[family->first_series + i].value;
    return NAN;
}

static void add_traces(const struct snapshot *snapshot, struct buffer *out) {
    const struct snapshot_family *info = find_family(snapshot, TRACE_INFO_FAMILY);
    const struct snapshot_family *over = find_family(snapshot, TRACE_OVER_FAMILY);
    buffer_add_text(out, ",\"traces\":[");
    for (size_t i = 0; i < snapshot->n_sections; i++) {
        if (isnan(value_of_section(snapshot, info, i)))
            continue;
        start_element(out);
        add_string(out, "{\"name\":", snapshot_text(snapshot, snapshot->sections[i].name));
        double over_seconds = value_of_section(snapshot, over, i);
        if (!isnan(over_seconds)) {
            buffer_add_text(out, ",\"over_seconds\":");
            number_print(out, over_seconds);
        }
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

static void add_definitions(const struct snapshot *snapshot, struct buffer *out) {
    static const char *const members[DEFINITION_TEXTS] = {
        [DEFINITION_LOCATION] = ",\"location\":",
        [DEFINITION_EVENTS] = ",\"events\":",
        [DEFINITION_CGROUPS] = ",\"cgroups\":",
        [DEFINITION_CONTAINERS] = ",\"containers\":",
    };
    buffer_add_text(out, ",\"definitions\":[");
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections) {
        start_element(out);
        add_string(out, "{\"name\":", snapshot_text(snapshot, section->name));
        for (size_t i = 0; i < DEFINITION_TEXTS; i++)
            if (*snapshot_text(snapshot, section->definition[i]))
                add_string(out, members[i], snapshot_text(snapshot, section->definition[i]));
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

void expose_history_sections(const struct snapshot *snapshot, struct buffer *out) {
    add_profiles(snapshot, out);
    add_traces(snapshot, out);
    add_definitions(snapshot, out);
    expose_json_sections(snapshot, NULL, out);
}

static void add_time(struct buffer *out, uint64_t realtime_ns) {
    buffer_printf(out, "%.3f", (double)realtime_ns / 1e9);
}

static void add_head(const struct history_encoder *encoder) {
    const struct history *history = encoder->history;
    struct buffer *out = encoder->out;
    buffer_add_text(out, "{\"version\":1,\"pmud_version\":\"" PMUD_VERSION "\",\"start_time\":");
    add_time(out, history->first_realtime_ns);
    buffer_add_text(out, ",\"interval_seconds\":");
    number_print(out, (double)encoder->snapshot->tick->interval_ns / 1e9);
    buffer_printf(out, ",\"length\":%" PRIu32 ",\"next_tick\":%" PRIu64 ",\"reload_failed\":%s",
                  encoder->shape->length, history->n_ticks,
                  expose_history_reload_failed(encoder->snapshot) ? "true" : "false");
    if (encoder->query->has_recording)
        buffer_add_text(out, ",\"recording\":\"rolling\"");
    AUTO_FREE char *error = xstrndup(history->reload_error, sizeof(history->reload_error));
    if (*error && encoder->query->shows_reload_error)
        add_string(out, ",\"reload_error\":", error);
    buffer_add_text(out, ",\"times\":[");
    for (uint64_t tick = encoder->first_tick; tick < history->n_ticks; tick++) {
        start_element(out);
        add_time(out, history->realtimes_ns[tick % encoder->shape->length]);
    }
    buffer_add_char(out, ']');
}

void expose_history(const struct snapshot *snapshot, struct history *history,
                    const struct history_query *query, struct buffer *out) {
    const struct history_shape *shape = &snapshot->header->history_shape;
    uint64_t end = history->n_ticks, first = MAX(query->first_tick, end - MIN(end, shape->length));
    /* After a reload has made the history longer, its start is not filled yet. */
    while (first < end && history->realtimes_ns[first % shape->length] == 0)
        first++;

    struct history_encoder encoder = {snapshot, shape, history, query, first, out};
    add_head(&encoder);
    expose_history_sections(snapshot, out);
    buffer_add_text(out, ",\"metrics\":[");
    ARRAY_FOREACH (chart, snapshot->charts, snapshot->n_charts)
        add_chart(&encoder, chart);
    buffer_add_text(out, "]}\n");
}
