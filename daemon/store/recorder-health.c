/* The metrics about the recorder, which exist while the config has one. */
#include <math.h>

#include "store/internal.h"

static const struct {
    const char *name, *help, *unit;
    enum snapshot_type type;
} families[RECORDER_METRICS] = {
    [RECORDER_UP] = {"pmud_recorder_up", "1 if the recorder runs and its last commit succeeded", "",
                     SNAPSHOT_GAUGE},
    [RECORDER_SIZE_BYTES] = {"pmud_recorder_size_bytes", "Size of the rolling recording", "bytes",
                             SNAPSHOT_GAUGE},
    [RECORDER_RETAINED_SECONDS] = {"pmud_recorder_retained_seconds",
                                   "Time from the start to the end of the rolling recording",
                                   "seconds", SNAPSHOT_GAUGE},
    [RECORDER_LOST_TICKS] = {"pmud_recorder_lost_ticks_total", "Ticks that could not be recorded",
                             "", SNAPSHOT_COUNTER},
    [RECORDER_FAILED_COMMITS] = {"pmud_recorder_failed_commits_total",
                                 "Attempts to write to the recording that failed", "",
                                 SNAPSHOT_COUNTER},
    [RECORDER_WRITTEN_BYTES] = {"pmud_recorder_written_bytes_total",
                                "Bytes that the recorder has sent to the disk", "bytes",
                                SNAPSHOT_COUNTER},
    [RECORDER_INCIDENTS_BYTES] = {"pmud_recorder_incidents_size_bytes",
                                  "Size of the saved incidents", "bytes", SNAPSHOT_GAUGE},
    [RECORDER_PENDING_INCIDENTS] = {"pmud_recorder_pending_incidents",
                                    "Incidents that have yet to be saved", "", SNAPSHOT_GAUGE},
    [RECORDER_SAVED_INCIDENTS] = {"pmud_recorder_saved_incidents_total",
                                  "Incidents that were saved", "", SNAPSHOT_COUNTER},
    [RECORDER_LOST_INCIDENTS] = {"pmud_recorder_lost_incidents_total",
                                 "Incidents that could not be saved, and are not tried again", "",
                                 SNAPSHOT_COUNTER},
};

void recorder_health_tick(struct store *store, const struct store_moment *moment) {
    struct store_health *health = &store->health;
    bool has_recorder = moment->recorder_metrics;
    store->layout_is_stale |= has_recorder != health->has_recorder;
    health->has_recorder = has_recorder;
    for (size_t i = 0; has_recorder && i < RECORDER_METRICS; i++)
        health->recorder[i] = (struct snapshot_value){moment->recorder_metrics[i], NAN};
}

void recorder_health_lay_out(struct store_layout *layout, const struct store *store) {
    const struct store_health *health = &store->health;
    for (size_t i = 0; health->has_recorder && i < RECORDER_METRICS; i++) {
        snapshot_writer_add_family(layout->writer, families[i].name, families[i].help,
                                   families[i].unit, families[i].type);
        layout_add(layout, SNAPSHOT_NONE, NULL, &health->recorder[i]);
        if (families[i].type == SNAPSHOT_COUNTER)
            snapshot_writer_mark_created(layout->writer, health->start_ns);
    }
}
