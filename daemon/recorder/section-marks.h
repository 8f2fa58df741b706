/* Finds the sections that have failed or recovered from one snapshot to the next. */
#pragma once

#include <jansson.h>

#include "ipc/snapshot-reader.h"

/* An object that has, for each failing section, the details of its mark. */
json_t *section_failures_new(const struct snapshot *snapshot);

/* Gives an array of [KIND, DETAILS]. `before` is NULL for the first snapshot. A section that has
 * left the config has not recovered, and a failure whose message changes is not a new one. */
json_t *section_marks_new(const json_t *before, const json_t *now, const struct snapshot *snapshot);
