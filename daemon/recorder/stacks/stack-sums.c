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
    MIN_WHOLE_PER_BATCH = 5000,
    NO_CGROUP = 0,
};

void stack_sums_init(struct stack_sums *sums, const struct profiling_request *request,
                     size_t n_batches) {
    *sums = (struct stack_sums){request, .n_batches = n_batches};
    batch_init(&sums->stacks, &(struct batch_header){0});
    (void)batch_add_cgroup(&sums->stacks, "", NULL, NULL);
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

/* The profiler rounds off-CPU time for each of its stacks, so those stay apart while they can. */
static bool keeps_all_details(const struct stack_sums *sums) {
    return sums->stacks.header.profile.unit == PROFILING_BLOCKED && !sums->is_pruning;
}

static bool shows_processes(const struct stack_sums *sums) {
    const struct profiling_request *request = sums->request;
    if (request->format != PROFILING_TOP && request->format != PROFILING_JSON)
        return request->format == PROFILING_PPROF;
    if (request->grouping == PROFILE_BY_DEFAULT)
        return sums->stacks.header.profile.unit == PROFILING_BLOCKED;
    return request->grouping != PROFILE_BY_SYMBOL && request->grouping != PROFILE_BY_LIBRARY;
}

static struct batch_copy begin_copy(struct stack_sums *sums, const struct batch *from) {
    sums->stacks.header = from->header;
    struct batch_copy copy = batch_copy_begin(&sums->stacks, from);
    copy.drops_positions =
        !profiling_request_shows_positions(sums->request) && !keeps_all_details(sums);
    return copy;
}

/* Keeps the innermost frame. A wait is told by its kernel frames and the first two beyond them. */
static void prune_stack(struct batch_copy *copy, struct batch_stack *stack) {
    const struct batch *from = copy->from;
    bool is_wait = from->header.profile.unit == PROFILING_BLOCKED;
    uint32_t frames[PROFILING_MAX_FRAMES], call = stack->call;
    size_t n_kept = 0;
    for (size_t n_wanted = is_wait ? 2 : 1; n_kept < n_wanted && call != BATCH_NO_CALL;
         call = from->calls[call].caller) {
        frames[n_kept++] = from->calls[call].frame;
        n_wanted += is_wait && from->frames[from->calls[call].frame].is_kernel;
    }
    if (call != BATCH_NO_CALL) {
        stack->cut = PROFILING_CUT_OTHER;
        stack->is_pruned = true;
    }
    stack->call = BATCH_NO_CALL;
    for (size_t i = n_kept; i-- > 0;)
        stack->call = batch_add_call(copy->to, stack->call, batch_copy_frame(copy, frames[i]));
}

static uint32_t copy_stack(struct stack_sums *sums, struct batch_copy *copy, uint32_t index,
                           bool is_whole) {
    struct batch_stack stack = copy->from->stacks[index];
    if (is_whole)
        stack.call = batch_copy_call(copy, stack.call);
    else
        prune_stack(copy, &stack);
    stack.comm = batch_copy_text(copy, stack.comm);
    bool has_process = shows_processes(sums) || keeps_all_details(sums);
    stack.cgroup = has_process ? batch_copy_cgroup(copy, stack.cgroup) : NO_CGROUP;
    stack.pid = has_process ? stack.pid : 0;
    return batch_add_stack(copy->to, stack);
}

static int compare_weights(const void *first, const void *second) {
    const struct stack_sum *a = first, *b = second;
    return array_compare_numbers(&b->weight, &a->weight);
}

static void prune_lightest(struct stack_sums *sums) {
    struct stack_sums old = *sums;
    stack_sums_init(sums, old.request, old.n_batches);
    sums->weight = old.weight;
    sums->is_pruning = true;
    qsort(old.items, old.count, sizeof(*old.items), compare_weights);

    CLEANUP(batch_copy_deinit) struct batch_copy copy = begin_copy(sums, &old.stacks);
    ARRAY_FOREACH (sum, old.items, old.count) {
        bool is_whole = sums->count < KEPT_SUMS && sums->stacks.n_calls < KEPT_CALLS;
        uint32_t index = find_sum(sums, copy_stack(sums, &copy, sum->stack, is_whole),
                                  sum->leaf_offset, sum->tid);
        sums->items[index].count += sum->count;
        sums->items[index].weight += sum->weight;
    }
    stack_sums_deinit(&old);
}

/* Once there are too many stacks, each batch brings only its share of whole ones. Returns the
 * weight of each call as an innermost one, and in `light` the greatest that is not to stay whole.
 */
static uint64_t *weigh_calls(const struct stack_sums *sums, const struct batch *batch,
                             const uint64_t *weights, uint64_t *light) {
    uint64_t *by_call = xcalloc(batch->n_calls, sizeof(*by_call));
    for (size_t i = 0; i < batch->n_entries; i++)
        by_call[batch->stacks[batch->entries[i].stack].call] += weights[i];

    size_t share = MAX(MIN_WHOLE_PER_BATCH, MAX_SUMS / sums->n_batches), count = 0;
    AUTO_FREE uint64_t *sorted = xcalloc(batch->n_calls, sizeof(*sorted));
    ARRAY_FOREACH (weight, by_call, batch->n_calls)
        if (*weight > 0)
            sorted[count++] = *weight;
    if (count > share)
        qsort(sorted, count, sizeof(*sorted), array_compare_numbers);
    *light = count > share ? sorted[count - share - 1] : 0;
    return by_call;
}

static void add_entries(struct stack_sums *sums, const struct batch *batch,
                        const uint64_t *weights) {
    CLEANUP(batch_copy_deinit) struct batch_copy copy = begin_copy(sums, batch);
    bool has_leaves = profiling_request_shows_positions(sums->request);
    uint64_t light = 0;
    AUTO_FREE uint64_t *by_call =
        sums->is_pruning ? weigh_calls(sums, batch, weights, &light) : NULL;
    /* By the batch's stack: 1 + the index of the sum that it has last added to. */
    AUTO_FREE uint32_t *last_sums = xcalloc(batch->n_stacks, sizeof(*last_sums));

    for (size_t i = 0; i < batch->n_entries; i++) {
        const struct batch_entry *entry = &batch->entries[i];
        if (weights[i] == 0)
            continue;
        uint32_t leaf_offset = has_leaves && !entry->is_span ? entry->leaf_offset : 0;
        uint32_t tid = sums->request->grouping == PROFILE_BY_THREAD ? entry->tid : 0;
        uint32_t *last = &last_sums[entry->stack];
        if (*last == 0) {
            bool is_whole = !by_call || by_call[batch->stacks[entry->stack].call] > light;
            *last = 1 + find_sum(sums, copy_stack(sums, &copy, entry->stack, is_whole), leaf_offset,
                                 tid);
        }
        struct stack_sum *sum = &sums->items[*last - 1];
        if (sum->leaf_offset != leaf_offset || sum->tid != tid) {
            *last = 1 + find_sum(sums, sum->stack, leaf_offset, tid);
            sum = &sums->items[*last - 1];
        }
        sum->count += entry->count;
        sum->weight += weights[i];
        sums->weight += weights[i];
    }
}

static bool is_over(const struct stack_sums *sums, size_t percent) {
    return sums->count > MAX_SUMS / 100 * percent ||
           sums->stacks.n_calls > MAX_CALLS / 100 * percent ||
           sums->stacks.texts.count > MAX_TEXTS / 100 * percent;
}

bool stack_sums_add(struct stack_sums *sums, const struct batch *batch, const uint64_t *weights) {
    add_entries(sums, batch, weights);
    if (!is_over(sums, 100))
        return true;
    prune_lightest(sums);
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
