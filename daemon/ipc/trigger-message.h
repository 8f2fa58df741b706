/* What the collector tells the recorder of a trigger: that it has fired, and later that its
 * condition has ceased to hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

enum {
    TRIGGER_MAX_NAME_BYTES = 100,
    TRIGGER_MAX_CONDITION_BYTES = 1000,
    TRIGGER_MAX_LABELS_BYTES = 500,
};

/* Its times are on CLOCK_MONOTONIC. */
struct trigger_firing {
    char trigger[TRIGGER_MAX_NAME_BYTES + 1];
    char condition[TRIGGER_MAX_CONDITION_BYTES + 1];
    /* The label_set_key() of the values of `by` for which it fired. */
    char labels[TRIGGER_MAX_LABELS_BYTES + 1];
    /* The collector knows of no earlier firing, so it could not apply the cooldown. */
    bool is_first;
    double value;
    uint64_t since_ns; /* the start of the first tick at which the condition held */
    uint64_t time_ns;  /* the tick that fired */
    uint64_t until_ns; /* the last tick at which it held; 0 in the message of the firing itself */
    uint64_t realtime_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC, at the tick that fired */
    uint64_t before_ns, after_ns, cooldown_ns;
};

/* One line of valid UTF-8, such as "trigger storm fired: forks > 500, with the value 812". */
NEVER_NULL char *trigger_firing_describe(const struct trigger_firing *firing);
