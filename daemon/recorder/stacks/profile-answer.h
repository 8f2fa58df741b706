/* Selects the stacks of a recorded profile, for the profiler's encoders. */
#pragma once

#include "profiler/request.h"
#include "recorder/stacks/answer.h"

/* As request_select(), for one range: it leaves `selection->before` empty. */
struct recorded_response recorded_profile_select(struct recording *recording,
                                                 const struct profiling_request *request,
                                                 struct time_range range,
                                                 struct profile_selection *selection);
struct recorded_response recorded_profile_answer(struct recording *recording,
                                                 const struct recorded_request *request,
                                                 struct buffer *body);
