#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Unix times, from `from_ns` up to and including `to_ns`. */
struct time_range {
    uint64_t from_ns, to_ns;
};

#define TIME_RANGE_ALL ((struct time_range){0, INT64_MAX})

static inline bool time_range_contains(struct time_range range, uint64_t time_ns) {
    return range.from_ns <= time_ns && time_ns <= range.to_ns;
}

static inline bool time_ranges_overlap(struct time_range a, struct time_range b) {
    return a.from_ns <= b.to_ns && b.from_ns <= a.to_ns;
}
