/* Converts between one series of a snapshot and the words of its fields. */
#pragma once

#include "ipc/snapshot-reader.h"

/* Updates the words of the tick before, `span_ns` ago, to those of the snapshot's tick. The series
 * is measured. */
void fields_from_series(uint64_t *words, const struct snapshot *snapshot,
                        const struct snapshot_family *family, size_t series, uint64_t span_ns);
/* Fills in the series in the snapshot's tick. `earlier_value` is the word of the tick before. */
void fields_to_series(const uint64_t *words, uint64_t earlier_value, struct snapshot *snapshot,
                      const struct snapshot_family *family, size_t series, uint64_t span_ns);
