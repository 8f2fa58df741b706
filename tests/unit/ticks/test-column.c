#include <criterion/criterion.h>
#include <float.h>
#include <math.h>

#include "common/cleanup.h"
#include "recorder/ticks/column.h"
#include "recorder/ticks/fields.h"
#include "recorder/ticks/format.h"

enum {
    COUNT = 300
};

/* Returns the bytes that the words take. */
static size_t round_trip(const uint64_t *words, size_t count) {
    uint64_t copy[COUNT];
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    memcpy(copy, words, count * sizeof(*words));
    column_add(&bytes, copy, count);
    struct varint_reader in = varint_reader_of(&bytes);
    cr_assert(column_read(varint_read_record(&in), copy, count));
    cr_assert_eq(varint_bytes_left(&in), 0);
    cr_assert_arr_eq(copy, words, count * sizeof(*words));
    return bytes.length;
}

static uint64_t random_bits(unsigned count) {
    uint64_t bits = (uint64_t)random() << 42 ^ (uint64_t)random() << 21 ^ (uint64_t)random();
    return count == 64 ? bits : bits & ((UINT64_C(1) << count) - 1);
}

Test(column, odd_doubles_read_back_bit_for_bit) {
    const double odd[] = {0,
                          -0.0,
                          1,
                          -1,
                          0.1,
                          1.0 / 3,
                          1e-9,
                          1e-15,
                          1e27,
                          0x1p53,
                          0x1p53 + 2,
                          0x1p63,
                          -0x1p63,
                          0x1p64,
                          DBL_MAX,
                          -DBL_MAX,
                          DBL_MIN,
                          DBL_TRUE_MIN,
                          NAN,
                          -NAN,
                          INFINITY,
                          -INFINITY,
                          9999999,
                          0.9999999,
                          1767225600.123,
                          9007199.254740993};
    ARRAY_FOREACH (a, odd, ARRAY_SIZE(odd))
        ARRAY_FOREACH (b, odd, ARRAY_SIZE(odd))
            ARRAY_FOREACH (c, odd, ARRAY_SIZE(odd)) {
                uint64_t words[] = {double_to_bits(*a), double_to_bits(*b), double_to_bits(*b),
                                    double_to_bits(*c)};
                for (size_t count = 1; count <= ARRAY_SIZE(words); count++)
                    round_trip(words, count);
            }
}

Test(column, changes_of_every_size_and_frequency_read_back) {
    for (unsigned n_bits = 0; n_bits <= 64; n_bits++)
        for (unsigned period = 1; period < 2 * COUNT; period *= 3) {
            uint64_t rising[COUNT] = {random_bits(64)}, jumping[COUNT] = {0};
            for (size_t i = 1; i < COUNT; i++) {
                bool changes = random() % period == 0;
                rising[i] = rising[i - 1] + (changes ? random_bits(n_bits) : 0);
                jumping[i] = changes ? random_bits(n_bits) << (64 - n_bits) % 64 : jumping[i - 1];
            }
            round_trip(rising, COUNT);
            round_trip(jumping, COUNT);
        }
}

/* Each total rises by 5,000 steps and 8 bits of noise. */
Test(column, totals_take_little_more_than_their_noise) {
    const struct {
        double first, step, resolution;
    } totals[] = {{0, 1, 1},        {1e15, 4096, 1}, {0, 1, 1e9},
                  {1e15, 1e7, 1e9}, {1e9, 1, 1e6},   {0x1p60, 256, 1e9}};
    ARRAY_FOREACH (total, totals, ARRAY_SIZE(totals)) {
        uint64_t words[COUNT];
        double parts = total->first;
        for (size_t i = 0; i < COUNT; i++) {
            parts += total->step * (double)(5000 + random_bits(8));
            words[i] = double_to_bits(parts / total->resolution);
        }
        size_t size = round_trip(words, COUNT);
        cr_expect_lt(size, COUNT * 3 / 2, "total %td takes %zu bytes", total - totals, size);
    }
}

Test(column, a_word_that_stays_takes_the_same_bytes_however_long) {
    uint64_t words[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        words[i] = double_to_bits(123.456);
    cr_expect_eq(round_trip(words, COUNT), round_trip(words, 1));
}

Test(column, rounding_keeps_seven_digits_and_all_that_is_whole) {
    cr_expect_eq(column_round(1.0 / 3), 0.3333333);
    cr_expect_eq(column_round(-2e-9 / 3), -6.666667e-10);
    cr_expect_eq(column_round(0.99999999), 1);
    cr_expect_eq(column_round(1e10 / 3), 3333333000);
    const double kept[] = {0, 123456789012345, 1767225600.123, 1e-300 / 3, 1e300, INFINITY};
    ARRAY_FOREACH (number, kept, ARRAY_SIZE(kept))
        cr_expect_eq(column_round(*number), *number);

    uint64_t words[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        double number = exp((double)random() / RAND_MAX * 4 - 9);
        cr_assert_leq(fabs(column_round(number) / number - 1), 5e-7);
        words[i] = double_to_bits(column_round(number));
    }
    cr_expect_lt(round_trip(words, COUNT), COUNT * 7 / 2);
}

Test(column, estimates_keep_four_digits_and_take_a_byte_less) {
    cr_expect_eq(column_round_estimate(1448.155), 1448);
    cr_expect_eq(column_round_estimate(65536), 65540);
    cr_expect_eq(column_round_estimate(-2e-9 / 3), -6.667e-10);
    cr_expect_eq(column_round_estimate(0.99996), 1);
    cr_expect_eq(column_round_estimate(0), 0);

    /* Each column spans a factor of 20. It begins with 0 if its series is new. Below a microsecond,
     * that 0 spoils the common step of the changes, so such a block saves nothing. */
    for (int power = -8; power <= 9; power++)
        for (size_t first = 0; first <= (power >= -6); first++) {
            uint64_t fine[COUNT] = {0}, coarse[COUNT] = {0};
            for (size_t i = first; i < COUNT; i++) {
                double number = pow(10, power) * exp((double)random() / RAND_MAX * 3);
                cr_assert_leq(fabs(column_round_estimate(number) / number - 1), 5.01e-4);
                fine[i] = double_to_bits(column_round(number));
                coarse[i] = double_to_bits(column_round_estimate(number));
            }
            size_t fine_size = round_trip(fine, COUNT), size = round_trip(coarse, COUNT);
            cr_expect_lt(size + COUNT * 9 / 10, fine_size, "10^%d, from %zu", power, first);
        }
}

Test(column, estimates_that_span_powers_of_ten_take_the_same_bytes_in_any_unit) {
    uint64_t seconds[COUNT], picoseconds[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        double number = exp((double)random() / RAND_MAX * 9) * 1e-6;
        seconds[i] = double_to_bits(column_round_estimate(number));
        picoseconds[i] = double_to_bits(column_round_estimate(number * 1e-6));
    }
    cr_expect_leq(round_trip(seconds, COUNT), round_trip(picoseconds, COUNT) + 2);
}

Test(column, only_words_that_are_not_read_give_way_to_their_neighbours) {
    enum {
        ON = STATE_MEASURED,
        KNOWN = ON | STATE_HAS_QUANTILE,
        FLOAT = 6, /* a rate that does not follow from the total */
    };
    const uint64_t states[] = {0, 0, ON, KNOWN, KNOWN, KNOWN, KNOWN, ON | STATE_LACKS_RATE};
    const uint64_t values[] = {0, 0, 1, 1, 2, 2, 2, 3};
    const struct {
        size_t field;
        uint64_t before[8], after[8];
    } cases[] = {
        {FIELD_RATE, {0, 0, 8, 0, 0, FLOAT, 0, 4}, {8, 8, 8, 8, 0, FLOAT, 4, 4}},
        {FIELD_QUANTILES, {0, 0, 0, 5, 0, 7, 9, 1}, {5, 5, 5, 5, 0, 7, 9, 9}},
        {FIELD_SUM, {0, 0, 1, 2, 3, 4, 5, 6}, {0, 0, 1, 2, 3, 4, 5, 6}},
    };
    ARRAY_FOREACH (one, cases, ARRAY_SIZE(cases)) {
        uint64_t words[ARRAY_SIZE(states)];
        memcpy(words, one->before, sizeof(words));
        fields_drop_needless_changes(one->field, words, states, values, ARRAY_SIZE(words));
        cr_expect_arr_eq(words, one->after, sizeof(words), "field %zu", one->field);
    }
}

Test(column, a_cut_record_is_refused) {
    uint64_t words[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        words[i] = random_bits(20);
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    column_add(&bytes, words, COUNT);
    struct varint_reader in = varint_reader_of(&bytes), record = varint_read_record(&in);
    /* Its first five bytes can be a whole column that never changes. */
    for (record.end--; varint_bytes_left(&record) > 5; record.end--)
        cr_assert_not(column_read(record, words, COUNT));
}
