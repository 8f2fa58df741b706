/* The metrics about pmud itself: each section's status, and the process_* families. */
#include <math.h>
#include <time.h>

#include "build-info.h"
#include "common/units.h"
#include "store/internal.h"

enum {
    SECTION_UP,
    SECTION_COVERAGE,
    EVENT_FAILURE,
    BUILD_INFO,
    SNAPSHOT_TIMESTAMP,
    RELOAD_SUCCESSFUL,
};

const char *const store_reserved_families[] = {
    [SECTION_UP] = "pmud_section_up",
    [SECTION_COVERAGE] = "pmud_section_coverage_ratio",
    [EVENT_FAILURE] = "pmud_event_failure",
    [BUILD_INFO] = "pmud_build_info",
    [SNAPSHOT_TIMESTAMP] = "pmud_snapshot_timestamp_seconds",
    [RELOAD_SUCCESSFUL] = "pmud_config_last_reload_successful",
    STORE_THRESHOLD_FAMILY,
    STORE_TRIGGER_FAMILY,
    "pmud_profile_info",
    "pmud_profile_lost_samples_total",
    "pmud_profile_memory_bytes",
    "pmud_profile_retained_seconds",
    "pmud_profile_samples_total",
    "pmud_profile_throttles_total",
    "pmud_recorder_failed_commits_total",
    "pmud_recorder_incidents_size_bytes",
    "pmud_recorder_lost_incidents_total",
    "pmud_recorder_lost_ticks_total",
    "pmud_recorder_pending_incidents",
    "pmud_recorder_retained_seconds",
    "pmud_recorder_saved_incidents_total",
    "pmud_recorder_size_bytes",
    "pmud_recorder_up",
    "pmud_recorder_written_bytes_total",
    NULL,
};

static const struct {
    const char *name, *help, *unit;
    enum snapshot_type type;
} usage_families[USAGE_KINDS] = {
    [USAGE_CPU_SECONDS] = {"process_cpu_seconds_total", "CPU time of pmud's processes", "seconds",
                           SNAPSHOT_COUNTER},
    [USAGE_RESIDENT_BYTES] = {"process_resident_memory_bytes",
                              "Resident memory of pmud's processes", "bytes", SNAPSHOT_GAUGE},
    [USAGE_VIRTUAL_BYTES] = {"process_virtual_memory_bytes", "Virtual memory of pmud's processes",
                             "bytes", SNAPSHOT_GAUGE},
    [USAGE_OPEN_FDS] = {"process_open_fds", "Open files of pmud's processes", "", SNAPSHOT_GAUGE},
    [USAGE_MAX_FDS] = {"process_max_fds", "Limit on open files", "", SNAPSHOT_GAUGE},
};

static struct snapshot_value gauge_value(double value) {
    return (struct snapshot_value){value, NAN};
}

static double to_seconds(uint64_t time_ns) {
    uint64_t time_ms = time_ns / NS_PER_MS;
    return (double)time_ms / 1000;
}

void health_init(struct store_health *health) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    health->start_ns = timespec_ns(now);
    health->start_time = gauge_value(to_seconds(health->start_ns));
    health->one = gauge_value(1);
    usage_files_init(&health->files);
}

void health_deinit(struct store_health *health) {
    usage_files_deinit(&health->files);
}

static void section_tick(struct store_section *section, const struct window_clock *clock,
                         uint64_t now_ns) {
    double running_ns = window_add(&section->running, clock, fmax(section->running_ns, 0));
    double wanted_ns = window_add(&section->wanted, clock, section->wanted_ns);
    section->running_ns = section->wanted_ns = 0;

    section->up = gauge_value(section->n_failures == 0);
    /* An idle cgroup has no enabled time, and so has missed none. */
    section->coverage =
        gauge_value(wanted_ns > 0 ? fmin(running_ns / wanted_ns, 1) : section->up.value);

    uint64_t window_ns = section->store->window_ns;
    if (now_ns - section->paused_at_ns > window_ns)
        section->pause_ns = 0;
    if (section->pause_ns > 0)
        section->coverage.value *= fmax(1 - (double)section->pause_ns / (double)window_ns, 0);
}

void health_tick(struct store *store, const struct store_moment *moment) {
    struct store_health *health = &store->health;
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        section_tick(*section, &store->clock, moment->monotonic_ns);
    health->timestamp = gauge_value(to_seconds(moment->realtime_ns));
    health->reload_successful = gauge_value(!moment->reload_error);
    recorder_health_tick(store, moment);

    usage_read(&health->files, &health->last_usage);
    if (store->layout_is_stale || health->n_source_fds != moment->n_source_fds)
        usage_read_fds(&health->files, &health->last_usage);
    health->n_source_fds = moment->n_source_fds;
    health->last_usage.values[USAGE_CPU_SECONDS] += moment->past_cpu_seconds;
    for (size_t kind = 0; kind < USAGE_KINDS; kind++)
        health->usage[kind] =
            gauge_value(health->last_usage.values[kind] + moment->others.values[kind]);
}

static void add_gauge(struct store_layout *layout, size_t which, const char *help,
                      const char *unit) {
    snapshot_writer_add_family(layout->writer, store_reserved_families[which], help, unit,
                               SNAPSHOT_GAUGE);
}

static void add_with_label(struct store_layout *layout, uint32_t section, const char *label_name,
                           const char *label_value, const struct snapshot_value *value) {
    CLEANUP(label_set_deinit) struct label_set labels = {0};
    label_set_add(&labels, label_name, label_value);
    layout_add(layout, section, &labels, value);
}

static void lay_out_sections(struct store_layout *layout, const struct store *store) {
    uint32_t first_up = (uint32_t)layout->n_values, count = (uint32_t)store->n_sections;

    add_gauge(layout, SECTION_UP, "1 if all of the section's events are being counted", "");
    for (uint32_t i = 0; i < count; i++)
        add_with_label(layout, i, "section", store->sections[i]->name, &store->sections[i]->up);
    add_gauge(layout, SECTION_COVERAGE, "Share of the window in which the section was counting",
              "ratio");
    for (uint32_t i = 0; i < count; i++)
        add_with_label(layout, i, "section", store->sections[i]->name,
                       &store->sections[i]->coverage);

    add_gauge(layout, EVENT_FAILURE, "1 for each event that is not being counted", "");
    for (uint32_t i = 0; i < count; i++) {
        const struct store_section *section = store->sections[i];
        snapshot_writer_add_section(layout->writer, section->name, first_up + i,
                                    first_up + count + i);
        snapshot_writer_define_section(layout->writer, section->definition);
        ARRAY_FOREACH (failure, section->failures, section->n_failures) {
            CLEANUP(label_set_deinit) struct label_set labels = {0};
            label_set_add(&labels, "section", section->name);
            label_set_add(&labels, "event", failure->event);
            label_set_add(&labels, "reason", failure->reason);
            layout_add(layout, i, &labels, &store->health.one);
            snapshot_writer_add_failure(layout->writer, failure->event, failure->reason,
                                        failure->message);
        }
    }
}

void health_lay_out(struct store_layout *layout, const struct store *store) {
    const struct store_health *health = &store->health;
    lay_out_sections(layout, store);

    add_gauge(layout, BUILD_INFO, "1, with pmud's version as a label", "");
    add_with_label(layout, SNAPSHOT_NONE, "version", PMUD_VERSION, &health->one);
    add_gauge(layout, SNAPSHOT_TIMESTAMP, "When these values were read, in Unix time", "seconds");
    layout_add(layout, SNAPSHOT_NONE, NULL, &health->timestamp);
    add_gauge(layout, RELOAD_SUCCESSFUL, "0 if the last reload of the config failed", "");
    layout_add(layout, SNAPSHOT_NONE, NULL, &health->reload_successful);
    recorder_health_lay_out(layout, store);

    for (enum usage_kind kind = 0; kind < USAGE_KINDS; kind++) {
        snapshot_writer_add_family(layout->writer, usage_families[kind].name,
                                   usage_families[kind].help, usage_families[kind].unit,
                                   usage_families[kind].type);
        snapshot_writer_mark_usage(layout->writer, kind,
                                   layout_add(layout, SNAPSHOT_NONE, NULL, &health->usage[kind]));
        if (usage_families[kind].type == SNAPSHOT_COUNTER)
            snapshot_writer_mark_created(layout->writer, health->start_ns);
    }
    snapshot_writer_add_family(layout->writer, "process_start_time_seconds",
                               "When pmud started, in Unix time", "seconds", SNAPSHOT_GAUGE);
    layout_add(layout, SNAPSHOT_NONE, NULL, &health->start_time);
}
