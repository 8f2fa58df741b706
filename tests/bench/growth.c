/* What the engine costs on a simulated host, as one line of JSON. CPUS, from the environment, says
 * how many it has. It is a Criterion program only because the simulator is written for one. */
#include <malloc.h>
#include <stdio.h>

#include "expose/expose.h"
#include "expose/gzip.h"
#include "tests/sim/harness.h"

enum {
    N_EVENTS = 390,
    N_ROUNDS = 20,
    MORE_THAN_ANY_CACHE = 256 << 20,
};

static double cpu_ms(void) {
    return (double)kernel_linux.now_ns(&kernel_linux, CLOCK_THREAD_CPUTIME_ID) / 1e6;
}

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static double heap_megabytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd) / 1e6;
}

/* Evicts the CPU caches, as the second between real ticks does. In a hot loop only the smaller
 * host would fit in them, which would skew the ratio. */
static void cool_caches(void) {
    static volatile char ballast[MORE_THAN_ANY_CACHE];
    for (size_t i = 0; i < sizeof(ballast); i += 64)
        ballast[i]++;
}

/* Time in the simulator's read() is subtracted, since it says nothing about a real kernel's. */
static ssize_t (*simulated_read)(const struct kernel *kernel, int fd, void *buffer, size_t size);
static double reading_ms;

static ssize_t timed_read(const struct kernel *kernel, int fd, void *buffer, size_t size) {
    double start_ms = cpu_ms();
    ssize_t result = simulated_read(kernel, fd, buffer, size);
    reading_ms += cpu_ms() - start_ms;
    return result;
}

static double time_tick(void) {
    sim_advance(harness.sim, 1000);
    cool_caches();
    reading_ms = 0;
    double start_ms = cpu_ms();
    engine_tick(harness.engine, (struct store_moment){0});
    return cpu_ms() - start_ms - reading_ms;
}

static double time_scrape(void) {
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP(buffer_deinit) struct buffer compressed = {0};
    cool_caches();
    double start_ms = cpu_ms();
    snapshot_refresh(harness.snapshot);
    expose_text(harness.snapshot, NULL, &text);
    gzip_compress(text.data, text.length, &compressed);
    return cpu_ms() - start_ms;
}

Test(growth, measure, .fini = harness_stop) {
    const char *n_cpus = getenv("CPUS");
    AUTO_FREE char *online = xasprintf("0-%ld", strtol(n_cpus ? n_cpus : "256", NULL, 10) - 1);
    struct sim *sim = sim_new(online);
    sim_add_tracepoints(sim, "calls", "call", N_EVENTS);
    sim->default_per_ms = 7;
    simulated_read = sim->kernel.perf_read;
    sim->kernel.perf_read = timed_read;
    harness_start(sim, "[counter calls]\nevent = calls:*\n");
    harness_run(1);

    double tick_ms = INFINITY, scrape_ms = INFINITY;
    for (int i = 0; i < N_ROUNDS; i++) {
        tick_ms = fmin(tick_ms, time_tick());
        scrape_ms = fmin(scrape_ms, time_scrape());
    }
    double start_ms = cpu_ms();
    cr_assert_eq(harness_reload(NULL), 0);
    double reconcile_ms = cpu_ms() - start_ms;

    size_t n_series = harness_count("pmud_calls_total");
    double megabytes = heap_megabytes() + (double)harness.snapshot->size / 1e6;
    engine_free(TAKE(harness.engine));
    printf("{\"series\": %zu, \"tick\": %f, \"scrape\": %f, \"reconcile\": %f, \"memory\": %f}\n",
           n_series, tick_ms, scrape_ms, reconcile_ms, megabytes - heap_megabytes());
    (void)fflush(stdout);
}
