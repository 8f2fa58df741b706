/* The profiler's answer to PROFILING_BATCHES, with which the recorder asks for what it lacks.
 *
 * The request gives the window to go on from, as `range.from`, and the `profiler_id` that the
 * number is of. Another profiler starts with the oldest that it retains. The response's range says
 * where to go on next time, and `n_windows` how many more are complete already.
 *
 * The body, in the terms of common/varint.h, is the profiler's id as a word, its `n_renamings`, and
 * then for each batch the name of its section and the batch as a record. If JIT frames have got
 * their names since the request's `n_renamings`, the batches of profiles start that much earlier.
 */
#pragma once

#include "profiler/ingest.h"

struct profiling_response batch_dump(const struct ingest *ingest,
                                     const struct profiling_request *request, struct buffer *body);
