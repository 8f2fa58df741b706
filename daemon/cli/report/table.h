/* The tables of pmud report that the profiler has no format for: rows by any of several keys, as
 * with perf report --sort, and the difference of two profiles. */
#pragma once

#include "profiler/formats/symbolized-profile.h"

enum report_key {
    REPORT_BY_COMM,
    REPORT_BY_PID,
    REPORT_BY_TID,
    REPORT_BY_CGROUP,
    REPORT_BY_DSO,
    REPORT_BY_SYMBOL,
    REPORT_BY_WAIT,
    REPORT_KEYS
};

struct report_keys {
    enum report_key items[REPORT_KEYS];
    size_t count;
};

/* Adds those of a list such as "comm,dso". */
int report_keys_parse(struct report_keys *keys, const char *list, struct error *error);
bool report_keys_have(const struct report_keys *keys, enum report_key key);
/* The profiler's grouping for a single key, or PROFILE_BY_DEFAULT if it has none. */
enum profile_grouping report_keys_grouping(const struct report_keys *keys);

struct report_profile {
    const struct symbolized_profile *table;
    double seconds; /* in which it was sampled */
};

struct report_layout {
    const struct report_keys *keys;
    size_t limit; /* or 0 */
    bool shows_samples;
    bool compares_shares; /* each row's own, in place of its weight a second with its callees */
};

/* `base` may be NULL. With one, the rows are sorted by how much they have changed. */
void report_table_encode(const struct report_profile *profile, const struct report_profile *base,
                         const struct report_layout *layout, struct buffer *out);
