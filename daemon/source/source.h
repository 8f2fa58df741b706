/* A backend is one way to measure: perf counters, BPF programs or sampling. Its running instance is
 * called a source. It opens what a plan asks of it, and reports increases to the store.
 *
 * A reconcile takes a source through begin, prepare, and then commit or discard. Only `prepare`
 * runs on the worker, and meanwhile the loop goes on calling `read`. What a new plan leaves
 * unchanged must stay open and lose nothing. */
#pragma once

#include "kernel/cgroup-index.h"
#include "plan/status.h"
#include "source/fd-budget.h"
#include "source/section-handles.h"

struct pid_list {
    pid_t *items;
    size_t count;
};

struct source_context {
    const struct kernel *kernel;
    struct fd_budget *fd_budget;
    /* For `pmud check`: open just enough to learn what would fail, and only add up the rest. */
    bool is_trial;
    /* Unless it is empty, profiles keep only these processes and those that they start. */
    struct pid_list profiled;
    /* Whether the hardware counters are left to other programs. It changes only before `begin`. */
    bool is_lending;
    /* For a backend with `follow_cgroup`. Only the loop may poll, which makes those calls. */
    struct cgroup_index *cgroup_index;
    void (*poll_cgroups)(void *engine);
    void *engine;
    /* The socket to a new profiler, until the sampling backend takes it; else -1. */
    _Atomic int profiler_fd;
};

/* What a source has noticed. */
struct source_news {
    bool changed;   /* something has begun or ceased to count */
    bool failures;  /* a `runtime_failure` may have changed */
    bool reconcile; /* something has to be opened again */
};

enum source_moment {
    /* The interval ends: report everything. */
    SOURCE_TICK,
    /* The store's series are about to be declared anew: report the increases so far. */
    SOURCE_HANDOVER,
    /* Once a second in a longer interval: read only what cannot wait. */
    SOURCE_POLL,
    /* The same, but a device has come or gone, so fds may have died. */
    SOURCE_POLL_ALL,
};

struct backend {
    void *(*create)(const struct source_context *context);
    void (*destroy)(void *source);

    /* Notes what `prepare` needs to know of the state that `read` changes. */
    void (*begin)(void *source);
    /* Opens what the plan asks of this backend and is not open yet. Each entry of the status that
     * it cannot open gets a failure. */
    void (*prepare)(void *source, struct plan_status *status);
    void (*discard)(void *source);
    /* Stops counting what the prepared plan no longer asks of this backend. It comes before any
     * backend's SOURCE_HANDOVER, from which on another one may count the same. It may be NULL. */
    void (*stop_unwanted)(void *source);
    /* Changes over to what was prepared, and declares its series. The status, its plan and the
     * handles, of which there is one for each section, live until the next commit has returned. */
    void (*commit)(void *source, struct plan_status *status, const struct section_handles *handles);

    /* Allocates nothing, unless it has news. */
    void (*read)(void *source, enum source_moment moment, struct source_news *news);

    /* As in plan_request. It comes between `begin` and `prepare`, and only one backend has it. */
    bool (*load_bpf_counters)(void *source, struct failure *failure);
    /* For the running plan's sections with `follows_cgroups`: this cgroup has come, gone or got its
     * names. cgroup_select() tells whether a section matches it. A call may repeat what is known
     * already, and a commit has to catch up through cgroup_index_select(). Returns false to ask for
     * a new plan, as at a limit. It may be NULL. */
    bool (*follow_cgroup)(void *source, const struct cgroup *known);

    /* Only for a backend that looks up names in `prepare`, which a refused config never reaches.
     * Sets the failure that `prepare` would give the entry of this event, or of the section's
     * subject if it is NULL. It opens nothing, and passes over the sections of other backends. */
    void (*check_names)(const struct plan_section *section, const struct event *event,
                        const struct kernel *kernel, struct failure *failure);
};
