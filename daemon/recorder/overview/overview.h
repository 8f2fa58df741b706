/* Answers /history.json for a range of a recording. docs/page.md describes the document. */
#pragma once

#include "common/strlist.h"
#include "recorder/file/recording.h"

enum {
    OVERVIEW_DEFAULT_POINTS = 600,
    OVERVIEW_MAX_POINTS = 4000,
    OVERVIEW_DEFAULT_PARTS = 16,
    OVERVIEW_MAX_PARTS = 5000,
};

struct overview_query {
    struct time_range range; /* TIME_RANGE_ALL for the whole recording */
    unsigned n_points;       /* from 1 to OVERVIEW_MAX_POINTS, or 0 for the default */
    unsigned n_parts;        /* of each family, up to OVERVIEW_MAX_PARTS, or 0 for the default */
    const struct strlist *sections; /* whose families are wanted; NULL or empty for all */
    const char *cpus_of;            /* the one family whose CPUs are wanted, or NULL for all */
    const char *recording_kind;     /* "rolling" or "file", for the member "recording"; or NULL */
};

/* Appends the document. A range without ticks has no times, and damage is listed in `missing`. */
void overview_answer(struct recording *recording, const struct overview_query *query,
                     struct buffer *out);
