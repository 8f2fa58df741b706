/* Adds up the samples of many batches in bounded memory. Once it has too many stacks, it first
 * stops telling processes apart where the format does not either. Then it drops the callers of the
 * lightest stacks, which leaves every function's own weight exact. */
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
    bool joins_processes;
};

/* Adds the entries of one batch, which must outlive it. */
struct stack_summing {
    struct stack_sums *sums;
    struct batch_copy copy;
    uint32_t *last_sums; /* by the batch's stack: 1 + the index of the sum that it last added to */
};

void stack_sums_init(struct stack_sums *sums, const struct profiling_request *request);
void stack_sums_deinit(struct stack_sums *sums);

struct stack_summing stack_summing_begin(struct stack_sums *sums, const struct batch *batch);
void stack_summing_add(struct stack_summing *summing, const struct batch_entry *entry,
                       uint64_t weight);
/* Returns false if the sums are too many even so. */
bool stack_summing_end(struct stack_summing *summing);

/* Adds them to a table whose `info` is set. Returns the weight of the stacks that lost callers. */
uint64_t stack_sums_export(const struct stack_sums *sums, struct symbolized_profile *table);
