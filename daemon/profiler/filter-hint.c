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

static const struct wording {
    const char *cpu, *pid, *tid, *by_process, *by_thread;
} of_url = {"cpu=", "pid=", "tid=", "by=process", "by=thread"},
  of_command = {"--cpu ", "--pid ", "--tid ", "--sort pid", "--sort tid"};

static char *explain(const struct sample_survey *survey) {
    const struct wording *words = survey->is_for_command ? &of_command : &of_url;
    const struct profiling_request *request = survey->request;
    if (request->has_cpus && !survey->has_cpu) {
        AUTO_FREE char *cpus = cpuset_format(&survey->cpus);
        return xasprintf("no sample is of those CPUs, but there is %s%s", words->cpu, cpus);
    }
    if (request->has_pid && !survey->has_pid && survey->process)
        return xasprintf("that pid is a thread's id, so give %s%" PRIu32 " or %s%" PRIu32,
                         words->tid, request->pid, words->pid, survey->process);
    if (request->has_pid && !survey->has_pid)
        return xasprintf("no sample has that pid, and %s lists the pids on the host",
                         words->by_process);
    if (request->has_tid && !survey->has_tid)
        return xasprintf("no sample has that tid, and %s lists the ids on the host",
                         words->by_thread);
    if (!survey->has_comm)
        return xasprintf("no sample has that comm, which is a thread's name of up to 15 bytes and "
                         "not a program's path: %s lists the names",
                         words->by_thread);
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
