/* A resolved event: the perf_event_attr, the CPUs and the unit with which this host counts it. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "common/cpuset.h"
#include "event/failure.h"
#include "event/operand.h"

enum event_unit {
    EVENT_UNIT_NONE,
    EVENT_UNIT_SECONDS,
    EVENT_UNIT_BYTES,
    EVENT_UNIT_JOULES,
};

enum event_placement {
    EVENT_ON_EVERY_CPU,
    /* Only on `cpus`: the cores of one type in a hybrid CPU, or those that cpu= chose. */
    EVENT_ON_SOME_CPUS,
    /* Each of `cpus` reads a counter that its socket or die shares, as with uncore PMUs. */
    EVENT_ON_SOCKETS,
};

enum {
    PROBE_CONFIG_RETURN = 1 /* the format bit `retprobe` of the kprobe and uprobe PMUs */
};

/* What a kprobe or a uprobe needs beside its attr. */
struct event_probe {
    char *target; /* a kernel function, or /proc/self/fd/N for `fd` */
    int fd;       /* a uprobe's file, or -1 */
    /* A reload keeps an open fd only if the attr and these two are unchanged. */
    char *site;       /* "FUNCTION HASH_OF_MODULES", or "DEVICE:INODE+OFFSET" */
    uint64_t code[2]; /* the instruction bytes at a uprobe's offset */
    bool is_return;

    /* For a uprobe. The parts of one file stand together, and the first owns the fd. */
    bool owns_fd;
    bool is_replaced; /* its path leads to another file by now */
    bool is_usdt;
    uint64_t contents_stamp;
    struct probe_arguments arguments;
};

/* The part of an event that one PMU counts. On a hybrid CPU, `cycles` has one for cpu_core and one
 * for cpu_atom. A uprobe has one for each site. */
struct event_part {
    char *pmu;                   /* only parts of the same PMU can share a group */
    struct perf_event_attr attr; /* without pointers; open with event_part_attr() */
    struct event_probe *probe;   /* or NULL */
    char *filter;                /* for PERF_EVENT_IOC_SET_FILTER, or NULL */
    enum event_placement placement;
    struct cpuset cpus;
    bool has_cpu_term; /* the PMU itself would also count on other CPUs than `cpus` */
    double scale;      /* a count times this is in the event's unit */
    /* It needs no hardware counter, so it is never multiplexed. */
    bool is_software;
    /* If not 0, the part counts only in a group whose leader has this config, as topdown-* needs
     * `slots`. For that leader, it is its own config. */
    uint64_t leader_config;
};

struct event {
    char *name;        /* as typed, or a glob's match */
    char *description; /* or NULL */
    enum event_unit unit;
    bool is_gauge;
    bool is_cpu_busy; /* see cpu-busy.h */
    bool is_borrowed; /* a shallow copy, which owns only its failure */
    char *file;       /* the path of a uprobe's file, or NULL */
    uint64_t file_stamp;
    struct failure failure;
    char *filter_warning; /* or NULL */
    /* NULL, or for which values the parts' `filter` does not mean what the user's does. */
    char *inexact_filter_warning;
    bool filter_suits_bpf; /* a BPF program can read all of its fields */
    /* The event's count is the sum of these. A failed event may have none. */
    struct event_part *parts;
    size_t n_parts;
};

/* A zeroed struct is empty. */
struct event_list {
    struct event *items;
    size_t count;
};

struct event *event_list_add(struct event_list *list, const char *name);
void event_list_deinit(struct event_list *list);
struct event_part *event_add_part(struct event *event, const char *pmu, uint32_t type,
                                  uint64_t config);
/* The attr to pass to perf_event_open(). For a probe, it points into the part. */
struct perf_event_attr event_part_attr(const struct event_part *part);
void event_deinit(struct event *event);

/* Whether it is cpu-clock or task-clock, which count time and not hits. */
static inline bool event_is_clock(const struct perf_event_attr *attr) {
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* "seconds" and so on, or "" for a plain count. */
const char *event_unit_name(enum event_unit unit);
