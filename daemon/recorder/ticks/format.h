/* What the blocks of the kinds "series" and "ticks" hold; see docs/recording-format.md.
 *
 * A chain of series blocks defines families, series and layouts, and numbers them from 1. A ticks
 * block has a column for each field of each series. Its columns begin with the tick before its
 * first, so that every rate follows from the block alone.
 *
 * Each commit adds a small ticks block, which leaves out the columns that still have the start
 * values in its chain. After some minutes, one large block replaces the small ones, and one series
 * block replaces those that were added for them. */
#pragma once

#include "ipc/snapshot-format.h"
#include "recorder/ticks/column.h"

#define SERIES_KIND "series"
#define TICKS_KIND "ticks"

enum ticks_level {
    TICKS_SMALL = 0,
    TICKS_LARGE = 1,
};

enum {
    TICKS_MAX_PER_BLOCK = 1 << 14,
    TICKS_USES_START_VALUES = 1, /* a flag of a block */
};

enum definition_type {
    DEFINES_FAMILY = 1,
    DEFINES_SERIES = 2,
    DEFINES_LAYOUT = 3,
};

/* The fields of number 0, which stands for the tick itself. */
enum tick_field {
    TICK_STATE = 0,
    TICK_MONOTONIC_NS = 1,
    TICK_REALTIME_OFFSET_NS = 2,
    TICK_INTERVAL_NS = 3,
    TICK_LAYOUT = 4,
    TICK_RATE_FACTOR = 5, /* from struct factor_vote */
    TICK_FIELDS
};

enum series_field {
    FIELD_STATE = 0,
    FIELD_VALUE = 1,
    FIELD_RATE = 2,
    PLAIN_FIELDS = 3,
    /* Of a histogram. */
    FIELD_SUM = 3,
    FIELD_QUANTILES = 4,
    FIELD_EXEMPLAR_TRACE = 8,
    FIELD_EXEMPLAR_TIME_NS = 9,
    FIELD_EXEMPLAR_VALUE = 10,
    FIELD_BUCKETS = 11,
    FIELD_BITS = 10, /* of a column's key; the series' number is in the others */
};
_Static_assert(FIELD_QUANTILES + SNAPSHOT_QUANTILES == FIELD_EXEMPLAR_TRACE, "a new format");
_Static_assert(FIELD_BUCKETS + BUCKETS_MAX_COUNTS <= 1 << FIELD_BITS, "a new format");

/* While a series' state is 0, its other fields mean nothing. */
enum {
    STATE_MEASURED = 1,
    STATE_FOLLOWS_GAP = 2,  /* of a tick */
    STATE_STOPPED = 2,      /* of a series */
    STATE_HAS_QUANTILE = 4, /* shifted left by the quantile's index */
    STATE_LACKS_RATE = 64,
};

static inline uint64_t column_key(uint64_t number, size_t field) {
    return number << FIELD_BITS | field;
}

static inline size_t column_key_field(uint64_t key) {
    return key & ((1U << FIELD_BITS) - 1);
}

static inline size_t count_fields(const struct snapshot_family *family) {
    return family->type == SNAPSHOT_HISTOGRAM
               ? FIELD_BUCKETS + buckets_count_native(family->schema) + family->n_exact_bounds
               : PLAIN_FIELDS;
}

/* Columns follow each other by rising key. Each is the rise of the key, and a record. */
struct column_list_writer {
    struct buffer *out;
    uint64_t last_key;
};

static inline void column_list_add(struct column_list_writer *list, uint64_t key, uint64_t *words,
                                   size_t count) {
    varint_add(list->out, key - list->last_key);
    list->last_key = key;
    column_add(list->out, words, count);
}

#define COLUMN_LIST_END UINT64_MAX

/* Start from `{.in = BYTES}`, and call column_list_next() for the first column too. */
struct column_list {
    struct varint_reader in;
    bool has_begun;
    uint64_t key; /* COLUMN_LIST_END after the last, and after a failure of `in` */
    struct varint_reader record;
};

static inline bool column_list_next(struct column_list *list) {
    bool is_at_end = varint_bytes_left(&list->in) == 0;
    if (!is_at_end) {
        uint64_t rise = varint_read_below(&list->in, COLUMN_LIST_END - list->key);
        if (rise == 0 && list->has_begun)
            varint_fail(&list->in);
        list->key += rise;
        list->record = varint_read_record(&list->in);
        list->has_begun = true;
    }
    if (is_at_end || list->in.has_failed)
        list->key = COLUMN_LIST_END;
    return list->key != COLUMN_LIST_END;
}

struct ticks_block {
    size_t n_words; /* of each column: one more than it has ticks */
    bool uses_start_values;
    struct column_list columns; /* at the first */
};

static inline void ticks_block_add(struct buffer *out, size_t n_words, unsigned flags,
                                   const struct buffer *columns) {
    varint_add(out, n_words - 1);
    varint_add(out, flags);
    varint_add_record(out, columns->data, columns->length);
}

/* The block points into the bytes. */
static inline bool ticks_block_parse(struct ticks_block *block, const struct buffer *bytes) {
    struct varint_reader in = varint_reader_of(bytes);
    block->n_words = varint_read_below(&in, TICKS_MAX_PER_BLOCK + 1) + 1;
    block->uses_start_values = varint_read(&in) & TICKS_USES_START_VALUES;
    block->columns = (struct column_list){.in = varint_read_record(&in)};
    return column_list_next(&block->columns) && block->n_words > 1;
}
