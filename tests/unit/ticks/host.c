#include "host.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <math.h>

#include "expose/expose.h"
#include "recorder/ticks/column.h"

static const struct bucket_options bucket_options = {1, 2, {1500, 2 * NS_PER_MS}};

static void add_containers(struct host *host) {
    for (unsigned i = host->first_container; i < host->first_container + host->n_containers; i++) {
        CLEANUP(label_set_deinit) struct label_set labels = {0};
        AUTO_FREE char *name = xasprintf("%s%u", host->name_prefix, i);
        label_set_add(&labels, "container", name);
        snapshot_writer_add_series(host->writer, 0, &labels);
        snapshot_writer_mark_created(host->writer, HOST_START_NS + i);
    }
}

void host_lay_out(struct host *host) {
    snapshot_free(host->snapshot);
    snapshot_writer_free(host->writer);
    struct snapshot_writer *writer = host->writer = snapshot_writer_new();
    snapshot_writer_add_family(writer, "cpu_seconds_total", "CPU", "seconds", SNAPSHOT_COUNTER);
    add_containers(host);
    snapshot_writer_add_histogram_family(writer, "wait_seconds", "Waits", "seconds", -30, 5);
    snapshot_writer_refine_buckets(writer, &bucket_options, 1e9);
    add_containers(host);
    snapshot_writer_add_family(writer, "bound_ratio", "Bound", "ratio", SNAPSHOT_GAUGE);
    snapshot_writer_describe_family(
        writer, &(struct perf_metric_info){(char[]){"tma_a"}, (char[]){"tma"}, (char[]){"%"}, 2});
    snapshot_writer_add_series(writer, SNAPSHOT_NONE, NULL);
    snapshot_writer_add_family(writer, "up", "Up", "", SNAPSHOT_GAUGE);
    uint32_t up = snapshot_writer_add_series(writer, 0, NULL);

    snapshot_writer_add_section(writer, "cpu", up, up);
    snapshot_writer_define_section(writer, (char *[]){(char[]){"a.ini:1"}, (char[]){"cpu-clock"},
                                                      (char[]){"/a"}, (char[]){"web"}});
    if (host->failure)
        snapshot_writer_add_failure(writer, "cycles", "unsupported", host->failure);
    struct history_chart chart = {
        .id = UINT64_MAX - 5,
        .first_cpu = 4,
        .views = {[HISTORY_TOTAL] = {0, 1, 1}, [HISTORY_BY_CPU] = {1, 2, 1}}};
    snapshot_writer_add_chart(writer, &chart, "cpu_seconds_total", "CPU", "seconds");
    snapshot_writer_shape_history(writer, &(struct history_shape){.length = 1, .n_cells = 3});
    cr_assert_eq(snapshot_writer_seal(writer), 0);
    cr_assert_eq(snapshot_open(snapshot_writer_fd(writer), &host->snapshot), 0);
    host->is_new_layout = true;
}

static bool by_chance(unsigned percent) {
    return (unsigned)random() % 100 < percent;
}

static void measure_container(struct host *host, size_t index, uint64_t span_ns) {
    struct snapshot *snapshot = host->snapshot;
    uint64_t *total = &host->totals[host->first_container + index];
    uint64_t increase = by_chance(host->idle_percent) ? 0 : (uint64_t)random() % 100000;
    *total += increase;
    double rate = (double)increase * 1e9 / (double)span_ns;
    if (by_chance(host->odd_percent))
        rate = (const double[]){NAN, 0, rate * 1.01, rate / 2, rate * 1e6, 17.5}[random() % 6];
    double scale = by_chance(host->odd_percent) ? NAN : 1;
    snapshot_writer_set_stopped(host->writer, (uint32_t)index, by_chance(host->odd_percent));
    snapshot->tick->values[index] =
        (struct snapshot_value){scale * (double)*total / 1e9, rate / 1e9};

    index += host->n_containers;
    snapshot->tick->values[index] = (struct snapshot_value){scale * (double)*total, rate};
    struct snapshot_histogram *histogram =
        (void *)snapshot_histogram(snapshot, &snapshot->families[1], index);
    histogram->sum = (double)*total / 7;
    for (size_t i = 0; i < SNAPSHOT_QUANTILES; i++)
        histogram->quantiles[i] = increase == 0 ? NAN : (double)(increase + i) / 7e6;
    histogram->exemplar = (struct snapshot_exemplar){~*total, HOST_START_NS + *total, 1e-6 / 3};
    histogram->buckets[0] = *total / 3;
    histogram->buckets[buckets_count_native(1) - 1] = *total - *total / 3;
    histogram->buckets[buckets_count_all(&bucket_options) - 1] = *total / 2;
}

static char *tell_series(const struct snapshot *snapshot, const struct snapshot_family *family,
                         size_t index) {
    const struct snapshot_series *series = &snapshot->series[index];
    const struct snapshot_value *value = &snapshot->tick->values[index];
    struct buffer line = {0};
    expose_openmetrics_comments(snapshot, family, NULL, &line);
    expose_json_perf_metric(snapshot, &family->metric, &line);
    expose_text_labels(snapshot, index, &line);
    buffer_printf(&line, " %u %u %ju %a", series->section, series->is_stopped,
                  (uintmax_t)series->created_ns,
                  family->type == SNAPSHOT_GAUGE ? column_round(value->value) : value->value);
    if (family->type == SNAPSHOT_HISTOGRAM) {
        const struct snapshot_histogram *histogram = snapshot_histogram(snapshot, family, index);
        buffer_printf(&line, " %d %ju %a %ju %ju %a", family->bucket_exponent,
                      (uintmax_t)family->classic_bounds, histogram->sum,
                      (uintmax_t)histogram->exemplar.trace_id,
                      (uintmax_t)histogram->exemplar.realtime_ns, histogram->exemplar.value);
        ARRAY_FOREACH (bound, snapshot->exact_bounds, family->n_exact_bounds)
            buffer_printf(&line, " %a", *bound);
        ARRAY_FOREACH (quantile, histogram->quantiles, SNAPSHOT_QUANTILES)
            buffer_printf(&line, " %a", column_round_estimate(*quantile));
        for (size_t i = 0; i < buckets_count_native(family->schema) + family->n_exact_bounds; i++)
            if (histogram->buckets[i] > 0)
                buffer_printf(&line, " %zu:%ju", i, (uintmax_t)histogram->buckets[i]);
    }
    buffer_printf(&line, "\t%a", value->rate);
    return buffer_take(&line);
}

static struct strlist tell(const struct snapshot *snapshot) {
    struct strlist lines = {0};
    struct buffer rest = {0};
    expose_json_sections(snapshot, NULL, &rest);
    ARRAY_FOREACH (text, snapshot->sections[0].definition, DEFINITION_TEXTS)
        buffer_printf(&rest, " %s", snapshot_text(snapshot, *text));
    ARRAY_FOREACH (chart, snapshot->charts, snapshot->n_charts)
        buffer_printf(&rest, " %s %ju %u %u\t0", snapshot_text(snapshot, chart->name),
                      (uintmax_t)chart->id, chart->first_cpu, chart->views[HISTORY_BY_CPU].n_rows);
    strlist_take(&lines, buffer_take(&rest));
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        for (size_t i = family->first_series; i < family->first_series + family->n_series; i++)
            if (!isnan(snapshot->tick->values[i].value))
                strlist_take(&lines, tell_series(snapshot, family, i));
    strlist_sort(&lines);
    return lines;
}

void host_tick(struct host *host, size_t count) {
    for (; count > 0; count--) {
        uint64_t span_ns = NS_PER_SECOND + (uint64_t)random() % 1000;
        struct snapshot_tick *tick = host->snapshot->tick;
        tick->realtime_ns = host->realtime_ns += span_ns;
        tick->monotonic_ns = host->monotonic_ns += span_ns;
        tick->interval_ns = NS_PER_SECOND;
        uint64_t lateness_ns = by_chance(host->odd_percent) ? 20 * NS_PER_MS : 0;
        for (size_t i = 0; i < host->n_containers; i++)
            measure_container(host, i, span_ns + lateness_ns);
        struct snapshot_value *gauges = tick->values + host->snapshot->families[2].first_series;
        gauges[0] = (struct snapshot_value){
            by_chance(host->odd_percent) ? NAN : 1e9 / (double)span_ns, NAN};
        gauges[1] = (struct snapshot_value){1, NAN};

        ticks_block_kind.add_tick(host->state, host->snapshot, host->is_new_layout,
                                  host->follows_gap);
        struct told_tick *told = ARRAY_APPEND(host->told, host->n_told);
        *told =
            (struct told_tick){xcalloc(1, sizeof(*tick)), tell(host->snapshot), host->follows_gap};
        *told->times = *tick;
        host->is_new_layout = host->follows_gap = false;
        if (host->n_told % host->ticks_per_commit == 0)
            host_commit(host, false);
    }
}

void host_commit(struct host *host, bool is_last) {
    struct error error;
    ticks_block_kind.write(host->state, &(struct recorder_inputs){.is_last = is_last}, host->file);
    struct recording_limits limits = {1 << 30, 3600 * NS_PER_SECOND};
    cr_assert_eq(recording_writer_commit(host->file, &limits, &error), 0, "%s", error.message);
}

void host_begin_run(struct host *host) {
    ticks_block_kind.free_state(host->state);
    host->state = ticks_block_kind.new_state();
    json_auto_t *description = json_object();
    recording_writer_begin_run(host->file, host->realtime_ns, description);
    host->follows_gap = true;
    memset(host->totals, 0, sizeof(host->totals));
    host_lay_out(host);
}

void host_init(struct host *host) {
    struct error error;
    if (recording_load_libraries(&error) < 0)
        cr_skip_test("%s", error.message);
    *host = (struct host){.n_containers = 3,
                          .name_prefix = "c",
                          .ticks_per_commit = 3,
                          .realtime_ns = HOST_START_NS,
                          .monotonic_ns = 50 * NS_PER_SECOND,
                          .folder_fd = open(".", O_DIRECTORY | O_CLOEXEC)};
    cr_assert_eq(recording_writer_open(host->folder_fd, &host->file, &error), 0, "%s",
                 error.message);
    host_begin_run(host);
}

void host_deinit(struct host *host) {
    ticks_block_kind.free_state(host->state);
    recording_writer_close(host->file);
    closep(&host->folder_fd);
    snapshot_free(host->snapshot);
    snapshot_writer_free(host->writer);
    ARRAY_FOREACH (told, host->told, host->n_told) {
        free(told->times);
        strlist_deinit(&told->lines);
    }
    free(host->told);
}

struct recording *host_recording(struct host *host) {
    return recording_writer_reader(host->file);
}

size_t host_count_blocks(struct host *host, const char *kind, int level) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    recording_list(host_recording(host), kind, NULL, level, TIME_RANGE_ALL, &blocks);
    return blocks.count;
}

static bool are_alike(const char *line, const char *wanted) {
    size_t length = (size_t)(strrchr(wanted, '\t') - wanted) + 1;
    if (strncmp(line, wanted, length) != 0)
        return false;
    double rate = strtod(line + length, NULL), wanted_rate = strtod(wanted + length, NULL);
    return isnan(wanted_rate) ? isnan(rate) : fabs(rate - wanted_rate) <= 0.0007 * wanted_rate;
}

void host_expect_tick(const struct host *host, size_t index, const struct snapshot *snapshot) {
    const struct told_tick *told = &host->told[index];
    CLEANUP(strlist_deinit) struct strlist lines = tell(snapshot);
    cr_assert_arr_eq(snapshot->tick, told->times, sizeof(*told->times), "tick %zu", index);
    cr_assert_eq(lines.count, told->lines.count, "tick %zu", index);
    for (size_t i = 0; i < lines.count; i++)
        if (!are_alike(lines.items[i], told->lines.items[i]))
            cr_assert_fail("tick %zu:\n%s\n%s", index, lines.items[i], told->lines.items[i]);
}

void host_expect_ticks(const struct host *host, struct recording *recording,
                       struct time_range range, size_t first, size_t end) {
    CLEANUP(tick_reader_freep) struct tick_reader *reader = tick_reader_new(recording, range);
    struct recorded_tick tick;
    for (size_t i = first; i < end; i++) {
        const struct told_tick *told = &host->told[i];
        cr_assert(tick_reader_next(reader, &tick), "tick %zu is missing", i);
        host_expect_tick(host, i, tick.snapshot);
        cr_assert_eq(tick.follows_gap, told->follows_gap, "tick %zu", i);
        cr_assert_eq(tick.length_ns,
                     told->follows_gap ? NS_PER_SECOND
                                       : told->times->monotonic_ns - told[-1].times->monotonic_ns);
    }
    cr_assert_not(tick_reader_next(reader, &tick));
    const struct recording_damage *damage;
    cr_assert_eq(recording_damage(recording, &damage), 0);
}
