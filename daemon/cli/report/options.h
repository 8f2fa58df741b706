/* The command line of pmud report. */
#pragma once

#include "cli/report/table.h"
#include "cli/report/times.h"
#include "recorder/stacks/task-filter.h"

enum {
    REPORT_OPTIONS_PARSED = -1
};

enum report_format {
    REPORT_TOP,
    REPORT_FOLDED,
    REPORT_SVG,
    REPORT_PPROF,
    REPORT_JSON,
    REPORT_TEXT,
    REPORT_CSV,
    REPORT_OPENMETRICS,
    REPORT_COUNTERS,
    REPORT_DEFAULT_FORMAT, /* top for a profile, and text for a trace */
};

struct report_options {
    const char *path, *base_path; /* the base may be NULL, also where `has_base` */
    bool has_base;
    struct report_times times, base_times;
    enum report_format format;
    const char *profile, *trace; /* or NULL */
    struct report_keys keys;     /* it may be empty */
    bool has_header, is_header_only;
    bool wants_incident, shows_samples, has_no_children;
    uint32_t run; /* or 0 */
    bool has_all_runs;
    unsigned cpu_seconds;

    /* Its filters and its limit are set. */
    struct profiling_request request;
    struct task_lists lists;
    struct strlist metrics;
    /* The first option that is only for stacks, and only for traces, or NULL. */
    const char *stack_option, *trace_option;
};

/* Returns REPORT_OPTIONS_PARSED, or the status to exit with. */
int report_options_parse(struct report_options *options, int argc, char **argv);
void report_options_deinit(struct report_options *options);

static inline bool report_is_export(const struct report_options *options) {
    return options->format == REPORT_CSV || options->format == REPORT_OPENMETRICS;
}

static inline bool report_is_of_series(const struct report_options *options) {
    return report_is_export(options) || options->format == REPORT_COUNTERS;
}
