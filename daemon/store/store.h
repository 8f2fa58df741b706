/* The metric store: totals, rates, peaks, histograms and formulas. Sources report increases, and
 * each tick publishes the result as a snapshot.
 *
 * The store outlives every plan, and a total belongs to its series: its section, family and labels.
 * Each reconcile declares the series that are wanted now. A total that is no longer declared, as
 * for a CPU that went offline or an event that has failed, is still served, and stays flat. If the
 * section has other labels now, it is saved instead, in case its series returns. Totals are
 * forgotten when their section leaves the config, or when a limit needs the room. */
#pragma once

#include <stdbool.h>

#include "common/expression.h"
#include "common/labels.h"
#include "common/resource-usage.h"
#include "ipc/snapshot-writer.h"

struct store;
struct store_section;
struct store_family;
struct store_series;

struct store *store_new(void);
void store_free(struct store *store);

#define STORE_THRESHOLD_FAMILY "pmud_metric_threshold_exceeded"
#define STORE_TRIGGER_FAMILY "pmud_trigger_fired_total"

/* The families that the store serves by itself. It ends with NULL. */
extern const char *const store_reserved_families[];

/* Declaring, between store_begin() and store_end(). A handle stays valid for as long as each
 * reconcile declares its object again. */

enum store_kind {
    STORE_COUNTER,
    STORE_GAUGE,
    STORE_OPERAND, /* a counter that only its section's formulas see */
    STORE_DERIVED,
    STORE_HISTOGRAM,
};

struct store_family_spec {
    enum store_kind kind;
    const char *name;
    const char *help;
    const char *unit;
    const char *peak_name; /* or NULL */
    /* Sources report in this many parts of the unit, and totals are served in whole parts. */
    double resolution;
    /* Beyond this many series, those that are no longer declared expire. 0 for no limit. */
    size_t max_series;
    struct perf_metric_info metric; /* zeroed unless it serves one of perf's metrics */
    bool is_shared;                 /* other sections add series to it, with other labels */

    /* For a histogram, whose `name` has no suffix and whose `resolution` is that of its sum. */
    int bucket_exponent; /* values are put in buckets in steps of 2^this of the unit */
    /* Bit i asks for a classic bucket that ends at 2^i steps. 0 is for the powers of four from
     * 2^-20 s to 16 s where the exponent is STORE_TIME_EXPONENT, else from 1 to 2^24 steps. */
    uint64_t classic_bounds;
    /* Or NULL. Its exact bounds are in the parts of `resolution`. With others, the totals start
     * again. */
    const struct bucket_options *bucket_options;
};

/* A histogram's source rounds each value up to a whole number of steps, and counts it in bucket 0
 * if that is 0, else in bucket 1 + i, where 2^(i-1) < steps <= 2^i. Values are never negative.
 * common/buckets.h describes the further counts of a histogram with `bucket_options`.
 *
 * Prometheus's native buckets end at powers of two of the unit, which no power of two of a
 * nanosecond is. So a time goes into its bucket in steps of 2^-30 s, and into the sum in
 * nanoseconds. Rounding up never carries a value across a bound, so every bucket is exact:
 *
 *     steps = (ns / 1953125 << 21) + (((ns % 1953125) << 21) + 1953124) / 1953125 */
enum {
    STORE_BUCKETS = SNAPSHOT_BUCKETS,
    STORE_TIME_EXPONENT = -30,
};

void store_begin(struct store *store, uint64_t interval_ns, uint64_t window_ns, uint64_t now_ns);
/* Like a family's `max_series`, but for all that store_count_series() counts. */
void store_declare_limit(struct store *store, size_t max_series);
/* A new fingerprint means that the section counts something else, so its windows start again. */
struct store_section *store_declare_section(struct store *store, const char *name,
                                            uint64_t fingerprint);
/* It changes with the label sets that the section can give. */
void store_declare_label_fingerprint(struct store_section *section, uint64_t fingerprint);
/* For a section that is in the config but is not served. Its totals are saved. */
void store_declare_unserved_section(struct store *store, const char *name);
struct store_family *store_declare_family(struct store_section *section,
                                          const struct store_family_spec *spec);
/* It may also be called between reconciles. */
struct store_series *store_declare_series(struct store_family *family,
                                          const struct label_set *labels);
/* Between reconciles: undoes one store_declare_series(), and makes that handle invalid. With the
 * last one, the series stays flat, and expires once scrapers have had time to see its total. */
void store_end_series(struct store_series *series);
/* Gives `result` a series for each set of labels that all operands have. Variable 0 is the length
 * of the window in seconds, and variable N is the increase of operand N - 1 in it. An operand
 * that is NULL is unknown. Formulas may share operands. They may also share a
 * result, if their `labels` differ: those come before the operands' labels, and may be NULL. */
void store_declare_formula(struct store_family *result, const struct expression *expression,
                           struct store_family *const *operands, size_t n_operands,
                           const struct label_set *labels);
/* For label values that come and go, such as cgroups. A series that is no longer declared expires
 * if its value for such a label is not declared as present, once scrapers have had time to see its
 * last total. Of `labels`, the first that a series has decides. It ends with NULL, and must stay
 * valid. */
void store_declare_expiring_labels(struct store_section *section, const char *const *labels);
void store_declare_present_value(struct store_section *section, const char *value);
/* The labels that LABEL_PENDING stands for. A series takes over the total of the pending one whose
 * other labels are the same. `names` ends with NULL, and must stay valid. */
void store_declare_late_labels(struct store_section *section, const char *const *names);
void store_declare_definition(struct store_section *section, enum section_definition which,
                              const char *text);
void store_end(struct store *store);

struct store_failure {
    const char *event;
    const char *reason;
    const char *message;
};

/* Replaces the section's failures. */
void store_set_failures(struct store_section *section, const struct store_failure *failures,
                        size_t n_failures);

/* Reporting. None of this allocates. A series may have many inputs, such as one for each CPU. */

/* At any time. */
void store_add(struct store_series *series, double increase);
/* At any time, in place of store_add() for a histogram. Its count is the sum of its buckets, and
 * what store_measure() takes for it is the increase of that count. `increases` has
 * buckets_count_all() items. */
void store_add_histogram(struct store_series *series, const uint64_t *increases,
                         double sum_increase);
/* At any time, for a histogram. It is served until the next one replaces it. */
void store_set_exemplar(struct store_series *series, struct snapshot_exemplar exemplar);
/* At any time: for how long an input was counting, and for how long it should have been. */
void store_cover(struct store_section *section, uint64_t running_ns, uint64_t wanted_ns);
/* At any time, for inputs that are multiplexed: the same, for one series. A formula has no value
 * while an operand should have counted in the window, and never did. */
void store_cover_series(struct store_series *series, uint64_t running_ns, uint64_t wanted_ns);
/* At any time: so much of the time that store_cover() reports as counted has been lost after all.
 */
void store_uncover(struct store_section *section, uint64_t lost_ns);
/* After store_end(): none of the section's inputs counted for so long during this reconcile. */
void store_pause(struct store_section *section, uint64_t pause_ns);

/* Before each tick, each input makes one of the next three calls. A series is served from the
 * first tick at which none of its inputs is lost. */
void store_measure(struct store_series *series, double increase, uint64_t span_ns);
void store_measure_gauge(struct store_series *series, double value);

enum store_miss {
    STORE_LATE, /* its increase will come with a later tick */
    STORE_LOST, /* its increase for this interval will never be known */
    /* Beside store_measure(): the span is too short for its increase to tell a rate. */
    STORE_TOO_SHORT,
};
void store_miss(struct store_series *series, enum store_miss miss);
uint64_t store_interval_ns(const struct store_section *section);

struct store_moment {
    uint64_t monotonic_ns;
    uint64_t realtime_ns;
    const char *reload_error;       /* NULL unless the last reload failed */
    double past_cpu_seconds;        /* of child processes that have exited */
    struct usage others;            /* of the profiler, or any other process that is to be added */
    size_t n_source_fds;            /* the fds are counted again only when this changes */
    const double *recorder_metrics; /* by enum recorder_metric; NULL without a recorder */
};

/* Ends the interval and publishes it. Returns 1 if that took a new snapshot fd, as it does after
 * names or labels have changed. Otherwise it allocates nothing. */
int store_tick(struct store *store, const struct store_moment *moment);
int store_snapshot_fd(const struct store *store);
/* How many series the sections have, peaks included. */
size_t store_count_series(const struct store *store);
