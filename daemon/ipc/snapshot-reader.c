#include "ipc/snapshot-reader.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/memory.h"
#include "common/text.h"

/* A copy tears only if two ticks start while it is made, so a second try is already rare. */
enum {
    MAX_COPY_TRIES = 100,
    HISTORY_RETRY_US = 500,
};

static const size_t row_sizes[SNAPSHOT_TABLES] = {
    [SNAPSHOT_SECTIONS] = sizeof(struct snapshot_section),
    [SNAPSHOT_FAILURES] = sizeof(struct snapshot_failure),
    [SNAPSHOT_FAMILIES] = sizeof(struct snapshot_family),
    [SNAPSHOT_SERIES] = sizeof(struct snapshot_series),
    [SNAPSHOT_LABELS] = sizeof(struct snapshot_label),
    [SNAPSHOT_CHARTS] = sizeof(struct history_chart),
    [SNAPSHOT_EXACT_BOUNDS] = sizeof(double),
    [SNAPSHOT_STRINGS] = 1,
};

static size_t count_rows(const struct snapshot *snapshot, enum snapshot_table table) {
    return snapshot->header->tables[table].size / row_sizes[table];
}

static const void *at_offset(const struct snapshot *snapshot, uint64_t offset) {
    return (const char *)snapshot->header + offset;
}

static size_t tick_size(const struct snapshot *snapshot) {
    return snapshot_tick_size(snapshot->n_series, snapshot->n_histogram_words);
}

static size_t slots_size(const struct snapshot *snapshot) {
    return snapshot->header->n_slots * tick_size(snapshot);
}

static bool range_fits(uint64_t first, uint64_t count, uint64_t limit) {
    return first <= limit && count <= limit - first;
}

static bool region_fits(const struct snapshot *snapshot, uint64_t offset, uint64_t size) {
    return offset >= sizeof(struct snapshot_header) && offset % 8 == 0 &&
           range_fits(offset, size, snapshot->size);
}

static bool locate_tables(struct snapshot *snapshot) {
    const struct snapshot_header *header = snapshot->header;
    for (size_t i = 0; i < SNAPSHOT_TABLES; i++)
        if (!region_fits(snapshot, header->tables[i].offset, header->tables[i].size) ||
            header->tables[i].size % row_sizes[i] != 0)
            return false;

    snapshot->sections = at_offset(snapshot, header->tables[SNAPSHOT_SECTIONS].offset);
    snapshot->failures = at_offset(snapshot, header->tables[SNAPSHOT_FAILURES].offset);
    snapshot->families = at_offset(snapshot, header->tables[SNAPSHOT_FAMILIES].offset);
    snapshot->series = at_offset(snapshot, header->tables[SNAPSHOT_SERIES].offset);
    snapshot->labels = at_offset(snapshot, header->tables[SNAPSHOT_LABELS].offset);
    snapshot->strings = at_offset(snapshot, header->tables[SNAPSHOT_STRINGS].offset);
    snapshot->charts = at_offset(snapshot, header->tables[SNAPSHOT_CHARTS].offset);
    snapshot->exact_bounds = at_offset(snapshot, header->tables[SNAPSHOT_EXACT_BOUNDS].offset);
    snapshot->n_charts = count_rows(snapshot, SNAPSHOT_CHARTS);
    snapshot->n_sections = count_rows(snapshot, SNAPSHOT_SECTIONS);
    snapshot->n_families = count_rows(snapshot, SNAPSHOT_FAMILIES);
    snapshot->n_series = count_rows(snapshot, SNAPSHOT_SERIES);
    snapshot->n_histogram_words = header->n_histogram_words;

    return header->n_slots >= 2 && header->n_slots <= snapshot->size / tick_size(snapshot) &&
           region_fits(snapshot, header->slots_offset, slots_size(snapshot));
}

static bool check_strings(struct snapshot *snapshot) {
    const char *strings = snapshot->strings;
    size_t size = count_rows(snapshot, SNAPSHOT_STRINGS), at = snapshot->n_checked_bytes;
    if (size == 0 ||
        !region_fits(snapshot, snapshot->header->tables[SNAPSHOT_STRINGS].offset, size) ||
        strings[size - 1] != '\0')
        return false;
    for (; at < size; at++) {
        size_t start = at;
        for (size_t length; strings[at]; at += length) {
            length = text_utf8_length(strings + at);
            if (length == 0)
                return false;
        }
        snapshot->longest_string = MAX(snapshot->longest_string, at - start);
    }
    snapshot->n_checked_bytes = size;
    return true;
}

/* The offset must be the start of a string, because one inside it could split a UTF-8 character. */
static bool is_string(const struct snapshot *snapshot, uint32_t offset) {
    return offset < count_rows(snapshot, SNAPSHOT_STRINGS) &&
           (offset == 0 || snapshot->strings[offset - 1] == '\0');
}

/* The text formats cannot escape names, so one invalid name would break the whole scrape. */
static bool is_name(const struct snapshot *snapshot, uint32_t offset, bool may_have_colons) {
    if (!is_string(snapshot, offset))
        return false;
    const char *name = snapshot_text(snapshot, offset), *end = name;
    while (isalnum((unsigned char)*end) || *end == '_' || (may_have_colons && *end == ':'))
        end++;
    return end > name && !*end && !isdigit((unsigned char)*name);
}

static bool is_perf_metric(const struct snapshot *snapshot,
                           const struct snapshot_perf_metric *metric) {
    return is_string(snapshot, metric->name) && is_string(snapshot, metric->parent) &&
           is_string(snapshot, metric->unit);
}

static bool check_sections(struct snapshot *snapshot) {
    size_t n_failures = count_rows(snapshot, SNAPSHOT_FAILURES);
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections)
        if (!is_string(snapshot, section->name) || section->up_series >= snapshot->n_series ||
            section->coverage_series >= snapshot->n_series ||
            !range_fits(section->first_failure, section->n_failures, n_failures))
            return false;
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections)
        ARRAY_FOREACH (text, section->definition, DEFINITION_TEXTS)
            if (!is_string(snapshot, *text))
                return false;
    ARRAY_FOREACH (failure, snapshot->failures, n_failures)
        if (!is_string(snapshot, failure->event) || !is_string(snapshot, failure->reason) ||
            !is_string(snapshot, failure->message))
            return false;
    return true;
}

static bool check_buckets(const struct snapshot *snapshot, const struct snapshot_family *family) {
    if (family->schema > BUCKETS_MAX_SCHEMA || family->n_exact_bounds > BUCKETS_MAX_EXACT ||
        family->bucket_exponent < -SNAPSHOT_MAX_EXPONENT ||
        family->bucket_exponent > SNAPSHOT_MAX_EXPONENT ||
        !range_fits(family->first_exact_bound, family->n_exact_bounds,
                    count_rows(snapshot, SNAPSHOT_EXACT_BOUNDS)))
        return false;
    double last = 0;
    ARRAY_FOREACH (bound, snapshot->exact_bounds + family->first_exact_bound,
                   family->n_exact_bounds) {
        if (!isfinite(*bound) || *bound <= last)
            return false;
        last = *bound;
    }
    return range_fits(family->first_histogram_word,
                      family->n_series *
                          snapshot_histogram_words(family->schema, family->n_exact_bounds),
                      snapshot->n_histogram_words);
}

static bool check_families(struct snapshot *snapshot) {
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families) {
        if (!is_name(snapshot, family->name, true) || !is_string(snapshot, family->help) ||
            !is_string(snapshot, family->unit) || family->type >= SNAPSHOT_TYPES ||
            !is_perf_metric(snapshot, &family->metric) ||
            !range_fits(family->first_series, family->n_series, snapshot->n_series))
            return false;
        if (family->type == SNAPSHOT_COUNTER &&
            !text_ends_with(snapshot_text(snapshot, family->name), "_total"))
            return false;
        if (family->type == SNAPSHOT_HISTOGRAM && !check_buckets(snapshot, family))
            return false;
    }
    return true;
}

static bool check_series(struct snapshot *snapshot) {
    uint64_t labels_end = 0;
    ARRAY_FOREACH (series, snapshot->series, snapshot->n_series) {
        if (series->section != SNAPSHOT_NONE && series->section >= snapshot->n_sections)
            return false;
        labels_end = MAX(labels_end, (uint64_t)series->first_label + series->n_labels);
    }
    /* The labels are counted last, as the collector may be adding some. */
    atomic_thread_fence(memory_order_acquire);
    size_t n_labels = count_rows(snapshot, SNAPSHOT_LABELS);
    if (labels_end > n_labels ||
        !region_fits(snapshot, snapshot->header->tables[SNAPSHOT_LABELS].offset,
                     n_labels * sizeof(struct snapshot_label)))
        return false;
    ARRAY_FOREACH (label, snapshot->labels, n_labels)
        if (!is_name(snapshot, label->name, false) || !is_string(snapshot, label->value))
            return false;
    ARRAY_FOREACH (series, snapshot->header->usage_series, USAGE_KINDS)
        if (*series != SNAPSHOT_NONE && *series >= snapshot->n_series)
            return false;
    return true;
}

static bool check_history(struct snapshot *snapshot) {
    const struct history_shape *shape = &snapshot->header->history_shape;
    ARRAY_FOREACH (chart, snapshot->charts, snapshot->n_charts) {
        if (!is_string(snapshot, chart->name) || !is_string(snapshot, chart->help) ||
            !is_string(snapshot, chart->unit) || chart->type >= SNAPSHOT_TYPES ||
            !is_perf_metric(snapshot, &chart->metric) || chart->section >= snapshot->n_sections ||
            chart->views[HISTORY_TOTAL].n_rows != 1 ||
            chart->views[HISTORY_BY_BUCKET].n_rows > SNAPSHOT_BUCKETS ||
            chart->bucket_exponent < -SNAPSHOT_MAX_EXPONENT ||
            chart->bucket_exponent > SNAPSHOT_MAX_EXPONENT ||
            !range_fits(chart->first_part, history_count_parts(chart), shape->n_parts))
            return false;
        ARRAY_FOREACH (rows, chart->views, HISTORY_VIEWS)
            if ((rows->n_rows > 0 && rows->length == 0) ||
                !range_fits(rows->first_cell, (uint64_t)rows->n_rows * rows->length,
                            shape->n_cells))
                return false;
    }
    uint64_t offset = snapshot->header->history_offset;
    return range_fits(snapshot->header->slots_offset, slots_size(snapshot), offset) &&
           region_fits(snapshot, offset, history_size(shape));
}

int snapshot_open(int fd, struct snapshot **snapshot) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (status.st_size < (off_t)sizeof(struct snapshot_header))
        return -EBADMSG;
    void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;

    CLEANUP(snapshot_freep) struct snapshot *opened = xcalloc(1, sizeof(*opened));
    opened->header = memory;
    opened->size = (size_t)status.st_size;
    if (opened->header->magic != SNAPSHOT_MAGIC || !locate_tables(opened) ||
        !check_strings(opened) || !check_sections(opened) || !check_families(opened) ||
        !check_series(opened) || !check_history(opened))
        return -EBADMSG;

    opened->tick = xcalloc(1, tick_size(opened));
    *snapshot = TAKE(opened);
    return 0;
}

void snapshot_free(struct snapshot *snapshot) {
    if (!snapshot)
        return;
    munmap((void *)snapshot->header, snapshot->size);
    free(snapshot->tick);
    free(snapshot);
}

static bool check_filled_series(struct snapshot *snapshot) {
    if (count_rows(snapshot, SNAPSHOT_STRINGS) != snapshot->n_checked_bytes)
        snapshot->is_malformed |= !check_strings(snapshot) || !check_series(snapshot);
    return !snapshot->is_malformed;
}

/* Returns whether the copy is whole. */
static bool copy_slot(struct snapshot *snapshot, uint64_t number) {
    const struct snapshot_header *header = snapshot->header;
    size_t size = tick_size(snapshot);
    memcpy(snapshot->tick,
           at_offset(snapshot, header->slots_offset + number % header->n_slots * size), size);
    atomic_thread_fence(memory_order_acquire);
    return atomic_load(&header->started) - number < header->n_slots;
}

bool snapshot_copy_tick(struct snapshot *snapshot, uint64_t number) {
    bool is_copied = copy_slot(snapshot, number) && check_filled_series(snapshot);
    snapshot->tick_number = is_copied ? number : 0;
    return is_copied;
}

bool snapshot_refresh(struct snapshot *snapshot) {
    const struct snapshot_header *header = snapshot->header;
    if (atomic_load(&header->finished) == snapshot->tick_number)
        return false;

    for (unsigned tries = 0; tries < MAX_COPY_TRIES; tries++) {
        uint64_t number = atomic_load(&header->finished);
        if (copy_slot(snapshot, number)) {
            snapshot->tick_number = check_filled_series(snapshot) ? number : 0;
            return true;
        }
    }
    /* Serving nothing is better than serving a mixture of two ticks. */
    snapshot->tick_number = 0;
    return true;
}

struct history *snapshot_copy_history(const struct snapshot *snapshot) {
    const struct snapshot_header *header = snapshot->header;
    size_t size = history_size(&header->history_shape);
    AUTO_FREE struct history *copy = xcalloc(1, size);
    for (unsigned tries = 0; tries < MAX_COPY_TRIES; tries++) {
        uint64_t number = atomic_load(&header->finished);
        memcpy(copy, at_offset(snapshot, header->history_offset), size);
        atomic_thread_fence(memory_order_acquire);
        if (atomic_load(&header->started) == number)
            return TAKE(copy);
        usleep(HISTORY_RETRY_US);
    }
    return NULL;
}

void snapshot_add_usage(struct snapshot *snapshot, const struct usage *usage) {
    for (size_t kind = 0; kind < USAGE_KINDS; kind++) {
        uint32_t series = snapshot->header->usage_series[kind];
        if (series == SNAPSHOT_NONE)
            continue;
        snapshot->tick->values[series].value += usage->values[kind];
        /* The collector's rate would lack the server's share. */
        snapshot->tick->values[series].rate = NAN;
    }
}
