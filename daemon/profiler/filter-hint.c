#include "profiler/filter-hint.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "profiler/request-filter.h"

void sample_survey_note(void *context, const struct sample_origin *origin) {
    struct sample_survey *survey = context;
    const struct profiling_request *request = survey->request;
    survey->has_samples = true;
    if (origin->cpu < CPUSET_LIMIT) {
        cpuset_add(&survey->cpus, origin->cpu);
        survey->has_cpu |= isset(request->cpus, origin->cpu) != 0;
    }
    survey->has_pid |= origin->pid == request->pid;
    survey->has_tid |= origin->tid == request->tid;
    survey->has_comm = survey->has_comm || request_filter_glob(request->comm, origin->comm);
    if (origin->tid == request->pid)
        survey->process = origin->pid;
}

static char *explain(const struct sample_survey *survey) {
    const struct profiling_request *request = survey->request;
    if (request->has_cpus && !survey->has_cpu) {
        AUTO_FREE char *cpus = cpuset_format(&survey->cpus);
        return xasprintf("no sample is of those CPUs, but there is cpu=%s", cpus);
    }
    if (request->has_pid && !survey->has_pid && survey->process)
        return xasprintf("that pid is a thread's id, so give tid=%" PRIu32 " or pid=%" PRIu32,
                         request->pid, survey->process);
    if (request->has_pid && !survey->has_pid)
        return xstrdup("no sample has that pid, and by=process lists the pids on the host");
    if (request->has_tid && !survey->has_tid)
        return xstrdup("no sample has that tid, and by=thread lists the ids on the host");
    if (!survey->has_comm)
        return xstrdup("no sample has that comm, which is a thread's name of up to 15 bytes and "
                       "not a program's path: by=thread lists the names");
    return NULL;
}

char *sample_survey_finish(struct sample_survey *survey) {
    char *hint = survey->has_samples ? explain(survey) : NULL;
    cpuset_deinit(&survey->cpus);
    return hint;
}

char *filter_hint_find(const struct stack_store *store, struct profiling_range range,
                       const struct profiling_request *request) {
    struct sample_survey survey = {request};
    stack_store_visit(store, range, sample_survey_note, &survey);
    return sample_survey_finish(&survey);
}
