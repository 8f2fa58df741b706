/* The times that pmud report reads and prints. */
#pragma once

#include "common/error.h"
#include "common/time-range.h"

struct report_time {
    enum {
        REPORT_TIME_OPEN,
        REPORT_TIME_UNIX,
        REPORT_TIME_AFTER_START,
        REPORT_TIME_BEFORE_END,
        REPORT_TIME_SHARE,
    } kind;
    uint64_t ns;
    double share; /* of the file's range, from 0 to 1 */
};

struct report_times {
    struct report_time from, to;
};

int report_time_parse(struct report_time *time, const char *text, struct error *error);
/* As the --time of perf report: "FROM,TO", where either may be empty, "10%-20%" or "10%/2". */
int report_times_parse(struct report_times *times, const char *text, struct error *error);
/* `whole` is the file's range. The result may end before it begins. */
struct time_range report_times_resolve(const struct report_times *times, struct time_range whole);

/* "2026-03-01T14:05:00.250Z to 2026-03-01T14:06:00.250Z" */
NEVER_NULL char *report_format_range(struct time_range range);
