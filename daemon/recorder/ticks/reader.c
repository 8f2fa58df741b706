#include "recorder/ticks/reader.h"

#include <fcntl.h>

#include "recorder/ticks/defined-snapshot.h"
#include "recorder/ticks/fields.h"

#define MALFORMED "its ticks cannot be decoded"

/* A column that changes within its block. */
struct changing_column {
    struct column_reader reader;
    uint64_t *word;
    uint64_t *earlier_word; /* NULL unless a rate needs it */
};

/* Where the words of a series of the snapshot are. */
struct row {
    uint32_t first_word, n_words;
    uint64_t earlier_value;
};

struct tick_reader {
    struct recording *recording;
    struct time_range range;
    struct recording_blocks blocks;
    size_t next_block, end_block;
    struct series_catalog catalog;

    /* The block that is being read. */
    const struct recording_block *listed;
    struct buffer bytes;
    struct ticks_block block;
    uint64_t *clock[TICK_FIELDS]; /* all of the tick's own columns */
    size_t next_tick;             /* an index into those */
    bool *is_measured;            /* by number: at some tick of the block */

    /* The snapshot stays for as long as it has the layout and all series of the ticks. */
    struct defined_snapshot defined;
    uint64_t layout, generation;
    bool *was_wanted; /* the flags that it was made with */
    size_t n_was_wanted;
    bool is_new_layout;
    struct row *rows;
    uint64_t *words;
    size_t n_words;

    /* The words are those of this tick of the block; SIZE_MAX if they are of none. */
    size_t words_tick;
    struct changing_column *columns;
    size_t n_columns;

    int64_t last_run;
    uint64_t last_monotonic_ns, n_ticks;
};

struct tick_reader *tick_reader_new(struct recording *recording, struct time_range range) {
    struct tick_reader *reader = xcalloc(1, sizeof(*reader));
    reader->recording = recording;
    reader->range = range;
    recording_list(recording, TICKS_KIND, NULL, RECORDING_ANY_LEVEL, range, &reader->blocks);
    reader->end_block = reader->blocks.count;
    return reader;
}

void tick_reader_free(struct tick_reader *reader) {
    if (!reader)
        return;
    recording_blocks_deinit(&reader->blocks);
    catalog_deinit(&reader->catalog);
    buffer_deinit(&reader->bytes);
    ARRAY_FOREACH (column, reader->clock, TICK_FIELDS)
        free(*column);
    free(reader->is_measured);
    defined_snapshot_deinit(&reader->defined);
    free(reader->was_wanted);
    free(reader->rows);
    free(reader->words);
    free(reader->columns);
    free(reader);
}

static void select_blocks(struct tick_reader *reader, size_t first, size_t end) {
    reader->next_block = first;
    reader->end_block = end;
    reader->listed = NULL;
}

void tick_reader_select_run(struct tick_reader *reader, int64_t run) {
    size_t first = 0;
    while (first < reader->blocks.count && reader->blocks.items[first].run != run)
        first++;
    size_t end = first;
    while (end < reader->blocks.count && reader->blocks.items[end].run == run)
        end++;
    select_blocks(reader, first, end);
}

static size_t count_start_values(const struct tick_reader *reader) {
    return reader->block.uses_start_values ? reader->catalog.n_start_values : 0;
}

static void note_measured(struct tick_reader *reader, uint64_t key) {
    if (column_key_field(key) == FIELD_STATE && key >> FIELD_BITS <= reader->catalog.n_definitions)
        reader->is_measured[key >> FIELD_BITS] = true;
}

/* Reads the tick's own columns, and finds the series that the block has. */
static bool scan_block(struct tick_reader *reader) {
    if (!ticks_block_parse(&reader->block, &reader->bytes))
        return false;
    ARRAY_FOREACH (column, reader->clock, TICK_FIELDS) {
        free(*column);
        *column = xcalloc(reader->block.n_words, sizeof(**column));
    }
    free(reader->is_measured);
    reader->is_measured = xcalloc(reader->catalog.n_definitions + 1, sizeof(bool));
    ARRAY_FOREACH (start, reader->catalog.start_values, count_start_values(reader))
        note_measured(reader, start->key);

    struct column_list list = reader->block.columns;
    do {
        if (list.key < TICK_FIELDS &&
            !column_read(list.record, reader->clock[list.key], reader->block.n_words))
            return false;
        note_measured(reader, list.key);
    } while (column_list_next(&list));
    return !list.in.has_failed;
}

static bool open_block(struct tick_reader *reader, const struct recording_block *block) {
    if (!recording_read(reader->recording, block, &reader->bytes))
        return false;
    const char *cause = !catalog_load(&reader->catalog, reader->recording, block->base)
                            ? "the names of its series cannot be read"
                        : !scan_block(reader) ? MALFORMED
                                              : NULL;
    if (cause)
        recording_report_damage(reader->recording, block, cause);
    reader->next_tick = 1;
    reader->words_tick = SIZE_MAX;
    return !cause;
}

static bool has_all_series(const struct tick_reader *reader) {
    for (size_t i = 1; i <= reader->catalog.n_definitions; i++)
        if (reader->is_measured[i] && (i >= reader->n_was_wanted || !reader->was_wanted[i]))
            return false;
    return true;
}

static int make_snapshot(struct tick_reader *reader, uint64_t layout) {
    struct defined_snapshot defined;
    int result = defined_snapshot_init(&defined, &reader->catalog, layout, reader->is_measured);
    if (result < 0)
        return result;
    defined_snapshot_deinit(&reader->defined);
    reader->defined = defined;
    reader->layout = layout;
    reader->generation = reader->catalog.generation;
    reader->is_new_layout = true;
    reader->n_was_wanted = reader->catalog.n_definitions + 1;
    reader->was_wanted = xreallocarray(reader->was_wanted, reader->n_was_wanted, sizeof(bool));
    memcpy(reader->was_wanted, reader->is_measured, reader->n_was_wanted * sizeof(bool));

    free(reader->rows);
    reader->rows = xcalloc(defined.snapshot->n_series, sizeof(*reader->rows));
    reader->n_words = 0;
    ARRAY_FOREACH (family, defined.snapshot->families, defined.snapshot->n_families)
        ARRAY_FOREACH (row, reader->rows + family->first_series, family->n_series) {
            *row = (struct row){(uint32_t)reader->n_words, (uint32_t)count_fields(family)};
            reader->n_words += row->n_words;
        }
    free(reader->words);
    reader->words = xcalloc(reader->n_words, sizeof(*reader->words));
    return 0;
}

/* NULL if the snapshot has no such series, or the series no such field. */
static struct row *find_row(const struct tick_reader *reader, uint64_t key) {
    uint64_t number = key >> FIELD_BITS;
    uint32_t index = number < reader->n_was_wanted ? reader->defined.rows[number] : 0;
    return index > 0 && column_key_field(key) < reader->rows[index - 1].n_words
               ? &reader->rows[index - 1]
               : NULL;
}

static void set_first_word(struct tick_reader *reader, struct row *row, uint64_t key,
                           uint64_t word) {
    reader->words[row->first_word + column_key_field(key)] = word;
    if (column_key_field(key) == FIELD_VALUE)
        row->earlier_value = word;
}

/* Sets the words to those of the tick before the block. */
static bool rewind_words(struct tick_reader *reader) {
    memset(reader->words, 0, reader->n_words * sizeof(*reader->words));
    ARRAY_FOREACH (row, reader->rows, reader->defined.snapshot->n_series)
        row->earlier_value = 0;
    ARRAY_FOREACH (start, reader->catalog.start_values, count_start_values(reader)) {
        struct row *row = find_row(reader, start->key);
        if (row)
            set_first_word(reader, row, start->key, start->word);
    }

    free(TAKE(reader->columns));
    reader->n_columns = 0;
    for (struct column_list list = reader->block.columns; list.key != COLUMN_LIST_END;
         column_list_next(&list)) {
        struct row *row = find_row(reader, list.key);
        size_t field = column_key_field(list.key);
        struct column_reader column;
        if (!row)
            continue;
        if (!column_reader_init(&column, list.record, reader->block.n_words))
            return false;
        set_first_word(reader, row, list.key, column.word);
        if (column.n_changes_left > 0)
            *ARRAY_APPEND(reader->columns, reader->n_columns) =
                (struct changing_column){column, &reader->words[row->first_word + field],
                                         field == FIELD_VALUE ? &row->earlier_value : NULL};
    }
    reader->words_tick = 0;
    return true;
}

static bool advance_words(struct tick_reader *reader, size_t tick) {
    if (reader->words_tick == SIZE_MAX && !rewind_words(reader))
        return false;
    for (; reader->words_tick < tick; reader->words_tick++)
        ARRAY_FOREACH (column, reader->columns, reader->n_columns) {
            if (column->earlier_word)
                *column->earlier_word = *column->word;
            if (!column_reader_next(&column->reader))
                return false;
            *column->word = column->reader.word;
        }
    return true;
}

static uint64_t realtime_of(const struct tick_reader *reader, size_t tick) {
    return reader->clock[TICK_MONOTONIC_NS][tick] + reader->clock[TICK_REALTIME_OFFSET_NS][tick];
}

static void fill_snapshot(struct tick_reader *reader, size_t tick, uint64_t span_ns) {
    struct snapshot *snapshot = reader->defined.snapshot;
    double seconds = fields_seconds(span_ns, reader->clock[TICK_RATE_FACTOR][tick]);
    snapshot->tick_number = ++reader->n_ticks;
    snapshot->tick->realtime_ns = realtime_of(reader, tick);
    snapshot->tick->monotonic_ns = reader->clock[TICK_MONOTONIC_NS][tick];
    snapshot->tick->interval_ns = reader->clock[TICK_INTERVAL_NS][tick];
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        for (uint32_t i = family->first_series; i < family->first_series + family->n_series; i++) {
            const uint64_t *words = &reader->words[reader->rows[i].first_word];
            fields_to_series(words, reader->rows[i].earlier_value, snapshot, family, i, seconds);
            bool is_stopped = words[FIELD_STATE] & STATE_STOPPED;
            if (snapshot->series[i].is_stopped != is_stopped)
                snapshot_writer_set_stopped(reader->defined.writer, i, is_stopped);
        }
}

static int read_tick(struct tick_reader *reader, size_t index, struct recorded_tick *tick) {
    uint64_t layout = reader->clock[TICK_LAYOUT][index];
    if (!reader->defined.snapshot || layout != reader->layout ||
        reader->generation != reader->catalog.generation ||
        (reader->words_tick == SIZE_MAX && !has_all_series(reader))) {
        int result = make_snapshot(reader, layout);
        if (result < 0)
            return result;
        reader->words_tick = SIZE_MAX;
    }
    if (!advance_words(reader, index))
        return -EBADMSG;

    const uint64_t *monotonic_ns = &reader->clock[TICK_MONOTONIC_NS][index];
    uint64_t span_ns = monotonic_ns[0] - monotonic_ns[-1];
    bool lacks_ticks = reader->n_ticks > 0 && (reader->listed->run != reader->last_run ||
                                               monotonic_ns[-1] != reader->last_monotonic_ns);
    fill_snapshot(reader, index, span_ns);
    *tick = (struct recorded_tick){
        .snapshot = reader->defined.snapshot,
        .run = reader->listed->run,
        .is_new_layout = reader->is_new_layout,
        .follows_gap = lacks_ticks || reader->clock[TICK_STATE][index] & STATE_FOLLOWS_GAP,
    };
    tick->length_ns = reader->clock[TICK_STATE][index] & STATE_FOLLOWS_GAP
                          ? reader->clock[TICK_INTERVAL_NS][index]
                          : span_ns;
    reader->is_new_layout = false;
    reader->last_run = tick->run;
    reader->last_monotonic_ns = *monotonic_ns;
    return 0;
}

bool tick_reader_next(struct tick_reader *reader, struct recorded_tick *tick) {
    for (;;) {
        while (!reader->listed || reader->next_tick == reader->block.n_words) {
            if (reader->next_block == reader->end_block)
                return false;
            const struct recording_block *block = &reader->blocks.items[reader->next_block++];
            reader->listed = open_block(reader, block) ? block : NULL;
        }
        size_t index = reader->next_tick++;
        if (!time_range_contains(reader->range, realtime_of(reader, index)))
            continue;
        int result = read_tick(reader, index, tick);
        if (result >= 0)
            return true;
        recording_report_damage(reader->recording, reader->listed,
                                result == -EBADMSG ? MALFORMED : strerror(-result));
        reader->listed = NULL;
    }
}

/* Reads the block's last tick that is in the range. */
static bool read_last_tick(struct tick_reader *reader, size_t block) {
    if (!open_block(reader, &reader->blocks.items[block]))
        return false;
    select_blocks(reader, block, block);
    reader->listed = &reader->blocks.items[block];
    reader->next_tick = reader->block.n_words - 1;
    while (reader->next_tick > 1 && realtime_of(reader, reader->next_tick) > reader->range.to_ns)
        reader->next_tick--;
    return tick_reader_next(reader, &(struct recorded_tick){0});
}

int recorded_snapshot_fd(struct recording *recording, uint64_t time_ns) {
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader = tick_reader_new(recording, (struct time_range){0, time_ns});
    for (size_t block = reader->blocks.count; block-- > 0;) {
        if (!read_last_tick(reader, block))
            continue;
        const struct snapshot *snapshot = reader->defined.snapshot;
        memcpy(snapshot_writer_begin(reader->defined.writer), snapshot->tick,
               snapshot_tick_size(snapshot->n_series, snapshot->n_histogram_words));
        snapshot_writer_publish(reader->defined.writer);
        int fd = fcntl(snapshot_writer_fd(reader->defined.writer), F_DUPFD_CLOEXEC, 0);
        return fd < 0 ? -errno : fd;
    }
    return -ENOENT;
}
