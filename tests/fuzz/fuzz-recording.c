/* The sample recording, changed in two ways: in its blocks and rows, which are then stored with
 * valid checksums, so that the changes reach the decoders; and in the bytes of the file. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/text.h"
#include "common/units.h"
#include "recorder/block-kinds.h"
#include "recorder/file/compression.h"
#include "recorder/file/export.h"
#include "recorder/file/tables.h"
#include "recorder/overview/overview.h"
#include "recorder/stacks/answer.h"
#include "recorder/ticks/export.h"
#include "recorder/ticks/reader.h"
#include "tests/fuzz/formats.h"

#define SAMPLE FIXTURES_DIR "/recordings/version-1/export.pmud"

enum change_type {
    SET_BYTE,
    ADD_TO_BYTE,
    INSERT_BYTE,
    INSERT_LARGE_VARINT,
    DELETE_BYTES,
    CUT_BLOCK,
    APPEND_INPUT,
    CHANGE_ROW,
    SET_FILE_BYTE,
    CUT_FILE,
    CHANGE_TYPES
};

struct change {
    enum change_type type;
    size_t block, offset;
    uint8_t value;
};

struct copied_block {
    struct recording_block block;
    struct buffer bytes;
};

struct copy {
    struct copied_block *blocks;
    size_t n_blocks;
    struct change *file_changes;
    size_t n_file_changes;
};

static void copy_deinit(struct copy *copy) {
    ARRAY_FOREACH (copied, copy->blocks, copy->n_blocks)
        buffer_deinit(&copied->bytes);
    free(copy->blocks);
    free(copy->file_changes);
}

static struct recording *sample(void) {
    static struct recording *recording;
    struct error error;
    if (!recording)
        REQUIRE(recording_open(&(struct recording_location){-1, AT_FDCWD, SAMPLE}, &recording,
                               &error) == 0,
                "%s", error.message);
    return recording;
}

/* Takes the blocks whose name starts with the prefix, or those without a name if it is empty. */
static void copy_blocks(struct copy *copy, const char *prefix) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks;
    recording_list(sample(), NULL, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        if (*prefix ? !text_starts_with(block->name, prefix) : *block->name != '\0')
            continue;
        struct copied_block *copied = ARRAY_APPEND(copy->blocks, copy->n_blocks);
        copied->block = *block;
        REQUIRE(recording_read(sample(), block, &copied->bytes));
    }
}

static void splice_bytes(struct buffer *bytes, size_t at, size_t n_removed, const void *added,
                         size_t n_added) {
    n_removed = MIN(n_removed, bytes->length - at);
    buffer_reserve(bytes, n_added);
    memmove(bytes->data + at + n_added, bytes->data + at + n_removed,
            bytes->length - at - n_removed);
    memcpy(bytes->data + at, added, n_added);
    bytes->length = bytes->length + n_added - n_removed;
}

static void change_row(struct copy *copy, struct recording_block *block, struct change change) {
    const struct recording_block *other = &copy->blocks[change.value % copy->n_blocks].block;
    uint64_t shift_ns = UINT64_C(1) << change.value % 64;
    switch (change.offset % 7) {
    case 0:
        block->run = change.value % 4;
        break;
    case 1:
        block->base = other->id;
        break;
    case 2:
        block->kind = other->kind;
        block->name = other->name;
        break;
    case 3:
        block->level = change.value < 128 ? other->level : change.value - 128;
        break;
    case 4:
        block->range = other->range;
        break;
    case 5:
        block->range.from_ns -= MIN(shift_ns, block->range.from_ns);
        break;
    default:
        block->range.to_ns += MIN(shift_ns, INT64_MAX - block->range.to_ns);
    }
}

static void apply_change(struct copy *copy, struct change change, struct input *rest) {
    static const char large_varint[] = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    struct copied_block *copied = &copy->blocks[change.block % copy->n_blocks];
    struct buffer *bytes = &copied->bytes;
    size_t at = change.offset % (bytes->length + 1), n_skipped = change.value % 10;
    if (change.type == ADD_TO_BYTE && at < bytes->length)
        change.value += (uint8_t)bytes->data[at];
    switch (change.type) {
    case SET_BYTE:
    case ADD_TO_BYTE:
    case INSERT_BYTE:
        splice_bytes(bytes, at, change.type != INSERT_BYTE, &change.value, 1);
        break;
    case INSERT_LARGE_VARINT:
        splice_bytes(bytes, at, 1, large_varint + n_skipped, strlen(large_varint) - n_skipped);
        break;
    case DELETE_BYTES:
        splice_bytes(bytes, at, 1 + change.value, "", 0);
        break;
    case CUT_BLOCK:
        bytes->length = at;
        break;
    case APPEND_INPUT:
        splice_bytes(bytes, at, bytes->length, rest->data, rest->size);
        rest->size = 0;
        break;
    case CHANGE_ROW:
        change_row(copy, &copied->block, change);
        break;
    default:
        *ARRAY_APPEND(copy->file_changes, copy->n_file_changes) = change;
    }
}

static void store_copy(const struct copy *copy, int fd) {
    static struct compression compression;
    CLEANUP(buffer_deinit) struct buffer frame = {0};
    CLEANUP(database_closep) struct database *database = NULL;
    REQUIRE(!database_open(DATABASE_WRITE_FILE, fd, NULL, &database, NULL) &&
            !database_execute(database, "PRAGMA page_size = 512", NULL) &&
            !database_execute(database, "PRAGMA journal_mode = OFF", NULL) &&
            !database_execute(database, "BEGIN", NULL) && !tables_create(database, NULL));
    const struct recording_run *runs;
    const struct recording_mark *marks;
    size_t n_runs = recording_runs(sample(), &runs);
    size_t n_marks = recording_marks(sample(), TIME_RANGE_ALL, &marks);
    ARRAY_FOREACH (run, runs, n_runs)
        REQUIRE(!tables_put_run(database, run, NULL));
    ARRAY_FOREACH (mark, marks, n_marks)
        REQUIRE(!tables_put_mark(database, mark->id, mark, 0, NULL));
    ARRAY_FOREACH (copied, copy->blocks, copy->n_blocks)
        REQUIRE(compression_pack(&compression, &copied->bytes, &frame) &&
                !tables_put_block(database, &copied->block, 0, copied->bytes.length, NULL) &&
                !tables_put_contents(database, copied->block.id, &frame, NULL));
    REQUIRE(!database_execute(database, "COMMIT", NULL));
}

static void change_file(const struct copy *copy, int fd) {
    struct stat status;
    REQUIRE(fstat(fd, &status) == 0);
    ARRAY_FOREACH (change, copy->file_changes, copy->n_file_changes) {
        off_t at = (off_t)change->offset % status.st_size;
        REQUIRE(change->type == CUT_FILE ? ftruncate(fd, at) == 0
                                         : pwrite(fd, &change->value, 1, at) == 1);
    }
}

/* Half a second in the middle of the first run. */
static struct time_range short_range(void) {
    const struct recording_run *runs;
    REQUIRE(recording_runs(sample(), &runs) > 0);
    uint64_t middle_ns = runs->range.from_ns / 2 + runs->range.to_ns / 2;
    return (struct time_range){middle_ns, middle_ns + NS_PER_SECOND / 2};
}

static void read_ticks(struct recording *recording, unsigned variant) {
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(recording, TIME_RANGE_ALL);
    for (struct recorded_tick tick; tick_reader_next(reader, &tick);)
        if (variant-- == 0)
            require_encodings(tick.snapshot, NULL);
}

static void read_as_text(struct recording *recording, unsigned variant) {
    FILE *out = fopen("/dev/null", "we");
    struct series_selection selection = {short_range()};
    (variant % 2 ? series_export_csv : series_export_openmetrics)(recording, &selection, out,
                                                                  &(struct error){0});
    (void)fclose(out);
}

/* One point is made of the coarser levels, and more are made of ticks. */
static void read_history(struct recording *recording, unsigned variant) {
    struct overview_query query = {variant % 2 ? short_range() : TIME_RANGE_ALL,
                                   variant % 2 ? 0 : 1};
    CLEANUP(buffer_deinit) struct buffer body = {0};
    overview_answer(recording, &query, &body);
    require_json((struct input){body.data, body.length});
}

static void read_stacks(struct recording *recording, bool are_traces,
                        enum profiling_format format) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(recording, are_traces, TIME_RANGE_ALL, &names);
    ARRAY_FOREACH (name, names.items, names.count) {
        struct recorded_request request = {
            .request = {.format = format, .limit = 100, .trace.is_trace = are_traces},
            .range = TIME_RANGE_ALL};
        snprintf(request.request.name, sizeof(request.request.name), "%s", *name);
        CLEANUP(buffer_deinit) struct buffer body = {0};
        if (recorded_stacks_answer(recording, &request, &body).response.outcome != PROFILING_OK)
            continue;
        if (format == PROFILING_JSON)
            require_json((struct input){body.data, body.length});
        else if (format == PROFILING_SVG)
            require_markup((struct input){body.data, body.length});
    }
}

static void read_profiles(struct recording *recording, unsigned variant) {
    static const enum profiling_format formats[] = {PROFILING_JSON, PROFILING_SVG, PROFILING_PPROF,
                                                    PROFILING_TOP, PROFILING_FOLDED};
    read_stacks(recording, false, formats[variant % ARRAY_SIZE(formats)]);
}

static void read_traces(struct recording *recording, unsigned variant) {
    static const enum profiling_format formats[] = {PROFILING_JSON, PROFILING_SVG, PROFILING_TEXT};
    read_stacks(recording, true, formats[variant % ARRAY_SIZE(formats)]);
}

/* Whatever the source, its export opens. */
static void export_range(struct recording *recording, unsigned variant) {
    AUTO_CLOSE int fd = memfd_create("export", MFD_CLOEXEC);
    struct recording_export request = {short_range(), block_kinds_trim};
    request.range.from_ns -= variant * NS_PER_SECOND / 10;
    CLEANUP(recording_closep) struct recording *exported = NULL;
    struct error error;
    if (recording_export_to_fd(recording, &request, fd, &error) == 0)
        REQUIRE(recording_open(&(struct recording_location){fd, -1}, &exported, &error) == 0, "%s",
                error.message);
}

static const struct use {
    const char *prefix; /* of the names of the blocks that it reads */
    void (*run)(struct recording *recording, unsigned variant);
} uses[] = {
    {"", read_ticks},        {"", read_as_text},          {"", read_history},
    {"", export_range},      {"profile/", read_profiles}, {"profile/", export_range},
    {"trace/", read_traces}, {"trace/", export_range},
};

/* A byte for the use and one for its variant. Then changes of 5 bytes each: their type, a block, an
 * offset of 2 bytes, and a value. */
void fuzz_recording(struct input input) {
    const struct use *use = &uses[input_number(&input, 1) % ARRAY_SIZE(uses)];
    unsigned variant = (unsigned)input_number(&input, 1);
    CLEANUP(copy_deinit) struct copy copy = {0};
    copy_blocks(&copy, use->prefix);
    REQUIRE(copy.n_blocks > 0);
    while (input.size > 0) {
        struct change change = {.type = input_number(&input, 1) % CHANGE_TYPES};
        change.block = input_number(&input, 1);
        change.offset = input_number(&input, 2);
        change.value = (uint8_t)input_number(&input, 1);
        apply_change(&copy, change, &input);
    }
    AUTO_CLOSE int fd = memfd_create("changed", MFD_CLOEXEC);
    store_copy(&copy, fd);
    change_file(&copy, fd);

    CLEANUP(recording_closep) struct recording *recording = NULL;
    if (recording_open(&(struct recording_location){fd, -1}, &recording, &(struct error){0}) < 0)
        return;
    use->run(recording, variant);

    const struct recording_damage *all;
    size_t n_damage = recording_damage(recording, &all);
    ARRAY_FOREACH (damage, all, n_damage) {
        require_utf8((struct input){damage->what, strlen(damage->what)});
        require_utf8((struct input){damage->cause, strlen(damage->cause)});
    }
}
