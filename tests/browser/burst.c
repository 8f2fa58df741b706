/* A made-up service that answers requests, and at SIGUSR1 rebuilds an index for three seconds. The
 * rebuild seeks thousands of times a second, on the fd that is the argument, and has slow calls. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    BURST_MS = 3000,
    STEPS_BETWEEN_WAITS = 1000,
    WAIT_MS = 20,
    PAUSE_US = 20000,
};

static volatile sig_atomic_t wants_burst;

static void on_signal(int number) {
    (void)number;
    wants_burst = 1;
}

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* Both kinds of work spend their time here, so only a caller tells them apart. */
static void work(int amount) {
    for (volatile int i = 0; i < amount * 1000; i++)
        continue;
}

static void answer_request(int fd) {
    work(1000);
    lseek(fd, 0, SEEK_SET);
}

static void wait_for_disk(void) {
    poll(NULL, 0, WAIT_MS);
}

static void rebuild_index(int fd) {
    long long end_ms = now_ms() + BURST_MS;
    for (int step = 1; now_ms() < end_ms; step++) {
        work(20);
        lseek(fd, 0, SEEK_SET);
        if (step % STEPS_BETWEEN_WAITS == 0)
            wait_for_disk();
    }
}

int main(int argc, char **argv) {
    if (argc != 2 || signal(SIGUSR1, on_signal) == SIG_ERR) {
        (void)fputs("usage: burst FD\n", stderr);
        return 2;
    }
    int fd = (int)strtol(argv[1], NULL, 10);
    for (;;) {
        answer_request(fd);
        usleep(PAUSE_US);
        if (!wants_burst)
            continue;
        rebuild_index(fd);
        wants_burst = 0;
    }
}
