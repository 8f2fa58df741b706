/* One row for each sample. A spreadsheet takes a cell for a formula by its first character. Names
 * of metrics cannot begin with one of those, and all other text is inside one JSON object. */
#include <inttypes.h>
#include <math.h>

#include "common/control-character.h"
#include "common/rfc3339.h"
#include "common/text.h"
#include "expose/number.h"
#include "recorder/ticks/export-samples.h"
#include "recorder/ticks/reader.h"

#define HEADING "time,run,metric,labels,value,rate\n"
#define QUOTE "\"\"" /* inside a quoted cell */

struct csv_writer {
    const struct snapshot *snapshot;
    struct buffer out;
    struct buffer row_start; /* the tick's cells */
    struct buffer labels;    /* the series' members of the JSON object */
};

static void csv_writer_deinit(struct csv_writer *writer) {
    buffer_deinit(&writer->out);
    buffer_deinit(&writer->row_start);
    buffer_deinit(&writer->labels);
}

/* Of a control character or ASCII, so of at most three bytes. */
static unsigned code_point(const char *character, size_t length) {
    unsigned code = (unsigned char)*character & (length == 1 ? 0x7fU : 0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++)
        code = code << 6 | ((unsigned char)character[i] & 0x3fU);
    return code;
}

/* Where the separator is a semicolon, a spreadsheet would begin a cell after one. */
static void add_json_string(struct buffer *out, const char *text) {
    buffer_add_text(out, QUOTE);
    for (size_t length; (length = *text ? text_utf8_length(text) : 0) > 0; text += length)
        if (is_control_character(text) || strchr("\"\\;", *text))
            buffer_printf(out, "\\u%04x", code_point(text, length));
        else
            buffer_add(out, text, length);
    buffer_add_text(out, QUOTE);
}

static void begin_series(struct csv_writer *writer, const struct snapshot_series *series) {
    const struct snapshot *snapshot = writer->snapshot;
    writer->labels.length = 0;
    ARRAY_FOREACH (label, snapshot->labels + series->first_label, series->n_labels) {
        buffer_add_text(&writer->labels, writer->labels.length > 0 ? "," : "");
        add_json_string(&writer->labels, snapshot_text(snapshot, label->name));
        buffer_add_char(&writer->labels, ':');
        add_json_string(&writer->labels, snapshot_text(snapshot, label->value));
    }
}

/* `last_label` is "le" or "quantile", with the sample's bound as its value, or NULL. */
static void add_row(struct csv_writer *writer, const struct snapshot_family *family,
                    const struct export_sample *sample, const char *last_label, double rate) {
    struct buffer *out = &writer->out;
    buffer_add(out, writer->row_start.data, writer->row_start.length);
    buffer_add_text(out, snapshot_text(writer->snapshot, family->name));
    buffer_add_text(out, export_sample_suffix(sample->kind));
    buffer_add_text(out, ",\"{");
    buffer_add(out, writer->labels.data, writer->labels.length);
    if (last_label) {
        buffer_add_text(out, writer->labels.length > 0 ? "," : "");
        add_json_string(out, last_label);
        buffer_add_text(out, ":" QUOTE);
        export_add_bound(out, sample->bound);
        buffer_add_text(out, QUOTE);
    }
    buffer_add_text(out, "}\",");
    /* A spreadsheet would take "+Inf" for a formula. */
    if (isfinite(sample->value))
        number_print(out, sample->value);
    buffer_add_char(out, ',');
    if (rate == 0)
        buffer_add_char(out, '0');
    else if (isfinite(rate))
        buffer_printf(out, "%.6g", rate);
    buffer_add_char(out, '\n');
}

static void add_series(struct csv_writer *writer, const struct snapshot_family *family,
                       size_t series) {
    const struct snapshot *snapshot = writer->snapshot;
    struct export_sample samples[EXPORT_MAX_SAMPLES];
    size_t n_samples = export_samples(snapshot, family, series, samples);
    begin_series(writer, &snapshot->series[series]);
    ARRAY_FOREACH (sample, samples, n_samples) {
        bool has_rate = sample->kind == SAMPLE_VALUE || sample->kind == SAMPLE_COUNT;
        add_row(writer, family, sample, sample->kind == SAMPLE_BUCKET ? "le" : NULL,
                has_rate ? snapshot->tick->values[series].rate : NAN);
    }
    for (size_t i = 0; family->type == SNAPSHOT_HISTOGRAM && i < SNAPSHOT_QUANTILES; i++) {
        struct export_sample quantile = {
            .bound = snapshot_quantile(i),
            .value = snapshot_histogram(snapshot, family, series)->quantiles[i]};
        if (!isnan(quantile.value))
            add_row(writer, family, &quantile, "quantile", NAN);
    }
}

static void begin_tick(struct csv_writer *writer, const struct recorded_tick *tick) {
    AUTO_FREE char *time = rfc3339_format(tick->snapshot->tick->realtime_ns);
    writer->snapshot = tick->snapshot;
    writer->row_start.length = 0;
    buffer_printf(&writer->row_start, "%s,%" PRId64 ",", time, tick->run);
}

int series_export_csv(struct recording *recording, const struct series_selection *selection,
                      FILE *out, struct error *error) {
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(recording, selection->range);
    CLEANUP(csv_writer_deinit) struct csv_writer writer = {0};
    AUTO_FREE bool *is_selected = NULL;
    bool has_rows = false;
    buffer_add_text(&writer.out, HEADING);
    if (selection->run)
        tick_reader_select_run(reader, selection->run);

    for (struct recorded_tick tick; tick_reader_next(reader, &tick);) {
        const struct snapshot *snapshot = tick.snapshot;
        if (tick.is_new_layout || !is_selected) {
            free(is_selected);
            is_selected = export_select_families(selection, snapshot);
        }
        begin_tick(&writer, &tick);
        ARRAY_FOREACH (family, snapshot->families, snapshot->n_families) {
            size_t count = is_selected[family - snapshot->families] ? family->n_series : 0;
            for (size_t i = family->first_series; i < family->first_series + count; i++) {
                if (isnan(snapshot->tick->values[i].value))
                    continue;
                add_series(&writer, family, i);
                has_rows = true;
                int result = export_flush(&writer.out, false, out, error);
                if (result < 0)
                    return result;
            }
        }
    }
    return has_rows ? export_flush(&writer.out, true, out, error)
                    : export_refuse_empty(is_selected != NULL, error);
}
