#pragma once

#include "recorder/file/recording.h"

/* A recording that pmud report reads, and the part of it that is asked for. */
struct report_source {
    const char *path;
    struct recording *recording;
    struct time_range range;
    bool is_base;
};
