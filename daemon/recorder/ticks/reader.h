/* Reads a recording's ticks back as snapshots, so that they look to their consumers as live ones
 * do. They are checked as snapshot_open() checks those. What is damaged is skipped, and reported to
 * the recording.
 *
 * As in a live snapshot, a series whose value is NaN may not exist yet, or any more. A chart has
 * its texts, type, section and perf metric, and the number of rows of each view, but no history. */
#pragma once

#include "ipc/snapshot-reader.h"
#include "recorder/file/recording.h"

struct tick_reader;

struct recorded_tick {
    const struct snapshot *snapshot; /* valid until the next tick is read */
    int64_t run;
    uint64_t length_ns; /* since the tick before; the interval if that one was lost */
    bool is_new_layout; /* indexes and strings of the snapshot before mean nothing in this one */
    bool follows_gap;   /* ticks before it were lost, or it is the first of its run */
};

/* Reads the ticks whose `realtime_ns` is in the range: by run, and then by time. */
struct tick_reader *tick_reader_new(struct recording *recording, struct time_range range);
void tick_reader_free(struct tick_reader *reader);
DEFINE_CLEANUP(struct tick_reader, tick_reader_free)

/* From now on, reads only the ticks of this run, from its first. */
void tick_reader_select_run(struct tick_reader *reader, int64_t run);
/* Returns false after the last. */
bool tick_reader_next(struct tick_reader *reader, struct recorded_tick *tick);

/* The last tick at or before the time, of the latest run that has one, as a sealed memfd for
 * snapshot_open(). Returns the fd, which the caller closes, or -ENOENT. */
int recorded_snapshot_fd(struct recording *recording, uint64_t time_ns);
