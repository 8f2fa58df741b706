/* Prints an overview as /history.json. */
#pragma once

#include "recorder/file/recording.h"
#include "recorder/overview/rows.h"

/* The overview's parts have been chosen, and its rows all have their cells. */
void overview_print(const struct overview *overview, struct recording *recording,
                    struct time_range range, const char *recording_kind, struct buffer *out);
