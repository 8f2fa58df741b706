#include "recorder/stacks/task-filter.h"

#include <stdlib.h>

#include "profiler/request-filter.h"

static bool is_listed(const uint32_t *ids, size_t count, uint32_t id) {
    ARRAY_FOREACH (listed, ids, count)
        if (*listed == id)
            return true;
    return count == 0;
}

static bool has_listed_comm(const struct task_lists *lists, const char *comm) {
    ARRAY_FOREACH (glob, lists->comms.items, lists->comms.count)
        if (request_filter_glob(*glob, comm))
            return true;
    return lists->comms.count == 0;
}

struct task_filter task_filter_for(const struct batch *batch,
                                   const struct profiling_request *request,
                                   const struct task_lists *lists) {
    static const struct task_lists no_lists;
    lists = lists ?: &no_lists;
    struct task_filter filter = {request, lists, xcalloc(batch->n_stacks, sizeof(bool))};
    for (size_t i = 0; i < batch->n_stacks; i++) {
        const struct batch_stack *stack = &batch->stacks[i];
        const struct batch_cgroup *cgroup = &batch->cgroups[stack->cgroup];
        const char *comm = batch_text(batch, stack->comm);
        struct retained_pod pod = {.namespace = batch->texts.items[cgroup->namespace],
                                   .name = batch->texts.items[cgroup->pod]};
        filter.passes[i] =
            request_filter_process(request, stack->pid, comm, batch_text(batch, cgroup->path),
                                   cgroup->pod ? &pod : NULL) &&
            is_listed(lists->pids, lists->n_pids, stack->pid) && has_listed_comm(lists, comm);
    }
    return filter;
}

void task_filter_deinit(struct task_filter *filter) {
    free(filter->passes);
}

bool task_filter_passes(const struct task_filter *filter, const struct batch_entry *entry) {
    return filter->passes[entry->stack] &&
           request_filter_thread(filter->request, entry->tid, entry->cpu) &&
           is_listed(filter->lists->tids, filter->lists->n_tids, entry->tid);
}
