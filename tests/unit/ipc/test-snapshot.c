/* Writing, validating and reading snapshots. */
#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <sys/mman.h>

#include "common/buffer.h"
#include "expose/expose.h"
#include "tests/unit/ipc/sample.h"

static struct sample sample;

static void set_up(void) {
    sample_init(&sample, "Reads.");
}

static void tear_down(void) {
    sample_deinit(&sample);
}

TestSuite(snapshot, .init = set_up, .fini = tear_down);

Test(snapshot, the_reader_sees_what_was_written) {
    const struct snapshot *snapshot = sample.snapshot;
    sample_tick(&sample);
    cr_assert_eq(snapshot->n_sections, 2);
    cr_assert_eq(snapshot->n_families, 5);
    cr_assert_eq(snapshot->n_series, SAMPLE_SERIES);

    const struct snapshot_family *family = &snapshot->families[2];
    cr_expect_str_eq(snapshot_text(snapshot, family->name), "pmud_section_up");
    cr_expect(family->first_series == SAMPLE_READS_UP && family->n_series == 2);
    const struct snapshot_label *label =
        &snapshot->labels[snapshot->series[SAMPLE_CYCLES_UP].first_label];
    cr_expect_str_eq(snapshot_text(snapshot, label->value), "cycles");
    cr_expect_eq(label->value, snapshot->sections[1].name, "a string is stored once");
    cr_expect(snapshot->sections[0].n_failures == 0 && snapshot->sections[1].n_failures == 1);
    cr_expect_str_eq(snapshot_text(snapshot, snapshot->failures[0].message), "no PMU");
    cr_expect_arr_eq(snapshot->tick->values, sample.values, sizeof(sample.values));
}

Test(snapshot, a_refresh_takes_the_newest_tick_once) {
    cr_expect_not(snapshot_refresh(sample.snapshot));
    cr_expect_eq(sample.snapshot->tick_number, 0);
    for (int i = 1; i <= 5; i++) {
        sample.values[0].value = i;
        sample_publish(&sample);
    }
    cr_expect(snapshot_refresh(sample.snapshot));
    cr_expect_eq(sample.snapshot->tick->values[0].value, 5);
    cr_expect_not(snapshot_refresh(sample.snapshot));
}

Test(snapshot, a_writer_that_stops_halfway_leaves_the_last_tick_whole) {
    sample_publish(&sample);
    snapshot_writer_begin(sample.writer)->values[0].value = -1;
    cr_assert(snapshot_refresh(sample.snapshot));
    cr_expect_eq(sample.snapshot->tick->values[0].value, 1234);
}

static atomic_bool done;

static void *publish_ticks(void *unused) {
    (void)unused;
    for (uint64_t number = 1; !atomic_load(&done); number++) {
        for (size_t i = 0; i < SAMPLE_SERIES; i++)
            sample.values[i] = (struct snapshot_value){(double)number, (double)number};
        sample_publish(&sample);
    }
    return NULL;
}

Test(snapshot, a_racing_writer_never_gives_a_mixed_tick) {
    const struct snapshot *snapshot = sample.snapshot;
    pthread_t thread;
    size_t n_mixed = 0, n_copies = 0;
    cr_assert_eq(pthread_create(&thread, NULL, publish_ticks, NULL), 0);
    /* On one CPU a copy takes a time slice, so the number of tries needs a bound as well. */
    for (size_t tries = 0; n_copies == 0 || (n_copies < 100000 && tries < 20000000); tries++) {
        if (!snapshot_refresh(sample.snapshot) || snapshot->tick_number == 0)
            continue;
        n_copies++;
        for (size_t i = 0; i < SAMPLE_SERIES; i++)
            n_mixed += snapshot->tick->values[i].value != (double)snapshot->tick_number;
    }
    atomic_store(&done, true);
    pthread_join(thread, NULL);
    cr_expect_eq(n_mixed, 0);
}

Test(snapshot, the_server_cannot_change_it) {
    int fd = snapshot_writer_fd(sample.writer);
    cr_expect_eq(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
    cr_expect_eq(mprotect((void *)sample.snapshot->header, 1, PROT_READ | PROT_WRITE), -1);
    cr_expect_eq(pwrite(fd, "x", 1, 0), -1);
    cr_expect_eq(ftruncate(fd, 0), -1);
}

Test(snapshot, the_servers_usage_joins_the_collectors) {
    sample_tick(&sample);
    snapshot_add_usage(sample.snapshot, &(struct usage){{0.25, 7, 7, 7, 7}});
    cr_expect_eq(sample.snapshot->tick->values[SAMPLE_CPU_SECONDS].value, 1.75);
    cr_expect(isnan(sample.snapshot->tick->values[SAMPLE_CPU_SECONDS].rate));
    cr_expect_arr_eq(sample.snapshot->tick->values, sample.values,
                     SAMPLE_CPU_SECONDS * sizeof(sample.values[0]));
}

Test(snapshot, a_slot_that_is_being_overwritten_is_not_served) {
    CLEANUP(snapshot_freep) struct snapshot *torn = NULL;
    sample_publish(&sample);
    const void *started = (const void *)&sample.snapshot->header->started;
    cr_assert_eq(sample_open_changed(sample.snapshot, sample.snapshot->size, started, 3, &torn), 0);
    snapshot_refresh(torn);
    cr_expect_eq(torn->tick_number, 0);
}

Test(snapshot, a_malformed_one_is_refused) {
    const struct snapshot *good = sample.snapshot;
    const struct {
        const void *field;
        uint32_t value;
    } changes[] = {
        {&good->header->magic, 0},
        {&good->header->tables[SNAPSHOT_LABELS].offset, 0},
        {&good->header->tables[SNAPSHOT_LABELS].size, 7},
        {&good->header->tables[SNAPSHOT_STRINGS].size, 0},
        {&good->header->slots_offset, (uint32_t)good->size - 8},
        {&good->header->n_slots, 1},
        {&good->header->n_slots, UINT32_MAX},
        {&good->header->usage_series[0], SAMPLE_SERIES},
        {&good->sections[0].up_series, SAMPLE_SERIES},
        {&good->sections[1].n_failures, 2},
        {&good->failures[0].message, UINT32_MAX},
        {&good->families[0].name, good->families[0].name + 1},
        {&good->families[0].type, SNAPSHOT_TYPES},
        {&good->families[2].type, SNAPSHOT_COUNTER},
        {&good->families[4].n_series, UINT32_MAX},
        {&good->series[0].section, 2},
        {&good->series[0].first_label, UINT32_MAX},
        {&good->labels[0].value, UINT32_MAX},
        {&good->labels[0].name, good->labels[0].value},
        {&good->labels[0].name, good->labels[1].value},
        {&good->families[2].name, good->families[2].help},
        {good->strings + good->families[0].help, 0xffffffff},
    };
    struct snapshot *opened = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
        cr_expect_eq(sample_open_changed(sample.snapshot, good->size, changes[i].field,
                                         changes[i].value, &opened),
                     -EBADMSG, "change %zu", i);
    for (size_t size = 0; size < good->size; size++)
        cr_expect_eq(sample_open_changed(sample.snapshot, size, NULL, 0, &opened), -EBADMSG,
                     "%zu bytes", size);
}

Test(snapshot, whatever_passes_the_check_can_be_encoded) {
    static const uint32_t values[] = {0, 1, 8, 200, INT32_MAX, UINT32_MAX};
    size_t n_passed = 0;
    sample_publish(&sample);
    for (size_t at = 0; at < sample.snapshot->size; at += 4)
        ARRAY_FOREACH (value, values, ARRAY_SIZE(values)) {
            CLEANUP(snapshot_freep) struct snapshot *opened = NULL;
            CLEANUP(buffer_deinit) struct buffer out = {0};
            const char *field = (const char *)sample.snapshot->header + at;
            if (sample_open_changed(sample.snapshot, sample.snapshot->size, field, *value,
                                    &opened) < 0)
                continue;
            snapshot_refresh(opened);
            expose_openmetrics(opened, NULL, &out);
            expose_json(opened, NULL, &out);
            n_passed++;
        }
    cr_expect_gt(n_passed, 100);
}
