/* Limits for a process that parses a file which it does not trust. */
#pragma once

#include <stdint.h>

#define READER_LIMIT_BYTES (UINT64_C(1) << 30)

/* From now on, the process gets SIGPROF after this much CPU time, its allocations fail beyond
 * READER_LIMIT_BYTES, and it dumps no core. A sanitizer's build has no limit on memory. */
void reader_limits_apply(unsigned cpu_seconds);
