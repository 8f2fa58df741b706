/* The retained stacks of one profile, by the time window in which they were sampled. Stacks hold
 * names and file offsets, so they stay valid after their processes and files are gone. Only JIT
 * code without a name keeps its address, which is never exported. */
#pragma once

#include "common/buffer.h"
#include "profiler/batch/batch.h"
#include "profiler/formats/symbolized-profile.h"
#include "profiler/intern.h"
#include "profiler/retained-pods.h"
#include "profiler/symbolizer.h"

/* What a symbolized_frame with this id and `code.file` was last interned as. */
struct interned_caller {
    uint64_t id, code_file;
    struct interned *frame; /* it holds no reference */
};

/* Start from `{.profile = ...}`. */
struct stack_store {
    struct record_profile profile;
    struct intern_pool frames, stacks;
    struct retained_pods pods;
    struct buffer scratch;
    struct interned_caller *callers; /* a cache by id, or NULL. It goes when any frame is freed. */

    /* The windows from `first` on, without a gap. Those before `until` are complete. */
    struct buffer windows;
    size_t n_dropped; /* expired windows that are still at the start of the buffer */
    uint64_t first, until;
    size_t entry_bytes;
    uint64_t n_lost;      /* samples lost for lack of memory; the caller may reset it */
    uint64_t n_truncated; /* samples with a cut stack, which the caller counts */
    uint64_t n_frames, n_unnamed_frames; /* the same for the frames of all samples */
};

/* The frames that a perf map may name: those of its process, from a window on. */
struct jit_frame_search {
    uint64_t map;
    uint32_t pid;
    uint64_t first_window;
};

struct sample_origin {
    uint32_t pid, tid;
    unsigned cpu;
    const char *comm;
};

void stack_store_deinit(struct stack_store *store);
size_t stack_store_bytes(const struct stack_store *store);

/* `frames` are innermost first, and need not correspond one to one to the record's. If the store is
 * full, the oldest windows are dropped. If none is left to drop, the stack is counted as lost. */
void stack_store_add(struct stack_store *store, const struct record_stack *record,
                     const struct symbolized_frame *frames, size_t n_frames, enum profiling_cut cut,
                     const char *cgroup);
/* Gives retained frames the names that their perf map has by now. */
void stack_store_name_jit_frames(struct stack_store *store, struct symbolizer *symbolizer,
                                 const struct jit_frame_search *search);
void stack_store_add_loss(struct stack_store *store, uint64_t time_ns, uint64_t count);
/* Marks the windows of the range as complete, and drops those that are older than `retain`. */
void stack_store_complete(struct stack_store *store, struct profiling_range range);

/* The part of a range that was sampled and is still retained. */
struct profiling_response stack_store_coverage(const struct stack_store *store,
                                               struct profiling_range range);
/* Passes on where each of the samples in such a range was taken. */
void stack_store_visit(const struct stack_store *store, struct profiling_range range,
                       void (*visit)(void *context, const struct sample_origin *origin),
                       void *context);
/* Adds the stacks that match the request's filters to the table. The range must come from
 * stack_store_coverage(). */
void stack_store_export(const struct stack_store *store, struct profiling_range range,
                        const struct profiling_request *request, struct symbolized_profile *table);
/* Adds all of such a range to an empty batch that begins with it. */
void stack_store_copy_to_batch(const struct stack_store *store, struct profiling_range range,
                               struct batch *batch);
