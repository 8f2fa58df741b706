/* A tick allocates nothing, not even inside the C library. */
#include "tests/fixtures/tree.h"
#include "tests/sim/harness.h"

static size_t n_allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-*) */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
void __sanitizer_malloc_hook(const volatile void *memory, size_t size);
void __sanitizer_malloc_hook(const volatile void *memory, size_t size) {
    (void)memory, (void)size;
    n_allocations += gettid() == getpid();
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

void *malloc(size_t size) {
    n_allocations += gettid() == getpid();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    n_allocations += gettid() == getpid();
    return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
    n_allocations += gettid() == getpid();
    return __libc_realloc(memory, size);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-*) */

Test(allocation, a_tick_has_none, .fini = harness_stop) {
    struct sim *sim = sim_new("0-3");
    sim_add_tracepoints(sim, "calls", "call", 20);
    sim->default_per_ms = 1;
    tree_write_metrics(
        sim->root, "[{'MetricName': 'a', 'MetricExpr': 'r1 / r2', 'MetricThreshold': 'a > 1'}]");
    AUTO_FREE char *config =
        xasprintf("[counter calls]\nevent = calls:*, no:such\npeak = yes\n"
                  "[counter busy]\nevent = cpu-busy\n"
                  "[counter work]\nevent = r1, r2, r3, r4, r5, r6\n"
                  "[derived share]\nexpr = work / seconds\n"
                  "[trigger t]\ncondition = share + calls + a < 0 or busy > 9\nby = cpu\n"
                  "[metrics m]\nnames = a\n[daemon]\nevent_tables = %s/tables\n",
                  sim->root);
    harness_start(sim, config);
    size_t before = n_allocations;
    harness_run(1);
    cr_assert_gt(n_allocations, before, "the first tick lays out the snapshot");
    expect_value("pmud_busy_seconds_total{cpu='0'}", 1);
    expect_near("pmud_perf_a{cpu='0'}", 1, 1e-5);

    size_t in_ticks = 0;
    for (int i = 0; i < 100; i++) {
        sim_advance(sim, 1000);
        before = n_allocations;
        int result = engine_tick(harness.engine, (struct store_moment){0});
        in_ticks += n_allocations - before;
        cr_assert_eq(result, 0);
    }
    cr_expect_eq(in_ticks, 0);
}

Test(allocation, nor_has_a_tick_that_reads_known_keys_from_bpf) {
    CLEANUP(engine_freep)
    struct engine *engine = engine_new(&(struct engine_options){&kernel_linux});
    struct config *config;
    cr_assert_eq(config_parse("t.ini",
                              "[latency seek]\nstart = syscalls:sys_enter_lseek\nby = offset\n"
                              "end = syscalls:sys_exit_lseek\nfilter = fd == 1199999999\n",
                              &config, NULL),
                 0);
    engine_begin(engine);
    cr_assert_eq(engine_prepare(engine, config, NULL), 0);
    engine_commit(engine);
    const struct failure *failure =
        status_entry_failure(engine_status(engine)->sections[0].entries);
    if (failure && failure->reason != FAILURE_ERROR)
        cr_skip_test("the real kernel's BPF is not at hand");

    size_t in_tick[10];
    for (size_t i = 0; i < ARRAY_SIZE(in_tick); i++) {
        lseek(1199999999, i == 8, SEEK_SET);
        size_t before = n_allocations;
        engine_tick(engine, (struct store_moment){0});
        in_tick[i] = n_allocations - before;
    }
    for (size_t i = 1; i < ARRAY_SIZE(in_tick); i++)
        cr_expect_eq(in_tick[i] > 0, i == 8, "tick %zu", i);
}

Test(allocation, nor_has_a_tick_with_a_histogram) {
    struct store *store = store_new();
    store_begin(store, 1, 10, 0);
    struct store_family_spec spec = {STORE_HISTOGRAM, "h", "", "", .resolution = 1};
    struct store_series *series = store_declare_series(
        store_declare_family(store_declare_section(store, "h", 0), &spec), &(struct label_set){0});
    store_end(store);
    store_tick(store, &(struct store_moment){0});

    size_t before = n_allocations;
    for (uint64_t now_ns = 1; now_ns < 100; now_ns++) {
        store_add_histogram(series, (uint64_t[STORE_BUCKETS]){[5] = 1}, 16);
        store_measure(series, 1, 1);
        store_tick(store, &(struct store_moment){now_ns});
    }
    size_t in_ticks = n_allocations - before;
    cr_expect_eq(in_ticks, 0);
    store_free(store);
}
