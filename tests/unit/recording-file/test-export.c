#include <sys/mman.h>

#include "recordings.h"

TestSuite(export, .init = scratch_enter, .fini = scratch_remove);

Test(export, it_holds_the_range_with_its_bases_and_the_config_in_force) {
    struct recording_writer *writer = start_writer(10);
    int64_t base = add_noise(writer, 10, 100, 0);
    for (uint64_t i = 2; i <= 9; i++)
        add_noise(writer, 10 * i, 100, base);
    add_mark(writer, 20, "reload");
    add_mark(writer, 30, "reload");
    add_mark(writer, 35, "failure");
    add_mark(writer, 55, "trigger");
    add_mark(writer, 80, "reload");
    recording_writer_close(writer);

    export_range("part.pmud", (struct time_range){50, 69});
    AUTO_RECORDING *part = open_recording("part.pmud");
    cr_expect_not(recording_is_rolling(part));
    cr_expect_eq(count_intact(part), 3);
    cr_expect(recording_find(part, base, &(struct recording_block){0}));
    cr_expect_str_eq(marks_text(part), "reload@30 trigger@55");
    const struct recording_run *runs;
    cr_assert_eq(recording_runs(part, &runs), 1);
    cr_expect(runs[0].range.from_ns == 50 && runs[0].range.to_ns == 69);
    cr_expect_str_empty(damage_text(part));
}

/* Keeps the first byte of the block at the start, and nothing of the one at the end. */
static bool trim(struct recording *recording, struct recording_block *block, struct buffer *bytes,
                 struct time_range range) {
    (void)recording;
    bytes->length = 1;
    block->range.from_ns = range.from_ns;
    return block->range.to_ns <= range.to_ns;
}

Test(export, only_blocks_at_the_edges_are_trimmed) {
    write_noise(5, 100);
    AUTO_RECORDING *source = open_recording(RECORDING_FILE_NAME);
    json_auto_t *description = json_pack("{s:s}", "trigger", "storm");
    struct recording_export request = {{25, 45}, trim, description};
    AUTO_CLOSE int fd = memfd_create("export", MFD_CLOEXEC);
    cr_assert_eq(recording_export_to_fd(source, &request, fd, NULL), 0);

    AUTO_RECORDING *part = NULL;
    cr_assert_eq(recording_open(&(struct recording_location){fd, -1}, &part, NULL), 0);
    cr_expect(json_equal(recording_description(part), description));
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    recording_list(part, NULL, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    cr_assert_eq(blocks.count, 2);
    cr_expect_eq(blocks.items[0].range.from_ns, 25);
    cr_expect(recording_read(part, &blocks.items[0], &bytes) && bytes.length == 1);
    cr_expect(recording_read(part, &blocks.items[1], &bytes) && bytes.length == 100);
}

Test(export, one_that_fails_leaves_the_old_file) {
    write_noise(5, 50000);
    scratch_write("old.pmud", "old");
    cr_assert_eq(mkfifo("pipe", 0600), 0);
    AUTO_RECORDING *source = open_recording(RECORDING_FILE_NAME);
    struct recording_export large = {TIME_RANGE_ALL, .max_bytes = 100000}, empty = {{700, 800}};
    int folder = current_folder();
    cr_expect_eq(recording_export_to_name(source, &large, folder, "old.pmud", NULL), -EFBIG);
    cr_expect_eq(recording_export_to_name(source, &empty, folder, "old.pmud", NULL), -ENODATA);
    cr_expect_eq(recording_export_to_name(source, &large, folder, "pipe", NULL), -EINVAL);
    cr_expect_eq(size_of("old.pmud"), 3);
    cr_expect(access(".old.pmud.part", F_OK) < 0);
}

Test(export, it_repeats_what_its_source_lacks) {
    write_noise(5, 100);
    alter(RECORDING_FILE_NAME, "DELETE FROM contents WHERE id = 2");
    alter(RECORDING_FILE_NAME, "UPDATE blocks SET from_ns = 31 WHERE id = 3");
    export_range("part.pmud", TIME_RANGE_ALL);
    AUTO_RECORDING *part = open_recording("part.pmud");
    cr_expect_eq(count_intact(part), 3);
    cr_expect_str_eq(damage_text(part), "blocks: some of their rows are damaged or missing\n"
                                        "noise: the file lacks its contents\n");
}
