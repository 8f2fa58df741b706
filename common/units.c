#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static const struct {
    uint64_t ns;
    const char *names[5];
} time_units[] = {
    {NS_PER_DAY, {"d", "day", "days"}},
    {3600 * NS_PER_SECOND, {"h", "hr", "hrs", "hour", "hours"}},
    {60 * NS_PER_SECOND, {"m", "min", "mins", "minute", "minutes"}},
    {NS_PER_SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {NS_PER_MS, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
    {NS_PER_US, {"us", "usec", "usecs", "microsecond", "microseconds"}},
    {1, {"ns", "nsec", "nsecs", "nanosecond", "nanoseconds"}},
};

int parse_unsigned(const char *text, uint64_t *number) {
    bool hexadecimal = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
    const char *digits = hexadecimal ? text + 2 : text;
    if (!*digits || digits[strspn(digits, hexadecimal ? DIGITS "abcdefABCDEF" : DIGITS)])
        return -EINVAL;

    errno = 0;
    uint64_t parsed = strtoull(digits, NULL, hexadecimal ? 16 : 10);
    if (errno)
        return -ERANGE;
    *number = parsed;
    return 0;
}

static uint64_t time_unit_ns(const char *name, size_t length) {
    for (size_t i = 0; i < ARRAY_SIZE(time_units); i++)
        for (size_t j = 0; j < ARRAY_SIZE(time_units[i].names) && time_units[i].names[j]; j++)
            if (strlen(time_units[i].names[j]) == length &&
                strncasecmp(time_units[i].names[j], name, length) == 0)
                return time_units[i].ns;
    return 0;
}

int parse_duration(const char *text, uint64_t *duration_ns, struct error *error) {
    const char *cursor = text;
    double total_ns = 0;

    do {
        char *end;
        double number = strtod(cursor, &end);
        size_t length = strspn(cursor, DIGITS ".");
        if (length == 0 || end != cursor + length)
            return error_set(error, -EINVAL, "\"%s\" is not a duration such as 500ms, 1s or 5m",
                             text);
        cursor = end + strspn(end, " \t");

        for (length = 0; isalpha((unsigned char)cursor[length]);)
            length++;
        uint64_t unit_ns = time_unit_ns(cursor, length);
        if (unit_ns == 0 && *cursor == ',')
            return error_set(error, -EINVAL, "\"%s\" has a comma; write a fraction as in 1.5s",
                             text);
        if (unit_ns == 0)
            return error_set(error, -EINVAL, "\"%s\" needs one of the units ms, s, m, h or d",
                             text);
        total_ns += number * (double)unit_ns;
        cursor += length + strspn(cursor + length, " \t");
    } while (*cursor);

    if (total_ns >= (double)INT64_MAX)
        return error_set(error, -ERANGE, "\"%s\" is too long a time", text);
    *duration_ns = (uint64_t)llround(total_ns);
    return 0;
}

uint64_t parse_size(const char *text) {
    static const char prefixes[] = "KMGT";
    size_t n_digits = strspn(text, DIGITS);
    const char *unit = text + n_digits + strspn(text + n_digits, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    if (!prefix || n_digits >= 10 || (unit[1] && strcmp(unit + 1, "iB") != 0))
        return 0;
    uint64_t number = strtoull(text, NULL, 10);
    long shift = 10 * (prefix - prefixes + 1);
    return number > UINT64_MAX >> shift ? 0 : number << shift;
}

int parse_switch(const char *text, bool *value, struct error *error) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return 0;
        }
    return error_set(error, -EINVAL, "\"%s\" is neither yes nor no", text);
}

char *format_duration(uint64_t duration_ns) {
    size_t i = 1; /* Go, and so pprof, has no days */
    while (duration_ns % time_units[i].ns != 0)
        i++;
    return xasprintf("%" PRIu64 "%s", duration_ns / time_units[i].ns, time_units[i].names[0]);
}
