/* What passes between the collector and the recorder, the process that writes the recording.
 *
 *     collector --messages, on a SOCK_SEQPACKET socket--> recorder
 *               <--a status, in shared memory------------
 *
 * No tick is sent. The recorder copies them from the slots of the snapshots before each commit.
 * Ticks and events are numbered from 1, so a recorder can tell what it has missed, and can go on
 * where its predecessor stopped. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "common/units.h"

/* The collector runs its own binary again with this as the only argument. */
#define RECORDER_ARGUMENT "--recorder"
/* The same for the recorder's child, which saves incidents. */
#define INCIDENT_SAVER_ARGUMENT "--save-incidents"
#define RECORDER_COMMIT_PERIOD_NS (3 * NS_PER_SECOND)

enum {
    /* Where the recorder finds its end of the socket. */
    RECORDER_SOCKET_FD = 3,
    RECORDER_MAX_FDS = 2,
};

enum recorder_message_kind {
    RECORDER_SETTINGS, /* the first; with the folder, and the memfd of the status */
    RECORDER_PROFILER, /* with the profiler's socket for requests, if there is one */
    RECORDER_SNAPSHOT, /* with its memfd; the one before it gets no more ticks */
    /* Events, which are sent to each new recorder until one has committed them. Each comes with a
     * memfd that holds one buffer (common/buffer-file.h). */
    RECORDER_MARK,   /* a JSON array of its kind and its details */
    RECORDER_FIRING, /* a struct trigger_firing */
    RECORDER_MESSAGE_KINDS
};

struct recorder_settings {
    uint64_t max_bytes; /* of the whole folder */
    uint64_t max_incidents_bytes;
    uint64_t max_age_ns;
    uint64_t has_triggers;
    uint64_t n_unwanted_ticks; /* those from before the recorder was configured */
};

struct recorder_message {
    uint64_t kind;
    uint64_t number;       /* of an event, or of a snapshot's first tick */
    uint64_t monotonic_ns; /* of an event */
    struct recorder_settings settings;
};

/* The pmud_recorder_* families; see store/recorder-health.c. */
enum recorder_metric {
    RECORDER_UP,
    RECORDER_SIZE_BYTES,
    RECORDER_RETAINED_SECONDS,
    RECORDER_LOST_TICKS,
    RECORDER_FAILED_COMMITS,
    RECORDER_WRITTEN_BYTES,
    RECORDER_INCIDENTS_BYTES,
    RECORDER_PENDING_INCIDENTS,
    RECORDER_SAVED_INCIDENTS,
    RECORDER_LOST_INCIDENTS,
    RECORDER_METRICS
};

/* It outlives each recorder. The collector does not trust it, and reads it without waiting. */
struct recorder_status {
    _Atomic double metrics[RECORDER_METRICS]; /* NaN until measured */
    _Atomic uint64_t active_ns;               /* when the recorder last finished trying to commit */
    _Atomic uint64_t n_snapshots;             /* that this recorder has received */
    _Atomic uint64_t committed_event;
    _Atomic uint64_t committed_tick; /* the recording has all up to it, or has marked their loss */
    _Atomic uint64_t committed_tick_ns; /* its CLOCK_MONOTONIC time, or 0 */
    _Atomic uint64_t counted_tick;      /* up to it, RECORDER_LOST_TICKS has all that were lost */
    /* What those become if the commit that is under way succeeds. */
    _Atomic uint64_t committing_event, committing_tick, committing_tick_ns;
    _Atomic uint64_t committing_realtime_ns; /* of that tick */
};

/* Only the recorder adds, so this need not be one atomic step. */
static inline void recorder_status_add(struct recorder_status *status, enum recorder_metric metric,
                                       double increase) {
    status->metrics[metric] = status->metrics[metric] + increase;
}
