#include <sys/mman.h>

#include "../scratch.h"
#include "expose/expose.h"
#include "host.h"
#include "recorder/file/export.h"
#include "recorder/ticks/catalog.h"

static struct host host;

static void begin(void) {
    scratch_enter();
    host_init(&host);
    host.idle_percent = 50;
    host.odd_percent = 10;
}

static void end(void) {
    host_deinit(&host);
    scratch_remove();
}

TestSuite(ticks, .init = begin, .fini = end);

static void expect_all(void) {
    host_expect_ticks(&host, host_recording(&host), TIME_RANGE_ALL, 0, host.n_told);
}

static struct time_range range_of(size_t first, size_t last) {
    return (struct time_range){host.told[first].times->realtime_ns,
                               host.told[last].times->realtime_ns};
}

/* Containers come and go, a failure comes and goes, and ticks are lost. */
static void churn(size_t n_rounds) {
    for (size_t round = 0; round < n_rounds; round++) {
        host.first_container += round % 2;
        host.n_containers = (unsigned)round % 5;
        host.failure = round % 3 ? NULL : "no PMU";
        host.follows_gap |= round % 7 == 0;
        host_lay_out(&host);
        host_tick(&host, 1 + round % 8);
    }
    host_commit(&host, false);
}

Test(ticks, read_back_from_small_blocks_and_from_large_ones) {
    churn(90);
    cr_expect_eq(host_count_blocks(&host, TICKS_KIND, TICKS_LARGE), 1);
    cr_expect_gt(host_count_blocks(&host, TICKS_KIND, TICKS_SMALL), 10);
    expect_all();
    host_commit(&host, true);
    cr_expect_eq(host_count_blocks(&host, NULL, TICKS_SMALL), 0);
    expect_all();
}

Test(ticks, the_next_run_merges_what_a_killed_one_has_left) {
    churn(10);
    host.realtime_ns -= 20 * NS_PER_SECOND;
    host_begin_run(&host);
    host_tick(&host, 1);
    host_commit(&host, false);
    cr_expect_eq(host_count_blocks(&host, TICKS_KIND, TICKS_LARGE), 1);
    cr_expect_eq(host_count_blocks(&host, TICKS_KIND, TICKS_SMALL), 1);
    expect_all();
}

Test(ticks, a_range_and_its_export_have_just_their_ticks) {
    churn(75);
    size_t n = host.n_told;
    const size_t ends[][2] = {{0, 0}, {5, 20}, {290, 310}, {n - 8, n - 2}, {n - 1, n - 1}};
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        struct recording_export request = {range_of(ends[i][0], ends[i][1]), ticks_block_kind.trim};
        host_expect_ticks(&host, host_recording(&host), request.range, ends[i][0], ends[i][1] + 1);

        struct error error;
        AUTO_CLOSE int fd = memfd_create("export", MFD_CLOEXEC);
        CLEANUP(recording_closep) struct recording *copy = NULL;
        cr_assert_eq(recording_export_to_fd(host_recording(&host), &request, fd, &error)
                         ?: recording_open(&(struct recording_location){fd, -1}, &copy, &error),
                     0, "%s", error.message);
        host_expect_ticks(&host, copy, TIME_RANGE_ALL, ends[i][0], ends[i][1] + 1);
    }
}

Test(ticks, the_tick_at_a_time_comes_as_a_memfd) {
    cr_expect_eq(recorded_snapshot_fd(host_recording(&host), INT64_MAX), -ENOENT);
    churn(10);
    for (size_t i = 0; i < host.n_told; i++) {
        AUTO_CLOSE int fd = recorded_snapshot_fd(host_recording(&host), range_of(i, i).to_ns + 5);
        CLEANUP(snapshot_freep) struct snapshot *snapshot = NULL;
        cr_assert_eq(snapshot_open(fd, &snapshot), 0);
        cr_assert(snapshot_refresh(snapshot));
        host_expect_tick(&host, i, snapshot);
    }
}

static void tick_with_few_commits(size_t count) {
    host.ticks_per_commit = 101;
    host_tick(&host, count);
    host_commit(&host, false);
}

Test(ticks, names_are_stored_once_however_often_the_snapshot_is_new) {
    host.n_containers = 1;
    for (size_t i = 0; i < 18; i++) {
        host_lay_out(&host);
        tick_with_few_commits(301);
    }
    host_commit(&host, true);
    cr_expect_geq(host_count_blocks(&host, TICKS_KIND, TICKS_LARGE), 13);
    cr_expect_eq(host_count_blocks(&host, SERIES_KIND, RECORDING_ANY_LEVEL), 1);
    expect_all();
}

Test(ticks, old_names_are_not_needed_for_ever) {
    host.n_containers = 2;
    host_lay_out(&host);
    host_tick(&host, 3);
    host.n_containers = 1;
    host_lay_out(&host);
    tick_with_few_commits(5500);
    expect_all();

    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(catalog_deinit) struct series_catalog catalog = {0};
    recording_list(host_recording(&host), TICKS_KIND, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL,
                   &blocks);
    for (size_t i = 0; i < blocks.count; i += blocks.count - 1) {
        cr_assert(catalog_load(&catalog, host_recording(&host), blocks.items[i].base));
        cr_expect_eq(!!memmem(catalog.definitions.data, catalog.definitions.length, "\2c1", 3),
                     i == 0);
    }
}

Test(ticks, series_that_stay_are_left_out_of_small_blocks) {
    host.n_containers = 1000;
    host.odd_percent = host.idle_percent = 0;
    host_lay_out(&host);
    host_tick(&host, 1);
    host.idle_percent = 100;
    host_tick(&host, 8);
    expect_all();

    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    recording_list(host_recording(&host), TICKS_KIND, NULL, TICKS_SMALL, range_of(8, 8), &blocks);
    cr_assert(recording_read(host_recording(&host), blocks.items, &bytes));
    cr_expect_lt(bytes.length, 100);
}

Test(ticks, a_block_that_cannot_be_decoded_is_a_gap_and_spares_the_others) {
    host_tick(&host, 9);
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    recording_list(host_recording(&host), TICKS_KIND, NULL, TICKS_SMALL, range_of(4, 4), &blocks);
    cr_assert(recording_read(host_recording(&host), blocks.items, &bytes));
    bytes.length--;
    recording_writer_add(host.file, blocks.items, &bytes);
    recording_writer_remove(host.file, blocks.items[0].id);
    host_commit(&host, true);
    host_tick(&host, 3);
    host_commit(&host, true);
    cr_expect_eq(host_count_blocks(&host, TICKS_KIND, TICKS_LARGE), 1);

    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(host_recording(&host), TIME_RANGE_ALL);
    struct recorded_tick tick;
    for (size_t i = 0; i < host.n_told; i += i == 2 ? 4 : 1) {
        cr_assert(tick_reader_next(reader, &tick));
        host_expect_tick(&host, i, tick.snapshot);
        cr_expect_eq(tick.follows_gap, i == 0 || i == 6);
    }
    const struct recording_damage *damage;
    cr_assert_eq(recording_damage(host_recording(&host), &damage), 1);
    cr_expect_eq(damage->range.from_ns, range_of(3, 5).from_ns);
}

/* A checksum keeps such blocks out, unless the file was made to hold them. */
Test(ticks, a_changed_byte_is_read_or_reported) {
    host.n_containers = 1;
    host.failure = "no PMU";
    host_lay_out(&host);
    host_tick(&host, 3);
    struct recording *recording = host_recording(&host);
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    recording_list(recording, NULL, NULL, TICKS_SMALL, TIME_RANGE_ALL, &blocks);
    cr_assert_eq(blocks.count, 2);
    struct buffer bytes[2] = {0};
    for (size_t i = 0; i < 2; i++)
        cr_assert(recording_read(recording, &blocks.items[i], &bytes[i]));

    size_t n_refused = 0, n_tries = 2000;
    for (size_t try = 0; try < n_tries; try++) {
        char *byte = &bytes[try % 2].data[(size_t)random() % bytes[try % 2].length], old = *byte;
        *byte = (char)random();
        for (size_t i = 0; i < 2; i++) {
            recording_writer_remove(host.file, blocks.items[1 - i].id);
        }
        blocks.items[1].base = blocks.items[0].id =
            recording_writer_add(host.file, &blocks.items[0], &bytes[0]);
        blocks.items[1].id = recording_writer_add(host.file, &blocks.items[1], &bytes[1]);
        *byte = old;

        CLEANUP(tick_reader_freep)
        struct tick_reader *reader = tick_reader_new(recording, TIME_RANGE_ALL);
        CLEANUP(buffer_deinit) struct buffer text = {0};
        for (struct recorded_tick tick; tick_reader_next(reader, &tick);)
            expose_json(tick.snapshot, NULL, &text);
        n_refused += text.length == 0;
    }
    cr_expect(n_refused > 0 && n_refused < n_tries, "%zu", n_refused);
    ARRAY_FOREACH (item, bytes, 2)
        buffer_deinit(item);
}
