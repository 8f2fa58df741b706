#include "cli/report/times.h"

#include <string.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "common/rfc3339.h"
#include "common/text.h"
#include "common/units.h"

/* A smaller number is more likely meant as seconds into the file, or since a boot as in perf. */
#define MIN_UNIX_SECONDS 1e8
#define MAX_UNIX_SECONDS 9e9

static bool parse_decimal(const char *text, const char *suffix, double *number) {
    char *end;
    *number = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") && text_equal(end, suffix);
}

/* The headings of profiles end a time with " UTC". */
static int parse_date(const char *text, double *seconds) {
    if (!text_ends_with(text, " UTC"))
        return rfc3339_parse(text, seconds);
    AUTO_FREE char *with_zone = xasprintf("%.*sZ", (int)(strlen(text) - strlen(" UTC")), text);
    return rfc3339_parse(with_zone, seconds);
}

int report_time_parse(struct report_time *time, const char *text, struct error *error) {
    double number;
    if (*text == '+' || *text == '-') {
        time->kind = *text == '+' ? REPORT_TIME_AFTER_START : REPORT_TIME_BEFORE_END;
        return parse_duration(text + 1, &time->ns, error);
    }
    if (parse_decimal(text, "%", &number) && number <= 100) {
        *time = (struct report_time){REPORT_TIME_SHARE, .share = number / 100};
        return 0;
    }
    if ((parse_decimal(text, "", &number) || parse_date(text, &number) == 0) &&
        number >= MIN_UNIX_SECONDS && number <= MAX_UNIX_SECONDS) {
        *time = (struct report_time){REPORT_TIME_UNIX, (uint64_t)(number * NS_PER_SECOND)};
        return 0;
    }
    return error_set(error, -EINVAL,
                     "\"%.40s\" is not a time with its zone such as 2026-03-01T14:05:00Z, Unix "
                     "seconds, +30s after the file's start, -5m before its end, or 50%%",
                     text);
}

static int parse_slice(struct report_times *times, const char *size, const char *number,
                       struct error *error) {
    double percent;
    uint64_t count;
    if (!parse_decimal(size, "%", &percent) || parse_unsigned(number, &count) < 0 || count == 0 ||
        (double)count * percent > 100)
        return error_set(error, -EINVAL, "write a slice as in 10%%/2, and end it within 100%%");
    times->from =
        (struct report_time){REPORT_TIME_SHARE, .share = (double)(count - 1) * percent / 100};
    times->to = (struct report_time){REPORT_TIME_SHARE, .share = (double)count * percent / 100};
    return 0;
}

int report_times_parse(struct report_times *times, const char *text, struct error *error) {
    AUTO_FREE char *from = xstrdup(text);
    char *percent = strstr(from, "%-") ?: strstr(from, "%/");
    char *separator = percent ? percent + 1 : strchr(from, ',');
    if (!separator)
        return error_set(error, -EINVAL, "write FROM,TO, or 10%%-20%%, or 10%%/2");
    bool is_slice = *separator == '/';
    const char *to = separator + 1;
    *separator = '\0';
    if (is_slice)
        return parse_slice(times, from, to, error);
    if (*from && report_time_parse(&times->from, from, error) < 0)
        return -EINVAL;
    return *to ? report_time_parse(&times->to, to, error) : 0;
}

static uint64_t resolve(const struct report_time *time, struct time_range whole, uint64_t open_ns) {
    switch (time->kind) {
    case REPORT_TIME_UNIX:
        return time->ns;
    case REPORT_TIME_AFTER_START:
        return whole.from_ns + MIN(time->ns, INT64_MAX - whole.from_ns);
    case REPORT_TIME_BEFORE_END:
        return whole.to_ns - MIN(time->ns, whole.to_ns);
    case REPORT_TIME_SHARE:
        return whole.from_ns + (uint64_t)(time->share * (double)(whole.to_ns - whole.from_ns));
    default:
        return open_ns;
    }
}

struct time_range report_times_resolve(const struct report_times *times, struct time_range whole) {
    return (struct time_range){resolve(&times->from, whole, TIME_RANGE_ALL.from_ns),
                               resolve(&times->to, whole, TIME_RANGE_ALL.to_ns)};
}

char *report_format_range(struct time_range range) {
    AUTO_FREE char *from = rfc3339_format(range.from_ns), *to = rfc3339_format(range.to_ns);
    return xasprintf("%s to %s", from, to);
}
