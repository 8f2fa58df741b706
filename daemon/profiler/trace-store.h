/* The retained events of one trace, the oldest first. Like a profile's stacks, they hold names and
 * no addresses. */
#pragma once

#include "common/buffer.h"
#include "profiler/formats/trace-events.h"
#include "profiler/intern.h"
#include "profiler/retained-pods.h"
#include "profiler/symbolizer.h"

/* Start from `{.profile = ...}`. */
struct trace_store {
    struct record_profile profile;
    struct intern_pool names, stacks;
    struct retained_pods pods;
    struct retained_event *oldest, *newest;
    size_t event_bytes;
    struct buffer losses; /* of struct window_loss, by ascending window */
    struct buffer scratch;

    /* The windows that it covers. Unlike a profile, it has the one in which it began. */
    uint64_t first, until;
    uint64_t n_evicted; /* events of the window `first` that have made way for later ones */
    uint64_t n_lost;    /* events that made way before they could be served; the caller resets it */
};

void trace_store_deinit(struct trace_store *store);
size_t trace_store_bytes(const struct trace_store *store);

/* `frames` are innermost first. If the store is full, the oldest events make way. */
void trace_store_add(struct trace_store *store, const struct record_trace *trace,
                     const struct record_stack *record, const struct symbolized_frame *frames,
                     size_t n_frames, bool is_cut);
void trace_store_add_loss(struct trace_store *store, uint64_t time_ns, uint64_t count);
/* Marks the windows of the range as complete, and drops the events that are older than `retain`. */
void trace_store_complete(struct trace_store *store, struct profiling_range range);

/* The part of a range that was traced and is still retained. */
struct profiling_response trace_store_coverage(const struct trace_store *store,
                                               struct profiling_range range);
/* Appends the events of the range that match the request's filters. They point into the store. */
void trace_store_export(const struct trace_store *store, struct profiling_range range,
                        const struct profiling_request *request, struct trace_events *events);
/* Whether the event passes the filters that only traces have. */
bool trace_event_matches(const struct trace_event *event, const struct trace_query *query);
