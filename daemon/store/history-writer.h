/* Writes the recent ticks into the snapshot, for the web page's charts. ipc/snapshot-history.h
 * describes the format and its terms. Private to this folder. */
#pragma once

#include <stdbool.h>

#include "common/idmap.h"
#include "ipc/chart-rules.h"
#include "ipc/snapshot-writer.h"

struct store;
struct store_series;

struct chart_part {
    uint64_t id;
    uint32_t series; /* the index of a series that has the part's labels */
};

/* The part and the CPU that a series adds to, beside the total. Either may be SNAPSHOT_NONE. */
struct chart_slot {
    uint32_t part;
    uint32_t cpu;
};

struct chart_writer {
    struct history_chart published;
    struct store_family *family;
    uint64_t fingerprint;
    struct chart_slot *slots; /* one for each series */
    struct chart_part *parts;
    size_t n_parts;
    struct idmap part_numbers; /* by id, to the index of a part plus 1; kept if there are spares */
    uint32_t n_cpus;
};

/* It belongs to one layout, and points into that layout's snapshot. */
struct history_writer {
    struct chart_writer *charts;
    size_t n_charts;
    struct history_shape shape;
    struct history *history;
    struct chart_sum *sums; /* enough for any one chart's parts and CPUs */
};

/* history-layout.c */
void history_writer_deinit(struct history_writer *writer);
/* Whether a fingerprint or the interval has changed, which layout_is_stale does not cover. */
bool history_writer_is_stale(const struct history_writer *writer, const struct store *store);
/* Adds the charts to the snapshot, before it is sealed. */
void history_writer_lay_out(struct history_writer *writer, const struct store *store,
                            struct snapshot_writer *snapshot);
/* Adds the series that have taken spare rows. Returns false if one needs rows that the history
 * lacks. */
bool history_writer_extend(struct history_writer *writer, struct snapshot_writer *snapshot);
/* Copies the previous history, after the snapshot is sealed. The previous snapshot must still
 * exist, but its families may have been freed. */
void history_writer_inherit(struct history_writer *writer, struct snapshot_writer *snapshot,
                            const struct history_writer *previous);

/* history-tick.c. It allocates nothing. */
void history_writer_tick(struct history_writer *writer, uint64_t realtime_ns,
                         const char *reload_error);
