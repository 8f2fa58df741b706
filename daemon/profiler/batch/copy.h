/* Copies from one batch into another, which gets only the names and stacks that it then needs. */
#pragma once

#include "profiler/batch/batch.h"

struct batch_copy {
    struct batch *to;
    const struct batch *from;
    /* By the index in `from`: 1 + the index in `to`, or 0 while it has not been copied. */
    uint32_t *texts, *frames, *calls, *cgroups, *stacks;
    bool drops_positions; /* and build ids, so that frames differ only by their names */
};

struct batch_copy batch_copy_begin(struct batch *to, const struct batch *from);
void batch_copy_deinit(struct batch_copy *copy);

/* Each takes an index in `from`, and gives one in `to`. */
uint32_t batch_copy_text(struct batch_copy *copy, uint32_t index);
uint32_t batch_copy_frame(struct batch_copy *copy, uint32_t index);
uint32_t batch_copy_call(struct batch_copy *copy, uint32_t index);
uint32_t batch_copy_cgroup(struct batch_copy *copy, uint32_t index);
/* Appends the entry, whose `window` the caller has already made an index in `to`. */
void batch_copy_entry(struct batch_copy *copy, struct batch_entry entry);

/* Appends the first windows of `from`, which must not begin before `to` ends. */
void batch_append(struct batch *to, const struct batch *from, size_t n_windows);
