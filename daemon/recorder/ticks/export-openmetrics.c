/* OpenMetrics wants all points of a series together and by rising time, and all series of a family
 * together. A recording has them tick by tick, so the points go through a spool. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "common/log.h"
#include "common/map.h"
#include "common/units.h"
#include "common/varint.h"
#include "expose/expose.h"
#include "expose/number.h"
#include "expose/openmetrics-names.h"
#include "recorder/ticks/export-samples.h"
#include "recorder/ticks/reader.h"
#include "recorder/ticks/spool.h"

enum {
    SPOOL_MEMORY_BYTES = 32 << 20
};

struct exported_series {
    char *labels; /* from expose_text_labels() */
    size_t stream;
};

struct exported_family {
    char *name;
    /* For the family as a whole, and for each kind of sample as a family of type "unknown". */
    char *comments, *unknown_comments[SAMPLE_KINDS];
    enum snapshot_type type;
    bool is_unknown; /* its name clashes with another, or it has had two types */
    struct exported_series *series;
    size_t n_series;
};

struct exporter {
    const struct series_selection *selection;
    struct exported_family *families;
    size_t n_families;
    struct map family_indexes, streams; /* by name, and by name and labels */
    struct spool *spool;

    /* By index in the snapshot. A series has its stream plus 1, or 0 until it is measured. */
    bool *is_selected, *is_unknown;
    size_t *series_streams;

    uint64_t last_ms;
    size_t n_ticks, n_skipped;
    /* How many points there would be if no series ever ended or paused, and how many there are. */
    uint64_t n_possible_points, n_points;
    size_t n_streams;
    uint64_t interval_ns; /* the longest */
    struct buffer bytes, text;
};

static void exporter_deinit(struct exporter *exporter) {
    ARRAY_FOREACH (family, exporter->families, exporter->n_families) {
        free(family->name);
        free(family->comments);
        ARRAY_FOREACH (comments, family->unknown_comments, SAMPLE_KINDS)
            free(*comments);
        ARRAY_FOREACH (series, family->series, family->n_series)
            free(series->labels);
        free(family->series);
    }
    free(exporter->families);
    map_deinit(&exporter->family_indexes);
    map_deinit(&exporter->streams);
    spool_free(exporter->spool);
    free(exporter->is_selected);
    free(exporter->is_unknown);
    free(exporter->series_streams);
    buffer_deinit(&exporter->bytes);
    buffer_deinit(&exporter->text);
}

static struct exported_family *find_family(struct exporter *exporter,
                                           const struct snapshot *snapshot,
                                           const struct snapshot_family *family) {
    const char *name = snapshot_text(snapshot, family->name);
    size_t index = exporter->n_families;
    if (map_get(&exporter->family_indexes, name, &index))
        return &exporter->families[index];
    map_add(&exporter->family_indexes, name, index);
    struct exported_family *added = ARRAY_APPEND(exporter->families, exporter->n_families);
    *added = (struct exported_family){.name = xstrdup(name), .type = family->type};

    struct buffer text = {0};
    expose_openmetrics_comments(snapshot, family, NULL, &text);
    added->comments = buffer_take(&text);
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
        expose_openmetrics_comments(snapshot, family, export_sample_suffix(kind), &text);
        added->unknown_comments[kind] = buffer_take(&text);
    }
    return added;
}

static size_t find_stream(struct exporter *exporter, const struct snapshot *snapshot,
                          const struct snapshot_family *family, size_t series) {
    struct exported_family *exported = find_family(exporter, snapshot, family);
    exported->is_unknown |=
        exported->type != family->type ||
        (exporter->is_unknown && exporter->is_unknown[family - snapshot->families]);

    CLEANUP(buffer_deinit) struct buffer labels = {0};
    expose_text_labels(snapshot, series, &labels);
    AUTO_FREE char *key = xasprintf("%s%s", exported->name, buffer_text(&labels));
    size_t stream;
    if (map_get(&exporter->streams, key, &stream))
        return stream;
    stream = spool_add_stream(exporter->spool);
    map_add(&exporter->streams, key, stream);
    exporter->n_streams++;
    *ARRAY_APPEND(exported->series, exported->n_series) =
        (struct exported_series){buffer_take(&labels), stream};
    return stream;
}

static int spool_point(struct exporter *exporter, const struct snapshot *snapshot,
                       const struct snapshot_family *family, size_t series, struct error *error) {
    if (exporter->series_streams[series] == 0)
        exporter->series_streams[series] = find_stream(exporter, snapshot, family, series) + 1;
    struct export_sample samples[EXPORT_MAX_SAMPLES];
    size_t n_samples = export_samples(snapshot, family, series, samples);
    struct buffer *bytes = &exporter->bytes;
    exporter->n_points++;
    bytes->length = 0;
    varint_add(bytes, exporter->last_ms);
    varint_add(bytes, n_samples);
    ARRAY_FOREACH (sample, samples, n_samples) {
        varint_add(bytes, sample->kind);
        if (sample->kind == SAMPLE_BUCKET)
            varint_add_word(bytes, double_to_bits(sample->bound));
        varint_add_word(bytes, double_to_bits(sample->value));
    }
    return spool_write(exporter->spool, exporter->series_streams[series] - 1, bytes, error);
}

static int spool_tick(struct exporter *exporter, const struct recorded_tick *tick,
                      struct error *error) {
    const struct snapshot *snapshot = tick->snapshot;
    if (tick->is_new_layout || !exporter->is_selected) {
        free(exporter->is_selected);
        free(exporter->is_unknown);
        free(exporter->series_streams);
        exporter->is_selected = export_select_families(exporter->selection, snapshot);
        exporter->is_unknown = openmetrics_find_clashes(snapshot);
        exporter->series_streams = xcalloc(snapshot->n_series, sizeof(size_t));
    }
    uint64_t time_ms = snapshot->tick->realtime_ns / NS_PER_MS;
    if (exporter->n_ticks++ > 0 && time_ms <= exporter->last_ms) {
        exporter->n_skipped++;
        return 0;
    }
    exporter->last_ms = time_ms;

    int result = 0;
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families) {
        size_t count = exporter->is_selected[family - snapshot->families] ? family->n_series : 0;
        for (size_t i = family->first_series; result == 0 && i < family->first_series + count; i++)
            if (!isnan(snapshot->tick->values[i].value))
                result = spool_point(exporter, snapshot, family, i, error);
    }
    exporter->n_possible_points += exporter->n_streams;
    exporter->interval_ns = MAX(exporter->interval_ns, snapshot->tick->interval_ns);
    return result;
}

static int compare_starts(const void *a, const void *b) {
    const struct recording_run *first = a, *second = b;
    return array_compare_numbers(&first->range.from_ns, &second->range.from_ns);
}

static int spool_runs(struct exporter *exporter, struct recording *recording, struct error *error) {
    const struct recording_run *listed;
    size_t n_runs = recording_runs(recording, &listed);
    AUTO_FREE struct recording_run *runs = xcalloc(n_runs, sizeof(*runs));
    for (size_t i = 0; i < n_runs; i++)
        runs[i] = listed[i];
    qsort(runs, n_runs, sizeof(*runs), compare_starts);

    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(recording, exporter->selection->range);
    int result = 0;
    ARRAY_FOREACH (run, runs, n_runs) {
        if (exporter->selection->run && exporter->selection->run != run->id)
            continue;
        tick_reader_select_run(reader, run->id);
        for (struct recorded_tick tick; result == 0 && tick_reader_next(reader, &tick);)
            result = spool_tick(exporter, &tick, error);
    }
    return result;
}

static void add_line(struct buffer *out, const char *name, const char *labels,
                     const struct export_sample *sample, const char *time) {
    bool is_bucket = sample->kind == SAMPLE_BUCKET;
    buffer_add_text(out, name);
    buffer_add_text(out, export_sample_suffix(sample->kind));
    buffer_add_text(out, labels);
    if (is_bucket) {
        buffer_add_text(out, *labels ? ",le=\"" : "{le=\"");
        export_add_bound(out, sample->bound);
        buffer_add_char(out, '"');
    }
    buffer_add_text(out, *labels || is_bucket ? "} " : " ");
    number_print(out, sample->value);
    buffer_add_text(out, time);
}

/* The samples of one kind, or of all with SAMPLE_KINDS. The comments come before the first. */
struct family_part {
    const struct exported_family *family;
    enum sample_kind kind;
    const char *comments;
};

static void add_point(struct buffer *out, struct family_part *part, const char *labels,
                      struct varint_reader *in) {
    uint64_t time_ms = varint_read(in);
    char time[32];
    (void)snprintf(time, sizeof(time), " %" PRIu64 ".%03" PRIu64 "\n", time_ms / 1000,
                   time_ms % 1000);
    for (size_t n = varint_read_count(in); n > 0; n--) {
        struct export_sample sample = {(enum sample_kind)varint_read_below(in, SAMPLE_KINDS)};
        if (sample.kind == SAMPLE_BUCKET)
            sample.bound = double_from_bits(varint_read_word(in));
        sample.value = double_from_bits(varint_read_word(in));
        if (part->kind != SAMPLE_KINDS && part->kind != sample.kind)
            continue;
        buffer_add_text(out, part->comments);
        part->comments = "";
        add_line(out, part->family->name, labels, &sample, time);
    }
}

static int write_part(struct exporter *exporter, struct family_part part, FILE *out,
                      struct error *error) {
    ARRAY_FOREACH (series, part.family->series, part.family->n_series)
        for (size_t piece = 0;; piece++) {
            int result =
                spool_read(exporter->spool, series->stream, piece, &exporter->bytes, error);
            if (result == 0)
                break;
            struct varint_reader in = varint_reader_of(&exporter->bytes);
            while (result >= 0 && varint_bytes_left(&in) > 0) {
                add_point(&exporter->text, &part, series->labels, &in);
                result = export_flush(&exporter->text, false, out, error);
            }
            if (result < 0)
                return result;
        }
    return 0;
}

static int write_family(struct exporter *exporter, const struct exported_family *family, FILE *out,
                        struct error *error) {
    if (!family->is_unknown)
        return write_part(exporter, (struct family_part){family, SAMPLE_KINDS, family->comments},
                          out, error);
    int result = 0;
    for (enum sample_kind kind = 0; result == 0 && kind < SAMPLE_KINDS; kind++)
        result =
            write_part(exporter, (struct family_part){family, kind, family->unknown_comments[kind]},
                       out, error);
    return result;
}

int series_export_openmetrics(struct recording *recording, const struct series_selection *selection,
                              FILE *out, struct error *error) {
    CLEANUP(exporter_deinit)
    struct exporter exporter = {.selection = selection, .spool = spool_new(SPOOL_MEMORY_BYTES)};
    int result = spool_runs(&exporter, recording, error);
    if (result == 0 && exporter.n_families == 0)
        return export_refuse_empty(exporter.n_ticks > 0, error);
    for (size_t i = 0; result == 0 && i < exporter.n_families; i++)
        result = write_family(&exporter, &exporter.families[i], out, error);
    if (result < 0)
        return result;
    if (exporter.n_skipped > 0)
        log_warning("left out %zu of %zu ticks, whose time an earlier tick has too, as after the "
                    "clock was set back; CSV has them all",
                    exporter.n_skipped, exporter.n_ticks);
    if (exporter.n_points < exporter.n_possible_points)
        log_warning("some series end before the others, and Prometheus would repeat their last "
                    "values for 5 minutes, in sums too; start it with "
                    "--query.lookback-delta=%" PRIu64 "ms",
                    exporter.interval_ns / NS_PER_MS * 3 / 2);
    buffer_add_text(&exporter.text, "# EOF\n");
    return export_flush(&exporter.text, true, out, error);
}
