/* With LD_PRELOAD, adds to CLOCK_REALTIME the seconds that a test writes, as an int64_t, to the
 * file that SHIFTED_CLOCK names. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift_seconds;

__attribute__((constructor)) static void map_shift(void) {
    const char *path = getenv("SHIFTED_CLOCK");
    int fd = path ? open(path, O_RDONLY) : -1;
    shift_seconds = mmap(NULL, sizeof(*shift_seconds), PROT_READ, MAP_SHARED, fd, 0);
    if (shift_seconds == MAP_FAILED)
        abort();
    close(fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_REALTIME && shift_seconds)
        time->tv_sec += *shift_seconds;
    return result;
}
