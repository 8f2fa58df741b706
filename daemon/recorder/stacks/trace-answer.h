#pragma once

#include "recorder/stacks/answer.h"
#include "recorder/stacks/task-filter.h"

/* recorded_stacks_answer() for a trace. `lists` may be NULL. */
struct recorded_response recorded_trace_answer(struct recording *recording,
                                               const struct recorded_request *request,
                                               const struct task_lists *lists, struct buffer *body);
