/* max_size and max_age. */
#include <inttypes.h>
#include <time.h>

#include "common/units.h"
#include "recordings.h"

TestSuite(limits, .init = scratch_enter, .fini = scratch_remove);

#define MEGABYTES(count) ((struct recording_limits){(count) << 20, INT64_MAX})
#define NOTHING_OLD ((struct recording_limits){INT64_MAX, 0})
#define DAY_NS (86400 * NS_PER_SECOND)
#define A_WEEK ((struct recording_limits){INT64_MAX, 7 * DAY_NS})

static uint64_t disk_bytes(void) {
    return size_of(RECORDING_FILE_NAME) + size_of(WAL_NAME);
}

static bool has_block(struct recording_writer *writer, int64_t id) {
    return recording_find(recording_writer_reader(writer), id, &(struct recording_block){0});
}

Test(limits, the_file_and_its_log_stay_within_the_size_and_keep_the_newest_blocks) {
    AUTO_WRITER *writer = start_writer(10);
    for (uint64_t i = 1; i <= 100; i++) {
        add_noise(writer, 10 * i, 20000, 0);
        if (i == 5 || i == 6 || i == 99)
            add_mark(writer, 10 * i, i == 5 ? "reload" : "failure");
        commit(writer, MEGABYTES(1));
        cr_assert_leq(disk_bytes(), 1 << 20, "after commit %" PRIu64, i);
    }
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    size_t count = count_intact(recording);
    cr_expect_geq(count, 40, "%zu", count);
    const struct recording_run *runs;
    cr_assert_eq(recording_runs(recording, &runs), 1);
    cr_expect(runs[0].range.from_ns == 10 * (101 - count) && runs[0].range.to_ns == 1009);
    cr_expect_str_eq(marks_text(recording), "reload@50 failure@990");
}

Test(limits, a_lowered_size_shrinks_the_file) {
    write_noise(60, 50000);
    AUTO_WRITER *writer = start_writer(1000);
    for (uint64_t i = 0; i < 100 && (i == 0 || disk_bytes() > 1 << 20); i++) {
        add_noise(writer, 1000 + 10 * i, 100, 0);
        commit(writer, MEGABYTES(1));
    }
    cr_expect_leq(disk_bytes(), 1 << 20);
    cr_expect(has_block(writer, 50) && !has_block(writer, 40));
    cr_expect_geq(count_intact(recording_writer_reader(writer)), 16);
}

Test(limits, a_reader_that_holds_the_log_costs_recording_and_not_the_limit) {
    AUTO_WRITER *writer = start_writer(10);
    add_noise(writer, 10, 100, 0);
    commit(writer, MEGABYTES(1));
    struct recording *reader = open_recording(RECORDING_FILE_NAME);
    struct error error;
    int result = 0;
    for (uint64_t i = 2; result == 0 && i < 100; i++) {
        add_noise(writer, 10 * i, 200000, 0);
        result = recording_writer_commit(writer, &MEGABYTES(1), &error);
        cr_assert_leq(disk_bytes(), 1 << 20);
    }
    cr_assert_eq(result, -EBUSY);
    expect_text(error.message, "a program that reads the file");
    cr_expect_eq(count_intact(reader), 1);
    recording_close(reader);
    add_noise(writer, 2000, 50000, 0);
    commit(writer, MEGABYTES(1));
    cr_expect_leq(disk_bytes(), 1 << 20);
}

Test(limits, a_block_larger_than_the_size_is_refused_and_costs_no_old_data) {
    write_noise(3, 100);
    AUTO_WRITER *writer = start_writer(100);
    add_noise(writer, 100, 2 << 20, 0);
    struct error error;
    cr_expect_eq(recording_writer_commit(writer, &MEGABYTES(1), &error), -EFBIG);
    expect_text(error.message, "max_size");
    cr_expect_leq(disk_bytes(), 1 << 20);
    cr_expect_eq(count_intact(recording_writer_reader(writer)), 3);
}

Test(limits, a_base_stays_while_it_is_needed_or_is_the_newest_of_the_run) {
    AUTO_WRITER *writer = start_writer(10);
    int64_t first = add_noise(writer, 10, 100, 0);
    int64_t second = add_noise(writer, 20, 100, first);
    int64_t user = add_noise(writer, 30, 100, second);
    commit(writer, NO_LIMITS);
    commit(writer, NOTHING_OLD);
    cr_expect(has_block(writer, first) && has_block(writer, second) && !has_block(writer, user));

    int64_t newer = add_noise(writer, 40, 100, 0);
    add_noise(writer, 50, 100, newer);
    commit(writer, NOTHING_OLD);
    cr_expect(!has_block(writer, first) && !has_block(writer, second) && has_block(writer, newer));

    recording_writer_begin_run(writer, 60, NULL);
    commit(writer, NOTHING_OLD);
    cr_expect_eq(count_intact(recording_writer_reader(writer)), 0);
    const struct recording_run *runs;
    cr_assert_eq(recording_runs(recording_writer_reader(writer), &runs), 1);
    cr_expect_eq(runs[0].range.from_ns, 60);
}

Test(limits, a_date_that_jumps_either_way_drops_and_overwrites_nothing) {
    uint64_t now_ns = (uint64_t)time(NULL) * NS_PER_SECOND;
    const uint64_t times_ns[] = {now_ns - 400 * DAY_NS, now_ns + 400 * DAY_NS, now_ns, now_ns};
    ARRAY_FOREACH (time_ns, times_ns, ARRAY_SIZE(times_ns)) {
        AUTO_WRITER *writer = start_writer(*time_ns);
        add_noise(writer, *time_ns, 100, 0);
        commit(writer, A_WEEK);
    }
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    cr_expect_eq(count_intact(recording), 4);
    const struct recording_run *runs;
    cr_expect_eq(recording_runs(recording, &runs), 4);
}

Test(limits, age_goes_on_from_where_the_file_left_off) {
    write_noise(3, 100);
    /* The blocks were written 4 days apart, and the date has since been set back. */
    alter(RECORDING_FILE_NAME, "UPDATE blocks SET checksum = NULL, "
                               "elapsed_ns = (1000 + 4 * id) * 86400000000000");
    alter(RECORDING_FILE_NAME, "UPDATE properties SET checksum = NULL, "
                               "value = '{\"clock_offset_ns\": 87436799999999999}'");
    alter(RECORDING_FILE_NAME, "UPDATE blocks SET to_ns = 9000000000000000000");
    AUTO_WRITER *writer = start_writer(100);
    commit(writer, A_WEEK);
    cr_expect(!has_block(writer, 1) && has_block(writer, 2) && has_block(writer, 3));
}
