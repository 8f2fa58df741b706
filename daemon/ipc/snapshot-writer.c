#include "ipc/snapshot-writer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/buffer.h"
#include "common/map.h"
#include "common/text.h"
#include "common/units.h"

/* How long a recorder may be held up without losing a tick. */
#define KEPT_TICKS_NS (15 * NS_PER_SECOND)

enum {
    MAX_SLOTS_BYTES = 16 << 20,
    MIN_KEPT_TICKS = 4,
    EARLY_TICKS = 8, /* room for those that follow a reconcile */
};

struct snapshot_writer {
    /* Until it is sealed. */
    struct buffer tables[SNAPSHOT_TABLES];
    struct map string_offsets;
    struct buffer scratch;
    uint32_t usage_series[USAGE_KINDS];
    uint32_t n_histogram_words;
    struct history_shape history_shape;
    uint64_t n_wanted_slots; /* 0 without a recorder */

    size_t spare_bytes[SNAPSHOT_TABLES]; /* the room that is left after each table */
    int fd;
    struct snapshot_header *header;
    size_t size, tick_size;
};

struct snapshot_writer *snapshot_writer_new(void) {
    struct snapshot_writer *writer = xcalloc(1, sizeof(*writer));
    writer->fd = -1;
    for (size_t i = 0; i < USAGE_KINDS; i++)
        writer->usage_series[i] = SNAPSHOT_NONE;
    buffer_add_char(&writer->tables[SNAPSHOT_STRINGS], '\0');
    return writer;
}

static void drop_tables(struct snapshot_writer *writer) {
    for (size_t i = 0; i < SNAPSHOT_TABLES; i++)
        buffer_deinit(&writer->tables[i]);
    map_deinit(&writer->string_offsets);
    buffer_deinit(&writer->scratch);
}

void snapshot_writer_free(struct snapshot_writer *writer) {
    if (!writer)
        return;
    drop_tables(writer);
    if (writer->header)
        munmap(writer->header, writer->size);
    closep(&writer->fd);
    free(writer);
}

static uint32_t add_string(struct snapshot_writer *writer, const char *text) {
    struct buffer *strings = &writer->tables[SNAPSHOT_STRINGS];
    size_t offset = strings->length;
    if (!map_get(&writer->string_offsets, text, &offset)) {
        AUTO_FREE char *valid = text_valid_utf8(text);
        buffer_add(strings, valid, strlen(valid) + 1);
        map_add(&writer->string_offsets, text, offset);
    }
    return (uint32_t)offset;
}

static uint32_t add_substring(struct snapshot_writer *writer, const char *text, size_t length) {
    writer->scratch.length = 0;
    buffer_add(&writer->scratch, text, length);
    return add_string(writer, buffer_text(&writer->scratch));
}

static uint32_t count_rows(const struct snapshot_writer *writer, enum snapshot_table table,
                           size_t row_size) {
    return (uint32_t)(writer->tables[table].length / row_size);
}

static void *last_row(struct snapshot_writer *writer, enum snapshot_table table, size_t row_size) {
    return writer->tables[table].data + writer->tables[table].length - row_size;
}

void snapshot_writer_add_family(struct snapshot_writer *writer, const char *name, const char *help,
                                const char *unit, enum snapshot_type type) {
    struct snapshot_family family = {
        .name = add_string(writer, name),
        .help = add_string(writer, help),
        .unit = add_string(writer, unit),
        .type = type,
        .first_series = count_rows(writer, SNAPSHOT_SERIES, sizeof(struct snapshot_series)),
    };
    buffer_add(&writer->tables[SNAPSHOT_FAMILIES], &family, sizeof(family));
}

void snapshot_writer_add_histogram_family(struct snapshot_writer *writer, const char *name,
                                          const char *help, const char *unit, int bucket_exponent,
                                          uint64_t classic_bounds) {
    snapshot_writer_add_family(writer, name, help, unit, SNAPSHOT_HISTOGRAM);
    struct snapshot_family *family = last_row(writer, SNAPSHOT_FAMILIES, sizeof(*family));
    family->first_histogram_word = writer->n_histogram_words;
    family->bucket_exponent = bucket_exponent;
    family->classic_bounds = classic_bounds;
}

void snapshot_writer_refine_buckets(struct snapshot_writer *writer,
                                    const struct bucket_options *options, double resolution) {
    struct snapshot_family *family = last_row(writer, SNAPSHOT_FAMILIES, sizeof(*family));
    family->schema = options->schema;
    family->first_exact_bound = count_rows(writer, SNAPSHOT_EXACT_BOUNDS, sizeof(double));
    family->n_exact_bounds = options->n_exact;
    ARRAY_FOREACH (bound, options->exact, options->n_exact)
        buffer_add(&writer->tables[SNAPSHOT_EXACT_BOUNDS], &(double){(double)*bound / resolution},
                   sizeof(double));
}

uint32_t snapshot_writer_add_series(struct snapshot_writer *writer, uint32_t section,
                                    const struct label_set *labels) {
    struct snapshot_series series = {.section = section};
    if (labels)
        series.first_label = count_rows(writer, SNAPSHOT_LABELS, sizeof(struct snapshot_label));
    struct label label;
    for (size_t cursor = 0; labels && label_set_next(labels, &cursor, &label); series.n_labels++) {
        struct snapshot_label row;
        row.name = add_substring(writer, label.name, label.name_length);
        row.value = add_substring(writer, label.value, label.value_length);
        buffer_add(&writer->tables[SNAPSHOT_LABELS], &row, sizeof(row));
    }
    buffer_add(&writer->tables[SNAPSHOT_SERIES], &series, sizeof(series));

    struct snapshot_family *family = last_row(writer, SNAPSHOT_FAMILIES, sizeof(*family));
    if (family->type == SNAPSHOT_HISTOGRAM)
        writer->n_histogram_words +=
            snapshot_histogram_words(family->schema, family->n_exact_bounds);
    return family->first_series + family->n_series++;
}

/* What a set adds to the labels and to the strings, if it shares no string. */
static void measure_labels(const struct label_set *labels, size_t *row_bytes,
                           size_t *string_bytes) {
    struct label label;
    *row_bytes = *string_bytes = 0;
    for (size_t cursor = 0; label_set_next(labels, &cursor, &label);) {
        *row_bytes += sizeof(struct snapshot_label);
        *string_bytes += label.name_length + 1 + label.value_length + 1;
    }
}

uint32_t snapshot_writer_add_spare_series(struct snapshot_writer *writer, uint32_t section,
                                          const struct label_set *example) {
    size_t row_bytes, string_bytes;
    measure_labels(example, &row_bytes, &string_bytes);
    writer->spare_bytes[SNAPSHOT_LABELS] += row_bytes;
    writer->spare_bytes[SNAPSHOT_STRINGS] += 2 * string_bytes;
    return snapshot_writer_add_series(writer, section, NULL);
}

void snapshot_writer_mark_created(struct snapshot_writer *writer, uint64_t realtime_ns) {
    struct snapshot_series *series = last_row(writer, SNAPSHOT_SERIES, sizeof(*series));
    series->created_ns = realtime_ns;
}

void snapshot_writer_mark_stopped(struct snapshot_writer *writer) {
    struct snapshot_series *series = last_row(writer, SNAPSHOT_SERIES, sizeof(*series));
    series->is_stopped = true;
}

void snapshot_writer_add_section(struct snapshot_writer *writer, const char *name,
                                 uint32_t up_series, uint32_t coverage_series) {
    struct snapshot_section section = {
        .name = add_string(writer, name),
        .up_series = up_series,
        .coverage_series = coverage_series,
        .first_failure = count_rows(writer, SNAPSHOT_FAILURES, sizeof(struct snapshot_failure)),
    };
    buffer_add(&writer->tables[SNAPSHOT_SECTIONS], &section, sizeof(section));
}

void snapshot_writer_define_section(struct snapshot_writer *writer,
                                    char *const definition[DEFINITION_TEXTS]) {
    struct snapshot_section *section = last_row(writer, SNAPSHOT_SECTIONS, sizeof(*section));
    for (size_t i = 0; i < DEFINITION_TEXTS; i++)
        section->definition[i] = definition[i] ? add_string(writer, definition[i]) : 0;
}

void snapshot_writer_add_failure(struct snapshot_writer *writer, const char *event,
                                 const char *reason, const char *message) {
    struct snapshot_failure failure = {add_string(writer, event), add_string(writer, reason),
                                       add_string(writer, message)};
    buffer_add(&writer->tables[SNAPSHOT_FAILURES], &failure, sizeof(failure));

    struct snapshot_section *section = last_row(writer, SNAPSHOT_SECTIONS, sizeof(*section));
    section->n_failures++;
}

void snapshot_writer_mark_usage(struct snapshot_writer *writer, enum usage_kind kind,
                                uint32_t series) {
    writer->usage_series[kind] = series;
}

void snapshot_writer_add_chart(struct snapshot_writer *writer, const struct history_chart *chart,
                               const char *name, const char *help, const char *unit) {
    struct history_chart row = *chart;
    row.name = add_string(writer, name);
    row.help = add_string(writer, help);
    row.unit = add_string(writer, unit);
    buffer_add(&writer->tables[SNAPSHOT_CHARTS], &row, sizeof(row));
}

static struct snapshot_perf_metric add_perf_metric(struct snapshot_writer *writer,
                                                   const struct perf_metric_info *metric) {
    struct snapshot_perf_metric row = {.level = metric->level};
    row.name = metric->name ? add_string(writer, metric->name) : 0;
    row.parent = metric->parent ? add_string(writer, metric->parent) : 0;
    row.unit = metric->unit ? add_string(writer, metric->unit) : 0;
    return row;
}

void snapshot_writer_describe_family(struct snapshot_writer *writer,
                                     const struct perf_metric_info *metric) {
    struct snapshot_family *family = last_row(writer, SNAPSHOT_FAMILIES, sizeof(*family));
    family->metric = add_perf_metric(writer, metric);
}

void snapshot_writer_describe_chart(struct snapshot_writer *writer,
                                    const struct perf_metric_info *metric) {
    struct history_chart *chart = last_row(writer, SNAPSHOT_CHARTS, sizeof(*chart));
    chart->metric = add_perf_metric(writer, metric);
}

void snapshot_writer_shape_history(struct snapshot_writer *writer,
                                   const struct history_shape *shape) {
    writer->history_shape = *shape;
}

void snapshot_writer_keep_ticks(struct snapshot_writer *writer, uint64_t interval_ns) {
    writer->n_wanted_slots = KEPT_TICKS_NS / interval_ns + EARLY_TICKS;
}

static uint32_t count_slots(const struct snapshot_writer *writer) {
    size_t most = MAX(MAX_SLOTS_BYTES / writer->tick_size, MIN_KEPT_TICKS);
    return writer->n_wanted_slots ? (uint32_t)MIN(writer->n_wanted_slots, most) : 2;
}

/* Reserves an aligned region at the end of the file, and returns its offset. */
static size_t reserve_region(size_t *file_size, size_t size) {
    size_t offset = (*file_size + 7) & ~(size_t)7;
    *file_size = offset + size;
    return offset;
}

int snapshot_writer_seal(struct snapshot_writer *writer) {
    struct snapshot_header header = {.magic = SNAPSHOT_MAGIC,
                                     .n_histogram_words = writer->n_histogram_words};
    size_t size = sizeof(header);
    size_t n_series = count_rows(writer, SNAPSHOT_SERIES, sizeof(struct snapshot_series));

    memcpy(header.usage_series, writer->usage_series, sizeof(header.usage_series));
    for (size_t i = 0; i < SNAPSHOT_TABLES; i++) {
        header.tables[i].size = writer->tables[i].length;
        header.tables[i].offset =
            reserve_region(&size, writer->tables[i].length + writer->spare_bytes[i]);
    }
    writer->tick_size = snapshot_tick_size(n_series, writer->n_histogram_words);
    header.n_slots = count_slots(writer);
    header.slots_offset = reserve_region(&size, header.n_slots * writer->tick_size);
    header.history_shape = writer->history_shape;
    header.history_offset = reserve_region(&size, history_size(&header.history_shape));

    /* Allocating now makes a lack of memory an error here instead of SIGBUS in a tick. */
    AUTO_CLOSE int fd = memfd_create("pmud-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || fallocate(fd, 0, 0, (off_t)size) < 0)
        return -errno;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    writer->header = (struct snapshot_header *)memory;
    writer->size = size;

    /* Our mapping stays writable, and no later one can be. */
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) < 0)
        return -errno;

    memcpy(memory, &header, sizeof(header));
    for (size_t i = 0; i < SNAPSHOT_TABLES; i++)
        if (writer->tables[i].length > 0)
            memcpy(memory + header.tables[i].offset, writer->tables[i].data,
                   writer->tables[i].length);
    drop_tables(writer);
    writer->fd = take_fd(&fd);
    return 0;
}

int snapshot_writer_fd(const struct snapshot_writer *writer) {
    return writer->fd;
}

static void *sealed_table(struct snapshot_writer *writer, enum snapshot_table table) {
    return (char *)writer->header + writer->header->tables[table].offset;
}

/* Returns where they start in the table. The spare room is zeroed, so `size` may be more than
 * `length`. The server sees the new size only after the bytes. */
static size_t append(struct snapshot_writer *writer, enum snapshot_table table, const void *bytes,
                     size_t length, size_t size) {
    size_t start = writer->header->tables[table].size;
    memcpy((char *)sealed_table(writer, table) + start, bytes, length);
    writer->header->tables[table].size = start + size;
    writer->spare_bytes[table] -= size;
    return start;
}

static uint32_t append_string(struct snapshot_writer *writer, const char *text, size_t length) {
    return (uint32_t)append(writer, SNAPSHOT_STRINGS, text, length, length + 1);
}

bool snapshot_writer_fill_series(struct snapshot_writer *writer, uint32_t index,
                                 const struct label_set *labels, uint64_t created_ns) {
    size_t row_bytes, string_bytes;
    measure_labels(labels, &row_bytes, &string_bytes);
    if (row_bytes > writer->spare_bytes[SNAPSHOT_LABELS] ||
        string_bytes > writer->spare_bytes[SNAPSHOT_STRINGS])
        return false;

    size_t first_byte = writer->header->tables[SNAPSHOT_LABELS].size;
    struct label label;
    for (size_t cursor = 0; label_set_next(labels, &cursor, &label);) {
        struct snapshot_label row;
        row.name = append_string(writer, label.name, label.name_length);
        row.value = append_string(writer, label.value, label.value_length);
        append(writer, SNAPSHOT_LABELS, &row, sizeof(row), sizeof(row));
    }

    /* Whichever of these the server sees first, the range is within the labels. */
    atomic_thread_fence(memory_order_release);
    struct snapshot_series *series = sealed_table(writer, SNAPSHOT_SERIES);
    series[index].first_label = (uint32_t)(first_byte / sizeof(struct snapshot_label));
    series[index].n_labels = (uint32_t)(row_bytes / sizeof(struct snapshot_label));
    series[index].created_ns = created_ns;
    return true;
}

void snapshot_writer_set_stopped(struct snapshot_writer *writer, uint32_t index, bool is_stopped) {
    struct snapshot_series *series = sealed_table(writer, SNAPSHOT_SERIES);
    series[index].is_stopped = is_stopped;
}

void snapshot_writer_count_chart_series(struct snapshot_writer *writer, size_t chart,
                                        uint32_t n_series) {
    struct history_chart *charts = sealed_table(writer, SNAPSHOT_CHARTS);
    charts[chart].n_series = n_series;
}

struct history *snapshot_writer_history(struct snapshot_writer *writer) {
    return (struct history *)((char *)writer->header + writer->header->history_offset);
}

struct snapshot_tick *snapshot_writer_begin(struct snapshot_writer *writer) {
    struct snapshot_header *header = writer->header;
    uint64_t number = atomic_load(&header->finished) + 1;
    atomic_store(&header->started, number);
    atomic_thread_fence(memory_order_release);
    return (struct snapshot_tick *)((char *)header + header->slots_offset +
                                    number % header->n_slots * writer->tick_size);
}

void snapshot_writer_publish(struct snapshot_writer *writer) {
    atomic_store(&writer->header->finished, atomic_load(&writer->header->started));
}
