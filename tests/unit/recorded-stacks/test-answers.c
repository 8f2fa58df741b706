/* A recording answers as the profiler does. */
#include <fcntl.h>
#include <inttypes.h>

#include "../scratch.h"
#include "common/text.h"
#include "profiler/batch/copy.h"
#include "recorded.h"
#include "recorder/file/export.h"
#include "recorder/stacks/blocks.h"
#include "recorder/stacks/merge.h"
#include "recorder/stacks/profile-answer.h"

TestSuite(answers, .init = scratch_enter, .fini = scratch_remove);

static const struct profiling_range all = {FIRST_WINDOW, FIRST_WINDOW + 40};
static const struct profiling_range part = {FIRST_WINDOW + 13, FIRST_WINDOW + 22};

static struct recorded *record_in_steps(void) {
    struct recorded *recorded = recorded_start();
    for (size_t i = 0; i < 4; i++) {
        recorded_sample(recorded, 10);
        recorded_commit(recorded, false);
    }
    return recorded;
}

static size_t count_blocks(struct recording *recording) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    stack_blocks_list(recording, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    return blocks.count;
}

Test(answers, equal_the_live_ones_before_and_after_the_merge) {
    struct recorded *recorded = record_in_steps();
    for (size_t n_blocks = 12; n_blocks > 0; n_blocks /= 4) {
        struct recording *recording = recording_writer_reader(recorded->writer);
        cr_assert_eq(count_blocks(recording), n_blocks);
        recorded_assert_equal(recorded, recording, all);
        recorded_assert_equal(recorded, recording, part);
        stack_blocks_merge(recorded->writer);
    }
    recorded_stop(recorded);
}

static void assert_export_equals_live(struct recorded *recorded, struct profiling_range range) {
    AUTO_CLOSE int fd = open("part.pmud", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CLEANUP(recording_closep) struct recording *file = NULL;
    struct recording_export export = {unix_range(range), stacks_block_kind.trim};
    cr_assert_eq(
        recording_export_to_fd(recording_writer_reader(recorded->writer), &export, fd, NULL), 0);
    cr_assert_eq(recording_open(&(struct recording_location){fd, -1}, &file, NULL), 0);
    recorded_assert_equal(recorded, file, range);

    const struct profiling_request requests[] = {
        {"cpu", all, .format = PROFILING_JSON},
        {"offcpu", all, .format = PROFILING_JSON},
        {"slow", all, .format = PROFILING_JSON, .trace.is_trace = true},
    };
    ARRAY_FOREACH (request, requests, ARRAY_SIZE(requests)) {
        struct profiling_request narrow = *request;
        narrow.range = range;
        AUTO_FREE char *whole = recorded_text(file, *request), *same = recorded_text(file, narrow);
        cr_assert_str_eq(whole, same);
    }
}

Test(answers, of_an_export_equal_the_live_ones_and_reach_no_further) {
    struct recorded *recorded = record_in_steps();
    assert_export_equals_live(recorded, part);
    /* Within one block, which later ones add waits to. */
    assert_export_equals_live(recorded, (struct profiling_range){part.from, part.from + 4});
    recorded_stop(recorded);
}

/* A sum over the table that changes with any name, position or weight, but not with the order. */
static uint64_t fingerprint(const struct symbolized_profile *table) {
    uint64_t sum = 0;
    ARRAY_FOREACH (stack, table->stacks, table->n_stacks) {
        uint64_t hash = hash_text(stack->pid, profile_name(table, stack->cgroup));
        for (size_t i = 0; i < stack->n_frames; i++) {
            const struct profile_frame *frame =
                &table->frames[table->chains[stack->first_frame + i]];
            hash = hash_text(hash, profile_name(table, frame->function));
            hash = hash_text(hash, profile_name(table, frame->build_id));
            hash = hash_bytes(hash, &frame->position, sizeof(frame->position));
        }
        sum += hash * (stack->weight + stack->count);
    }
    return sum;
}

Test(answers, keep_the_offsets_that_pprof_needs_and_no_address) {
    struct recorded *recorded = record_in_steps();
    struct recording *recording = recording_writer_reader(recorded->writer);
    struct profiling_request request = {"cpu", all, .format = PROFILING_PPROF};
    CLEANUP(profile_selection_deinit) struct profile_selection live = {0}, kept = {0};
    request_select(&recorded->ingest, &request, &live);
    (void)recorded_profile_select(recording, &request, NULL, unix_range(all), &kept);
    cr_assert(kept.table.n_stacks > 100 && fingerprint(&kept.table) == fingerprint(&live.table));

    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    stack_blocks_list(recording, "profile/cpu", RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        CLEANUP(batch_deinit) struct batch batch;
        cr_assert(stack_block_read(recording, block, &batch));
        ARRAY_FOREACH (entry, batch.entries, batch.n_entries)
            cr_assert_lt(entry->leaf_offset, 8192);
    }
    recorded_stop(recorded);
}

Test(answers, say_what_a_recording_lacks) {
    struct recorded *recorded = record_in_steps();
    const struct {
        struct profiling_request request;
        enum profiling_outcome outcome;
    } cases[] = {
        {{"cpu", all, .format = PROFILING_TOP, .grouping = PROFILE_BY_LINE}, PROFILING_NEEDS_FILES},
        {{"cpu", all, .format = PROFILING_SVG, .wants_lines = true}, PROFILING_NEEDS_FILES},
        {{"cpu", all, .format = PROFILING_ANNOTATE}, PROFILING_NEEDS_FILES},
        {{"cpu", {all.until, all.until + 9}}, PROFILING_NO_RANGE},
        {{"cpu", all, {1, 4}, .format = PROFILING_SVG}, PROFILING_NO_BASE},
        {{"slow", all}, PROFILING_NO_PROFILE},
    };
    ARRAY_FOREACH (one, cases, ARRAY_SIZE(cases)) {
        AUTO_FREE char *expected = xasprintf("outcome %d", one->outcome);
        AUTO_FREE char *text =
            recorded_text(recording_writer_reader(recorded->writer), one->request);
        cr_assert_str_eq(text, expected);
    }
    recorded_stop(recorded);
}

Test(answers, do_not_add_cycles_to_nanoseconds) {
    struct recorded *recorded = record_in_steps();
    struct stack_store *store = &recorded->ingest.stores[0];
    struct record_profile profile = store->profile;
    strcpy(profile.event, "cycles");
    profile.unit = PROFILING_COUNT;
    stack_store_deinit(store);
    *store = (struct stack_store){profile};
    recorded_sample(recorded, 0);
    recorded_sample(recorded, 4);
    recorded_commit(recorded, true);

    struct recording *recording = recording_writer_reader(recorded->writer);
    AUTO_FREE char *both = recorded_text(
        recording, (struct profiling_request){"cpu", {0, 999}, .format = PROFILING_TOP});
    cr_assert(text_starts_with(both, "# 24 samples of cycles in 1.0 s") &&
                  strstr(both, "left out 10.0 s before that"),
              "%s", both);
    AUTO_FREE char *first =
        recorded_text(recording, (struct profiling_request){"cpu", all, .format = PROFILING_TOP});
    cr_assert(text_starts_with(first, "# 240 samples of cpu-clock in 10.0 s"), "%s", first);
    recorded_stop(recorded);
}

/* Each stack is new. The one of "hot" weighs as much as all the others. */
static void write_distinct_stacks(struct recording_writer *writer, uint32_t window, bool is_last) {
    CLEANUP(batch_deinit) struct batch batch;
    batch_init(&batch, &(struct batch_header){1, window, window * PROFILING_WINDOW_NS + OFFSET_NS});
    *ARRAY_APPEND(batch.windows, batch.n_windows) = (struct batch_window){true};
    uint32_t frames[400], cgroup = batch_add_cgroup(&batch, "/", NULL, NULL);
    for (uint32_t i = 0; i < ARRAY_SIZE(frames); i++) {
        AUTO_FREE char *name = i == 0 && is_last ? xstrdup("hot") : xasprintf("f%u_%u", window, i);
        frames[i] = batch_add_frame(&batch, (struct batch_frame){batch_add_text(&batch, name)});
    }
    for (size_t i = 0; i < (is_last ? 1 : ARRAY_SIZE(frames) * ARRAY_SIZE(frames)); i++) {
        uint32_t call = batch_add_call(&batch, BATCH_NO_CALL, frames[(i / 400 + 1) % 400]);
        call = batch_add_call(&batch, call, frames[i % 400]);
        *ARRAY_APPEND(batch.entries, batch.n_entries) = (struct batch_entry){
            .stack = batch_add_stack(&batch, (struct batch_stack){call, .cgroup = cgroup}),
            .count = 1,
            .weight = is_last ? 3 * 400 * 400 : 1};
    }
    stack_block_write(writer, &(struct recording_block){.name = "profile/cpu"}, &batch);
}

Test(answers, with_too_many_stacks_keep_own_weights_exact_and_heavy_stacks_whole) {
    struct recorded *recorded = recorded_start();
    for (uint32_t i = 0; i < 4; i++)
        write_distinct_stacks(recorded->writer, FIRST_WINDOW + i, i == 1);
    struct profiling_request request = {"cpu", all, .format = PROFILING_FOLDED};
    CLEANUP(profile_selection_deinit) struct profile_selection selection = {0};
    (void)recorded_profile_select(recording_writer_reader(recorded->writer), &request, NULL,
                                  unix_range(all), &selection);
    const struct symbolized_profile *table = &selection.table;
    cr_assert(table->weight == 6 * 400 * 400 && table->n_stacks < 200000);
    cr_assert(strstr(selection.hint, "truncated to save memory"), "%s", selection.hint);

    AUTO_FREE uint64_t *own = xcalloc(table->n_frames, sizeof(*own));
    ARRAY_FOREACH (stack, table->stacks, table->n_stacks)
        own[table->chains[stack->first_frame]] += stack->weight;
    for (size_t i = 0; i < table->n_frames; i++) {
        const char *name = profile_name(table, table->frames[i].function);
        if (text_starts_with(name, "f") && !text_equal(name, "f9_1"))
            cr_assert_eq(own[i], 400, "%s has %" PRIu64, name, own[i]);
    }
    const struct profile_frame *caller = &table->frames[table->chains[1]];
    cr_assert_eq(table->stacks[0].weight, 3 * 400 * 400);
    cr_assert_str_eq(profile_name(table, caller->function), "f9_1");
    recorded_stop(recorded);
}
