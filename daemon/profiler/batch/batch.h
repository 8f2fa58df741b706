/* A batch: the samples of one profile, or the events of one trace, in consecutive windows, with all
 * their names. The profiler hands batches to the recorder, and a recording keeps each as a block.
 * It holds offsets in files but no address.
 *
 * Its tables refer to each other by index. Stacks share their outer frames, as a tree of calls. */
#pragma once

#include "common/buffer.h"
#include "common/idmap.h"
#include "common/map.h"
#include "common/strlist.h"
#include "common/time-range.h"
#include "profiler/formats/symbolized-profile.h"

enum {
    BATCH_MAX_ITEMS = 2 << 20, /* of each table */
    BATCH_MAX_WINDOWS = 1 << 16,
    /* The index of the tree's root, which has no frame. */
    BATCH_NO_CALL = 0,
};

struct batch_frame {
    uint32_t function, library, build_id; /* the empty text where it is unknown */
    uint32_t is_kernel;
    struct code_position position;
};

struct batch_call {
    uint32_t caller; /* a lower index */
    uint32_t frame;
};

struct batch_cgroup {
    uint32_t path, namespace, pod; /* `pod` is the empty text outside a pod */
};

struct batch_stack {
    uint32_t call; /* the innermost */
    uint32_t comm, cgroup, pid;
    uint8_t cut;          /* enum profiling_cut */
    uint8_t is_short;     /* as in struct record_stack */
    uint8_t is_not_taken; /* an event of a trace that has no stack */
    uint8_t is_pruned;    /* never stored: a reader has dropped its callers to save memory */
};

struct batch_window {
    bool is_sampled;
    uint64_t n_lost;
};

struct batch_field {
    uint32_t name, value;
    bool is_number;
};

/* Samples that differ only in their time within a window, or one event. */
struct batch_entry {
    uint32_t window; /* an index; it never descends */
    uint32_t stack, tid;
    uint16_t cpu;
    bool is_span; /* an off-CPU interval. It lies in the window in which it ends. */
    uint32_t count;
    union {
        uint32_t leaf_offset; /* to add to the offset of the innermost frame */
        uint32_t time_ns;     /* of an event or a span's end, from the start of the window */
    };
    uint64_t weight; /* of an event, its duration */

    /* Only events have these. */
    uint64_t id;
    uint32_t event, first_field, n_fields;
};

struct batch_header {
    /* Windows are numbered by the profiler, and so tell what a recording already has. */
    uint64_t profiler_id, first_window;
    uint64_t start_ns; /* of the first window, in Unix time */
    /* Only `event`, `unit`, `period`, `trace_kind` and `trace_names` are set. */
    struct record_profile profile;
};

/* Start with batch_init() or batch_decode(). */
struct batch {
    struct batch_header header;
    struct strlist texts; /* the first is empty */
    struct batch_frame *frames;
    struct batch_call *calls;
    struct batch_cgroup *cgroups;
    struct batch_stack *stacks;
    struct batch_window *windows;
    struct batch_entry *entries;
    struct batch_field *fields;
    size_t n_frames, n_calls, n_cgroups, n_stacks, n_windows, n_entries, n_fields;

    struct map text_indexes;
    struct idmap frame_indexes, call_indexes, cgroup_indexes, stack_indexes;
};

void batch_init(struct batch *batch, const struct batch_header *header);
/* It also accepts a zeroed struct, and leaves one. */
void batch_deinit(struct batch *batch);

/* Each gives the index of an item, which it adds if it is new. They are not for a decoded batch. */
uint32_t batch_add_text(struct batch *batch, const char *text);
uint32_t batch_add_frame(struct batch *batch, struct batch_frame frame);
uint32_t batch_add_call(struct batch *batch, uint32_t caller, uint32_t frame);
/* A pod's names come later than its first samples, so they replace the empty ones of a path. */
uint32_t batch_add_cgroup(struct batch *batch, const char *path, const char *namespace,
                          const char *pod);
uint32_t batch_add_stack(struct batch *batch, struct batch_stack stack);

static inline const char *batch_text(const struct batch *batch, uint32_t index) {
    return batch->texts.items[index];
}

static inline bool batch_is_trace(const struct batch *batch) {
    return batch->header.profile.trace_kind != TRACE_NONE;
}

/* A measure of its size. */
static inline size_t batch_count_items(const struct batch *batch) {
    return batch->texts.count + batch->n_frames + batch->n_calls + batch->n_stacks +
           batch->n_entries + batch->n_fields;
}

/* The Unix time at which the window with that index starts. */
static inline uint64_t batch_window_ns(const struct batch *batch, uint64_t index) {
    return batch->header.start_ns + index * PROFILING_WINDOW_NS;
}

/* The Unix time of an event, or of the end of a span. */
static inline uint64_t batch_entry_ns(const struct batch *batch, const struct batch_entry *entry) {
    return batch_window_ns(batch, entry->window) + entry->time_ns;
}

/* Gives the indexes of a call's frames, the innermost first, and returns their number. */
size_t batch_list_frames(const struct batch *batch, uint32_t call,
                         uint32_t frames[PROFILING_MAX_FRAMES]);
/* The time that it says something about. Off-CPU intervals can begin long before its windows. */
struct time_range batch_range(const struct batch *batch);
/* Whether the weights of the two mean the same, so that they can be added up. */
bool batch_measures_same(const struct record_profile *a, const struct record_profile *b);
