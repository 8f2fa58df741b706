/* Files that are cut, damaged, hostile, or no recordings. */
#include "common/file.h"
#include "recordings.h"

TestSuite(damage, .init = scratch_enter, .fini = scratch_remove);

static void expect_refusal(const char *name, const char *part) {
    AUTO_RECORDING *recording = NULL;
    struct error error = {0};
    cr_expect_lt(try_open(name, &recording, &error), 0, "%s", name);
    expect_text(error.message, part);
}

Test(damage, what_is_no_recording_is_refused_by_name) {
    scratch_write("empty", "");
    scratch_write("text", "[recorder]\n");
    scratch_write("gzip", "\x1f\x8b\x08");
    scratch_write("perf", "PERFILE2h");
    scratch_write("other", "");
    alter("other", "CREATE TABLE blocks (id)");
    write_noise(1, 100);
    alter(RECORDING_FILE_NAME, "PRAGMA user_version = 2");
    cr_assert_eq(mkfifo("pipe", 0600), 0);

    expect_refusal("empty", "it is empty");
    expect_refusal("text", "it is not a pmud recording");
    expect_refusal("gzip", "gunzip");
    expect_refusal("perf", "perf.data");
    expect_refusal("other", "another program's SQLite database");
    expect_refusal(".", "it is a folder");
    expect_refusal("pipe", "a pipe");
    expect_refusal("absent", "No such file");
    expect_refusal(RECORDING_FILE_NAME, "format version 2, and this pmud reads versions up to 1");
}

Test(damage, a_cut_export_gives_the_blocks_before_the_cut_and_lists_the_rest) {
    enum {
        COUNT = 1000,
        SIZE = 3000
    };
    write_noise(COUNT, SIZE);
    export_range("cut.pmud", TIME_RANGE_ALL);
    uint64_t full = size_of("cut.pmud");
    for (uint64_t percent = 96; percent < 100; percent -= 30) {
        cr_assert_eq(truncate("cut.pmud", (off_t)(full * percent / 100)), 0);
        AUTO_RECORDING *recording = open_recording("cut.pmud");
        const struct recording_damage *damage;
        size_t n_damage = recording_damage(recording, &damage), count = count_intact(recording);
        /* The first 5% of the file are its index and the roots of its tables. */
        cr_expect_geq(count, COUNT * (percent - 5) / 100, "%zu at %d%%", count, (int)percent);
        cr_expect_eq(n_damage, 1 + COUNT - count);
        expect_text(damage[0].cause, "it is cut short");
        cr_expect_eq(damage[n_damage - 1].range.from_ns, 10 * (uint64_t)COUNT);
        cr_expect_str_eq(marks_text(recording), "start@10");
    }
    cr_assert_eq(truncate("cut.pmud", 200), 0);
    expect_refusal("cut.pmud", "it is cut short: it has 200 of its");
}

Test(damage, a_lost_page_of_the_index_costs_only_the_blocks_near_it) {
    write_noise(500, 1);
    CLEANUP(buffer_deinit) struct buffer file = {0};
    cr_assert_eq(file_read(AT_FDCWD, RECORDING_FILE_NAME, 1 << 20, &file), 0);
    size_t half = file.length / 2;
    char *row = memmem(file.data + half, half, "noise", 5);
    cr_assert(row);
    memset(file.data + (row - file.data) / 1024 * 1024, 0, 1024);
    scratch_write_bytes("damaged", file.data, file.length);
    AUTO_RECORDING *recording = open_recording("damaged");
    size_t count = count_intact(recording);
    cr_expect(count >= 450 && count < 500, "%zu", count);
    expect_text(damage_text(recording), "blocks: ");
}

Test(damage, a_changed_byte_never_gives_a_wrong_block) {
    write_noise(4, 200);
    CLEANUP(buffer_deinit) struct buffer file = {0};
    cr_assert_eq(file_read(AT_FDCWD, RECORDING_FILE_NAME, 1 << 20, &file), 0);
    size_t n_noticed = 0;
    for (size_t at = 0; at < file.length; at += file.data[at] ? 3 : 1) {
        if (!file.data[at])
            continue;
        file.data[at] ^= 0x10;
        scratch_write_bytes("changed", file.data, file.length);
        file.data[at] ^= 0x10;
        AUTO_RECORDING *recording = NULL;
        if (try_open("changed", &recording, &(struct error){0}) == 0)
            n_noticed += count_intact(recording) < 4 && *damage_text(recording);
        unlink("changed");
    }
    cr_expect_gt(n_noticed, 4 * 200 / 3);
}

Test(damage, nothing_of_a_hostile_schema_runs) {
    static const char *const replacements[] = {
        "CREATE VIEW marks AS WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id FROM n) "
        "SELECT id, 1 run, 1 time_ns, 1 elapsed_ns, 'a' kind, '{}' details, NULL checksum FROM n",
        "CREATE TABLE marks (id INTEGER PRIMARY KEY, run, time_ns, elapsed_ns, kind, details, "
        "checksum AS (zeroblob(1000000000)))",
    };
    write_noise(1, 100);
    ARRAY_FOREACH (replacement, replacements, ARRAY_SIZE(replacements)) {
        copy_file(RECORDING_FILE_NAME, "hostile");
        alter("hostile", "DROP TABLE marks");
        alter("hostile", *replacement);
        expect_refusal("hostile", "its table \"marks\" is missing or has been altered");
    }
}

Test(damage, tables_and_columns_of_a_later_release_are_skipped) {
    write_noise(2, 100);
    alter(RECORDING_FILE_NAME, "ALTER TABLE blocks ADD COLUMN later");
    alter(RECORDING_FILE_NAME, "CREATE TABLE later (id)");
    cr_assert_eq(mkfifo(WAL_NAME, 0600), 0);
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    cr_expect_eq(count_intact(recording), 2);
    cr_expect_str_empty(damage_text(recording));
}

Test(damage, a_small_file_cannot_expand_without_bound) {
    struct recording_writer *writer = start_writer(10);
    AUTO_FREE char *zeros = xcalloc(4 << 20, 1);
    recording_writer_add(writer, &(struct recording_block){.kind = "zeros"},
                         &(struct buffer){zeros, 4 << 20});
    recording_writer_close(writer);
#define NUMBERS "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 200) "
    alter(RECORDING_FILE_NAME, NUMBERS "INSERT INTO contents SELECT i, frame FROM n, contents");
    alter(RECORDING_FILE_NAME, NUMBERS "INSERT INTO blocks SELECT i, 1, 0, 'zeros', '', 0, 0, 0, "
                                       "0, iif(i = 2, 10, 4 << 20), NULL FROM n");
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    size_t count = 0;
    for (int64_t id = 1; id <= 200; id++) {
        struct recording_block block;
        cr_assert(recording_find(recording, id, &block));
        count += recording_read(recording, &block, &bytes);
    }
    cr_expect(count >= 64 && count < 80, "%zu", count);
    cr_expect_str_eq(damage_text(recording),
                     "zeros: its contents are damaged\n"
                     "zeros: the file's blocks expand to more than 256 times its size\n");
}

Test(damage, the_limit_on_marks_counts_their_values_and_not_the_commas_of_a_config) {
    struct recording_writer *writer = start_writer(10);
    CLEANUP(buffer_deinit) struct buffer config = {0};
    json_auto_t *values = json_array();
    for (size_t i = 0; i < 600; i++) {
        buffer_add_text(&config, "\",");
        json_array_append_new(values, json_integer(1));
    }
    json_auto_t *reload = json_pack("{s:s}", "config", buffer_text(&config));
    json_auto_t *list = json_pack("{s:s, s:O}", "text", "\\", "values", values);
    for (uint64_t i = 0; i < 4000; i++) {
        recording_writer_mark(writer, 20 + i, "reload", i < 2000 ? reload : list);
        if (i % 500 == 499)
            commit(writer, NO_LIMITS);
    }
    recording_writer_close(writer);

    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    const struct recording_mark *marks;
    size_t count = recording_marks(recording, TIME_RANGE_ALL, &marks);
    cr_expect(count > 2000 && count < 4000, "%zu", count);
    cr_expect_str_eq(damage_text(recording),
                     "marks: there are more than a reader keeps in memory\n");
}
