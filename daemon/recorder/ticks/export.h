/* Writes a recording's series as text, for other programs. */
#pragma once

#include <stdio.h>

#include "common/strlist.h"
#include "recorder/file/recording.h"

struct series_selection {
    struct time_range range;
    /* Globs for the names of metric families. If it is NULL or empty, all are selected. */
    const struct strlist *metrics;
    int64_t run; /* or 0 for all */
};

/* Both return -ENOENT if nothing is selected, or the error of writing. */
int series_export_csv(struct recording *recording, const struct series_selection *selection,
                      FILE *out, struct error *error);
/* For `promtool tsdb create-blocks-from openmetrics`. */
int series_export_openmetrics(struct recording *recording, const struct series_selection *selection,
                              FILE *out, struct error *error);
