/* Adds up the samples of many batches in bounded memory and time. It tells apart only what the
 * request's format does. Once it has too many stacks even so, it drops the callers of the lightest,
 * which leaves every function's own weight exact. */
#pragma once

#include "profiler/batch/copy.h"

struct stack_sum {
    uint32_t stack;
    uint32_t leaf_offset, tid; /* 0 unless the request tells them apart */
    uint64_t count, weight;
};

struct stack_sums {
    const struct profiling_request *request;
    struct batch stacks; /* it has no windows and no entries */
    struct stack_sum *items;
    size_t count;
    struct idmap indexes;
    uint64_t weight;
    size_t n_batches; /* that it will get at most */
    bool is_pruning;
};

void stack_sums_init(struct stack_sums *sums, const struct profiling_request *request,
                     size_t n_batches);
void stack_sums_deinit(struct stack_sums *sums);

/* `weights` has what each entry counts with, or 0. Returns false if the sums are too many even
 * without callers. */
bool stack_sums_add(struct stack_sums *sums, const struct batch *batch, const uint64_t *weights);

/* Adds them to a table whose `info` is set. Returns the weight of the stacks that lost callers. */
uint64_t stack_sums_export(const struct stack_sums *sums, struct symbolized_profile *table);
