/* Parsing numbers, durations and switches. */
#include <criterion/criterion.h>

#include "common/cleanup.h"
#include "common/units.h"

struct reading {
    const char *text;
    uint64_t value;
};

Test(units, numbers) {
    static const struct reading good[] = {
        {"0", 0}, {"010", 10}, {"0x1f", 31}, {"0XFF", 255}, {"18446744073709551615", UINT64_MAX},
    };
    static const char *const bad[] = {"",   "-1", "+1",    " 1",  "1 ",
                                      "1f", "0x", "0x0x1", "1.0", "1,000"};
    uint64_t number = 0;

    ARRAY_FOREACH (reading, good, ARRAY_SIZE(good))
        cr_expect(parse_unsigned(reading->text, &number) == 0 && number == reading->value, "%s",
                  reading->text);
    number = 7;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_expect_eq(parse_unsigned(bad[i], &number), -EINVAL, "%s", bad[i]);
    cr_expect_eq(parse_unsigned("18446744073709551616", &number), -ERANGE);
    cr_expect_eq(number, 7);
}

Test(units, durations) {
    static const struct reading good[] = {
        {"7ns", 7},
        {"3us", 3000},
        {"250MS", 250000000},
        {".5s", 500000000},
        {"1.001s", 1001000000},
        {"2 min", 120000000000},
        {"0s", 0},
        {"1m30s", 90000000000},
        {"1 hour 1 second", 3601000000000},
        {"7d", 604800000000000},
    };
    static const char *const bad[] = {
        "",     "1",    "s",       "-1s", "1,5s", "1.2.3s", "1e3ms",    "0x10s",
        "infs", "1m30", "1 000ms", "1w",  ".s",   "1s,",    "9999999h",
    };
    uint64_t ns = 0;

    ARRAY_FOREACH (reading, good, ARRAY_SIZE(good))
        cr_expect(parse_duration(reading->text, &ns, NULL) == 0 && ns == reading->value, "%s",
                  reading->text);
    ns = 7;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_expect_lt(parse_duration(bad[i], &ns, NULL), 0, "%s", bad[i]);
    cr_expect_eq(ns, 7);
}

Test(units, durations_are_written_exactly) {
    static const struct reading readings[] = {
        {"1001ns", 1001},     {"5us", 5000},        {"1500ms", 1500000000},
        {"90s", 90000000000}, {"2m", 120000000000}, {"1h", 3600000000000},
    };
    ARRAY_FOREACH (reading, readings, ARRAY_SIZE(readings)) {
        AUTO_FREE char *text = format_duration(reading->value);
        cr_expect_str_eq(text, reading->text);
    }
}

Test(units, switches) {
    static const struct reading good[] = {
        {"yes", 1}, {"No", 0}, {"TRUE", 1}, {"false", 0}, {"On", 1}, {"off", 0}, {"1", 1}, {"0", 0},
    };
    bool value = false;
    ARRAY_FOREACH (reading, good, ARRAY_SIZE(good))
        cr_expect(parse_switch(reading->text, &value, NULL) == 0 && value == reading->value, "%s",
                  reading->text);
    cr_expect_eq(parse_switch("", &value, NULL), -EINVAL);
    cr_expect_eq(parse_switch("2", &value, NULL), -EINVAL);
    cr_expect_eq(parse_switch("yess", &value, NULL), -EINVAL);
}
