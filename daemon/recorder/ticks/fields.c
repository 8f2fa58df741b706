/* A live rate is nearly always the rise of the total over the time between two ticks. It is not if
 * a counter was read late, began within the interval, or was scaled for multiplexing. So the field
 * of the rate holds only how it differs from that quotient. */
#include "recorder/ticks/fields.h"

#include <math.h>

#include "common/units.h"
#include "recorder/ticks/format.h"

/* The low bits of the field; the others hold the form's number. */
enum rate_form {
    RATE_FACTOR = 0, /* the quotient times 2^(number / RATE_STEPS_PER_DOUBLING) */
    RATE_FLOAT = 2,  /* the bits of a float */
    RATE_FORM_BITS = 2,
    RATE_STEPS_PER_DOUBLING = 512, /* half a step is 0.07% */
};

union float_bits {
    float number;
    uint32_t bits;
};

static double quotient_of(uint64_t earlier_value, uint64_t value, double seconds) {
    double rise = double_from_bits(value) - double_from_bits(earlier_value);
    return rise == 0 ? 0 : rise / seconds;
}

static uint64_t encode_rate(double rate, double quotient) {
    if (isnan(rate) || rate == quotient)
        return RATE_FACTOR;
    double factor = rate / quotient;
    if (factor > 0x1p-8 && factor < 0x1p8)
        return zigzag_encode(llrint(log2(factor) * RATE_STEPS_PER_DOUBLING)) << RATE_FORM_BITS;
    return (uint64_t)(union float_bits){.number = (float)rate}.bits << RATE_FORM_BITS | RATE_FLOAT;
}

static double decode_rate(uint64_t word, double quotient) {
    uint64_t form = word & ((1U << RATE_FORM_BITS) - 1), number = word >> RATE_FORM_BITS;
    if (word == RATE_FACTOR)
        return quotient;
    if (form == RATE_FACTOR)
        return quotient * exp2((double)zigzag_decode(number) / RATE_STEPS_PER_DOUBLING);
    return form == RATE_FLOAT ? (union float_bits){.bits = (uint32_t)number}.number : NAN;
}

double fields_seconds(uint64_t span_ns, uint64_t factor) {
    return (double)span_ns / NS_PER_SECOND / decode_rate(factor, 1);
}

/* The majority vote of Boyer and Moore. */
void fields_vote(struct factor_vote *vote, uint64_t earlier_value,
                 const struct snapshot_value *value, uint64_t span_ns) {
    if (!(value->rate > 0))
        return;
    double quotient =
        quotient_of(earlier_value, double_to_bits(value->value), fields_seconds(span_ns, 0));
    uint64_t factor = encode_rate(value->rate, quotient);
    if (factor & RATE_FLOAT)
        return;
    if (vote->lead == 0)
        vote->factor = factor;
    vote->lead = factor == vote->factor ? vote->lead + 1 : vote->lead - 1;
}

static size_t buckets_size(const struct snapshot_family *family) {
    return (count_fields(family) - FIELD_BUCKETS) * sizeof(uint64_t);
}

void fields_from_series(uint64_t *words, const struct snapshot *snapshot,
                        const struct snapshot_family *family, size_t series, double seconds) {
    const struct snapshot_value *value = &snapshot->tick->values[series];
    words[FIELD_STATE] = STATE_MEASURED | (snapshot->series[series].is_stopped ? STATE_STOPPED : 0);
    if (family->type == SNAPSHOT_GAUGE) {
        words[FIELD_VALUE] = double_to_bits(column_round(value->value));
        return;
    }
    uint64_t total = double_to_bits(value->value);
    words[FIELD_RATE] = encode_rate(value->rate, quotient_of(words[FIELD_VALUE], total, seconds));
    words[FIELD_VALUE] = total;
    words[FIELD_STATE] |= isnan(value->rate) ? STATE_LACKS_RATE : 0;
    if (family->type != SNAPSHOT_HISTOGRAM)
        return;

    const struct snapshot_histogram *histogram = snapshot_histogram(snapshot, family, series);
    words[FIELD_SUM] = double_to_bits(histogram->sum);
    for (size_t i = 0; i < SNAPSHOT_QUANTILES; i++) {
        if (isnan(histogram->quantiles[i]))
            continue;
        words[FIELD_STATE] |= (uint64_t)STATE_HAS_QUANTILE << i;
        words[FIELD_QUANTILES + i] = double_to_bits(column_round_estimate(histogram->quantiles[i]));
    }
    words[FIELD_EXEMPLAR_TRACE] = histogram->exemplar.trace_id;
    words[FIELD_EXEMPLAR_TIME_NS] = histogram->exemplar.realtime_ns;
    words[FIELD_EXEMPLAR_VALUE] = double_to_bits(histogram->exemplar.value);
    memcpy(words + FIELD_BUCKETS, histogram->buckets, buckets_size(family));
}

/* Whether the series reads the same at that tick with `other` in the field as with `word`. */
static bool reads_alike(size_t field, uint64_t state, bool has_risen, uint64_t word,
                        uint64_t other) {
    if (word == other || !(state & STATE_MEASURED))
        return true;
    if (field != FIELD_RATE)
        return !(state & (uint64_t)STATE_HAS_QUANTILE << (field - FIELD_QUANTILES));
    /* Any factor times a quotient of 0 is 0. */
    return (state & STATE_LACKS_RATE) || (!has_risen && !((word | other) & RATE_FLOAT));
}

void fields_drop_needless_changes(size_t field, uint64_t *words, const uint64_t *states,
                                  const uint64_t *values, size_t count) {
    if (field != FIELD_RATE && (field < FIELD_QUANTILES || field >= FIELD_EXEMPLAR_TRACE))
        return;
    /* The first word is of the tick before, whose rate and quantiles are not read. */
    for (size_t i = count - 1; i > 0; i--)
        if (i == 1 || reads_alike(field, states[i - 1], values[i - 1] != values[i - 2],
                                  words[i - 1], words[i]))
            words[i - 1] = words[i];
    for (size_t i = 1; i < count; i++)
        if (reads_alike(field, states[i], values[i] != values[i - 1], words[i], words[i - 1]))
            words[i] = words[i - 1];
}

void fields_to_series(const uint64_t *words, uint64_t earlier_value, struct snapshot *snapshot,
                      const struct snapshot_family *family, size_t series, double seconds) {
    struct snapshot_value *value = &snapshot->tick->values[series];
    *value = (struct snapshot_value){NAN, NAN};
    if (!(words[FIELD_STATE] & STATE_MEASURED))
        return;
    value->value = double_from_bits(words[FIELD_VALUE]);
    if (family->type != SNAPSHOT_GAUGE && !(words[FIELD_STATE] & STATE_LACKS_RATE))
        value->rate =
            decode_rate(words[FIELD_RATE], quotient_of(earlier_value, words[FIELD_VALUE], seconds));
    if (family->type != SNAPSHOT_HISTOGRAM)
        return;

    struct snapshot_histogram *histogram =
        (struct snapshot_histogram *)snapshot_histogram(snapshot, family, series);
    histogram->sum = double_from_bits(words[FIELD_SUM]);
    for (size_t i = 0; i < SNAPSHOT_QUANTILES; i++)
        histogram->quantiles[i] = words[FIELD_STATE] & (uint64_t)STATE_HAS_QUANTILE << i
                                      ? double_from_bits(words[FIELD_QUANTILES + i])
                                      : NAN;
    histogram->exemplar =
        (struct snapshot_exemplar){words[FIELD_EXEMPLAR_TRACE], words[FIELD_EXEMPLAR_TIME_NS],
                                   double_from_bits(words[FIELD_EXEMPLAR_VALUE])};
    memcpy(histogram->buckets, words + FIELD_BUCKETS, buckets_size(family));
}
