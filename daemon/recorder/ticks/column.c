/* The words are first mapped to integers. That undoes the division by which the store made seconds
 * of nanoseconds. What a predictor misses of each change is then written in an Elias gamma code
 * whose width follows the recent numbers. All arithmetic wraps around at 2^64. */
#include "recorder/ticks/column.h"

#include <math.h>
#include <sys/param.h>

#include "common/cleanup.h"

enum mapping {
    MAPPING_NONE = 0,
    MAPPING_DIGITS = 1, /* a double, by its rank among the numbers of 7 significant digits */
    MAPPING_SCALED = 2, /* and up: a double that is an integer over 10^(mapping - 2) */
    MAX_SCALE = 12,
    MAPPINGS = MAPPING_SCALED + MAX_SCALE + 1,
};

enum predictor_kind {
    PREDICT_ZERO = 0,
    PREDICT_RISE = 1, /* no change is negative, so none needs a sign */
    PREDICT_LAST = 2,
    PREDICT_MEAN = 3,
    PREDICTORS
};

enum {
    LEAST_DIGITS = 1000000,
    RANKS_PER_DECADE = 9 * LEAST_DIGITS,
    RANKS_PER_ESTIMATE = 1000, /* 4 of the 7 digits are left */
    MAX_POWER = 22,            /* 10^22 is the last power of ten that a double holds exactly */
    DECADES = 2 * MAX_POWER + 1,
    THOUSANDTHS = 3,
    MILLIONTHS = 6,
    BILLIONTHS = 9,
    MIN_SAVED_BYTES = 4, /* for another mapping: columns with the same one compress better */
    WIDTH_SHIFT = 2,     /* widths are kept in quarters of a bit */
};

static const double powers_of_ten[MAX_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static double times_power_of_ten(double number, int power) {
    return power < 0 ? number / powers_of_ten[-power] : number * powers_of_ten[power];
}

static uint64_t magnitude(uint64_t integer) {
    return (int64_t)integer < 0 ? -integer : integer;
}

/* 0 for a number that is out of range. */
static int64_t rank_of(double number) {
    double size = fabs(number);
    if (!(size >= 1e-15 && size < 1e27))
        return 0;
    int power = (int)floor(log10(size)) - 6;
    int64_t digits = llrint(times_power_of_ten(size, -power));
    int64_t rank = 1 + (int64_t)(power + MAX_POWER) * RANKS_PER_DECADE + digits - LEAST_DIGITS;
    return number < 0 ? -rank : rank;
}

static double number_of_rank(uint64_t rank) {
    if (rank == 0)
        return 0;
    uint64_t index = magnitude(rank) - 1, decade = index / RANKS_PER_DECADE;
    if (decade >= DECADES)
        return NAN;
    double size = times_power_of_ten((double)(LEAST_DIGITS + index % RANKS_PER_DECADE),
                                     (int)decade - MAX_POWER);
    return (int64_t)rank < 0 ? -size : size;
}

static uint64_t to_word(unsigned mapping, uint64_t integer) {
    if (mapping == MAPPING_NONE)
        return integer;
    if (mapping == MAPPING_DIGITS)
        return double_to_bits(number_of_rank(integer));
    return double_to_bits((double)(int64_t)integer / powers_of_ten[mapping - MAPPING_SCALED]);
}

/* It is right only if to_word() gives the word back. */
static uint64_t to_integer(unsigned mapping, uint64_t word) {
    if (mapping == MAPPING_NONE)
        return word;
    if (mapping == MAPPING_DIGITS)
        return (uint64_t)rank_of(double_from_bits(word));
    double scaled = double_from_bits(word) * powers_of_ten[mapping - MAPPING_SCALED];
    return fabs(scaled) < 0x1p63 ? (uint64_t)llrint(scaled) : 0;
}

static bool can_map(unsigned mapping, const uint64_t *words, size_t count) {
    for (size_t i = count; i-- > 0;)
        if ((i == 0 || words[i] != words[i - 1]) &&
            to_word(mapping, to_integer(mapping, words[i])) != words[i])
            return false;
    return true;
}

double column_round(double number) {
    if (number == floor(number) ||
        can_map(MAPPING_SCALED + THOUSANDTHS, &(uint64_t){double_to_bits(number)}, 1))
        return number;
    int64_t rank = rank_of(number);
    return rank == 0 ? number : number_of_rank((uint64_t)rank);
}

double column_round_estimate(double number) {
    int64_t rank = rank_of(fabs(number));
    if (rank == 0)
        return number;
    int64_t steps = (rank - 1 + RANKS_PER_ESTIMATE / 2) / RANKS_PER_ESTIMATE;
    return copysign(number_of_rank((uint64_t)(1 + steps * RANKS_PER_ESTIMATE)), number);
}

/* Tries the coarsest first. Below 0.01, nanoseconds are coarser than 7 digits. */
static unsigned choose_mapping(const uint64_t *words, size_t count) {
    bool is_small = fabs(double_from_bits(words[count - 1])) < 0.01;
    const uint8_t choices[] = {MAPPING_SCALED,
                               MAPPING_SCALED + THOUSANDTHS,
                               MAPPING_SCALED + MILLIONTHS,
                               is_small ? MAPPING_SCALED + BILLIONTHS : MAPPING_DIGITS,
                               is_small ? MAPPING_DIGITS : MAPPING_SCALED + BILLIONTHS,
                               MAPPING_SCALED + MAX_SCALE};
    ARRAY_FOREACH (mapping, choices, ARRAY_SIZE(choices))
        if (can_map(*mapping, words, count))
            return *mapping;
    return MAPPING_NONE;
}

static void predictor_learn(struct column_predictor *predictor, uint64_t change) {
    if (predictor->kind == PREDICT_MEAN && predictor->has_begun)
        predictor->guess += (uint64_t)((int64_t)(change - predictor->guess) / 4);
    else if (predictor->kind >= PREDICT_LAST)
        predictor->guess = change;
    predictor->has_begun = true;
}

static uint64_t to_residual(struct column_predictor *predictor, uint64_t change) {
    uint64_t residual = predictor->kind == PREDICT_RISE
                            ? change - 1
                            : zigzag_encode((int64_t)(change - predictor->guess));
    predictor_learn(predictor, change);
    return residual;
}

static uint64_t to_change(struct column_predictor *predictor, uint64_t residual) {
    uint64_t change = predictor->kind == PREDICT_RISE
                          ? residual + 1
                          : (uint64_t)zigzag_decode(residual) + predictor->guess;
    predictor_learn(predictor, change);
    return change;
}

static unsigned bit_length(uint64_t number) {
    return number ? 64 - (unsigned)__builtin_clzll(number) : 0;
}

static void adapt_width(uint16_t *width, uint64_t number) {
    *width = (uint16_t)(*width + bit_length(number) - (*width >> WIDTH_SHIFT));
}

struct bit_writer {
    struct buffer *out;
    unsigned n_free; /* in its last byte */
};

static void add_bits(struct bit_writer *writer, uint64_t bits, unsigned count) {
    while (count > 0) {
        if (writer->n_free == 0) {
            buffer_add_char(writer->out, 0);
            writer->n_free = 8;
        }
        unsigned n = MIN(count, writer->n_free);
        uint8_t *last = (uint8_t *)writer->out->data + writer->out->length - 1;
        *last |= (uint8_t)((bits & ((1U << n) - 1)) << (8 - writer->n_free));
        bits >>= n;
        count -= n;
        writer->n_free -= n;
    }
}

static void add_number(struct bit_writer *writer, uint16_t *width, uint64_t number) {
    unsigned expected = *width >> WIDTH_SHIFT, length = bit_length(number);
    add_bits(writer, 0, length > expected ? length - expected : 0);
    add_bits(writer, 1, 1);
    add_bits(writer, number, length > expected ? length - 1 : expected);
    adapt_width(width, number);
}

static uint64_t read_bits(struct column_reader *reader, unsigned count) {
    uint64_t bits = 0;
    for (unsigned done = 0; done < count;) {
        if (reader->in.at == reader->in.end)
            return varint_fail(&reader->in);
        unsigned n = MIN(count - done, 8U - reader->n_bits_taken);
        bits |= (uint64_t)((*reader->in.at >> reader->n_bits_taken) & ((1U << n) - 1)) << done;
        done += n;
        reader->n_bits_taken = (uint8_t)((reader->n_bits_taken + n) % 8);
        reader->in.at += reader->n_bits_taken == 0;
    }
    return bits;
}

static uint64_t read_number(struct column_reader *reader, uint16_t *width) {
    unsigned expected = *width >> WIDTH_SHIFT, length = expected;
    while (read_bits(reader, 1) == 0)
        if (++length > 64)
            return varint_fail(&reader->in);
    uint64_t number = length > expected
                          ? read_bits(reader, length - 1) | UINT64_C(1) << (length - 1)
                          : read_bits(reader, expected);
    adapt_width(width, number);
    return number;
}

static uint16_t first_pause_width(size_t n_changes, size_t n_ticks) {
    return (uint16_t)((bit_length(n_ticks / n_changes) - 1) << WIDTH_SHIFT);
}

/* Divides the changes by their greatest common divisor, and returns that. */
static uint64_t divide_by_step(uint64_t *changes, size_t count) {
    uint64_t step = 0;
    for (size_t i = 0; i < count && step != 1; i++)
        for (uint64_t other = magnitude(changes[i]); other != 0;) {
            uint64_t rest = step % other;
            step = other;
            other = rest;
        }
    for (size_t i = 0; i < count && step > 1; i++) {
        uint64_t quotient = magnitude(changes[i]) / step;
        changes[i] = (int64_t)changes[i] < 0 ? -quotient : quotient;
    }
    return step;
}

/* Also gives the sum of its residuals' lengths. */
static uint8_t choose_predictor(const uint64_t *changes, size_t count, size_t *n_bits) {
    uint8_t best = 0;
    *n_bits = SIZE_MAX;
    for (unsigned kind = 0; kind < PREDICTORS; kind++) {
        struct column_predictor predictor = {.kind = (uint8_t)kind};
        size_t sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += changes[i] ? bit_length(to_residual(&predictor, changes[i])) : 0;
        if (sum < *n_bits) {
            *n_bits = sum;
            best = predictor.kind;
        }
    }
    return best;
}

static void add_changes(struct buffer *out, uint64_t *changes, size_t count, size_t n_changes) {
    varint_add(out, n_changes);
    varint_add(out, divide_by_step(changes, count));
    size_t n_bits;
    struct column_predictor predictor = {.kind = choose_predictor(changes, count, &n_bits)};
    varint_add(out, predictor.kind);
    varint_add(out, n_bits / n_changes);

    struct bit_writer writer = {out};
    uint16_t change_width = (uint16_t)(n_bits / n_changes << WIDTH_SHIFT);
    uint16_t pause_width = first_pause_width(n_changes, count);
    for (size_t i = 0, pause = 0; i < count; i++) {
        if (changes[i] == 0) {
            pause++;
            continue;
        }
        if (n_changes < count)
            add_number(&writer, &pause_width, pause);
        add_number(&writer, &change_width, to_residual(&predictor, changes[i]));
        pause = 0;
    }
}

/* Puts the length before the bytes from `start` on. */
static void close_record(struct buffer *out, size_t start) {
    size_t length = out->length - start;
    varint_add(out, length);
    char prefix[VARINT_MAX_BYTES];
    size_t n_prefix = out->length - start - length;
    memcpy(prefix, out->data + start + length, n_prefix);
    memmove(out->data + start + n_prefix, out->data + start, length);
    memcpy(out->data + start, prefix, n_prefix);
}

static void add_mapped(struct buffer *out, unsigned mapping, uint64_t *words, size_t count) {
    size_t start = out->length, n_changes = 0;
    uint64_t word = words[0], integer = to_integer(mapping, word);
    varint_add(out, mapping);
    varint_add_signed(out, (int64_t)integer);

    for (size_t i = 1; i < count; i++) {
        uint64_t next = words[i] == word ? integer : to_integer(mapping, words[i]);
        word = words[i];
        words[i] = next - integer;
        n_changes += next != integer;
        integer = next;
    }
    if (n_changes > 0)
        add_changes(out, words + 1, count - 1, n_changes);
    close_record(out, start);
}

/* Estimates that span a power of ten have a common step only as digits, although nanoseconds may
 * hold them too. So the shorter of the two records is kept. */
void column_add(struct buffer *out, uint64_t *words, size_t count) {
    unsigned mapping = choose_mapping(words, count);
    CLEANUP(buffer_deinit) struct buffer digits = {0};
    if (count > 1 && mapping > MAPPING_SCALED + THOUSANDTHS &&
        can_map(MAPPING_DIGITS, words, count)) {
        AUTO_FREE uint64_t *copy = xcalloc(count, sizeof(*words));
        add_mapped(&digits, MAPPING_DIGITS, memcpy(copy, words, count * sizeof(*words)), count);
    }
    size_t start = out->length;
    add_mapped(out, mapping, words, count);
    if (digits.length > 0 && digits.length + MIN_SAVED_BYTES <= out->length - start) {
        out->length = start;
        buffer_add(out, digits.data, digits.length);
    }
}

static bool read_pause(struct column_reader *reader) {
    bool has_pause = reader->has_pauses && reader->n_changes_left > 0;
    uint64_t pause = has_pause ? read_number(reader, &reader->pause_width) : 0;
    reader->n_ticks_to_change = (uint32_t)pause + 1;
    return pause < UINT32_MAX && !reader->in.has_failed;
}

bool column_reader_init(struct column_reader *reader, struct varint_reader record, size_t count) {
    *reader = (struct column_reader){.in = record};
    struct varint_reader *in = &reader->in;
    reader->mapping = (uint8_t)varint_read_below(in, MAPPINGS);
    reader->integer = (uint64_t)varint_read_signed(in);
    reader->word = to_word(reader->mapping, reader->integer);
    if (varint_bytes_left(in) > 0)
        reader->n_changes_left = (uint32_t)varint_read_below(in, count);
    if (reader->n_changes_left == 0)
        return !in->has_failed;

    reader->step = varint_read(in);
    reader->predictor.kind = (uint8_t)varint_read_below(in, PREDICTORS);
    reader->change_width = (uint16_t)(varint_read_below(in, 65) << WIDTH_SHIFT);
    reader->pause_width = first_pause_width(reader->n_changes_left, count - 1);
    reader->has_pauses = reader->n_changes_left < count - 1;
    return read_pause(reader);
}

bool column_reader_change(struct column_reader *reader) {
    uint64_t residual = read_number(reader, &reader->change_width);
    reader->integer += reader->step * to_change(&reader->predictor, residual);
    reader->word = to_word(reader->mapping, reader->integer);
    reader->n_changes_left--;
    return read_pause(reader);
}

bool column_read(struct varint_reader record, uint64_t *words, size_t count) {
    struct column_reader reader;
    if (!column_reader_init(&reader, record, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && !column_reader_next(&reader))
            return false;
        words[i] = reader.word;
    }
    return true;
}
