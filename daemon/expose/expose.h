/* The wire formats of metrics. Each encoder appends a snapshot's current tick to a buffer.
 *
 * `selected` has a flag for each section, or is NULL for all of them. A series that was not
 * measured is left out, and so is a family that has no series left. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "common/buffer.h"
#include "ipc/snapshot-reader.h"

/* Prometheus text 0.0.4. */
void expose_text(const struct snapshot *snapshot, const bool *selected, struct buffer *out);
/* OpenMetrics 1.0. */
void expose_openmetrics(const struct snapshot *snapshot, const bool *selected, struct buffer *out);
/* The comments before a family's samples. With a suffix, such as "_sum" or "", they are those of
 * a family of type "unknown" that has only the samples with that suffix. */
void expose_openmetrics_comments(const struct snapshot *snapshot,
                                 const struct snapshot_family *family, const char *unknown_suffix,
                                 struct buffer *out);
/* Appends `{a="1",b="2"`, without the closing brace, or nothing for a series without labels. */
void expose_text_labels(const struct snapshot *snapshot, size_t series, struct buffer *out);
/* Prometheus's protobuf, the one format that has native histograms. */
void expose_protobuf(const struct snapshot *snapshot, const bool *selected, struct buffer *out);
void expose_json(const struct snapshot *snapshot, const bool *selected, struct buffer *out);
/* Appends `,"sections":[...]`, which /metrics.json and /history.json share. */
void expose_json_sections(const struct snapshot *snapshot, const bool *selected,
                          struct buffer *out);
/* Appends `,"metric":{...}`, or nothing for a family that serves none of perf's metrics. */
void expose_json_perf_metric(const struct snapshot *snapshot,
                             const struct snapshot_perf_metric *metric, struct buffer *out);

static inline bool expose_shows_series(const struct snapshot *snapshot, const bool *selected,
                                       size_t series) {
    uint32_t section = snapshot->series[series].section;
    return !isnan(snapshot->tick->values[series].value) &&
           (!selected || section == SNAPSHOT_NONE || selected[section]);
}

/* The upper bound of a histogram's native bucket, in the family's unit. */
static inline double expose_bucket_bound(const struct snapshot_family *family, size_t bucket) {
    return bucket == 0 ? 0
                       : ldexp(exp2(ldexp((double)bucket - 1, -(int)family->schema)),
                               family->bucket_exponent);
}

static inline const char *expose_type_name(const struct snapshot_family *family) {
    static const char *const names[SNAPSHOT_TYPES] = {
        [SNAPSHOT_COUNTER] = "counter",
        [SNAPSHOT_GAUGE] = "gauge",
        [SNAPSHOT_HISTOGRAM] = "histogram",
    };
    return names[family->type];
}
