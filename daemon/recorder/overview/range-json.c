#include "recorder/overview/range-json.h"

#include <inttypes.h>
#include <sys/param.h>

#include "build-info.h"
#include "common/text.h"
#include "common/units.h"
#include "expose/expose.h"
#include "expose/history-json.h"
#include "expose/number.h"
#include "recorder/overview/level-block.h"

enum {
    MAX_NOTES = 2000, /* marks, and entries of `missing` */
    MAX_NOTE_BYTES = 1000,
};

/* A point as it is served. A gap has no duration and no cells. */
struct served_point {
    struct overview_point time;
    size_t index;
};

struct range_printer {
    const struct overview *overview;
    struct served_point *points;
    size_t n_points;
    struct buffer *out;
};

enum statistic {
    STATISTIC_MEAN,
    STATISTIC_MAX,
    STATISTIC_MIN,
};

static int compare_points(const void *a, const void *b) {
    const struct served_point *x = a, *y = b;
    return array_compare_numbers(&x->time.end_ns, &y->time.end_ns);
}

/* Single ticks come by run, and runs overlap if the clock was set back. */
static void list_points(struct range_printer *printer) {
    const struct overview *overview = printer->overview;
    AUTO_FREE struct served_point *sorted = xcalloc(overview->grid.n_points, sizeof(*sorted));
    size_t count = 0;
    for (size_t i = 0; i < overview->grid.n_points; i++)
        if (overview->points[i].duration_ns > 0)
            sorted[count++] = (struct served_point){overview->points[i], i};
    qsort(sorted, count, sizeof(*sorted), compare_points);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && sorted[i].time.start_ns > sorted[i - 1].time.end_ns + NS_PER_MS)
            ARRAY_APPEND(printer->points, printer->n_points)->time.end_ns = sorted[i].time.start_ns;
        *ARRAY_APPEND(printer->points, printer->n_points) = sorted[i];
    }
}

static struct overview_cell cell_at(const struct overview_row *row,
                                    const struct served_point *point) {
    return row && row->cells && point->time.duration_ns > 0 ? row->cells[point->index]
                                                            : (struct overview_cell){0};
}

static double statistic_of(const struct overview_chart *chart, const struct overview_row *row,
                           const struct served_point *point, enum statistic statistic) {
    struct overview_cell cell = cell_at(row, point);
    if (row->kind == ROW_BUCKET) {
        if (cell_at(idmap_get(&chart->rows_by_id[ROW_BUCKETS_MEASURED], 0), point).measured_ns == 0)
            return NAN;
        return statistic == STATISTIC_MAX ? cell.max : cell.sum;
    }
    if (cell.measured_ns == 0)
        return NAN;
    /* A counter's row adds nothing to the total while it has no series. With that time in its mean,
     * the rows add up to the total. */
    uint64_t time_ns = cell.measured_ns;
    if (chart->type != SNAPSHOT_GAUGE)
        time_ns = MAX(time_ns, cell_at(chart->total, point).measured_ns + cell.alone_ns);
    if (statistic == STATISTIC_MEAN)
        return cell.sum / (double)time_ns;
    if (statistic == STATISTIC_MAX)
        return cell.max;
    return time_ns > cell.measured_ns ? fminf(cell.min, 0) : cell.min;
}

static void start_item(const struct range_printer *printer, const struct served_point *point) {
    if (point > printer->points)
        buffer_add_char(printer->out, ',');
}

static void print_values(const struct range_printer *printer, const struct overview_chart *chart,
                         const struct overview_row *row) {
    static const char *const names[] = {"values", "max", "min"};
    enum statistic last = row->kind == ROW_BUCKET ? STATISTIC_MAX : STATISTIC_MIN;
    if (printer->overview->grid.step_ns == STEP_EACH_TICK)
        last = STATISTIC_MEAN;
    for (enum statistic statistic = 0; statistic <= last; statistic++) {
        buffer_printf(printer->out, ",\"%s\":[", names[statistic]);
        ARRAY_FOREACH (point, printer->points, printer->n_points) {
            start_item(printer, point);
            expose_history_value((float)statistic_of(chart, row, point, statistic), printer->out);
        }
        buffer_add_char(printer->out, ']');
    }
}

static void print_seconds(struct buffer *out, const char *before, uint64_t time_ns) {
    buffer_printf(out, "%s%.3f", before, (double)time_ns / 1e9);
}

/* The durations of the points, or with `total` the time in which that was measured. */
static void print_durations(const struct range_printer *printer, const char *name,
                            const struct overview_row *total) {
    buffer_printf(printer->out, ",\"%s\":[", name);
    ARRAY_FOREACH (point, printer->points, printer->n_points) {
        uint64_t time_ns = total ? cell_at(total, point).measured_ns : point->time.duration_ns;
        start_item(printer, point);
        buffer_printf(printer->out, "%.7g", (double)time_ns / 1e9);
    }
    buffer_add_char(printer->out, ']');
}

static bool is_partly_measured(const struct range_printer *printer,
                               const struct overview_row *total) {
    ARRAY_FOREACH (point, printer->points, printer->n_points) {
        uint64_t measured_ns = cell_at(total, point).measured_ns;
        if (measured_ns > 0 && measured_ns != point->time.duration_ns)
            return true;
    }
    return false;
}

static void print_rows(const struct range_printer *printer, const struct overview_chart *chart,
                       enum row_kind kind, const char *name) {
    const struct snapshot_family scale = {.bucket_exponent = chart->bucket_exponent};
    struct buffer *out = printer->out;
    size_t count = 0;
    buffer_printf(out, ",\"%s\":[", name);
    ARRAY_FOREACH (item, chart->rows, chart->n_rows) {
        const struct overview_row *row = *item;
        if (row->kind != kind || !row->cells)
            continue;
        buffer_add_text(out, count++ > 0 ? ",{" : "{");
        if (kind == ROW_PART) {
            expose_history_labels(row->key, row->id, out);
        } else if (kind == ROW_CPU) {
            buffer_printf(out, "\"cpu\":%" PRIu64, row->id);
        } else {
            buffer_add_text(out, "\"le\":");
            number_print(out, expose_bucket_bound(&scale, row->id));
        }
        print_values(printer, chart, row);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

static void print_chart(const struct range_printer *printer, const struct overview_chart *chart) {
    struct buffer *out = printer->out;
    overview_print_json(chart->head, JSON_EMBED, out);
    buffer_printf(out, ",\"series\":%" PRIu32 ",\"per_cpu\":%s", chart->n_series,
                  chart->has_cpus ? "true" : "false");
    print_values(printer, chart, chart->total);
    if (is_partly_measured(printer, chart->total))
        print_durations(printer, "measured", chart->total);
    if (chart->has_parts)
        print_rows(printer, chart, ROW_PART, "parts");
    if (chart->type == SNAPSHOT_HISTOGRAM)
        print_rows(printer, chart, ROW_BUCKET, "buckets");
    if (chart->has_cpus && chart->are_cpus_wanted)
        print_rows(printer, chart, ROW_CPU, "cpus");
    buffer_add_char(out, '}');
}

static void print_text(struct buffer *out, const char *name, const char *text) {
    AUTO_FREE char *cut = xstrndup(text ? text : "", MAX_NOTE_BYTES);
    AUTO_FREE char *valid = text_valid_utf8(cut);
    json_auto_t *string = json_string_nocheck(valid);
    buffer_printf(out, ",\"%s\":", name);
    overview_print_json(string, JSON_ENCODE_ANY, out);
}

/* Of too many marks, those of triggers are kept first, and then the latest. */
static void print_marks(struct recording *recording, struct time_range range, struct buffer *out) {
    const struct recording_mark *marks;
    size_t count = recording_marks(recording, range, &marks), n_triggers = 0, n_printed = 0;
    ARRAY_FOREACH (mark, marks, count)
        n_triggers += text_equal(mark->kind, "trigger");
    size_t n_skipped[2] = {[true] = n_triggers - MIN(n_triggers, MAX_NOTES)};
    n_skipped[false] = count - MIN(count, MAX_NOTES) - n_skipped[true];

    buffer_add_text(out, ",\"marks\":[");
    ARRAY_FOREACH (mark, marks, count) {
        size_t *n_left = &n_skipped[text_equal(mark->kind, "trigger")];
        if (*n_left > 0) {
            --*n_left;
            continue;
        }
        print_seconds(out, n_printed++ > 0 ? ",{\"time\":" : "{\"time\":", mark->time_ns);
        print_text(out, "kind", mark->kind);
        print_text(out, "text", json_string_value(json_object_get(mark->details, "text")));
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

static void print_loss(struct buffer *out, struct time_range range, const char *what,
                       const char *cause) {
    print_seconds(out,
                  out->data[out->length - 1] == '[' ? "{\"from\":" : ",{\"from\":", range.from_ns);
    print_seconds(out, ",\"to\":", range.to_ns);
    print_text(out, "what", what);
    print_text(out, "cause", cause);
    buffer_add_char(out, '}');
}

static void print_missing(const struct overview *overview, struct recording *recording,
                          struct time_range range, struct buffer *out) {
    const struct recording_damage *all;
    size_t count = recording_damage(recording, &all);
    buffer_add_text(out, ",\"missing\":[");
    ARRAY_FOREACH (damage, all, MIN(count, MAX_NOTES))
        /* Finer data has taken the place of a damaged level. */
        if (time_ranges_overlap(damage->range, range) &&
            !text_equal(damage->what, LEVEL_BLOCK_KIND))
            print_loss(out,
                       (struct time_range){MAX(damage->range.from_ns, range.from_ns),
                                           MIN(damage->range.to_ns, range.to_ns)},
                       damage->what, damage->cause);
    if (overview->lacks_rows)
        print_loss(out, range, "some rows",
                   "the range has too many label sets; choose a shorter one, or one section");
    buffer_add_char(out, ']');
}

/* From the start of the first point to the end of the last, or else the range that was asked. */
static struct time_range covered_range(const struct range_printer *printer,
                                       struct time_range asked) {
    if (printer->n_points > 0)
        return (struct time_range){printer->points[0].time.start_ns,
                                   printer->points[printer->n_points - 1].time.end_ns};
    asked.to_ns = asked.to_ns >= TIME_RANGE_ALL.to_ns ? asked.from_ns : asked.to_ns;
    return asked;
}

static void print_head(const struct range_printer *printer, struct time_range range) {
    struct buffer *out = printer->out;
    uint64_t step_ns = printer->overview->grid.step_ns;
    buffer_add_text(out, "{\"version\":1,\"pmud_version\":\"" PMUD_VERSION "\"");
    print_seconds(out, ",\"start_time\":", range.from_ns);
    print_seconds(out, ",\"from\":", range.from_ns);
    print_seconds(out, ",\"to\":", range.to_ns);
    print_seconds(out, ",\"step_seconds\":",
                  step_ns == STEP_WHOLE_RANGE ? MAX(range.to_ns - range.from_ns, NS_PER_MS)
                                              : step_ns);
    buffer_printf(out, ",\"length\":%zu,\"next_tick\":%zu,\"times\":[", printer->n_points,
                  printer->n_points);
    ARRAY_FOREACH (point, printer->points, printer->n_points)
        print_seconds(out, point > printer->points ? "," : "", point->time.end_ns);
    buffer_add_char(out, ']');
    print_durations(printer, "durations", NULL);
}

void overview_print(const struct overview *overview, struct recording *recording,
                    struct time_range range, const char *recording_kind, struct buffer *out) {
    struct range_printer printer = {.overview = overview, .out = out};
    list_points(&printer);
    print_head(&printer, covered_range(&printer, range));
    if (recording_kind)
        print_text(out, "recording", recording_kind);
    print_marks(recording, range, out);
    print_missing(overview, recording, range, out);
    buffer_add_char(out, ',');
    overview_description_print(&overview->description, out);

    size_t count = 0;
    buffer_add_text(out, ",\"metrics\":[");
    ARRAY_FOREACH (chart, overview->charts, overview->n_charts) {
        if (!(*chart)->has_ticks)
            continue;
        buffer_add_text(out, count++ > 0 ? ",{" : "{");
        print_chart(&printer, *chart);
    }
    buffer_add_text(out, "]}\n");
    free(printer.points);
}
