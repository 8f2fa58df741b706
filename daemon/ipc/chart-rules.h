/* How a family's series add up to the rows of its chart, in the live history and in a recording. */
#pragma once

#include <math.h>

#include "common/labels.h"
#include "ipc/snapshot-format.h"

/* The sum of some series in one tick. `has_gap` says that one of them was not measured. */
struct chart_sum {
    double sum;
    uint32_t count;
    bool has_gap;
};

static inline void chart_sum_add(struct chart_sum *sum, double value) {
    if (isnan(value)) {
        sum->has_gap = true;
    } else {
        sum->sum += value;
        sum->count++;
    }
}

/* NaN if it lacks one of its terms, which would look like a dip. Gauges are averaged. */
static inline double chart_sum_result(const struct chart_sum *sum, enum snapshot_type type) {
    if (sum->count == 0 || sum->has_gap)
        return NAN;
    return type == SNAPSHOT_GAUGE ? sum->sum / sum->count : sum->sum;
}

/* Writes the key of the part that a series belongs to, truncated to `size`. Returns the part's id,
 * or 0 if the series belongs to none. */
uint64_t chart_part_of(const struct label_set *labels, char *key, size_t size);
/* A series' CPU, or SNAPSHOT_NONE. */
uint32_t chart_cpu_of(const struct label_set *labels);
