/* What the plan asks of the BPF backend: to add up the hits of an event in the kernel, as a
 * breakdown by fields, a sum, a histogram or a latency. The fields are looked up only when a
 * program is loaded, which few plans lead to. */
#pragma once

#include <linux/perf_event.h>

#include "common/buckets.h"
#include "common/text.h"
#include "config/config.h"
#include "event/event-format.h"
#include "event/filter.h"
#include "plan/plan.h"
#include "plan/trace.h"

#define AGGREGATION_TID "tid"
#define AGGREGATION_CULPRIT "culprit"
/* What `sum` can add up at cpu-clock and task-clock. */
#define AGGREGATION_READ_BYTES "task.read_bytes"
#define AGGREGATION_WRITE_BYTES "task.write_bytes"

/* Remedies. */
#define AGGREGATION_USE_RUNQUEUE "For culprits, use a [counter] with \"span = runqueue\""
#define AGGREGATION_USE_PERF "Only perf can do that, in a [counter] without `by` and `sum`"
#define AGGREGATION_USE_CGROUPS                                                                    \
    "To count by cgroup, use the key `cgroups`, as in \"cgroups = system.slice/*.service\". For "  \
    "pods and containers, write \"containers = *\""

/* Whether someone who writes this in `by` wants a label that `cgroups` or `containers` gives. */
static inline bool aggregation_is_cgroup_label(const char *name) {
    return text_equal(name, "cgroup") || text_equal(name, "cgroups") || text_equal(name, "unit") ||
           text_equal(name, "container_id") || text_equal(name, "container") ||
           text_equal(name, "pod") || text_equal(name, "namespace");
}

static inline bool aggregation_is_task_io(const char *field) {
    return text_equal(field, AGGREGATION_READ_BYTES) || text_equal(field, AGGREGATION_WRITE_BYTES);
}

/* docs/breakdowns.md states each limit. */
enum {
    AGGREGATION_MAX_BY = 4,
    AGGREGATION_MAX_KEY = 3,
    AGGREGATION_MAX_COMPARISONS = 16,
    AGGREGATION_MAX_STRING_BYTES = 62,
    AGGREGATION_MAX_EVENTS = 64,
    /* The series of pmud_NAME_dropped_total, at most. That is all reasons but one, as a latency has
     * no `negative`, and only a latency has `no_end`. */
    AGGREGATION_DROP_REASONS = 6,
};

/* What the section's keys say. A latency's `start` is the `event` of its config_section. */
struct aggregation_settings {
    struct strlist by;
    struct strlist labels; /* one for each field of `by` */
    uint64_t max_keys;     /* for each CPU, core, socket or node; 0 without `by` */
    bool expires;          /* idle keys make way once max_keys are taken */
    char *value;           /* the field of `sum` or `value`, or NULL */
    bool is_bytes;
    uint64_t unit_ns; /* 0 unless it is a time */
    bool has_peak;

    bool is_latency;  /* it measures from a start to an end, as a counter with `span` does too */
    const char *span; /* or NULL */
    struct config_text end, end_filter;
    struct strlist start_key, end_key;

    struct strlist buckets; /* as typed in `buckets` or `exact_buckets` */
    struct location buckets_at;
    uint64_t bounds; /* not 0 for a histogram or a latency; as in plan_family */
    struct bucket_options bucket_options;

    struct trace_settings trace;
};

/* Without a span, `culprit` can only be a field of the event. */
static inline bool aggregation_is_by_culprit(const struct aggregation_settings *settings) {
    return settings->span && strlist_has(&settings->by, AGGREGATION_CULPRIT);
}

/* The `spec` of such a section. Its first family holds the result, and its second the dropped hits.
 * A latency has keys and series only for its starts. A section with `span` has no events, and the
 * span is its subject. */
struct plan_aggregation {
    const struct aggregation_settings *settings;
    struct filter filter, end_filter;
    /* NULL, unless it has `start` and `end`. Then its first `n_starts` events are the starts, and
     * this has the index of each one's end, which may be a start too. */
    size_t *ends;
    size_t n_starts;
    struct cpuset cpus;
    size_t n_scopes; /* how many CPUs, cores, sockets or nodes its labels tell apart */
    bool is_operand; /* it counts for a formula, which takes a time in seconds */
};

/* The event that ends this one, or NULL if it is not one of the section's starts. In a section
 * without `start` and `end`, it is the event itself. */
static inline const struct event *aggregation_end_of(const struct plan_section *section,
                                                     const struct event *start) {
    const struct plan_aggregation *aggregation = section->spec;
    for (size_t i = 0; i < aggregation->n_starts; i++)
        if (text_equal(section->events[i].event.name, start->name))
            return &section->events[aggregation->ends[i]].event;
    return aggregation->ends ? NULL : start;
}
