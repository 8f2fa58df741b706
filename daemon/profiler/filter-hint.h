/* Says why a request's filters have selected nothing, where that looks like a mistake. */
#pragma once

#include "common/cpuset.h"
#include "profiler/stack-store.h"

/* What a range has, whatever the filters. Start from `{request}`. */
struct sample_survey {
    const struct profiling_request *request;
    bool is_for_command; /* the hint names options of pmud report, not parameters of a URL */
    struct cpuset cpus;
    bool has_samples, has_cpu, has_pid, has_tid, has_comm;
    uint32_t process; /* that of the thread whose id was given as `pid`, or 0 */
};

/* `context` is the survey. */
void sample_survey_note(void *context, const struct sample_origin *origin);
/* Releases the survey, and returns the hint, or NULL. */
char *sample_survey_finish(struct sample_survey *survey);

/* Returns NULL if there is nothing to say. The range must come from stack_store_coverage(). */
char *filter_hint_find(const struct stack_store *store, struct profiling_range range,
                       const struct profiling_request *request);
