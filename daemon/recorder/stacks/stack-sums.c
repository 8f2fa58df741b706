#include "recorder/stacks/stack-sums.h"

#include <sys/param.h>

#include "common/cleanup.h"
#include "profiler/batch/item-index.h"

enum {
    MAX_SUMS = 400000,
    MAX_CALLS = 2000000,
    MAX_TEXTS = 1000000,
    /* Of the stacks that stay whole when there are too many. */
    KEPT_SUMS = MAX_SUMS / 4,
    KEPT_CALLS = MAX_CALLS / 4,
};

void stack_sums_init(struct stack_sums *sums, const struct profiling_request *request) {
    *sums = (struct stack_sums){request};
    batch_init(&sums->stacks, &(struct batch_header){0});
}

void stack_sums_deinit(struct stack_sums *sums) {
    batch_deinit(&sums->stacks);
    free(sums->items);
    idmap_deinit(&sums->indexes, NULL);
}

static uint32_t find_sum(struct stack_sums *sums, uint32_t stack, uint32_t leaf_offset,
                         uint32_t tid) {
    struct stack_sum sum = {stack, leaf_offset, tid};
    return ITEM_INDEX_ADD(&sums->indexes, sums->items, sums->count, sum, 3 * sizeof(uint32_t));
}

/* `stack` is of `copy->from`, except for its call. */
static uint32_t add_stack(struct stack_sums *sums, struct batch_copy *copy,
                          struct batch_stack stack) {
    stack.comm = batch_copy_text(copy, stack.comm);
    stack.cgroup = sums->joins_processes ? batch_add_cgroup(copy->to, "", NULL, NULL)
                                         : batch_copy_cgroup(copy, stack.cgroup);
    stack.pid = sums->joins_processes ? 0 : stack.pid;
    return batch_add_stack(copy->to, stack);
}

struct stack_summing stack_summing_begin(struct stack_sums *sums, const struct batch *batch) {
    sums->stacks.header = batch->header;
    return (struct stack_summing){sums, batch_copy_begin(&sums->stacks, batch),
                                  xcalloc(batch->n_stacks, sizeof(uint32_t))};
}

void stack_summing_add(struct stack_summing *summing, const struct batch_entry *entry,
                       uint64_t weight) {
    struct stack_sums *sums = summing->sums;
    bool has_leaf =
        entry->leaf_offset && !entry->is_span && profiling_request_shows_positions(sums->request);
    uint32_t leaf_offset = has_leaf ? entry->leaf_offset : 0;
    uint32_t tid = sums->request->grouping == PROFILE_BY_THREAD ? entry->tid : 0;

    uint32_t *last = &summing->last_sums[entry->stack];
    if (*last == 0) {
        struct batch_stack stack = summing->copy.from->stacks[entry->stack];
        stack.call = batch_copy_call(&summing->copy, stack.call);
        *last = 1 + find_sum(sums, add_stack(sums, &summing->copy, stack), leaf_offset, tid);
    }
    struct stack_sum *sum = &sums->items[*last - 1];
    if (sum->leaf_offset != leaf_offset || sum->tid != tid) {
        *last = 1 + find_sum(sums, sum->stack, leaf_offset, tid);
        sum = &sums->items[*last - 1];
    }
    sum->count += entry->count;
    sum->weight += weight;
    sums->weight += weight;
}

/* Keeps the innermost frame. A wait is told by its kernel frames and the first two beyond them. */
static void prune_stack(struct batch_copy *copy, struct batch_stack *stack) {
    const struct batch *from = copy->from;
    uint32_t frames[PROFILING_MAX_FRAMES];
    size_t n_frames = batch_list_frames(from, stack->call, frames), n_kept = 1;
    if (from->header.profile.unit == PROFILING_BLOCKED)
        for (n_kept = 2; n_kept < n_frames && from->frames[frames[n_kept - 2]].is_kernel;)
            n_kept++;
    if (n_kept < n_frames) {
        stack->cut = PROFILING_CUT_OTHER;
        stack->is_pruned = true;
    }
    stack->call = BATCH_NO_CALL;
    for (size_t i = MIN(n_kept, n_frames); i-- > 0;)
        stack->call = batch_add_call(copy->to, stack->call, batch_copy_frame(copy, frames[i]));
}

static int compare_weights(const void *first, const void *second) {
    const struct stack_sum *a = first, *b = second;
    return array_compare_numbers(&b->weight, &a->weight);
}

static void rebuild(struct stack_sums *sums, bool prunes) {
    struct stack_sums old = *sums;
    stack_sums_init(sums, old.request);
    sums->stacks.header = old.stacks.header;
    sums->weight = old.weight;
    sums->joins_processes = old.joins_processes;
    if (prunes)
        qsort(old.items, old.count, sizeof(*old.items), compare_weights);

    CLEANUP(batch_copy_deinit)
    struct batch_copy copy = batch_copy_begin(&sums->stacks, &old.stacks);
    ARRAY_FOREACH (sum, old.items, old.count) {
        struct batch_stack stack = old.stacks.stacks[sum->stack];
        if (prunes && (sums->count >= KEPT_SUMS || sums->stacks.n_calls >= KEPT_CALLS))
            prune_stack(&copy, &stack);
        else
            stack.call = batch_copy_call(&copy, stack.call);
        uint32_t index = find_sum(sums, add_stack(sums, &copy, stack), sum->leaf_offset, sum->tid);
        sums->items[index].count += sum->count;
        sums->items[index].weight += sum->weight;
    }
    stack_sums_deinit(&old);
}

static bool shows_processes(const struct stack_sums *sums) {
    const struct profiling_request *request = sums->request;
    if (request->format != PROFILING_TOP && request->format != PROFILING_JSON)
        return request->format == PROFILING_PPROF;
    if (request->grouping == PROFILE_BY_DEFAULT)
        return sums->stacks.header.profile.unit == PROFILING_BLOCKED;
    return request->grouping != PROFILE_BY_SYMBOL && request->grouping != PROFILE_BY_LIBRARY;
}

static bool is_over(const struct stack_sums *sums, size_t percent) {
    return sums->count > MAX_SUMS / 100 * percent ||
           sums->stacks.n_calls > MAX_CALLS / 100 * percent ||
           sums->stacks.texts.count > MAX_TEXTS / 100 * percent;
}

bool stack_summing_end(struct stack_summing *summing) {
    struct stack_sums *sums = summing->sums;
    batch_copy_deinit(&summing->copy);
    free(summing->last_sums);
    if (is_over(sums, 100) && !sums->joins_processes && !shows_processes(sums)) {
        sums->joins_processes = true;
        rebuild(sums, false);
    }
    if (!is_over(sums, 100))
        return true;
    rebuild(sums, true);
    return !is_over(sums, 90);
}

static uint32_t export_frame(const struct stack_sums *sums, uint32_t index, uint32_t leaf_offset,
                             struct symbolized_profile *table) {
    const struct batch *batch = &sums->stacks;
    const struct batch_frame *frame = &batch->frames[index];
    const char *function = batch_text(batch, frame->function);
    struct frame_details details = {0};
    if (profiling_request_shows_positions(sums->request))
        details.build_id = batch_text(batch, frame->build_id);
    if (details.build_id && !*function)
        details.position =
            (struct code_position){frame->position.segment, frame->position.offset + leaf_offset};
    return symbolized_profile_detailed_frame(table, function, batch_text(batch, frame->library),
                                             frame->is_kernel, &details);
}

/* `exported` has 1 + the table's index for each frame that is already there. */
static void export_sum(const struct stack_sums *sums, const struct stack_sum *sum, uint64_t weight,
                       uint32_t *exported, struct symbolized_profile *table) {
    const struct batch *batch = &sums->stacks;
    const struct batch_stack *stack = &batch->stacks[sum->stack];
    struct stack_quality *quality = &table->info.quality;
    uint32_t frames[PROFILING_MAX_FRAMES];
    size_t n_frames = batch_list_frames(batch, stack->call, frames);
    quality->weights[stack->cut] += weight;
    for (size_t i = 0; i < n_frames; i++) {
        uint32_t index = frames[i];
        quality->frames += (double)weight;
        quality->named_frames += batch->frames[index].function ? (double)weight : 0;
        if (i == 0 && sum->leaf_offset > 0) {
            frames[i] = export_frame(sums, index, sum->leaf_offset, table);
            continue;
        }
        exported[index] = exported[index] ?: 1 + export_frame(sums, index, 0, table);
        frames[i] = exported[index] - 1;
    }
    symbolized_profile_add(
        table, &(struct profile_sample){frames, n_frames, stack->cut != PROFILING_NOT_CUT,
                                        batch_text(batch, stack->comm), stack->pid,
                                        batch_text(batch, batch->cgroups[stack->cgroup].path),
                                        sum->count, weight, sum->tid});
}

uint64_t stack_sums_export(const struct stack_sums *sums, struct symbolized_profile *table) {
    AUTO_FREE uint32_t *exported = xcalloc(sums->stacks.n_frames, sizeof(*exported));
    uint64_t divisor = table->info.is_off_cpu ? NS_PER_US : 1, pruned_weight = 0;
    ARRAY_FOREACH (sum, sums->items, sums->count) {
        const struct batch_stack *stack = &sums->stacks.stacks[sum->stack];
        uint64_t weight = (sum->weight + divisor / 2) / divisor;
        pruned_weight += stack->is_pruned ? weight : 0;
        if (stack->is_short)
            table->info.left_out_us += weight;
        else
            export_sum(sums, sum, weight, exported, table);
    }
    return pruned_weight;
}
