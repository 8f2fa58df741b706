/* Stacks reach the recording later than ticks, and much later on an overloaded host. This decides
 * how long an incident waits for them, and what it lacks if it is saved without them. */
#pragma once

#include "recorder/file/recording.h"

/* A zeroed struct has not begun to wait. */
struct stacks_wait {
    uint64_t oldest_ns; /* where the recording's ticks started when it began */
};

/* `range` is the incident's, and has ended `waited_ns` ago. */
bool late_stacks_are_awaited(struct stacks_wait *wait, struct recording *recording,
                             struct time_range range, uint64_t waited_ns);
/* The time up to which the range has stacks, if it has ticks beyond that. Otherwise 0, as also when
 * nothing was to be profiled. */
uint64_t late_stacks_end_ns(struct recording *recording, struct time_range range,
                            bool has_profiler);
