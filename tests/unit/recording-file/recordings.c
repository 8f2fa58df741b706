#include "recordings.h"

#include <inttypes.h>

#include "common/file.h"
#include "recorder/file/database.h"

int current_folder(void) {
    static int fd = -1;
    return fd = fd >= 0 ? fd : open(".", O_PATH | O_CLOEXEC);
}

struct recording_writer *start_writer(uint64_t time_ns) {
    struct recording_writer *writer;
    struct error error;
    cr_assert_eq(recording_writer_open(current_folder(), &writer, &error), 0, "%s", error.message);
    json_auto_t *description = json_pack("{s:s}", "host", "example");
    recording_writer_begin_run(writer, time_ns, description);
    add_mark(writer, time_ns, "start");
    return writer;
}

void add_mark(struct recording_writer *writer, uint64_t time_ns, const char *kind) {
    json_auto_t *details = json_pack("{s:s}", "text", kind);
    recording_writer_mark(writer, time_ns, kind, details);
}

static void make_noise(uint64_t seed, size_t size, struct buffer *bytes) {
    for (size_t i = 0; i < size; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        buffer_add_char(bytes, (char)(seed >> 56));
    }
}

int64_t add_noise(struct recording_writer *writer, uint64_t time_ns, size_t size, int64_t base) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    make_noise(time_ns, size, &bytes);
    struct recording_block block = {
        .base = base, .kind = "noise", .name = "", .range = {time_ns, time_ns + 9}};
    return recording_writer_add(writer, &block, &bytes);
}

void commit(struct recording_writer *writer, struct recording_limits limits) {
    struct error error;
    cr_assert_eq(recording_writer_commit(writer, &limits, &error), 0, "%s", error.message);
}

void write_noise(size_t count, size_t size) {
    AUTO_WRITER *writer = start_writer(10);
    for (size_t i = 1; i <= count; i++)
        add_noise(writer, 10 * i, size, 0);
    commit(writer, NO_LIMITS);
}

int try_open(const char *name, struct recording **recording, struct error *error) {
    return recording_open(&(struct recording_location){-1, current_folder(), name}, recording,
                          error);
}

struct recording *open_recording(const char *name) {
    struct recording *recording;
    struct error error;
    cr_assert_eq(try_open(name, &recording, &error), 0, "%s: %s", name, error.message);
    return recording;
}

void export_range(const char *name, struct time_range range) {
    AUTO_RECORDING *recording = open_recording(RECORDING_FILE_NAME);
    struct recording_export request = {.range = range};
    struct error error;
    cr_assert_eq(recording_export_to_name(recording, &request, current_folder(), name, &error), 0,
                 "%s", error.message);
}

size_t count_intact(struct recording *recording) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks;
    recording_list(recording, NULL, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    size_t count = 0;
    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        CLEANUP(buffer_deinit) struct buffer bytes = {0};
        CLEANUP(buffer_deinit) struct buffer written = {0};
        if (!recording_read(recording, block, &bytes))
            continue;
        make_noise(block->range.from_ns, bytes.length, &written);
        if (strcmp(block->kind, "noise") != 0 || block->range.to_ns != block->range.from_ns + 9 ||
            memcmp(buffer_text(&bytes), buffer_text(&written), bytes.length) != 0)
            cr_assert_fail("block %" PRId64 " is not what was written", block->id);
        count++;
    }
    return count;
}

static struct buffer text;

const char *damage_text(struct recording *recording) {
    const struct recording_damage *all;
    size_t count = recording_damage(recording, &all);
    text.length = 0;
    ARRAY_FOREACH (damage, all, count)
        buffer_printf(&text, "%s: %s\n", damage->what, damage->cause);
    return buffer_text(&text);
}

const char *marks_text(struct recording *recording) {
    const struct recording_mark *all;
    size_t count = recording_marks(recording, TIME_RANGE_ALL, &all);
    text.length = 0;
    ARRAY_FOREACH (mark, all, count)
        buffer_printf(&text, "%s%s@%" PRIu64, mark > all ? " " : "", mark->kind, mark->time_ns);
    return buffer_text(&text);
}

uint64_t size_of(const char *name) {
    struct stat status;
    return stat(name, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void copy_file(const char *from, const char *to) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    cr_assert_eq(file_read(AT_FDCWD, from, SIZE_MAX / 2, &bytes), 0, "%s", from);
    scratch_write_bytes(to, buffer_text(&bytes), bytes.length);
}

void alter(const char *name, const char *statement) {
    CLEANUP(database_closep) struct database *database = NULL;
    struct error error;
    cr_assert_eq(database_open(DATABASE_WRITE_SHARED, current_folder(), name, &database, &error)
                     ?: database_execute(database, statement, &error),
                 0, "%s: %s", statement, error.message);
}

void expect_text(const char *whole, const char *part) {
    cr_expect(strstr(whole, part), "\"%s\" lacks \"%s\"", whole, part);
}
