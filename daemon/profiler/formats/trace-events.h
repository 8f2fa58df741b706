/* The events of a trace, and the formats in which they are served. Their texts may be any bytes,
 * and each encoder makes them printable UTF-8 and escapes what its own syntax reserves. */
#pragma once

#include "ipc/profiler-message.h"
#include "profiler/formats/symbolized-profile.h"

/* The names are empty where they are unknown. */
struct trace_frame {
    const char *function, *library;
    uint64_t is_kernel; /* it leaves no padding, so that equal stacks have equal bytes */
};

struct trace_event {
    uint64_t id;
    uint64_t time_ns; /* of the hit or of the span's end, on CLOCK_MONOTONIC */
    uint64_t duration_ns;
    uint32_t pid, tid, n_frames;
    uint16_t cpu;
    bool is_span;
    bool is_cut; /* its outer frames are missing */
    char comm[PROFILING_COMM_SIZE];
    const struct trace_frame *frames; /* innermost first; NULL if no stack was taken */
    const char *cgroup;
    const char *namespace, *pod;   /* or NULL */
    const char *name, *fields_end; /* the texts of a struct record_trace */
};

struct trace_field {
    const char *name, *value;
    bool is_number;
};

/* Start with a zeroed `field`. Returns false after the last one. */
bool trace_event_next_field(const struct trace_event *event, struct trace_field *field);

struct trace_events {
    struct profile_info info;
    uint64_t realtime_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
    struct trace_event *items;   /* the oldest first */
    size_t count;
    size_t n_omitted; /* older ones that have matched too, but are beyond the limit */
};

void trace_events_deinit(struct trace_events *events);

/* PROFILING_JSON is one document, as docs/traces.md shows it, and PROFILING_JSON_LINES has one of
 * its events on each line. PROFILING_TEXT has a line for each event, and then one for each frame.
 * With a `limit`, only so many of the newest are listed. Returns false if it stopped because `out`
 * would take over `max_bytes`. */
bool trace_events_encode(const struct trace_events *events, enum profiling_format format,
                         size_t limit, size_t max_bytes, struct buffer *out);
/* Adds their stacks to an empty table. A span weighs its duration, and a hit weighs 1. */
void trace_events_sum(const struct trace_events *events, struct symbolized_profile *table);
/* The same for `count` events like this one, whose duration is that of them all. */
void trace_event_add_stack(const struct trace_event *event, uint64_t count,
                           struct symbolized_profile *table);
