/* Converts between one series of a snapshot and the words of its fields. */
#pragma once

#include "ipc/snapshot-reader.h"

/* Finds the factor by which most rates of a tick differ from their totals' rise over the time since
 * the tick before. A source reads all of its counters at once, a little before the tick. */
struct factor_vote {
    uint64_t factor; /* as a word */
    size_t lead;
};

void fields_vote(struct factor_vote *vote, uint64_t earlier_value,
                 const struct snapshot_value *value, uint64_t span_ns);
/* The time over which that makes the rates right. The calls below take it. */
double fields_seconds(uint64_t span_ns, uint64_t factor);

/* Updates the words of the tick before to those of the snapshot's tick. The series is measured. */
void fields_from_series(uint64_t *words, const struct snapshot *snapshot,
                        const struct snapshot_family *family, size_t series, double seconds);
/* Fills in the series in the snapshot's tick. `earlier_value` is the word of the tick before. */
void fields_to_series(const uint64_t *words, uint64_t earlier_value, struct snapshot *snapshot,
                      const struct snapshot_family *family, size_t series, double seconds);

/* Where a series' rate or quantile does not depend on its word, repeats a neighbouring word. Leaves
 * other fields alone. The three columns are of one series, and each has `count` words. */
void fields_drop_needless_changes(size_t field, uint64_t *words, const uint64_t *states,
                                  const uint64_t *values, size_t count);
