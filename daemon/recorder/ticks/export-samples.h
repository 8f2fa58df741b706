/* What the exports share: which families are selected, and the samples of a series. */
#pragma once

#include "expose/classic-buckets.h"
#include "recorder/ticks/export.h"

enum sample_kind {
    SAMPLE_VALUE, /* of a counter or a gauge */
    SAMPLE_BUCKET,
    SAMPLE_SUM,
    SAMPLE_COUNT,
    SAMPLE_KINDS
};

struct export_sample {
    enum sample_kind kind;
    double bound; /* of a bucket */
    double value;
};

enum {
    EXPORT_MAX_SAMPLES = CLASSIC_MAX_BUCKETS + 3
};

const char *export_sample_suffix(enum sample_kind kind);
/* Appends a bucket's bound, as the label "le" has it. */
void export_add_bound(struct buffer *out, double bound);

/* A flag for each family, for the caller to free. */
bool *export_select_families(const struct series_selection *selection,
                             const struct snapshot *snapshot);
/* Those that /metrics has of the series, which is measured. Returns their number. */
size_t export_samples(const struct snapshot *snapshot, const struct snapshot_family *family,
                      size_t series, struct export_sample samples[EXPORT_MAX_SAMPLES]);

/* Writes the text and empties it, if it is long or `is_last` is set. */
int export_flush(struct buffer *text, bool is_last, FILE *out, struct error *error);
/* Returns -ENOENT. */
int export_refuse_empty(bool has_ticks, struct error *error);
