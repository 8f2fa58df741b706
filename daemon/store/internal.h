/* The store's data structures, and the functions that its files share. Private to this folder. */
#pragma once

#include "common/map.h"
#include "ipc/recorder-message.h"
#include "store/history-writer.h"
#include "store/saved-totals.h"
#include "store/store.h"
#include "store/window.h"

/* An input of a derived series. Formulas share operands, but each starts its window by itself. */
struct operand_window {
    struct store_series *series; /* NULL if the formula has no such operand */
    struct window increases;
    double skipped; /* the part of its `total` from before the window started */
    /* The window clock's positions at which its last `was_wanted` and `has_run` leave the window.
     */
    uint64_t wanted_until, run_until;
};

/* A sliding window. Only derived series and series with a peak have one. */
struct series_window {
    struct window window; /* rates for a peak, or seconds if derived */
    struct snapshot_value peak;
    double early_increase; /* in this interval's early ticks, times NS_PER_SECOND */
    bool was_late;         /* at the last tick that covered any time */
    uint64_t since_ns;     /* when a derived series was last evaluated */
    /* For a derived series. */
    size_t formula; /* an index of its family's */
    struct operand_window *operands;
    size_t n_operands;
};

/* It is one allocation, whose size depends on the family's buckets. */
struct store_histogram {
    struct snapshot_histogram *published;
    /* These feed only the quantiles, which are estimates, so floats do at half the size. A row has
     * one for each native bucket. */
    float *pending; /* since the last tick: a row, and then the exact buckets */
    float *recent;  /* a row for each bucket of the window */
    float recent_counts[WINDOW_MAX_BUCKETS];
};

/* Where a tick copies a histogram from. */
struct histogram_source {
    const struct snapshot_histogram *histogram; /* NULL for a spare row */
    size_t n_words;
};

/* A moment at which a series was still 0. It is known on CLOCK_MONOTONIC at first, and the next
 * tick puts it on CLOCK_REALTIME, once, so that it never changes afterwards. */
struct series_birth {
    uint64_t ns : 63;
    uint64_t is_realtime : 1;
};

struct store_series {
    struct store_family *family;
    struct snapshot_value published;
    double total; /* for an operand, since the last tick; for a histogram, its sum */
    /* Since the last tick, summed over the inputs. */
    double increase; /* of `total` */
    double rate;
    double burst;
    bool measured, late, lost;
    bool is_too_short;        /* the span is too short for a rate */
    bool was_wanted, has_run; /* see store_cover_series() */

    bool served;
    bool declared;
    bool is_stopped; /* the snapshot marks it as no longer counted */
    bool is_expiring;
    bool has_ended;      /* it expires whatever its labels: by a limit, or store_end_series() */
    bool has_expired;    /* it is not served, and only keeps its row until the next snapshot */
    bool is_pending;     /* it has LABEL_PENDING */
    uint32_t n_handles;  /* how often it has been declared since store_begin(), and not ended */
    uint64_t expires_ns; /* 0 until its last total has been published */
    struct series_birth birth;
    struct series_window *recent;
    struct store_histogram *histogram;
    char key[]; /* its labels, from label_set_key() */
};

struct store_formula {
    struct expression expression;
    struct store_family **operands;
    size_t n_operands;
    struct store_family *first_operand; /* that is not NULL */
    double *variables;
    char *labels_key; /* of those that it adds */
};

/* Where the snapshot has a family that gains a series with each new key. Unless the layout is
 * stale, a new series takes a spare row, and so costs nothing for the other series. */
struct family_rows {
    size_t n_used, n_spare;
    uint32_t first_value, first_peak, first_histogram; /* indexes into the layout */
};

struct store_family {
    struct store_section *section;
    enum store_kind kind;
    char *name;
    char *help;
    char *unit;
    char *peak_name;
    double resolution;
    bool is_shared;
    size_t max_series;
    int bucket_exponent;
    uint64_t classic_bounds;
    struct bucket_options bucket_options;
    bool declared;
    struct store_series **series;
    size_t n_series;
    struct map series_by_key;     /* made when it is needed */
    size_t n_expiring, n_expired; /* the second are among the first */
    uint64_t first_expired_ns;
    bool has_churn;         /* its series end between reconciles, so others will come */
    bool has_stale_stopped; /* some series' `is_stopped` is not in the snapshot yet */
    bool may_have_pending;
    bool has_unbound; /* an operand has been declared since the formulas were bound */
    struct family_rows rows;
    struct store_formula *formulas;
    size_t n_formulas;
    struct perf_metric_info metric;
    float pending_buckets[STORE_BUCKETS]; /* of all series since the last tick, at schema 0 */
};

struct store_section {
    struct store *store;
    char *name;
    uint64_t fingerprint;
    uint64_t label_fingerprint;
    char *definition[DEFINITION_TEXTS];
    bool redefined;  /* this declaration has changed its fingerprint */
    bool relabelled; /* and its label_fingerprint */
    bool declared;
    struct store_family **families;
    size_t n_families;
    struct store_failure *failures; /* it owns the strings */
    size_t n_failures;
    const char *const *expiring_labels, *const *late_labels; /* or NULL */
    struct map present_values;                               /* until store_end() */
    struct store_trigger *trigger;                           /* or NULL */

    double running_ns, wanted_ns; /* since the last tick */
    struct window running, wanted;
    uint64_t pause_ns, paused_at_ns; /* see store_pause() */
    struct snapshot_value up, coverage;
};

/* The series about pmud itself. */
struct store_health {
    struct snapshot_value one, timestamp, reload_successful, start_time;
    struct snapshot_value usage[USAGE_KINDS];
    struct snapshot_value recorder[RECORDER_METRICS];
    bool has_recorder;
    uint64_t start_ns; /* in Unix time */
    struct usage last_usage;
    struct usage_files files;
    size_t n_source_fds;
};

/* The current snapshot, and for each of its values the variable that it is copied from. */
struct store_layout {
    struct snapshot_writer *writer;
    const struct snapshot_value **values;
    size_t n_values;
    struct histogram_source *histograms;
    size_t n_histograms;
    struct history_writer history_writer;
};

struct store {
    struct store_section **sections;
    size_t n_sections;
    /* From store_begin() to store_end(): the sections of the previous declaration. */
    struct store_section **previous;
    size_t n_previous;
    struct map previous_by_name;
    struct map configured_names; /* of the sections that this declaration has, served or not */
    struct saved_totals saved;

    size_t max_series;
    bool is_within_limits; /* no series was declared since limits_apply() */

    uint64_t interval_ns, window_ns, declared_ns;
    uint64_t realtime_offset_ns; /* from CLOCK_MONOTONIC, at the last tick */
    struct window_clock clock;
    /* A reconcile can add an early tick, which splits an interval in two. A peak is still computed
     * over the whole interval. */
    struct interval_split {
        uint64_t begun_ns;  /* the last tick that ended an interval */
        uint64_t ticked_ns; /* the last tick of all */
        uint64_t now_ns;
        bool is_early;
    } split;
    struct store_health health;
    struct store_layout layout;
    bool layout_is_stale; /* if so, `layout` may point to freed series */
};

/* family.c */
struct store_family *family_new(struct store_section *section, enum store_kind kind,
                                const char *name);
/* The caller has dropped the family's formulas. */
void family_free(struct store_family *family);
struct store_series *family_find(struct store_family *family, const struct label_set *labels);
/* Deals with the series that were not declared again. With `may_stay`, a total stays flat.
 * Otherwise it is saved, and its series is freed. */
void family_sweep(struct store_family *family, bool may_stay);
/* Stops serving the expiring series whose time is up. Call it before measure_tick(). */
void family_expire(struct store_family *family, uint64_t now_ns);
/* Frees those. That moves the others, so it takes a new snapshot. */
void family_drop_expired(struct store_family *family);

/* pending-series.c */
/* The labels that a series has while it is pending. */
struct label_set pending_labels(const struct store_section *section,
                                const struct label_set *labels);
/* Moves the total. */
void pending_hand_over(struct store_series *pending, struct store_series *series);

/* measure.c */
void measure_clear_windows(struct store_family *family);
/* Turns what the sources reported in this interval into the values to publish. */
void measure_tick(struct store_family *family);

/* formula.c */
void formula_drop_all(struct store_family *result);
/* Declares a series of `result` for each label set that all operands of a formula have. */
void formula_bind(struct store_family *result);
/* Follows the operands that were declared or ended since the last reconcile or tick. */
void formula_follow(struct store_family *result);
/* Call it before measure_tick() of the operands, which resets what it reads. */
void formula_tick(struct store_family *result, uint64_t now_ns);

/* trigger.c */
void trigger_free(struct store_trigger *trigger);
/* Between the declarations and the sweep: frees the section's trigger unless it was declared. */
void trigger_sweep(struct store_section *section);
/* Call it before measure_tick() of any family, which resets what it reads. */
void trigger_tick(struct store_section *section, const struct store_moment *moment);

/* health.c */
void health_init(struct store_health *health);
void health_deinit(struct store_health *health);
void health_tick(struct store *store, const struct store_moment *moment);
void health_lay_out(struct store_layout *layout, const struct store *store);

/* recorder-health.c */
void recorder_health_tick(struct store *store, const struct store_moment *moment);
void recorder_health_lay_out(struct store_layout *layout, const struct store *store);

/* histogram.c */
void histogram_declare(struct store_family *family, const struct store_family_spec *spec);
NEVER_NULL struct store_histogram *histogram_new(const struct store_family *family);
/* How many series of the text format each of the family's makes. */
size_t histogram_series_cost(const struct store_family *family);
void histogram_clear(struct store_series *series);
void histogram_clear_window(struct store_series *series);
/* Updates the sum and the quantiles. Returns the count. */
double histogram_tick(struct store_series *series);

/* limits.c */
/* Marks undeclared series as expiring, the oldest first, until the rest fit the limits. */
void limits_apply(struct store *store);

/* layout.c */
void layout_deinit(struct store_layout *layout);
/* Adds a series to the last family of the snapshot. Each tick will copy `*value` into it. `labels`
 * may be NULL. Returns the index of the series. */
uint32_t layout_add(struct store_layout *layout, uint32_t section, const struct label_set *labels,
                    const struct snapshot_value *value);
/* The same for a spare series, with room for labels like those of `example`. */
void layout_add_spare(struct store_layout *layout, uint32_t section,
                      const struct store_series *example);

/* publish.c */
/* Copies the values into the snapshot. Returns as store_tick() does. */
int publish_tick(struct store *store, const struct store_moment *moment);
