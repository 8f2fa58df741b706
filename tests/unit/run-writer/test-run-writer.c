#include <fcntl.h>

#include "recorder/run-writer.h"
#include "recorder/ticks/format.h"
#include "recorder/ticks/reader.h"
#include "tests/unit/ipc/sample.h"
#include "tests/unit/scratch.h"

#define EPOCH_NS UINT64_C(1767225600000000000)
#define INTERVAL_NS (100 * NS_PER_MS)

static struct sample sample;
static struct recorder_status status;
static struct run_context context = {.profiler_fd = -1, .status = &status};
static struct run_writer *writer;

static void set_up(void) {
    scratch_enter();
    context.folder_fd = open(".", O_RDONLY | O_DIRECTORY);
    context.limits = (struct recording_limits){1 << 30, NS_PER_DAY};
    sample_init(&sample, "reads");
    sample.values[SAMPLE_CYCLES_COVERAGE].value = 0;
    sample_tick(&sample);
}

static void tear_down(void) {
    sample_deinit(&sample);
    scratch_remove();
}

TestSuite(run_writer, .init = set_up, .fini = tear_down);

/* The tick's number is also its value. */
static void add_tick(uint64_t number, uint64_t offset_ns) {
    struct snapshot_tick *tick = sample.snapshot->tick;
    tick->monotonic_ns = number * INTERVAL_NS;
    tick->realtime_ns = tick->monotonic_ns + offset_ns;
    tick->values[SAMPLE_READS_0].value = (double)number;
    run_writer_add_tick(writer, sample.snapshot, number, false);
}

/* Commits and closes. `wanted` has "RUN:NUMBER" for each tick, after a "!" if a gap comes before
 * it, and then the kinds of the marks. */
static void expect_recording(const char *wanted) {
    cr_assert(run_writer_commit(writer, true));
    run_writer_free(writer);

    CLEANUP(recording_closep) struct recording *recording = NULL;
    struct recording_location location = {-1, context.folder_fd, RECORDING_FILE_NAME};
    cr_assert_eq(recording_open(&location, &recording, &(struct error){0}), 0);
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(recording, TIME_RANGE_ALL);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (struct recorded_tick tick; tick_reader_next(reader, &tick);)
        buffer_printf(&text, "%s%d:%.0f ", tick.follows_gap ? "!" : "", (int)tick.run,
                      tick.snapshot->tick->values[SAMPLE_READS_0].value);
    const struct recording_mark *marks;
    size_t n_marks = recording_marks(recording, TIME_RANGE_ALL, &marks);
    ARRAY_FOREACH (mark, marks, n_marks)
        buffer_printf(&text, "%s ", mark->kind);
    const struct recording_damage *damage;
    if (recording_damage(recording, &damage) > 0)
        cr_assert_fail("%s: %s", damage->what, damage->cause);
    cr_expect_str_eq(buffer_text(&text), wanted);
}

Test(run_writer, a_hole_in_the_numbers_is_a_loss) {
    writer = run_writer_new(&context, 2);
    add_tick(3, EPOCH_NS);
    add_tick(4, EPOCH_NS);
    add_tick(8, EPOCH_NS);
    expect_recording("!1:3 1:4 !1:8 loss ");
    cr_expect_eq(status.metrics[RECORDER_LOST_TICKS], 3);
}

Test(run_writer, more_ticks_than_a_block_holds_are_committed_early) {
    CLEANUP(buffer_deinit) struct buffer wanted = {0};
    writer = run_writer_new(&context, 0);
    for (unsigned number = 1; number <= TICKS_MAX_PER_BLOCK + 1; number++) {
        add_tick(number, EPOCH_NS);
        buffer_printf(&wanted, "%s1:%u ", number == 1 ? "!" : "", number);
    }
    expect_recording(buffer_text(&wanted));
    cr_expect_eq(status.metrics[RECORDER_LOST_TICKS], 0);
}

Test(run_writer, the_times_of_a_run_ascend) {
    writer = run_writer_new(&context, 0);
    add_tick(1, EPOCH_NS);
    add_tick(2, EPOCH_NS + INTERVAL_NS);
    add_tick(3, EPOCH_NS);
    expect_recording("!1:1 1:2 !2:3 clock ");
    cr_expect_eq(status.metrics[RECORDER_LOST_TICKS], 0);
}

/* Leaves the status as a recorder does that is killed during its second commit. */
static void interrupt_commit(bool reaches_disk) {
    writer = run_writer_new(&context, 0);
    add_tick(1, EPOCH_NS);
    cr_assert(run_writer_commit(writer, false));
    add_tick(2, EPOCH_NS);
    cr_assert(!reaches_disk || run_writer_commit(writer, false));
    run_writer_free(writer);
    status.committed_tick = status.counted_tick = 1;
    status.committing_tick = 2;
    status.committing_realtime_ns = EPOCH_NS + 2 * INTERVAL_NS;
}

Test(run_writer, a_successor_records_each_tick_once) {
    for (unsigned reaches_disk = 0; reaches_disk <= 1; reaches_disk++) {
        unlink(RECORDING_FILE_NAME);
        status = (struct recorder_status){0};
        interrupt_commit(reaches_disk);
        writer = run_writer_new(&context, 0);
        while (run_writer_next_tick(writer) <= 3)
            add_tick(run_writer_next_tick(writer), EPOCH_NS);
        expect_recording(reaches_disk ? "!1:1 1:2 !2:3 " : "!1:1 !2:2 2:3 ");
    }
}

Test(run_writer, marks_wait_until_the_file_can_be_opened) {
    cr_assert_eq(mkdir(RECORDING_FILE_NAME, 0700), 0);
    writer = run_writer_new(&context, 0);
    run_writer_mark(writer, 0, "start", json_pack("{ss}", "text", "pmud started"));
    add_tick(1, EPOCH_NS);
    cr_assert_eq(rmdir(RECORDING_FILE_NAME), 0);
    cr_expect(!run_writer_commit(writer, false));
    cr_expect_eq(status.metrics[RECORDER_UP], 0);
    add_tick(2, EPOCH_NS);
    expect_recording("!1:2 start loss ");
    cr_expect_eq(status.metrics[RECORDER_UP], 1);
    cr_expect_eq(status.metrics[RECORDER_LOST_TICKS], 1);
}
