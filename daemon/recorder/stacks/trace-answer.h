#pragma once

#include "recorder/stacks/answer.h"

/* recorded_stacks_answer() for a trace. */
struct recorded_response recorded_trace_answer(struct recording *recording,
                                               const struct recorded_request *request,
                                               struct buffer *body);
