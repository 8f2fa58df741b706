/* A block whose checksum is right can still hold anything. */
#include "../scratch.h"
#include "common/text.h"
#include "recorded.h"
#include "recorder/stacks/blocks.h"

TestSuite(bad_batches, .init = scratch_enter, .fini = scratch_remove);

static void assert_stays_text(struct recording *recording, const struct recording_block *block) {
    bool is_trace = stack_block_section(block, true);
    const enum profiling_format formats[] = {PROFILING_JSON, PROFILING_SVG,
                                             is_trace ? PROFILING_TEXT : PROFILING_TOP};
    ARRAY_FOREACH (format, formats, ARRAY_SIZE(formats)) {
        CLEANUP(buffer_deinit) struct buffer body = {0};
        struct recorded_request asked = {
            {.format = *format, .grouping = PROFILE_BY_DEFAULT, .trace.is_trace = is_trace},
            TIME_RANGE_ALL};
        (void)snprintf(asked.request.name, sizeof(asked.request.name), "%s",
                       stack_block_section(block, is_trace));
        if (recorded_stacks_answer(recording, &asked, &body).response.outcome != PROFILING_OK)
            return;
        json_auto_t *document =
            *format == PROFILING_JSON ? json_loads(buffer_text(&body), 0, NULL) : json_null();
        if (!document || strpbrk(buffer_text(&body), "\x1b\r\xff"))
            cr_assert_fail("%s", buffer_text(&body));
    }
}

Test(bad_batches, give_text_or_are_reported_whichever_byte_is_changed) {
    struct recorded *recorded = recorded_start();
    recorded_sample(recorded, 1);
    recorded_commit(recorded, false);
    struct recording *recording = recording_writer_reader(recorded->writer);
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    stack_blocks_list(recording, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    cr_assert_eq(blocks.count, 3);

    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        CLEANUP(buffer_deinit) struct buffer good = {0}, bad = {0};
        cr_assert(recording_read(recording, block, &good));
        for (size_t i = 0; i < 2 * good.length; i++) {
            bad.length = 0;
            buffer_add(&bad, good.data, good.length);
            bad.data[i / 2] = i % 2 ? '\x1b' : '\xff';
            recording_writer_remove(recorded->writer, block->id);
            block->id = recording_writer_add(recorded->writer, block, &bad);
            assert_stays_text(recording, block);
            struct recording_block trimmed = *block;
            (void)stacks_block_kind.trim(recording, &trimmed, &bad, block->range);
        }
    }
    const struct recording_damage *damage;
    cr_assert_gt(recording_damage(recording, &damage), 0);
    cr_assert_str_eq(damage->cause, "its stacks cannot be decoded");
    recorded_stop(recorded);
}
