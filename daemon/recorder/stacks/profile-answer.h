/* Selects the stacks of a recorded profile, for the profiler's encoders. */
#pragma once

#include "profiler/request.h"
#include "recorder/stacks/answer.h"
#include "recorder/stacks/task-filter.h"

/* As request_select(), for one range: it leaves `selection->before` empty. `lists` may be NULL. */
struct recorded_response recorded_profile_select(struct recording *recording,
                                                 const struct profiling_request *request,
                                                 const struct task_lists *lists,
                                                 struct time_range range,
                                                 struct profile_selection *selection);
struct recorded_response recorded_profile_answer(struct recording *recording,
                                                 const struct recorded_request *recorded,
                                                 struct buffer *body);
