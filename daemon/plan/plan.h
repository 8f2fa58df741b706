/* What a config asks of this host as it is now: the counters to open on each CPU, and the series
 * that they add up to. planner.h makes a plan without opening any event, and nothing changes it
 * afterwards: what goes wrong later is kept in status.h. A plan points into its config. */
#pragma once

#include "common/expression.h"
#include "common/map.h"
#include "config/config.h"
#include "event/event.h"
#include "kernel/cgroup.h"
#include "kernel/topology.h"

#define PLAN_NONE SIZE_MAX
/* The backend that opens the plan's counters. */
#define BACKEND_PERF "perf"
#define BACKEND_BPF "bpf"

enum {
    /* How many counters BPF reads at a switch between cgroups, at most. */
    PLAN_MAX_BPF_COUNTERS = 32
};

enum bpf_counters_wish {
    BPF_COUNTERS_NEVER,
    BPF_COUNTERS_IF_POSSIBLE,
    BPF_COUNTERS_ALWAYS,
};

/* One perf event to open on each of some CPUs. Sections that ask for the same thing share it. */
struct plan_counter {
    char *key; /* the same in another plan exactly when the open fds can be kept */
    struct perf_event_attr attr;
    const struct event_part *part;
    const char *filter;          /* or NULL */
    const struct cgroup *cgroup; /* or NULL */
    struct cpuset cpus;
    size_t section;      /* the first that asks for it */
    bool is_read_by_bpf; /* for a section with `uses_bpf_counters` */
    /* The counters of an event group, which must be on the PMU together, form a list. */
    size_t leader; /* the start of the list; PLAN_NONE for a counter in no event group */
    size_t next;
};

/* Which counter one part of an event reads, on which CPUs, and how those are added up. */
struct plan_link {
    const struct event_part *part;
    const struct cgroup *cgroup; /* or NULL */
    size_t counter;
    struct cpuset cpus;
    enum config_per per;
    double scale;
};

/* In series, which max_series limits. */
struct plan_cost {
    size_t for_each_cgroup; /* or for the whole host, in a section without `cgroups` */
    size_t total;           /* with all cgroups, and with all the keys that it may get */
};

struct plan_event {
    struct event event; /* its failure is what planning has found */
    struct location at;
    unsigned braces; /* 0, or which {group} of the list it is in */
    size_t family;
    struct plan_cost cost;
    struct plan_link *links; /* for each part and cgroup; only for the perf backend */
    size_t n_links;
};

/* What a section measures where that is no event: a formula, a span or off-CPU time. A section
 * that is meant for other hosts has one too, under its own name. */
struct plan_subject {
    char *name; /* NULL in a section that has events */
    struct location at;
    struct failure failure;
    struct plan_cost cost;
};

struct plan_family {
    char *name;
    char *help;
    char *peak_name; /* or NULL */
    enum event_unit unit;
    bool is_gauge;
    /* Not 0 for a histogram: bit i is a classic bucket that ends at 2^i, or at 2^(i-30) seconds. */
    uint64_t bounds;
    const struct bucket_options *bucket_options; /* of a histogram; the config owns them */
    size_t max_series;                           /* 0, unless its series come from keys */
};

struct plan_formula {
    struct expression expression; /* variable 0 is seconds, and variable N is operand N - 1 */
    size_t *operands;             /* indexes of sections */
    size_t n_operands;
    enum config_per per;
};

struct plan_metric_formula {
    /* Variable 0 is seconds, and variable N is the increase of events[N - 1] in its own unit. */
    struct expression expression;
    size_t *events; /* indexes of the section's; in a threshold, PLAN_NONE for an unknown one */
    size_t n_events;
};

/* One of perf's metrics, for one type of core. It owns only its failure. */
struct plan_metric {
    char *name;
    char *title; /* what messages call it: its name, and its PMU if it has one */
    char *pmu;   /* on a hybrid CPU; else NULL */
    char *family_name, *help, *unit;
    char *perf_unit; /* as in metric/table.h */
    char *parent;    /* in top-down, or NULL */
    unsigned level;  /* in top-down, or 0 */
    enum config_per per;
    struct plan_metric_formula value;
    struct plan_metric_formula threshold; /* may be empty */

    struct location at;
    struct failure failure;
    struct plan_cost cost;
};

/* Series that appear while pmud runs, one set for each value of `by`. They go to the section's
 * first family. */
struct plan_keys {
    size_t count;                 /* how many each event may have, over all CPUs and cgroups */
    size_t cost;                  /* in series, for one */
    const struct strlist *labels; /* that they add, or NULL */
};

struct plan_trigger;
struct trace_settings;

struct plan_section {
    const struct config_section *config;
    const struct section_ops *ops;
    void *spec;           /* what its backend needs to know, in a struct that the backend names */
    uint64_t fingerprint; /* changes with what the section's series mean */
    bool is_for_other_hosts; /* by its `when` */
    bool has_error;          /* in its keys or in a step of planning, so the plan is refused */
    bool is_operand;         /* a formula that is served uses it */
    /* A preset has gained it since the preset's release, and it must not change how a config that
     * names the preset fares. See plan_section_gives_way(). */
    bool is_preset_addition;

    struct plan_event *events;
    size_t n_events;
    struct plan_subject subject;
    struct plan_formula formula; /* empty unless it is one */
    /* If it has any, its events give no series, and are only their operands. */
    struct plan_metric *metrics;
    size_t n_metrics;
    const struct trace_settings *trace; /* NULL unless it keeps single events */
    const struct plan_trigger *trigger; /* NULL unless it is one */
    bool has_event_label;
    bool wants_peak;
    char *filter;      /* on one line, or NULL */
    const char *group; /* the name of an event group that its events join, or NULL */

    struct plan_family *families;
    size_t n_families;
    struct plan_keys keys;
    size_t n_extra_series; /* about the section as a whole, such as its dropped hits */

    struct cgroup_list cgroups; /* those that are counted */
    /* The perf backend opens its counters for the whole host, and BPF splits them by cgroup. Its
     * links have no cgroup then. */
    enum bpf_counters_wish wants_bpf_counters;
    bool uses_bpf_counters;
    /* Its backend adds and removes single cgroups, so that takes no new plan; see follow_cgroup in
     * source/source.h. `cgroups` is then only where it starts. */
    bool follows_cgroups;
    size_t n_cgroups_left_out;
    struct failure cgroup_limit; /* why some are left out */
    char *warning;               /* or NULL */
};

struct plan {
    const struct config *config;
    struct topology topology;
    struct plan_section *sections; /* one for each of the config's */
    size_t n_sections;
    struct plan_counter *counters; /* in the order of the config */
    size_t n_counters;
    struct map counter_by_key;
    uint64_t tracepoint_leader; /* a tracepoint's id, or 0; see tracepoint-leader.h */
    char *cgroup_root;          /* NULL unless a section has cgroups */
    uint64_t cgroup_version;    /* the sections' cgroups have all changes of the index up to this */
    size_t n_spare_series;      /* that max_series leaves for cgroups that come later */
    struct resolve_cache *resolve_cache; /* or NULL */
    struct diagnostics diagnostics;      /* the config's, and what planning adds */
};

void plan_free(struct plan *plan);
DEFINE_CLEANUP(struct plan, plan_free)

/* Whether that backend is to count it on this host. */
bool plan_section_uses(const struct plan_section *section, const char *backend);
/* Whether the sampling backend and the profiler work for it: it is a profile, or has a trace. */
bool plan_section_needs_profiler(const struct plan_section *section);
/* What users call its backend, as the key `backend` does; or NULL. */
const char *plan_section_backend(const struct plan_section *section);
/* Whether it is a preset's addition that no formula needs. It is then skipped if another section
 * gives one of its names or needs its room in max_series, and it is not enough for pmud to start.
 */
bool plan_section_gives_way(const struct plan_section *section);
/* Whether it is worked out from other sections: a derived value or a trigger. */
bool plan_section_is_formula(const struct plan_section *section);
/* The online CPUs that its `cpus` allow. */
struct cpuset plan_section_cpus(const struct plan *plan, const struct plan_section *section);

/* For use while the plan is made. */
void plan_section_set_subject(struct plan_section *section, const char *name, struct location at);
/* Undoes its `resolve` step, so that other operations can plan it. */
void plan_section_restart(struct plan_section *section, const struct section_ops *ops);
/* Adds a sentence to its warning. Takes over `text`, which may be NULL. */
void plan_section_warn(struct plan_section *section, char *text);
/* Gives the failure to each of its events and metrics, or to its subject, unless that has one
 * already. */
void plan_section_fail(struct plan_section *section, const struct failure *failure);
void plan_event_drop_links(struct plan_event *event);
