#include "server/query-values.h"

#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/rfc3339.h"
#include "common/strlist.h"
#include "common/text.h"
#include "common/units.h"

#define MAX_TIME_NS 1e19

int query_choose(const char *what, const char *word, const char *const *choices, uint32_t *index,
                 struct error *error) {
    CLEANUP(strlist_deinit) struct strlist all = {0};
    for (uint32_t i = 0; choices[i]; i++) {
        if (!*choices[i])
            continue;
        if (text_equal(word, choices[i])) {
            *index = i;
            return 0;
        }
        strlist_add(&all, choices[i]);
    }
    AUTO_FREE char *list = strlist_join(&all, ", ");
    return error_set(error, -EINVAL, "unknown %s \"%.40s\"; there %s%s", what, word,
                     all.count > 0 ? "are " : "is none", list);
}

bool query_parse_seconds(const char *text, double *time_ns) {
    char *end;
    *time_ns = strtod(text, &end) * NS_PER_SECOND;
    return !*end && !text[strspn(text, "0123456789.")];
}

int query_read_duration(const char *name, const char *text, double *length_ns,
                        struct error *error) {
    uint64_t duration_ns;
    if (!query_parse_seconds(text, length_ns))
        *length_ns = parse_duration(text, &duration_ns, NULL) == 0 ? (double)duration_ns : 0;
    if (*length_ns <= 0 || *length_ns > MAX_TIME_NS)
        return error_set(error, -EINVAL,
                         "%s: \"%.40s\" is not a positive number of seconds, or a duration such "
                         "as 5m",
                         name, text);
    return 0;
}

int query_read_time(const char *name, const char *text, double *time_ns, struct error *error) {
    double seconds;
    if (!query_parse_seconds(text, time_ns))
        *time_ns = rfc3339_parse(text, &seconds) == 0 ? seconds * NS_PER_SECOND : 0;
    if (*time_ns <= 0 || *time_ns > MAX_TIME_NS)
        return error_set(error, -EINVAL,
                         "%s: \"%.40s\" is not a positive number of Unix seconds, or a time with "
                         "its zone such as 2026-03-01T14:05:00Z",
                         name, text);
    return 0;
}

int query_read_number(const char *name, const char *text, uint32_t *number, struct error *error) {
    uint64_t value = 0;
    if (text && (parse_unsigned(text, &value) < 0 || value > UINT32_MAX))
        return error_set(error, -EINVAL, "%s: \"%.40s\" is not a whole number", name, text);
    *number = (uint32_t)value;
    return 0;
}

int query_read_text(const char *name, const char *text, char *copy, size_t size,
                    struct error *error) {
    if (text && (size_t)snprintf(copy, size, "%s", text) >= size)
        return error_set(error, -EINVAL, "%s: the limit is %zu bytes", name, size - 1);
    return 0;
}

uint64_t query_whole_ns(double time_ns) {
    return time_ns >= (double)INT64_MAX ? INT64_MAX : time_ns < 1 ? 1 : (uint64_t)time_ns;
}
