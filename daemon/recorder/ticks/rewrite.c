#include "recorder/ticks/rewrite.h"

#include <sys/param.h>

#include "recorder/ticks/catalog.h"
#include "recorder/ticks/fields.h"

struct piece {
    struct buffer bytes;
    struct ticks_block block;
    int64_t base;
};

/* Blocks of one chain, each of which begins with the last tick of the one before. They are read one
 * column at a time, so that they take little more memory than their bytes. */
struct pieces {
    struct series_catalog catalog;
    struct piece *items;
    size_t count;
    size_t n_words; /* of a column that runs through all */
};

static void pieces_deinit(struct pieces *pieces) {
    catalog_deinit(&pieces->catalog);
    ARRAY_FOREACH (piece, pieces->items, pieces->count)
        buffer_deinit(&piece->bytes);
    free(pieces->items);
}

/* Takes the bytes over. */
static bool add_piece(struct pieces *pieces, struct buffer *bytes, int64_t base) {
    struct piece *piece = ARRAY_APPEND(pieces->items, pieces->count);
    *piece = (struct piece){.bytes = *bytes, .base = base};
    *bytes = (struct buffer){0};
    if (!ticks_block_parse(&piece->block, &piece->bytes))
        return false;
    pieces->n_words += piece->block.n_words - (pieces->count > 1);
    return pieces->n_words <= TICKS_MAX_PER_BLOCK + 1;
}

static uint64_t next_listed_key(const struct pieces *pieces) {
    uint64_t key = COLUMN_LIST_END;
    ARRAY_FOREACH (piece, pieces->items, pieces->count)
        key = MIN(key, piece->block.columns.key);
    return key;
}

static uint64_t unlisted_word(const struct piece *piece, const struct start_value *start) {
    return start && piece->block.uses_start_values && start->since <= piece->base ? start->word : 0;
}

/* `start` is the column's start value, or NULL. */
static bool read_column(struct pieces *pieces, uint64_t key, const struct start_value *start,
                        uint64_t *words) {
    ARRAY_FOREACH (piece, pieces->items, pieces->count) {
        struct ticks_block *block = &piece->block;
        uint64_t last = words[0];
        if (block->columns.key == key) {
            if (!column_read(block->columns.record, words, block->n_words))
                return false;
            column_list_next(&block->columns);
        } else {
            for (size_t i = 0; i < block->n_words; i++)
                words[i] = unlisted_word(piece, start);
        }
        if (block->columns.in.has_failed || (piece > pieces->items && words[0] != last))
            return false;
        words += block->n_words - 1;
    }
    return true;
}

static bool are_zero(const uint64_t *words, size_t count) {
    return words[0] == 0 && memcmp(words, words + 1, (count - 1) * sizeof(*words)) == 0;
}

/* The series whose columns are being written: the last with a state that is not always 0. */
struct measured_series {
    uint64_t number;
    uint64_t *states, *values;
    size_t count; /* of the words in each */
};

static void measured_series_deinit(struct measured_series *series) {
    free(series->states);
    free(series->values);
}

/* A constant column has only one word. */
static void add_column(struct column_list_writer *list, struct measured_series *series,
                       uint64_t key, uint64_t *words, bool is_constant) {
    size_t field = column_key_field(key), count = is_constant ? 1 : series->count;
    if (field == FIELD_STATE) {
        series->number = key >> FIELD_BITS;
        memset(series->values, 0, series->count * sizeof(*words));
    }
    if (key >> FIELD_BITS != series->number)
        return;
    uint64_t *copy = field == FIELD_STATE ? series->states : series->values;
    for (size_t i = 0; field <= FIELD_VALUE && i < series->count; i++)
        copy[i] = words[is_constant ? 0 : i];
    if (series->number != 0)
        fields_drop_needless_changes(field, words, series->states, series->values, count);
    if (!are_zero(words, count))
        column_list_add(list, key, words, count);
}

/* Writes a block with `count` words of each column, from `first` on. It needs no start values. */
static bool rewrite(struct pieces *pieces, size_t first, size_t count, struct buffer *out) {
    AUTO_FREE uint64_t *words = xcalloc(pieces->n_words, sizeof(*words));
    CLEANUP(buffer_deinit) struct buffer columns = {0};
    struct column_list_writer list = {&columns};
    const struct series_catalog *catalog = &pieces->catalog;
    CLEANUP(measured_series_deinit)
    struct measured_series series = {UINT64_MAX, xcalloc(count, sizeof(*words)),
                                     xcalloc(count, sizeof(*words)), count};

    for (uint64_t listed = next_listed_key(pieces), n_starts = 0;;) {
        const struct start_value *start =
            n_starts < catalog->n_start_values && catalog->start_values[n_starts].key <= listed
                ? &catalog->start_values[n_starts++]
                : NULL;
        uint64_t key = start ? start->key : listed;
        if (key == COLUMN_LIST_END)
            break;

        bool is_constant = key != listed && unlisted_word(pieces->items, start) != 0;
        uint64_t *wanted = words + first;
        if (is_constant)
            *wanted = start->word;
        else if (!read_column(pieces, key, start, words))
            return false;
        if (key == listed)
            listed = next_listed_key(pieces);

        if (!are_zero(wanted, is_constant ? 1 : count))
            add_column(&list, &series, key, wanted, is_constant);
    }
    ticks_block_add(out, count, 0, &columns);
    return true;
}

/* Puts one series block in the place of the catalog's links from `first` on. */
static int64_t merge_links(struct recording_writer *writer, const struct series_catalog *catalog,
                           size_t first, struct recording_block block) {
    struct varint_reader definitions = varint_reader_of(&catalog->definitions);
    definitions.at += catalog->links[first].first_byte;
    block.base = catalog->links[first].block.base;
    for (size_t i = catalog->n_links; i-- > first;)
        recording_writer_remove(writer, catalog->links[i].block.id);
    return varint_bytes_left(&definitions) == 0
               ? block.base
               : catalog_write(writer, &block, definitions, &(struct buffer){0});
}

static int compare_ids(const void *a, const void *b) {
    int64_t first = ((const struct recording_block *)a)->id;
    int64_t second = ((const struct recording_block *)b)->id;
    return (first > second) - (first < second);
}

int64_t ticks_merge_small_blocks(struct recording_writer *writer) {
    struct recording *recording = recording_writer_reader(writer);
    CLEANUP(recording_blocks_deinit) struct recording_blocks small = {0};
    recording_list(recording, TICKS_KIND, NULL, TICKS_SMALL, TIME_RANGE_ALL, &small);
    if (small.count == 0)
        return 0;
    qsort(small.items, small.count, sizeof(*small.items), compare_ids);

    CLEANUP(pieces_deinit) struct pieces pieces = {0};
    const struct series_catalog *catalog = &pieces.catalog;
    struct recording_block large = small.items[small.count - 1];
    if (!catalog_load(&pieces.catalog, recording, large.base))
        return 0;
    size_t first_link = catalog->n_links;
    while (first_link > 0 && catalog->links[first_link - 1].block.level == TICKS_SMALL)
        first_link--;
    if (first_link == catalog->n_links)
        return 0;

    /* Older small blocks are those that could not be merged. */
    int64_t first_id = catalog->links[first_link].block.id;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    ARRAY_FOREACH (block, small.items, small.count) {
        if (block->id < first_id)
            continue;
        if (!recording_read(recording, block, &bytes) || !add_piece(&pieces, &bytes, block->base))
            return 0;
        large.range.from_ns = MIN(large.range.from_ns, block->range.from_ns);
        large.range.to_ns = MAX(large.range.to_ns, block->range.to_ns);
    }
    if (pieces.count == 0 || !rewrite(&pieces, 0, pieces.n_words, &bytes))
        return 0;

    ARRAY_FOREACH (block, small.items, small.count)
        if (block->id >= first_id)
            recording_writer_remove(writer, block->id);
    large.level = TICKS_LARGE;
    large.base = merge_links(writer, catalog, first_link, large);
    recording_writer_add(writer, &large, &bytes);
    return large.base;
}

/* Gives the Unix time of each word. */
static bool read_times(const struct ticks_block *block, uint64_t *times_ns) {
    AUTO_FREE uint64_t *words = xcalloc(block->n_words, sizeof(*words));
    for (struct column_list list = block->columns; list.key <= TICK_REALTIME_OFFSET_NS;
         column_list_next(&list)) {
        if (!column_read(list.record, words, block->n_words))
            return false;
        for (size_t i = 0; list.key != TICK_STATE && i < block->n_words; i++)
            times_ns[i] += words[i];
    }
    return true;
}

bool ticks_trim(struct recording *recording, struct recording_block *block, struct buffer *bytes,
                struct time_range range) {
    if (time_range_contains(range, block->range.from_ns) &&
        time_range_contains(range, block->range.to_ns))
        return true;
    CLEANUP(pieces_deinit) struct pieces pieces = {0};
    AUTO_FREE uint64_t *times_ns = xcalloc(TICKS_MAX_PER_BLOCK + 1, sizeof(*times_ns));
    if (add_piece(&pieces, bytes, block->base) && read_times(&pieces.items->block, times_ns) &&
        (!pieces.items->block.uses_start_values ||
         catalog_load(&pieces.catalog, recording, block->base))) {
        size_t first = 1, last = pieces.n_words - 1;
        while (first <= last && !time_range_contains(range, times_ns[first]))
            first++;
        while (first <= last && !time_range_contains(range, times_ns[last]))
            last--;
        if (first > last)
            return false;
        if (rewrite(&pieces, first - 1, last - first + 2, bytes)) {
            block->range = (struct time_range){times_ns[first], times_ns[last]};
            return true;
        }
    }
    recording_report_damage(recording, block, "its ticks cannot be decoded");
    return false;
}
