/* Goes through the batches of one profile or trace that a range touches, and adds up which of its
 * time they cover. */
#pragma once

#include "recorder/stacks/answer.h"
#include "recorder/stacks/blocks.h"

struct range_scan {
    struct recording *recording;
    struct time_range range;
    struct recording_blocks blocks;
    size_t n_read;
    uint64_t last_start_ns; /* of the batch that was read last */

    struct batch batch;        /* the current one */
    struct time_range rounded; /* the range, as batch_round_range() gives it for that */
    /* Its weights mean something else than those before it, which the caller is to drop. Only the
     * latest definition is answered, and the members below are of that. */
    bool is_redefined;

    struct record_profile profile;
    struct recorded_response coverage;
    uint64_t dropped_ns; /* the time that earlier definitions cover */
};

void range_scan_init(struct range_scan *scan, struct recording *recording,
                     const struct profiling_request *request, struct time_range range);
void range_scan_deinit(struct range_scan *scan);
/* Returns false after the last batch. */
bool range_scan_next(struct range_scan *scan);
/* The answer if the range has nothing: PROFILING_NO_PROFILE, or else `outcome`. */
struct recorded_response range_scan_refuse(struct recording *recording,
                                           const struct profiling_request *request,
                                           enum profiling_outcome outcome);
