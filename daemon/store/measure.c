/* What the sources report in one interval, and the totals, rates and peaks that follow from it. */
#include <math.h>
#include <sys/param.h>

#include "common/units.h"
#include "store/internal.h"

#define MIN_RATE_SPAN_NS (10 * NS_PER_MS)

void measure_clear_windows(struct store_family *family) {
    ARRAY_FOREACH (series, family->series, family->n_series) {
        if ((*series)->recent) {
            window_clear(&(*series)->recent->window);
            (*series)->recent->early_increase = 0;
            ARRAY_FOREACH (operand, (*series)->recent->operands, (*series)->recent->n_operands) {
                window_clear(&operand->increases);
                operand->wanted_until = operand->run_until = 0;
            }
        }
        if ((*series)->histogram)
            histogram_clear_window(*series);
    }
}

void store_add(struct store_series *series, double increase) {
    series->total += increase;
    series->increase += increase;
}

void store_cover_series(struct store_series *series, uint64_t running_ns, uint64_t wanted_ns) {
    series->has_run |= running_ns > 0;
    series->was_wanted |= wanted_ns > 0;
}

void store_measure(struct store_series *series, double increase, uint64_t span_ns) {
    series->measured = true;
    /* A tick right after a start or a reload may cover only microseconds. */
    if (span_ns < MIN(series->family->section->store->interval_ns / 10, MIN_RATE_SPAN_NS))
        series->is_too_short = true;
    if (increase == 0 || span_ns == 0)
        return;
    /* For the peak, divide by a whole interval at least, so that a short span cannot inflate it. */
    uint64_t whole_ns = MAX(span_ns, series->family->section->store->interval_ns);
    series->rate += increase * NS_PER_SECOND / (double)span_ns;
    series->burst += increase * NS_PER_SECOND / (double)whole_ns;
}

void store_measure_gauge(struct store_series *series, double value) {
    series->measured = true;
    series->rate += value;
}

void store_miss(struct store_series *series, enum store_miss miss) {
    if (miss == STORE_LOST)
        series->lost = true;
    else if (miss == STORE_LATE)
        series->late = true;
    else
        series->is_too_short = true;
}

/* The rate that counts for the peak: over the interval so far, including its early ticks. NaN if
 * the interval was not fully measured. */
static double interval_burst(struct store_series *series, bool is_whole) {
    const struct store *store = series->family->section->store;
    const struct interval_split *split = &store->split;
    double piece_ns = (double)MAX(split->now_ns - split->ticked_ns, store->interval_ns);
    double span_ns = (double)MAX(split->now_ns - split->begun_ns, store->interval_ns);
    double earlier = series->recent->early_increase;
    double increase = earlier + series->burst * piece_ns;
    /* What comes after a late tick includes counts from before this piece. */
    if (series->recent->was_late)
        increase = series->rate * (double)(split->now_ns - split->ticked_ns);
    if (series->late || split->now_ns > split->ticked_ns)
        series->recent->was_late = series->late;

    series->recent->early_increase = split->is_early && is_whole ? increase : 0;
    if (!is_whole)
        return NAN;
    return earlier > 0 ? increase / span_ns : series->burst;
}

void measure_tick(struct store_family *family) {
    const struct window_clock *clock = &family->section->store->clock;

    family->has_unbound = false;
    ARRAY_FOREACH (item, family->series, family->n_series) {
        struct store_series *series = *item;
        bool whole = series->measured && !series->late && !series->lost;
        bool has_rate = whole && !series->is_too_short;
        double rate = has_rate ? series->rate / family->resolution : NAN;

        series->served = series->served || ((series->measured || series->late) && !series->lost &&
                                            !series->is_pending);
        if (family->kind == STORE_GAUGE)
            series->published.value = rate;
        else if (family->kind == STORE_COUNTER && series->served)
            series->published =
                (struct snapshot_value){floor(series->total) / family->resolution, rate};
        if (family->kind == STORE_HISTOGRAM) {
            double count = histogram_tick(series);
            if (series->served)
                series->published = (struct snapshot_value){count, has_rate ? series->rate : NAN};
        }
        if (family->peak_name)
            series->recent->peak.value = window_raise(
                &series->recent->window, clock, interval_burst(series, whole) / family->resolution);

        if (series->is_pending)
            series->published.value = NAN;
        if (series->is_pending && family->peak_name)
            series->recent->peak.value = NAN;

        if (family->kind == STORE_OPERAND)
            series->total = 0;
        series->increase = series->rate = series->burst = 0;
        series->measured = series->late = series->lost = series->is_too_short = false;
        series->was_wanted = series->has_run = false;
    }
}
