/* A column is one 64-bit word at each tick of a block, such as a counter's total. It is stored
 * without loss, as its changes. docs/recording-format.md describes the bytes. */
#pragma once

#include "common/varint.h"

/* Appends the words as a record. There is at least one. They are overwritten. */
void column_add(struct buffer *out, uint64_t *words, size_t count);

/* The nearest number of 7 significant digits, which takes about 3 bytes in a column. Whole numbers,
 * whole thousandths, and numbers far from 1 stay as they are. */
double column_round(double number);
/* The same with 4 digits and about 2 bytes, for an estimate. Whole numbers are rounded too. */
double column_round_estimate(double number);

/* Guesses a column's next change from the earlier ones. */
struct column_predictor {
    uint8_t kind;
    bool has_begun;
    uint64_t guess;
};

struct column_reader {
    uint64_t word;

    struct varint_reader in;
    uint64_t integer, step;
    struct column_predictor predictor;
    uint32_t n_changes_left;
    uint32_t n_ticks_to_change;
    uint16_t change_width, pause_width;
    uint8_t mapping, n_bits_taken;
    bool has_pauses;
};

/* Starts at the first of `count` words. These return false if the record is malformed. */
bool column_reader_init(struct column_reader *reader, struct varint_reader record, size_t count);
bool column_reader_change(struct column_reader *reader);

static inline bool column_reader_next(struct column_reader *reader) {
    return reader->n_changes_left == 0 || --reader->n_ticks_to_change > 0 ||
           column_reader_change(reader);
}

bool column_read(struct varint_reader record, uint64_t *words, size_t count);
