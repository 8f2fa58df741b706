#include "common/rfc3339.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "common/units.h"

/* Reads exactly `n_digits`, and then one of `separators` unless that is empty. */
static bool read_field(const char **cursor, int n_digits, int max, const char *separators,
                       int *value) {
    for (*value = 0; n_digits-- > 0; ++*cursor) {
        if (!isdigit((unsigned char)**cursor))
            return false;
        *value = 10 * *value + (**cursor - '0');
    }
    if (*separators && (!**cursor || !strchr(separators, *(*cursor)++)))
        return false;
    return *value <= max;
}

static double read_fraction(const char **cursor) {
    double fraction = 0, unit = 1;
    if (**cursor == '.' && isdigit((unsigned char)(*cursor)[1]))
        while (isdigit((unsigned char)*++*cursor))
            fraction += (**cursor - '0') * (unit /= 10);
    return fraction;
}

static bool read_zone(const char *cursor, int *offset_seconds) {
    int hours = 0, minutes = 0;
    char sign = *cursor++;
    bool is_valid = sign == 'Z' || sign == 'z' ||
                    (sign && strchr("+- ", sign) && read_field(&cursor, 2, 23, ":", &hours) &&
                     read_field(&cursor, 2, 59, "", &minutes));
    *offset_seconds = (sign == '-' ? -60 : 60) * (60 * hours + minutes);
    return is_valid && !*cursor;
}

int rfc3339_parse(const char *text, double *seconds) {
    int year, month, day, hour, minute, second, offset_seconds;
    if (!read_field(&text, 4, 9999, "-", &year) || !read_field(&text, 2, 12, "-", &month) ||
        !read_field(&text, 2, 31, "Tt ", &day) || !read_field(&text, 2, 23, ":", &hour) ||
        !read_field(&text, 2, 59, ":", &minute) || !read_field(&text, 2, 60, "", &second))
        return -EINVAL;
    double fraction = read_fraction(&text);

    /* timegm() moves a day that does not exist into another month. */
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    time_t midnight = timegm(&date);
    if (date.tm_mon != month - 1 || !read_zone(text, &offset_seconds))
        return -EINVAL;
    *seconds = (double)midnight + (3600 * hour + 60 * minute + second - offset_seconds) + fraction;
    return 0;
}

char *rfc3339_format(uint64_t time_ns) {
    time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&seconds, &parts))
        (void)strftime(text, sizeof(text), "%FT%T", &parts);
    return xasprintf("%s.%03" PRIu64 "Z", text, time_ns % NS_PER_SECOND / NS_PER_MS);
}
