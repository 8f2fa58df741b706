/* Numbers, durations and switches as people type them. Outputs are written only on success. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "common/error.h"

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_DAY (86400 * NS_PER_SECOND)

static inline uint64_t timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* Decimal, or hexadecimal after "0x". No sign, no space, and a leading 0 is not octal. */
int parse_unsigned(const char *text, uint64_t *number);
/* "250ms", "1.5s", "2 min", "1m30s", "7d". A bare number is refused: it could be any unit. */
int parse_duration(const char *text, uint64_t *duration_ns, struct error *error);
/* Returns 0 unless it is a size such as "64M" or "1 GiB". */
uint64_t parse_size(const char *text);
/* yes, true, on, 1 and their opposites, in any letter case. */
int parse_switch(const char *text, bool *value, struct error *error);
/* The shortest exact spelling with one unit up to hours, such as "90s". */
NEVER_NULL char *format_duration(uint64_t duration_ns);
