#include "store/trigger-sums.h"

#include <math.h>
#include <sys/param.h>

/* The layout of the sums. After the header come the counts of a histogram's buckets, or else a pair
 * of PAIR_* for each operand of a formula. A counter or a gauge is one such pair. */
enum {
    N_SERIES,
    N_LOST,
    FORMULA, /* its index in the family */
    HISTOGRAM_SUM,
    GAUGE_TICK_NS, /* the tick that a gauge's value is of */
    HEADER_LENGTH
};

enum {
    PAIR_INCREASE,
    PAIR_SCHEDULING,
    PAIR_LENGTH
};

/* Of a multiplexed counter. The highest of all series counts. */
enum scheduling {
    NOT_WANTED,
    NEVER_RAN,
    HAS_RUN
};

static size_t count_pairs(const struct store_family *family) {
    size_t count = family->kind == STORE_COUNTER || family->kind == STORE_GAUGE;
    ARRAY_FOREACH (formula, family->formulas, family->n_formulas)
        count = MAX(count, formula->n_operands);
    return count;
}

size_t trigger_sums_length(const struct store_trigger_input *input) {
    const struct store_family *family = input->family;
    if (!family)
        return HEADER_LENGTH;
    return HEADER_LENGTH + (family->kind == STORE_HISTOGRAM
                                ? buckets_count_all(&family->bucket_options)
                                : PAIR_LENGTH * count_pairs(family));
}

static bool is_lost(const struct store_series *series) {
    return series->declared && (series->lost || !(series->measured || series->late));
}

/* A series that has never been measured, such as a new cgroup's, is not yet part of the sum. */
static void count_series(double *sums, const struct store_series *series) {
    if (!is_lost(series))
        sums[N_SERIES]++;
    else if (series->served)
        sums[N_LOST]++;
}

static bool add_to_pair(double *sums, size_t index, const struct store_series *series) {
    double *pair = sums + HEADER_LENGTH + PAIR_LENGTH * index;
    bool is_gauge = series->family->kind == STORE_GAUGE;
    count_series(sums, series);
    /* Seconds and joules stay in whole parts until the end, so that the sum is exact. */
    pair[PAIR_INCREASE] += is_gauge ? series->rate : series->increase;
    pair[PAIR_SCHEDULING] = fmax(pair[PAIR_SCHEDULING], series->has_run      ? HAS_RUN
                                                        : series->was_wanted ? NEVER_RAN
                                                                             : NOT_WANTED);
    return series->declared && series->late && !series->lost;
}

static bool add_operands(double *sums, const struct store_series *series) {
    const struct series_window *recent = series->recent;
    bool is_late = false;
    ARRAY_FOREACH (operand, recent->operands, recent->n_operands)
        if (operand->series && is_lost(operand->series) && !operand->series->served)
            return false;
    sums[FORMULA] = (double)recent->formula;
    for (size_t i = 0; i < recent->n_operands; i++)
        if (recent->operands[i].series)
            is_late |= add_to_pair(sums, i, recent->operands[i].series);
    return is_late;
}

bool trigger_sums_add(double *sums, struct store_series *series) {
    const struct store_family *family = series->family;
    if (family->kind == STORE_DERIVED)
        return series->declared && add_operands(sums, series);
    if (family->kind == STORE_HISTOGRAM) {
        count_series(sums, series);
        sums[HISTOGRAM_SUM] += series->increase;
        for (size_t i = 0, n = buckets_count_all(&family->bucket_options); i < n; i++)
            sums[HEADER_LENGTH + i] += series->histogram->pending[i];
        return false;
    }
    double now_ns = (double)family->section->store->split.now_ns;
    if (family->kind == STORE_GAUGE && sums[GAUGE_TICK_NS] != now_ns) {
        sums[GAUGE_TICK_NS] = now_ns;
        sums[HEADER_LENGTH + PAIR_INCREASE] = 0;
    }
    return add_to_pair(sums, 0, series);
}

bool trigger_sums_have_series(const double *sums) {
    return sums[N_SERIES] > 0 || sums[N_LOST] > 0;
}

bool trigger_sums_are_unmeasured(const double *sums, const struct store_trigger_input *input) {
    const struct store_family *family = input->family;
    if (!family || sums[N_LOST] > 0)
        return true;
    /* A key gets its series with its first hit, so a key without one has had no hits. */
    if (sums[N_SERIES] == 0)
        return family->section->n_failures > 0 || !(family->max_series && input->is_split);
    for (size_t i = 0, n = count_pairs(family); i < n; i++)
        if (sums[HEADER_LENGTH + PAIR_LENGTH * i + PAIR_SCHEDULING] == NEVER_RAN)
            return true;
    return false;
}

static double formula_value(const double *sums, const struct store_family *family, double seconds) {
    /* A reconcile since the counts were added may have dropped the formula. */
    if ((size_t)sums[FORMULA] >= family->n_formulas)
        return NAN;
    const struct store_formula *formula = &family->formulas[(size_t)sums[FORMULA]];
    formula->variables[0] = seconds;
    for (size_t i = 0; i < formula->n_operands; i++)
        formula->variables[i + 1] = formula->operands[i]
                                        ? sums[HEADER_LENGTH + PAIR_LENGTH * i + PAIR_INCREASE] /
                                              formula->operands[i]->resolution
                                        : NAN;
    return expression_evaluate(&formula->expression, formula->variables);
}

/* The first bucket up to which there are `rank` values, or else `n_buckets`. */
static size_t find_rank(const double *counts, size_t n_buckets, double rank) {
    size_t at = 0;
    for (; at < n_buckets && rank > counts[at]; at++)
        rank -= counts[at];
    return at;
}

/* The least value that the quantile can have, given its buckets. So a quantile is never found to be
 * above a threshold that it is not above. */
static double least_quantile(const struct store_family *family, const double *counts, double rank) {
    const struct bucket_options *options = &family->bucket_options;
    size_t n_native = buckets_count_native(options->schema);
    size_t native = find_rank(counts, n_native, rank);
    size_t exact = find_rank(counts + n_native, options->n_exact, rank);
    if (native == 0)
        return 0;
    double steps = native == 1 ? 0 : exp2(ldexp((double)native - 2, -(int)options->schema));
    double above = fmax(ldexp(steps, family->bucket_exponent),
                        exact ? (double)options->exact[exact - 1] / family->resolution : 0);
    return family->bucket_exponent == 0 ? floor(above) + 1 : nextafter(above, INFINITY);
}

static double histogram_value(const double *sums, const struct store_trigger_input *input) {
    const struct store_family *family = input->family;
    double count = 0;
    if (input->operand.function == CONDITION_SUM)
        return sums[HISTOGRAM_SUM] / family->resolution;
    for (size_t i = 0, n = buckets_count_native(family->bucket_options.schema); i < n; i++)
        count += sums[HEADER_LENGTH + i];
    if (input->operand.function == CONDITION_COUNT)
        return count;
    /* In doubles, 0.07 * 100 is a little more than 7. */
    double rank = fmax(ceil(input->operand.quantile * count * (1 - 1e-12)), 1);
    return count > 0 ? least_quantile(family, sums + HEADER_LENGTH, rank) : NAN;
}

double trigger_sums_value(const double *sums, const struct store_trigger_input *input,
                          double seconds) {
    const struct store_family *family = input->family;
    if (trigger_sums_are_unmeasured(sums, input))
        return NAN;
    if (family->kind == STORE_HISTOGRAM)
        return histogram_value(sums, input);
    if (family->kind == STORE_DERIVED)
        return formula_value(sums, family, seconds);
    return sums[HEADER_LENGTH + PAIR_INCREASE] / family->resolution;
}
