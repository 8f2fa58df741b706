#include "process/reader-limits.h"

#include <stddef.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/time.h>

/* glibc calls prlimit64(), which the unit's system call filter allows, unlike setrlimit(). */
static void lower_limit(int resource, rlim_t wanted) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, wanted);
    setrlimit(resource, &limit);
}

void reader_limits_apply(unsigned cpu_seconds) {
    lower_limit(RLIMIT_CORE, 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    lower_limit(RLIMIT_DATA, READER_LIMIT_BYTES);
#endif
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = cpu_seconds}, NULL);
}
