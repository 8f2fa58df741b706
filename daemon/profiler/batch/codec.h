/* A batch as bytes. docs/recording-format.md describes them, and their meaning never changes. */
#pragma once

#include "profiler/batch/batch.h"

/* Appends to `out`. */
void batch_encode(const struct batch *batch, struct buffer *out);
/* The bytes are not trusted. Returns false, and leaves `batch` zeroed, if they are no batch.
 * Otherwise all its indexes are valid, and no stack is deeper than PROFILING_MAX_FRAMES. */
bool batch_decode(const struct buffer *bytes, struct batch *batch);
