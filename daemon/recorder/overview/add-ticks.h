/* Adds recorded ticks to an overview, by the rules of the live history. */
#pragma once

#include "recorder/file/recording.h"
#include "recorder/overview/rows.h"

/* Adds the run's ticks that end in the range. Reading starts at `lead_in_ns`, which should take in
 * the tick before those: the hits in a histogram's buckets are differences to that one. */
void overview_add_ticks(struct overview *overview, struct recording *recording, int64_t run,
                        struct time_range range, uint64_t lead_in_ns);
