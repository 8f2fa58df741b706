/* A sampling event: one perf event on one CPU, with its ring buffer. Events are reference-counted,
 * because a reload shares those that have not changed with the running session. */
#pragma once

#include <stdatomic.h>

#include "source/sampling/perf-ring.h"
#include "source/source.h"

/* What is needed to read an event's samples. */
struct sample_format {
    uint64_t sample_type;
    uint64_t period; /* the weight of a sample that lacks PERF_SAMPLE_PERIOD */
    unsigned cpu;
};

struct sampling_event {
    atomic_uint n_references;
    uint64_t key; /* a hash of the request; requests with equal keys can share one event */
    int fd;
    struct perf_ring ring;
    struct sample_format format;
    /* A clock has no bursts. If its ring holds two windows, the reader's timer is enough. Otherwise
     * each CPU would wake the reader a few times a second, however often its ring is emptied. */
    bool needs_no_wakeup;

    /* The ring reader does not touch the rest. */
    bool was_refused_guests; /* the PMU has demanded exclude_guest */
    bool is_enabled;
    bool is_dead;     /* it could not be enabled or its CPU went offline, so it must be reopened */
    bool is_reusable; /* !is_dead when the reconcile began, for the worker thread to read */
    uint64_t read_ns, count, enabled_ns, running_ns; /* as of the last read */
    uint64_t starved_ns;                             /* how long it has had no hardware counter */
};

/* A zeroed struct is an empty list. */
struct sampling_events {
    struct sampling_event **items;
    size_t count;
};

struct sampling_event_request {
    struct perf_event_attr attr; /* without the clock, read format and watermark, which are fixed */
    const char *filter;          /* or NULL */
    uint64_t identity;           /* a hash of what the attr does not hold, such as a probe's site */
    unsigned cpu;
    size_t ring_bytes; /* a power of two */
};

/* Errors of sampling_events_add(), besides those of perf_event_open(). */
enum {
    SAMPLING_MMAP_FAILED = -ENOBUFS,
    SAMPLING_BAD_FILTER = -EDOM,
};

/* Appends an event for the request. Returns 0 if it shares one of `running`, 1 if it has opened a
 * new one, which is still disabled, or a negative errno. */
int sampling_events_add(struct sampling_events *events, const struct sampling_events *running,
                        struct sampling_event_request request,
                        const struct source_context *context);
/* The failure for SAMPLING_MMAP_FAILED. */
void sampling_event_explain_mmap(struct failure *failure);
/* Closing can be slow, so unless `may_block`, the fds are queued for the worker thread. */
void sampling_events_deinit(struct sampling_events *events, struct fd_budget *fd_budget,
                            bool may_block);
bool sampling_events_contain(const struct sampling_events *events,
                             const struct sampling_event *event);

void sampling_event_enable(struct sampling_event *event, const struct kernel *kernel);
void sampling_event_disable(struct sampling_event *event, const struct kernel *kernel);
/* Reads time_enabled and time_running, and updates `is_dead` and `starved_ns` from them. Returns
 * how long the event has run since the last call. */
uint64_t sampling_event_read_times(struct sampling_event *event, const struct kernel *kernel);
