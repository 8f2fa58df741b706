#include "cli/report/series.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "cli/report/increases.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"
#include "recorder/ticks/export.h"
#include "recorder/ticks/reader.h"

enum {
    INCIDENT_ROWS = 10
};

static int refuse_range(const struct report_source *source, struct error *error) {
    AUTO_FREE char *range = report_format_range(recording_range(source->recording));
    return error_set(error, -ENOENT, "%s has no ticks in %s range; it has %s", source->path,
                     source->is_base ? "the base's" : "that", range);
}

/* People give a section's name, which is a part of its metrics' names. */
static void suggest_metric(const struct snapshot *snapshot, struct suggestion *suggestion) {
    const char *shortest = NULL;
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families) {
        const char *name = snapshot_text(snapshot, family->name);
        if (text_equal(name, suggestion->word))
            continue;
        suggestion_offer(suggestion, name);
        if (strstr(name, suggestion->word) && (!shortest || strlen(name) < strlen(shortest)))
            shortest = name;
    }
    if (shortest)
        (void)snprintf(suggestion->hint, sizeof(suggestion->hint), "; did you mean \"%.150s\"?",
                       shortest);
}

static int refuse_empty(const struct report_options *options, const struct report_source *source,
                        struct error *error) {
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(source->recording, source->range);
    struct recorded_tick tick;
    if (options->run > 0)
        tick_reader_select_run(reader, options->run);
    if (!tick_reader_next(reader, &tick) || options->metrics.count == 0)
        return refuse_range(source, error);
    struct suggestion suggestion = {.word = options->metrics.items[0]};
    suggest_metric(tick.snapshot, &suggestion);
    return error_set(error, -ENOENT, "no recorded %s has such a name%s",
                     options->format == REPORT_COUNTERS ? "counter" : "metric", suggestion.hint);
}

/* Prometheus would add the last totals of a run to those of the next, so it gets one run. */
static int choose_run(const struct report_options *options, const struct report_source *source,
                      int64_t *chosen, struct error *error) {
    const struct recording_run *runs;
    size_t n_runs = recording_runs(source->recording, &runs), n_in_range = 0;
    *chosen = 0;
    if (options->has_all_runs || (!options->run && options->format == REPORT_CSV))
        return 0;
    ARRAY_FOREACH (run, runs, n_runs)
        if (time_ranges_overlap(run->range, source->range) &&
            (!options->run || run->id == options->run)) {
            *chosen = MAX(*chosen, run->id);
            n_in_range++;
        }
    if (options->run && n_in_range == 0)
        return error_set(error, -ENOENT,
                         "%s has no run %" PRIu32 " in that range; --header-only lists its runs",
                         source->path, options->run);
    if (n_in_range > 1)
        log_warning("this is only run %" PRId64 ", the last of %zu, since Prometheus would add "
                    "the series of one run to those of the next; --run NUMBER or --run all "
                    "exports others, and --header-only lists them",
                    *chosen, n_in_range);
    return 0;
}

static int export_series(const struct report_options *options, const struct report_source *source,
                         struct error *error) {
    struct series_selection selection = {source->range, &options->metrics};
    /* An incident's times are those of ticks, rounded down, and its first is the tick before. */
    if (options->wants_incident)
        selection.range =
            (struct time_range){source->range.from_ns + NS_PER_MS, source->range.to_ns + NS_PER_MS};
    if (choose_run(options, source, &selection.run, error) < 0)
        return -ENOENT;
    int result = (options->format == REPORT_CSV ? series_export_csv : series_export_openmetrics)(
        source->recording, &selection, stdout, error);
    return result == -ENOENT ? refuse_empty(options, source, error) : result;
}

static int compare_increases(const void *first, const void *second) {
    const struct increase *a = first, *b = second;
    int order = b->is_operand - a->is_operand;
    order = order ?: (a->family > b->family) - (a->family < b->family);
    order = order ?: (a->amount < b->amount) - (a->amount > b->amount);
    return order ?: strcmp(a->name, b->name);
}

static void print_heading(const char *label, const struct increases *increases) {
    AUTO_FREE char *range = report_format_range(increases->range);
    printf("# %s: %.1f s of ticks from %s\n", label, increases->seconds, range);
}

/* NaN is left out. */
static void print_number(double number) {
    if (isnan(number))
        printf("%14s  ", "-");
    else if (number == floor(number) || number >= 1e5)
        printf("%14.0f  ", number);
    else
        printf("%14.6g  ", number);
}

/* A key that a breakdown has not seen has had no hits. */
static double rate_in(const struct increases *increases, const struct increase *like) {
    size_t index;
    if (!map_get(&increases->row_indexes, like->name, &index))
        return increases_have_section(increases, like->section) ? 0 : NAN;
    const struct increase *row = &increases->rows[index];
    return row->is_partial ? NAN : row->amount / increases->seconds;
}

static void print_rows(const struct increases *now, const struct increases *before, size_t limit,
                       bool wants_operands) {
    printf("#     increase      per second  %scounter\n", before ? "        before  " : "");
    size_t count = 0;
    ARRAY_FOREACH (row, now->rows, now->n_rows) {
        double earlier = before ? rate_in(before, row) : 0;
        if (row->amount == 0 && !(earlier > 0))
            continue;
        if (++count > limit || (wants_operands && now->rows->is_operand && !row->is_operand))
            break;
        AUTO_FREE char *name = text_printable(row->name);
        print_number(row->amount);
        print_number(row->is_partial ? NAN : row->amount / now->seconds);
        if (before)
            print_number(earlier);
        printf("%s%s\n", name, row->is_partial ? " (not measured throughout)" : "");
    }
}

static int print_counters(const struct report_options *options, const struct report_source *source,
                          const struct report_source *base, struct error *error) {
    CLEANUP(increases_deinit) struct increases now = {0}, before = {0};
    bool is_brief = options->format != REPORT_COUNTERS;
    increases_read(&now, source, &options->metrics);
    if (now.n_ticks == 0)
        return refuse_range(source, error);
    if (now.n_rows == 0 && options->metrics.count > 0)
        return refuse_empty(options, source, error);
    if (base)
        increases_read(&before, base, &options->metrics);
    if (base && before.n_ticks == 0 && !options->wants_incident)
        return refuse_range(base, error);

    if (before.n_ticks > 0)
        print_heading("before", &before);
    print_heading("counters", &now);
    if (now.n_rows > 1)
        qsort(now.rows, now.n_rows, sizeof(*now.rows), compare_increases);
    print_rows(&now, before.n_ticks > 0 ? &before : NULL,
               is_brief ? INCIDENT_ROWS : options->request.limit ?: SIZE_MAX, is_brief);
    if (is_brief)
        printf("# --format counters lists all counters\n");
    return 0;
}

int report_print_series(const struct report_options *options, const struct report_source *source,
                        const struct report_source *base, struct error *error) {
    return report_is_export(options) ? export_series(options, source, error)
                                     : print_counters(options, source, base, error);
}
