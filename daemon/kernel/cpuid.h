/* Which model a CPU is, spelt as perf's event tables spell it. */
#pragma once

#include "kernel/kernel.h"

/* On x86, vendor, decimal family, and hexadecimal model and stepping: "GenuineIntel-6-6A-6".
 * On Arm, that CPU's MIDR: "0x00000000411fd401". Elsewhere "". The caller frees it. */
char *cpuid_read(const struct kernel *kernel, unsigned cpu);
/* The value of that key of /proc/cpuinfo for the first CPU, or NULL. The caller frees it. */
char *cpuinfo_read(const struct kernel *kernel, const char *key);
