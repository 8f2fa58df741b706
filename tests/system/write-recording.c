/* Writes a made-up rolling recording of any length, through the real writer and kinds of blocks.
 *
 *     write-recording FOLDER [NAME=NUMBER]...
 *
 * `struct settings` has the names. Times are in seconds since the start, and 0 is never.
 * harness/synthetic.py computes the same numbers. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/map.h"
#include "common/text.h"
#include "common/units.h"
#include "ipc/snapshot-writer.h"
#include "recorder/overview/levels.h"
#include "recorder/ticks/writer.h"

static struct settings {
    double start, seconds, interval, keys, cpus;
    double spike;                    /* the key "burst" has SPIKE_HITS in the tick that ends here */
    double gap, gap_seconds;         /* pmud stops, and starts again */
    double set_back, back_seconds;   /* the clock is set back */
    double stall, stall_seconds;     /* one long tick */
    double failure, failure_seconds; /* the first key is not measured, and its section has failed */
    double redefine;                 /* a reload makes `requests` count something else */
    double levels;                   /* 0 writes only ticks */
    double killed;                   /* 1 ends each run as SIGKILL would */
    double max_size;
} settings = {.start = 1767225600,
              .seconds = 600,
              .interval = 1,
              .keys = 3,
              .cpus = 2,
              .levels = 1,
              .max_size = 1e12};

enum {
    SPIKE_HITS = 1000000,
    SPIKE_KEY_TICKS = 3,
    TICKS_PER_WRITE = 50,
    WRITES_PER_COMMIT = 20,
    SERVICES = 4,
};

enum family {
    REQUESTS,
    BUSY,
    WAITS,
    LATENCY,
    QUEUE,
    FAMILIES
};

static const struct {
    const char *section, *name, *unit;
    enum snapshot_type type;
    double resolution;
} families[FAMILIES] = {
    [REQUESTS] = {"requests", "pmud_requests_total", "", SNAPSHOT_COUNTER, 1},
    [BUSY] = {"cpu_busy", "pmud_cpu_busy_seconds_total", "seconds", SNAPSHOT_COUNTER, 1000},
    [WAITS] = {"cpu_wait", "pmud_cpu_wait_seconds_total", "seconds", SNAPSHOT_COUNTER, 10000},
    [LATENCY] = {"latency", "pmud_latency_seconds", "seconds", SNAPSHOT_HISTOGRAM, 1},
    [QUEUE] = {"queue", "pmud_queue", "", SNAPSHOT_GAUGE, 100},
};

/* What decides the snapshot's layout. */
struct situation {
    bool has_burst, has_failed, is_redefined;
};

static const struct block_kind *const kinds[] = {&ticks_block_kind, &overview_block_kind};

static struct {
    struct recording_writer *writer;
    void *states[ARRAY_SIZE(kinds)];
    unsigned n_writes;
    uint64_t n_ticks, offset_ns; /* of the run */
    struct situation situation;
    struct snapshot_writer *layout;
    struct snapshot *snapshot;
    uint64_t *totals[FAMILIES];
} made;

static void check(int result, const struct error *error) {
    if (result < 0) {
        (void)fprintf(stderr, "write-recording: %s\n", error ? error->message : strerror(-result));
        exit(1);
    }
}

static uint64_t ns_of(double seconds) {
    return (uint64_t)llround(seconds * 1000) * NS_PER_MS;
}

static uint32_t count_series(enum family family) {
    return (const uint32_t[]){(uint32_t)settings.keys + made.situation.has_burst,
                              (uint32_t)settings.cpus, SERVICES * SERVICES, 2, 2}[family];
}

static void add_labels(struct label_set *labels, enum family family, unsigned index) {
    AUTO_FREE char *key = xasprintf("k%u", index);
    AUTO_FREE char *victim = xasprintf("/s%u.service", index / SERVICES);
    AUTO_FREE char *culprit = xasprintf("/s%u.service", index % SERVICES);
    if (family == BUSY) {
        label_set_add_number(labels, "cpu", index);
    } else if (family == WAITS) {
        label_set_add(labels, "cgroup", victim);
        label_set_add(labels, "culprit", culprit);
    } else {
        label_set_add(labels, "key", family == REQUESTS && index == settings.keys ? "burst" : key);
    }
}

static void add_family(struct snapshot_writer *layout, enum family family) {
    const char *name = families[family].name, *unit = families[family].unit;
    struct history_chart chart = {
        .id = hash_text(family == REQUESTS && made.situation.is_redefined, name),
        .type = families[family].type,
        .section = family,
        .n_series = count_series(family),
        .bucket_exponent = family == LATENCY ? -30 : 0,
        .views = {[HISTORY_TOTAL] = {0, 1, 1}},
    };
    if (family == LATENCY)
        snapshot_writer_add_histogram_family(layout, name, "Made up", unit, -30, 1 << 20);
    else
        snapshot_writer_add_family(layout, name, "Made up", unit, families[family].type);
    for (unsigned i = 0; i < chart.n_series; i++) {
        CLEANUP(label_set_deinit) struct label_set labels = {0};
        add_labels(&labels, family, i);
        snapshot_writer_add_series(layout, family, &labels);
    }
    snapshot_writer_add_chart(layout, &chart, name, "Made up", unit);
}

/* Returns the index of the first section's series. */
static uint32_t add_status(struct snapshot_writer *layout, const char *name) {
    uint32_t index = 0;
    snapshot_writer_add_family(layout, name, "Made up", "", SNAPSHOT_GAUGE);
    for (enum family i = 0; i < FAMILIES; i++) {
        CLEANUP(label_set_deinit) struct label_set labels = {0};
        label_set_add(&labels, "section", families[i].section);
        index = snapshot_writer_add_series(layout, i, &labels);
    }
    return index + 1 - FAMILIES;
}

static void lay_out(void) {
    snapshot_free(made.snapshot);
    snapshot_writer_free(made.layout);
    struct snapshot_writer *layout = made.layout = snapshot_writer_new();
    for (enum family i = 0; i < FAMILIES; i++)
        add_family(layout, i);
    uint32_t up = add_status(layout, "pmud_section_up");
    uint32_t coverage = add_status(layout, "pmud_section_coverage_ratio");
    for (enum family i = 0; i < FAMILIES; i++) {
        snapshot_writer_add_section(layout, families[i].section, up + i, coverage + i);
        if (i == REQUESTS && made.situation.has_failed)
            snapshot_writer_add_failure(layout, "made:up", "missing", "no tracepoint \"made:up\"");
    }
    snapshot_writer_shape_history(layout, &(struct history_shape){.length = 1, .n_cells = 1});
    check(snapshot_writer_seal(layout), NULL);
    check(snapshot_open(snapshot_writer_fd(layout), &made.snapshot), NULL);
}

/* From 0 to 99. */
static uint64_t noise(uint64_t time_ms, enum family family, uint64_t index) {
    uint64_t mixed = (time_ms * 31 + (uint64_t)family * 7 + index * 1009) % 1000003;
    return mixed * mixed % 1000003 % 100;
}

static uint64_t hits_of(enum family family, uint32_t index, uint64_t time_ns, uint64_t length_ns) {
    if (family == REQUESTS && index == settings.keys)
        return time_ns == ns_of(settings.spike) ? SPIKE_HITS : 0;
    /* A long tick is quieter than the others, so a mean that is not weighted would be wrong. */
    uint64_t per_second = noise(time_ns / NS_PER_MS, family, index) + (uint64_t)(index % 8) * 100;
    return per_second * MIN(length_ns, ns_of(settings.interval)) / NS_PER_SECOND;
}

static void fill_family(enum family family, uint64_t time_ns, uint64_t length_ns) {
    const struct snapshot_family *described = &made.snapshot->families[family];
    double resolution = families[family].resolution;
    for (uint32_t i = 0; i < described->n_series; i++) {
        struct snapshot_value *value = &made.snapshot->tick->values[described->first_series + i];
        uint64_t hits = hits_of(family, i, time_ns, length_ns);
        bool is_lost = family == REQUESTS && i == 0 && made.situation.has_failed;
        uint64_t total = made.totals[family][i] += is_lost ? 0 : hits;
        double rate = (double)hits * 1e9 / (double)length_ns / resolution;
        *value = (struct snapshot_value){(double)total / resolution, is_lost ? NAN : rate};
        if (family == QUEUE)
            *value = (struct snapshot_value){(double)hits / resolution, NAN};
        if (family != LATENCY)
            continue;
        /* The snapshot's tick is a private copy. */
        struct snapshot_histogram *histogram = (struct snapshot_histogram *)snapshot_histogram(
            made.snapshot, described, described->first_series + i);
        memset(histogram->buckets, 0, SNAPSHOT_BUCKETS * sizeof(uint64_t));
        histogram->buckets[18 + 3 * i] = total / 4;
        histogram->buckets[19 + 3 * i] = total - total / 4;
        ARRAY_FOREACH (quantile, histogram->quantiles, SNAPSHOT_QUANTILES)
            *quantile = NAN;
    }
}

static void mark(uint64_t time_ns, const char *kind, const char *text) {
    json_auto_t *details = json_pack("{ss}", "text", text);
    recording_writer_mark(made.writer, time_ns + made.offset_ns, kind, details);
}

static void write_blocks(bool is_last, bool commits) {
    const struct recorder_inputs inputs = {-1, made.offset_ns, is_last};
    const struct recording_limits limits = {(uint64_t)settings.max_size, INT64_MAX};
    struct error error;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (settings.levels || kinds[i] != &overview_block_kind)
            kinds[i]->write(made.states[i], &inputs, made.writer);
    if (commits || ++made.n_writes % WRITES_PER_COMMIT == 0)
        check(recording_writer_commit(made.writer, &limits, &error), &error);
}

static void begin_run(uint64_t time_ns, const char *kind, const char *text) {
    json_auto_t *description = json_pack("{ss}", "host", "made-up");
    recording_writer_begin_run(made.writer, time_ns + made.offset_ns, description);
    mark(time_ns, kind, text);
    made.n_ticks = 0;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        made.states[i] = kinds[i]->new_state();
}

static void end_run(void) {
    write_blocks(!settings.killed, true);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        kinds[i]->free_state(made.states[i]);
}

static bool is_within(uint64_t time_ns, double first, double seconds) {
    return first > 0 && ns_of(first) <= time_ns && time_ns < ns_of(first + seconds);
}

static void add_tick(uint64_t time_ns, uint64_t length_ns) {
    struct situation before = made.situation;
    made.situation = (struct situation){
        is_within(time_ns, settings.spike, SPIKE_KEY_TICKS * settings.interval),
        is_within(time_ns, settings.failure, settings.failure_seconds),
        is_within(time_ns, settings.redefine, settings.seconds),
    };
    bool is_new = made.n_ticks == 0 || memcmp(&before, &made.situation, sizeof(before)) != 0;
    if (is_new)
        lay_out();
    if (made.situation.has_burst && !before.has_burst)
        mark(time_ns, "trigger", "the trigger burst fired");
    if (made.situation.is_redefined && !before.is_redefined)
        mark(time_ns, "reload", "the config was reloaded");

    struct snapshot *snapshot = made.snapshot;
    snapshot->tick->realtime_ns = time_ns + made.offset_ns;
    snapshot->tick->monotonic_ns = time_ns;
    snapshot->tick->interval_ns = ns_of(settings.interval);
    for (enum family i = 0; i < FAMILIES; i++) {
        const struct snapshot_section *section = &snapshot->sections[i];
        fill_family(i, time_ns, length_ns);
        snapshot->tick->values[section->up_series] =
            (struct snapshot_value){section->n_failures == 0, NAN};
        snapshot->tick->values[section->coverage_series] = (struct snapshot_value){1, NAN};
    }
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        kinds[i]->add_tick(made.states[i], snapshot, is_new, made.n_ticks == 0);
    if (++made.n_ticks % MAX(MIN(TICKS_PER_WRITE, 500000 / snapshot->n_series), 1) == 0)
        write_blocks(false, false);
}

static void parse_setting(const char *argument) {
#define SETTING(name)                                                                              \
    { #name "=", &settings.name }
    static const struct {
        const char *prefix;
        double *value;
    } names[] = {
        SETTING(start),    SETTING(seconds),         SETTING(interval), SETTING(keys),
        SETTING(cpus),     SETTING(spike),           SETTING(gap),      SETTING(gap_seconds),
        SETTING(set_back), SETTING(back_seconds),    SETTING(stall),    SETTING(stall_seconds),
        SETTING(failure),  SETTING(failure_seconds), SETTING(redefine), SETTING(levels),
        SETTING(killed),   SETTING(max_size)};
    ARRAY_FOREACH (name, names, ARRAY_SIZE(names)) {
        if (text_starts_with(argument, name->prefix)) {
            *name->value = strtod(argument + strlen(name->prefix), NULL);
            return;
        }
    }
    check(-EINVAL, NULL);
}

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++)
        parse_setting(argv[i]);
    struct error error;
    AUTO_CLOSE int folder = argc > 1 ? open(argv[1], O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    check(folder < 0 ? -ENOENT : 0, NULL);
    check(recording_writer_open(folder, &made.writer, &error), &error);
    made.offset_ns = ns_of(settings.start);
    for (enum family i = 0; i < FAMILIES; i++)
        made.totals[i] = xcalloc(count_series(i) + 1, sizeof(uint64_t));

    begin_run(0, "start", "pmud started");
    for (uint64_t time_ns = 0, length_ns; time_ns < ns_of(settings.seconds);) {
        if (settings.gap > 0 && time_ns == ns_of(settings.gap)) {
            mark(time_ns, "stop", "pmud stopped");
            end_run();
            time_ns += ns_of(settings.gap_seconds);
            for (enum family i = 0; i < FAMILIES; i++)
                memset(made.totals[i], 0, count_series(i) * sizeof(uint64_t));
            begin_run(time_ns, "start", "pmud started");
        }
        if (settings.set_back > 0 && time_ns == ns_of(settings.set_back)) {
            end_run();
            made.offset_ns -= ns_of(settings.back_seconds);
            begin_run(time_ns, "clock", "the clock was set back");
        }
        bool stalls = settings.stall > 0 && time_ns == ns_of(settings.stall);
        length_ns = ns_of(stalls ? settings.stall_seconds : settings.interval);
        time_ns += length_ns;
        add_tick(time_ns, length_ns);
    }
    end_run();
    recording_writer_close(made.writer);
    return 0;
}
