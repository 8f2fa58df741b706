/* Answers requests for profiles and traces from a recording, as the profiler does from its memory.
 * What cannot be read is left out, and listed by recording_damage(). */
#pragma once

#include "common/strlist.h"
#include "ipc/profiler-message.h"
#include "recorder/file/recording.h"

struct recorded_request {
    /* Its ranges, `realtime_offset_ns`, `trace.from_ns` and `trace.until_ns` are ignored, since a
     * recording reaches before this boot. Its strings must end with a NUL. */
    struct profiling_request request;
    struct time_range range;
    struct time_range base; /* zeroed unless a difference is wanted */
};

struct recorded_response {
    /* Its `range` is not set. Lines and annotations get PROFILING_NEEDS_FILES, but pprof is
     * answered without lines. */
    struct profiling_response response;
    /* What the body covers. After PROFILING_NO_RANGE or PROFILING_NO_BASE, all that is recorded. */
    struct time_range range;
    uint64_t covered_ns; /* the part of that range in which it was sampled or traced */
};

struct recorded_response recorded_stacks_answer(struct recording *recording,
                                                const struct recorded_request *request,
                                                struct buffer *body);

/* Adds the names of the traces, or of the profiles, that the range has. They are sorted, and are
 * valid names of sections. */
void recorded_stacks_list(struct recording *recording, bool are_traces, struct time_range range,
                          struct strlist *names);
