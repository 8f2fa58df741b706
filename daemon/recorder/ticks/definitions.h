/* Defines a snapshot's families, series and layout. The layout is all that is not a family or a
 * series: their order, the sections and the charts. */
#pragma once

#include "ipc/snapshot-reader.h"
#include "recorder/ticks/format.h"

/* What the format has of a section and of a chart, in its order. */
static const enum section_definition recorded_section_texts[] = {
    DEFINITION_LOCATION, DEFINITION_EVENTS, DEFINITION_CGROUPS, DEFINITION_CONTAINERS};
static const enum history_view recorded_views[] = {HISTORY_BY_PART, HISTORY_BY_CPU,
                                                   HISTORY_BY_BUCKET};

/* These append a definition's record, without its length. */
void define_family(struct buffer *out, const struct snapshot *snapshot,
                   const struct snapshot_family *family);
void define_series(struct buffer *out, const struct snapshot *snapshot, size_t series,
                   uint32_t family_number);
/* The arrays have the number of each family, and of each section's two series. */
void define_layout(struct buffer *out, const struct snapshot *snapshot,
                   const uint32_t *family_numbers, const uint32_t *series_numbers);
