/* A snapshot lies in a memfd that the collector writes and the server can only read:
 *
 *     header | sections | failures | families | series | labels | charts | exact bounds
 *            | strings | slots | history
 *
 * All before the slots is the layout. Other names or labels take a new memfd, with one exception.
 * A family can end with spare series, whose values are NaN. The collector may fill one in later: it
 * appends to the strings, then to the labels, then writes the series' row, and last gives it a
 * value. It may also change a series' `is_stopped`.
 *
 * A slot holds one tick's values. The collector fills the slots in turn, so the last complete one
 * stays whole even if the collector stops halfway, and it never waits for or wakes the server.
 * There are two slots, or more while there is a recorder, which copies several ticks at a time.
 *
 * A string is an offset into the strings, and is always valid UTF-8. Both processes run the same
 * binary, so the format has no version. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "common/buckets.h"
#include "common/resource-usage.h"
#include "ipc/snapshot-history.h"

#define SNAPSHOT_MAGIC UINT64_C(0x70616e7364756d70)
#define SNAPSHOT_NONE UINT32_MAX

enum snapshot_type {
    SNAPSHOT_COUNTER,
    SNAPSHOT_GAUGE,
    SNAPSHOT_HISTOGRAM,
    SNAPSHOT_TYPES
};

/* What the config says of a section. Each is a string, which may be empty. */
enum section_definition {
    DEFINITION_LOCATION, /* "FILE:LINE" of its heading */
    DEFINITION_EVENTS,
    DEFINITION_CGROUPS,
    DEFINITION_CONTAINERS,
    DEFINITION_TEXTS
};

struct snapshot_section {
    uint32_t name;
    uint32_t definition[DEFINITION_TEXTS];
    uint32_t up_series;
    uint32_t coverage_series;
    uint32_t first_failure;
    uint32_t n_failures;
};

struct snapshot_failure {
    uint32_t event;
    uint32_t reason;  /* a short fixed word */
    uint32_t message; /* the cause and the remedy, for people */
};

struct snapshot_family {
    uint32_t name; /* a counter's ends in "_total" */
    uint32_t help;
    uint32_t unit; /* "seconds", "bytes" and so on, or "" */
    uint32_t type;
    uint32_t first_series;
    uint32_t n_series;
    struct snapshot_perf_metric metric;
    /* For a histogram. */
    uint32_t first_histogram_word; /* where its histograms are among those of a tick */
    int32_t bucket_exponent;       /* a step is 2^this of the unit */
    uint64_t classic_bounds; /* bit i: the text formats have a bucket that ends at 2^i steps */
    uint32_t schema;         /* as in struct bucket_options */
    /* If there are any, they take the place of `classic_bounds`. */
    uint32_t first_exact_bound, n_exact_bounds;
};

struct snapshot_series {
    uint32_t section; /* that it belongs to or reports on, or SNAPSHOT_NONE */
    uint32_t first_label;
    uint32_t n_labels;
    uint32_t is_stopped; /* it is no longer counted, and keeps its last total */
    uint64_t created_ns; /* for a total, a Unix time at which it was 0; else 0 */
};

struct snapshot_label {
    uint32_t name;
    uint32_t value;
};

/* NaN stands for "not measured": such a series, or such a rate, is left out. */
struct snapshot_value {
    double value;
    double rate; /* a counter's increase a second, over the last interval */
};

enum {
    SNAPSHOT_BUCKETS = 66, /* at schema 0 */
    SNAPSHOT_MAX_EXPONENT = 64,
    SNAPSHOT_QUANTILES = 4,
};

static inline double snapshot_quantile(size_t index) {
    return (const double[SNAPSHOT_QUANTILES]){0.5, 0.9, 0.99, 0.999}[index];
}

/* One value of a histogram, and the event of a trace that it stands for. */
struct snapshot_exemplar {
    uint64_t trace_id; /* 0 if there is none */
    uint64_t realtime_ns;
    double value;
};

/* The data of a histogram's series, beside its count, which is in its snapshot_value. */
struct snapshot_histogram {
    double sum;
    double quantiles[SNAPSHOT_QUANTILES]; /* over the window; NaN if that is empty */
    struct snapshot_exemplar exemplar;
    uint64_t buckets[]; /* see common/buckets.h */
};

/* Its size, in words of 8 bytes. */
static inline size_t snapshot_histogram_words(uint32_t schema, size_t n_exact_bounds) {
    return sizeof(struct snapshot_histogram) / sizeof(uint64_t) + buckets_count_native(schema) +
           n_exact_bounds;
}

struct snapshot_tick {
    uint64_t realtime_ns;
    uint64_t monotonic_ns;
    uint64_t interval_ns;
    struct snapshot_value values[]; /* one for each series; the histograms follow */
};

static inline uint64_t *snapshot_histogram_area(struct snapshot_tick *tick, size_t n_series) {
    return (uint64_t *)(tick->values + n_series);
}

static inline size_t snapshot_tick_size(size_t n_series, size_t n_histogram_words) {
    return sizeof(struct snapshot_tick) + n_series * sizeof(struct snapshot_value) +
           n_histogram_words * sizeof(uint64_t);
}

enum snapshot_table {
    SNAPSHOT_SECTIONS,
    SNAPSHOT_FAILURES,
    SNAPSHOT_FAMILIES,
    SNAPSHOT_SERIES,
    SNAPSHOT_LABELS,
    SNAPSHOT_CHARTS,
    SNAPSHOT_EXACT_BOUNDS, /* doubles, in their family's unit */
    SNAPSHOT_STRINGS,
    SNAPSHOT_TABLES
};

struct snapshot_header {
    uint64_t magic;
    /* Tick N, counted from 1, lies in slot N % n_slots. It is whole from when `finished` reaches N
     * until `started` reaches N + n_slots. */
    _Atomic uint64_t started;
    _Atomic uint64_t finished;
    struct {
        uint64_t offset;
        _Atomic uint64_t size; /* the labels and the strings can grow */
    } tables[SNAPSHOT_TABLES];
    uint64_t slots_offset;
    uint32_t n_slots;
    uint64_t history_offset;
    struct history_shape history_shape;
    uint32_t n_histogram_words;
    /* The process_* series, to which the server adds its own share, or SNAPSHOT_NONE. */
    uint32_t usage_series[USAGE_KINDS];
};
