/* A histogram's buckets since the start, and its quantiles over the window. */
#include <math.h>
#include <string.h>

#include "store/internal.h"

/* Every other power of two, 13 in all. */
#define POWERS_OF_FOUR UINT64_C(0x1555555)
#define MICROSECOND_BUCKET 10

static uint64_t classic_bounds_of(const struct store_family_spec *spec) {
    if (spec->classic_bounds)
        return spec->classic_bounds;
    return POWERS_OF_FOUR << (spec->bucket_exponent == STORE_TIME_EXPONENT ? MICROSECOND_BUCKET
                                                                           : 0);
}

size_t histogram_series_cost(const struct store_family *family) {
    size_t n_exact = family->bucket_options.n_exact;
    /* The other three series are the +Inf bucket, the sum and the count. */
    return (n_exact ? n_exact : (size_t)__builtin_popcountll(family->classic_bounds)) + 3;
}

static size_t count_native(const struct store_family *family) {
    return buckets_count_native(family->bucket_options.schema);
}

static size_t published_size(const struct store_family *family) {
    return sizeof(uint64_t) *
           snapshot_histogram_words(family->bucket_options.schema, family->bucket_options.n_exact);
}

/* Of `pending` and `recent` together. */
static size_t window_size(const struct store_family *family) {
    return (buckets_count_all(&family->bucket_options) +
            WINDOW_MAX_BUCKETS * count_native(family)) *
           sizeof(float);
}

struct store_histogram *histogram_new(const struct store_family *family) {
    struct store_histogram *histogram =
        xcalloc(1, sizeof(*histogram) + published_size(family) + window_size(family));
    histogram->published = (struct snapshot_histogram *)(histogram + 1);
    histogram->pending =
        (float *)(histogram->published->buckets + buckets_count_all(&family->bucket_options));
    histogram->recent = histogram->pending + buckets_count_all(&family->bucket_options);
    return histogram;
}

void histogram_declare(struct store_family *family, const struct store_family_spec *spec) {
    struct bucket_options options =
        spec->bucket_options ? *spec->bucket_options : (struct bucket_options){0};
    bool other_buckets = family->bucket_exponent != spec->bucket_exponent ||
                         memcmp(&family->bucket_options, &options, sizeof(options)) != 0;
    if (other_buckets || family->classic_bounds != classic_bounds_of(spec))
        family->section->store->layout_is_stale = true;
    family->bucket_exponent = spec->bucket_exponent;
    family->classic_bounds = classic_bounds_of(spec);
    family->bucket_options = options;
    ARRAY_FOREACH (series, family->series, other_buckets ? family->n_series : 0) {
        free((*series)->histogram);
        (*series)->histogram = histogram_new(family);
        (*series)->total = 0;
        (*series)->birth = (struct series_birth){family->section->store->declared_ns};
    }
}

void store_add_histogram(struct store_series *series, const uint64_t *increases,
                         double sum_increase) {
    struct store_histogram *histogram = series->histogram;
    for (size_t i = 0, n = buckets_count_all(&series->family->bucket_options); i < n; i++) {
        histogram->published->buckets[i] += increases[i];
        histogram->pending[i] += (float)increases[i];
    }
    series->total += sum_increase;
    series->increase += sum_increase;
}

void store_set_exemplar(struct store_series *series, struct snapshot_exemplar exemplar) {
    series->histogram->published->exemplar = exemplar;
}

void histogram_clear_window(struct store_series *series) {
    memset(series->histogram->pending, 0, window_size(series->family));
    memset(series->histogram->recent_counts, 0, sizeof(series->histogram->recent_counts));
}

void histogram_clear(struct store_series *series) {
    memset(series->histogram->published, 0, published_size(series->family));
    histogram_clear_window(series);
}

/* Within a bucket, values are taken to be spread evenly on a log scale, as Prometheus takes them.
 * The two lowest buckets each hold a single whole number. */
static double estimate(const struct store_family *family, const double *counts, double rank) {
    size_t at = 0;
    for (; at < count_native(family) - 1 && rank > counts[at]; at++)
        rank -= counts[at];
    if (at < 2)
        return (double)at;
    return exp2(
        ldexp((double)at - 2 + fmin(rank / counts[at], 1), -(int)family->bucket_options.schema));
}

static void slide_window(struct store_histogram *histogram, size_t n_native,
                         const struct window_clock *clock) {
    for (unsigned i = 0; i < clock->n_expired; i++) {
        size_t slot = (clock->position + clock->n_buckets - i) % clock->n_buckets;
        if (histogram->recent_counts[slot] > 0)
            memset(histogram->recent + slot * n_native, 0, n_native * sizeof(float));
        histogram->recent_counts[slot] = 0;
    }
    size_t slot = clock->position % clock->n_buckets;
    for (size_t i = 0; i < n_native; i++) {
        histogram->recent[slot * n_native + i] += histogram->pending[i];
        histogram->recent_counts[slot] += histogram->pending[i];
        histogram->pending[i] = 0;
    }
}

double histogram_tick(struct store_series *series) {
    struct store_family *family = series->family;
    const struct window_clock *clock = &family->section->store->clock;
    struct store_histogram *histogram = series->histogram;
    size_t n_native = count_native(family);
    double recent[BUCKETS_MAX_NATIVE], n_recent = 0;
    uint64_t count = 0;

    memset(recent, 0, n_native * sizeof(*recent));
    for (size_t i = 0; i < n_native; i++)
        family->pending_buckets[buckets_to_schema_0(family->bucket_options.schema, i)] +=
            histogram->pending[i];
    slide_window(histogram, n_native, clock);
    memset(histogram->pending + n_native, 0, family->bucket_options.n_exact * sizeof(float));
    for (unsigned slot = 0; slot < clock->n_buckets; slot++)
        if (histogram->recent_counts[slot] > 0)
            for (size_t i = 0; i < n_native; i++)
                recent[i] += histogram->recent[slot * n_native + i];
    for (size_t i = 0; i < n_native; i++) {
        n_recent += recent[i];
        count += histogram->published->buckets[i];
    }
    for (size_t i = 0; i < SNAPSHOT_QUANTILES; i++)
        histogram->published->quantiles[i] =
            n_recent > 0 ? ldexp(estimate(family, recent, snapshot_quantile(i) * n_recent),
                                 family->bucket_exponent)
                         : NAN;
    histogram->published->sum = series->total / family->resolution;
    return (double)count;
}
