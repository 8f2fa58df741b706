/* Selects the entries of a batch by their process and thread. */
#pragma once

#include "profiler/batch/batch.h"

/* Where a request has one value, `pmud report` can have several. An empty list passes all. */
struct task_lists {
    struct strlist comms; /* globs */
    uint32_t *pids, *tids;
    size_t n_pids, n_tids;
};

struct task_filter {
    const struct profiling_request *request;
    const struct task_lists *lists;
    bool *passes; /* by the index of the stack */
};

/* `lists` may be NULL. */
struct task_filter task_filter_for(const struct batch *batch,
                                   const struct profiling_request *request,
                                   const struct task_lists *lists);
void task_filter_deinit(struct task_filter *filter);
bool task_filter_passes(const struct task_filter *filter, const struct batch_entry *entry);
