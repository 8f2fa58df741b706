/* Makes a snapshot of recorded definitions. */
#pragma once

#include "ipc/snapshot-reader.h"
#include "ipc/snapshot-writer.h"
#include "recorder/ticks/catalog.h"

/* A snapshot with one layout, and those of some series that belong into it. */
struct defined_snapshot {
    struct snapshot_writer *writer;
    struct snapshot *snapshot;
    uint32_t *rows; /* by number: the index of the series plus 1, or 0 */
};

void defined_snapshot_deinit(struct defined_snapshot *defined);
/* `is_wanted` has a flag for each number, from 0. Returns -EBADMSG for malformed definitions. */
int defined_snapshot_init(struct defined_snapshot *defined, const struct series_catalog *catalog,
                          uint64_t layout_number, const bool *is_wanted);
