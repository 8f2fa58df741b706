/* [trigger] sections: what a condition's operands mean, and when it fires. */
#include <stdio.h>

#include "store/trigger.h"
#include "tests/fixtures/tree.h"
#include "tests/sim/bpf-simulator.h"
#include "tests/sim/harness.h"

TestSuite(triggers, .fini = harness_stop);

#define OPERANDS "[counter a]\nevent = r1\n[counter b]\nevent = r2\n"
#define TRIGGER(condition) "[trigger t]\ncondition = " condition "\n"
#define AT_ONCE "cooldown = 0s\n"
#define COVERAGE "pmud_section_coverage_ratio{section='t'}"
#define expect_firings(count) expect_value("pmud_trigger_fired_total{trigger='t'}", count)

enum {
    EVENT = 7001,
    ATOM_PMU = 8,
};

static void set_rates(int cpu, uint64_t a, uint64_t b) {
    sim_set_rate(harness.sim, PERF_TYPE_RAW, 1, cpu, a);
    sim_set_rate(harness.sim, PERF_TYPE_RAW, 2, cpu, b);
}

/* `a` happens this often in each millisecond on each CPU. */
static void run_at(uint64_t a, unsigned n_ticks) {
    set_rates(SIM_ANY_CPU, a, 1);
    harness_run(n_ticks);
}

static void start_on(struct sim *sim, const char *config) {
    sim->default_per_ms = 0;
    sim_bpf_add_tracepoint(sim, "job", "start", EVENT);
    harness_start(sim, config);
    harness_tick();
    harness_log();
}

static void start(const char *config) {
    start_on(sim_new("0-1"), config);
}

static void hit(unsigned count, uint64_t value) {
    while (count-- > 0)
        sim_bpf_hit(harness.sim, EVENT, count % 2, NULL, value);
}

Test(triggers, a_counter_is_its_increase_on_all_cpus_in_the_last_tick) {
    start(OPERANDS TRIGGER("a / seconds >= 6000"));
    run_at(2, 100);
    expect_firings(0);
    run_at(3, 1);
    expect_firings(1);
    expect_text(harness_log(), "trigger t fired: a / seconds >= 6000, with the value 6000");
    expect_value(COVERAGE, 1);
}

Test(triggers, a_gauge_is_its_present_value_even_after_an_early_tick) {
    struct sim *sim = sim_new_tree("icelake");
    AUTO_FREE char *path = xasprintf("%s/bus/event_source/devices/power/events/energy-pkg.snapshot",
                                     sim->kernel.sysfs);
    FILE *file = fopen(path, "we");
    cr_assert(file && fputs("1\n", file) >= 0 && fclose(file) == 0, "%s", path);
    start_on(sim,
             "[counter a]\nevent = power/energy-pkg/\nper = host\n" TRIGGER("a > 0") "for = 3s\n");
    harness_run(4);
    expect_firings(0);

    /* It rises once, and stays there. */
    sim->default_per_ms = 1000;
    harness_run(1);
    sim->default_per_ms = 0;
    harness_run(1);
    sim_advance(sim, 10);
    harness_tick();
    sim_advance(sim, 990);
    harness_tick();
    expect_firings(1);
    AUTO_FREE char *value = xasprintf("with the value %.6g", harness_value("pmud_a_joules"));
    expect_text(harness_log(), value);
}

Test(triggers, for_counts_whole_ticks_in_a_row) {
    start(OPERANDS TRIGGER("a > 0") "for = 2500ms\n");
    run_at(1, 2);
    run_at(0, 1);
    run_at(1, 2);
    expect_firings(0);
    run_at(1, 1);
    expect_firings(1);
}

Test(triggers, a_burst_of_3s_at_twice_the_threshold_fires_wherever_it_starts) {
    start(OPERANDS TRIGGER("a / seconds >= 2000") "for = 3s\n" AT_ONCE);
    for (unsigned n = 0; n < 10; n++) {
        sim_advance(harness.sim, 100 * n);
        set_rates(SIM_ANY_CPU, 2, 0);
        sim_advance(harness.sim, 1000 - 100 * n);
        harness_tick();
        harness_run(2);
        sim_advance(harness.sim, 100 * n);
        set_rates(SIM_ANY_CPU, 0, 0);
        sim_advance(harness.sim, 1000 - 100 * n);
        harness_tick();
        harness_run(1);
        expect_firings(n + 1);
    }
}

Test(triggers, ticks_that_are_not_on_time_count_as_whole_ones) {
    start(OPERANDS TRIGGER("a > 0") "for = 3s\n");
    sim_advance(harness.sim, 1040);
    harness_tick();
    run_at(1, 2);
    sim_advance(harness.sim, 961);
    harness_tick();
    expect_firings(1);
}

Test(triggers, a_condition_that_stays_true_fires_once) {
    start(OPERANDS TRIGGER("a > 0") "cooldown = 5s\n");
    run_at(1, 30);
    expect_firings(1);
    run_at(0, 1);
    run_at(1, 1);
    expect_firings(2);
}

Test(triggers, what_begins_in_the_cooldown_fires_at_its_end_if_it_lasts) {
    start(OPERANDS TRIGGER("a > 0") "cooldown = 10s\n");
    for (int i = 0; i < 3; i++) {
        run_at(1, 1);
        run_at(0, 1);
    }
    run_at(1, 4);
    expect_firings(1);
    run_at(1, 1);
    expect_firings(2);
}

Test(triggers, an_early_tick_is_part_of_the_next) {
    start(OPERANDS TRIGGER("a / seconds > 5000") "[trigger any]\ncondition = a == 200\n");
    set_rates(SIM_ANY_CPU, 10, 0);
    sim_advance(harness.sim, 10);
    harness_tick();
    set_rates(SIM_ANY_CPU, 0, 0);
    sim_advance(harness.sim, 990);
    harness_tick();
    expect_firings(0);
    expect_value("pmud_trigger_fired_total{trigger='any'}", 1);
}

Test(triggers, a_reload_keeps_its_state_unless_its_condition_changes) {
    start(OPERANDS TRIGGER("a > 0") "for = 3s\n");
    run_at(1, 2);
    cr_assert_eq(harness_reload(TRIGGER("a > 0") "for = 3s\nafter = 1s\n" OPERANDS), 0);
    run_at(1, 1);
    expect_firings(1);
    run_at(0, 1);
    cr_assert_eq(harness_reload(OPERANDS TRIGGER("a > 0")), 0);
    run_at(1, 5);
    expect_firings(1);
    cr_assert_eq(harness_reload(OPERANDS TRIGGER("a > 1")), 0);
    run_at(1, 2);
    expect_firings(2);
    cr_assert_eq(harness_reload(OPERANDS "[derived t]\nexpr = a\n"), 0);
    run_at(1, 2);
    cr_expect_eq(harness_count("pmud_trigger_fired_total"), 0);
}

Test(triggers, a_new_one_does_not_judge_a_part_of_a_tick) {
    start("[counter b]\nevent = r2\n");
    set_rates(SIM_ANY_CPU, 1, 1);
    sim_advance(harness.sim, 900);
    cr_assert_eq(harness_reload(OPERANDS TRIGGER("a < b or b / seconds > 2000")), 0);
    sim_advance(harness.sim, 100);
    harness_tick();
    harness_run(3);
    expect_firings(0);
}

Test(triggers, what_is_not_measured_neither_fires_nor_ends_a_firing) {
    start(OPERANDS TRIGGER("a < 1") AT_ONCE);
    run_at(1, 2);
    harness.sim->n_taken = 4;
    run_at(1, 5);
    expect_firings(0);
    expect_value("pmud_section_up{section='t'}", 0);
    cr_expect_lt(harness_value(COVERAGE), 0.5);
    expect_text(harness_failure("t"), "it needs r1 of \"a\"");

    harness.sim->n_taken = 0;
    run_at(0, 3);
    expect_firings(1);
    expect_value("pmud_section_up{section='t'}", 1);
    harness.sim->n_taken = 4;
    run_at(0, 5);
    harness.sim->n_taken = 0;
    run_at(0, 5);
    expect_firings(1);
}

Test(triggers, counts_that_come_late_are_not_taken_for_a_burst) {
    start("[daemon]\ninterval = 100ms\n" OPERANDS TRIGGER(
        "a / seconds > 2500 or a / seconds < 1500") "[trigger both]\n"
                                                    "condition = a == 400\n");
    run_at(1, 2);
    harness.sim->n_taken = 4;
    run_at(1, 1);
    harness.sim->n_taken = 0;
    run_at(1, 2);
    expect_firings(0);
    expect_value("pmud_trigger_fired_total{trigger='both'}", 1);
}

Test(triggers, a_hybrid_cpus_metric_needs_by_pmu) {
    struct sim *sim = sim_new_tree("hybrid");
    tree_write_metrics(
        sim->root,
        "[{'MetricName': 'm', 'MetricExpr': 'cpu_core@event\\\\=1@', 'Unit': 'cpu_core'},"
        " {'MetricName': 'm', 'MetricExpr': 'cpu_atom@event\\\\=2@', 'Unit': 'cpu_atom'}]");
    AUTO_FREE char *config =
        xasprintf("[daemon]\nevent_tables = %s/tables\n[metrics all]\nnames = m\n" TRIGGER(
                      "m > 0") "by = pmu\n[trigger sum]\ncondition = m > 0\n",
                  sim->root);
    start_on(sim, config);
    sim_set_rate(sim, ATOM_PMU, 2, SIM_ANY_CPU, 1);
    harness_run(2);
    expect_text(harness_log(), "fired for pmu=\"cpu_atom\"");
    expect_text(harness_failure("sum"), "Add `by = pmu`");
}

Test(triggers, one_side_of_or_suffices_when_the_other_cannot_be_counted) {
    start(OPERANDS "[counter gone]\nevent = no:such\n" TRIGGER("gone < 1 or 0 < a"));
    run_at(0, 2);
    expect_firings(0);
    expect_value(COVERAGE, 0);
    expect_text(harness_failure("t"), "it needs no:such of \"gone\"");
    run_at(4, 1);
    expect_text(harness_log(), "with the value 8000");
}

Test(triggers, a_zero_divisor_is_false_and_no_fault) {
    start(OPERANDS TRIGGER("b / a != 7"));
    run_at(0, 3);
    expect_firings(0);
    expect_value(COVERAGE, 1);
}

Test(triggers, a_derived_value_is_worked_out_from_the_sums_of_the_last_tick) {
    start(OPERANDS "[derived ratio]\nexpr = a / b\n" TRIGGER("ratio < 0.5"));
    run_at(1, 50);
    set_rates(0, 30, 10);
    set_rates(1, 10, 90);
    harness_run(1);
    expect_text(harness_log(), "with the value 0.4");
}

Test(triggers, so_is_one_of_perfs_metrics) {
    struct sim *sim = sim_new("0-1");
    tree_write_metrics(sim->root, "[{'MetricName': 'Miss_Share', 'MetricExpr': 'r1 / r2'}]");
    AUTO_FREE char *config =
        xasprintf("[daemon]\nevent_tables = %s/tables\n[metrics m]\nnames = Miss_Share\n" TRIGGER(
                      "miss_share > 2") "[trigger typo]\ncondition = miss_shar > 2\n",
                  sim->root);
    start_on(sim, config);
    run_at(1, 50);
    run_at(3, 1);
    expect_text(harness_log(), "with the value 3");
    expect_text(harness_failure("typo"), "did you mean \"Miss_Share\"?");
}

Test(triggers, by_needs_one_value_of_the_label_to_hold_for_the_whole_time) {
    start(OPERANDS "[counter all]\nevent = r1\nper = host\n" TRIGGER(
        "a / all > 0.7") "by = cpu\nfor = 2s\n" AT_ONCE);
    for (int i = 0; i < 5; i++) {
        set_rates(i % 2, 3, 0);
        set_rates(1 - i % 2, 1, 0);
        harness_run(1);
    }
    expect_firings(0);
    harness_run(1);
    expect_text(harness_log(), "fired for cpu=\"0\": a / all > 0.7, with the value 0.75");
}

Test(triggers, by_follows_cgroups_that_come_and_go) {
    struct sim *sim = sim_new("0-1");
    sim_set_cgroup(sim, "/a", false);
    start_on(sim,
             "[counter a]\nevent = r1\ncgroups = /*\n" TRIGGER("a > 0") "by = cgroup\n" AT_ONCE);
    run_at(1, 2);
    expect_firings(0);
    for (int i = 1; i <= 2; i++) {
        sim_set_cgroup(sim, "/b", true);
        run_at(1, 4);
        expect_firings(i);
        expect_text(harness_log(), "fired for cgroup=\"/b\"");
        sim_remove_cgroup(sim, "/b");
        run_at(1, 4);
    }
    expect_value(COVERAGE, 1);
}

Test(triggers, a_firing_tells_when_the_condition_began_and_ceased_to_hold) {
    start(OPERANDS TRIGGER("a > 0") "for = 2s\nbefore = 1m\n");
    struct trigger_firing firings[8];
    size_t n_firings = 0;
    uint64_t start_ns = harness.sim->now_ns;
    for (int second = 0; second < 8; second++) {
        set_rates(0, second >= 2 && second < 6, 0);
        harness_run(1);
        const struct trigger_firing *firing = store_take_firing(engine_store(harness.engine));
        if (firing)
            firings[n_firings++] = *firing;
    }
    cr_assert_eq(n_firings, 2);
    cr_expect_eq(firings[0].since_ns, start_ns + 2 * NS_PER_SECOND);
    cr_expect_eq(firings[0].time_ns, start_ns + 4 * NS_PER_SECOND);
    cr_expect_eq(firings[0].until_ns, 0);
    cr_expect_eq(firings[0].before_ns, 60 * NS_PER_SECOND);
    cr_expect_eq(firings[1].time_ns, firings[0].time_ns);
    cr_expect_eq(firings[1].until_ns, start_ns + 6 * NS_PER_SECOND);
}

#define TIMES "[histogram h]\nevent = job:start\nvalue = value\nunit = ns\n"
#define MS UINT64_C(1000000)

Test(triggers, a_quantile_is_never_taken_to_be_higher_than_it_is) {
    start(TIMES TRIGGER("quantile(h, 0.99) > 50ms"));
    harness_run(1);
    hit(100, 50 * MS);
    harness_run(1);
    hit(99, MS);
    hit(1, 900 * MS);
    harness_run(1);
    expect_firings(0);
    expect_value(COVERAGE, 1);
    hit(98, MS);
    hit(2, 100 * MS);
    harness_run(1);
    expect_text(harness_log(), "with the value 0.0625");
}

Test(triggers, an_exact_bucket_makes_its_threshold_exact) {
    start(TIMES "exact_buckets = 10ms, 50ms\n" TRIGGER("quantile(h, 0.5) > 50ms"));
    hit(3, 50 * MS);
    harness_run(2);
    expect_firings(0);
    hit(3, 50 * MS + 1);
    harness_run(1);
    expect_firings(1);
}

Test(triggers, a_histogram_has_a_count_and_a_sum) {
    start("[histogram h]\nevent = job:start\nvalue = value\n" TRIGGER(
        "sum(h) / count(h) == 3K and quantile(h, 1) >= 4097"));
    hit(1, 1024);
    hit(1, 5120);
    harness_run(1);
    expect_text(harness_log(), "with the value 3072");
}

Test(triggers, a_key_without_hits_counts_as_0) {
    start("[counter calls]\nevent = job:start\nby = value\n"
          "[counter odd]\nevent = job:start\nby = value\nfilter = value == 1\n" TRIGGER(
              "calls - odd > 2") "by = value\n");
    hit(9, 1);
    hit(2, 2);
    harness_run(1);
    expect_firings(0);
    hit(3, 4);
    harness_run(1);
    expect_text(harness_log(), "fired for value=\"4\"");
}

Test(triggers, errors_say_what_to_write) {
    static const char *const cases[][2] = {
        {"a / seconds", ":9: condition: it compares nothing; add a threshold"},
        {"a = 1", "\"=\" is no comparison; write =="},
        {"a => 1", "write >= for =>"},
        {"1 < a < 9", "join two as in a > 1 and a < 9"},
        {"a and b > 1", "each side of `and` and `or` needs a comparison"},
        {"(a > 1) + 1 > 0", "a comparison is used as a number"},
        {"a > 1 andb > 1", "an operator is missing before \"andb > 1\""},
        {"a >", "a number or a name is missing at the end"},
        {"(a > 1", "\")\" is missing"},
        {"2 > 1", "it names no section"},
        {"a / second > 1", "did you mean \"seconds\"?"},
        {"forks > 1", "add \"scheduler\" to `presets`"},
        {"t > 1", "rename the trigger"},
        {"rate(a) > 1", "a rate is written NAME / seconds"},
        {"a{cpu=\"0\"} > 1", "use `by`"},
        {"a > 10k", "\"10k\" is no number such as 0.05, time such as 50ms, or size such as 64K"},
        {"a > 5%", "\"5%\" is no number"},
        {"h > 1", "write quantile(h, 0.99), count(h) or sum(h)"},
        {"quantile(h, 99) > 1", "such as 0.99 for the 99th percentile"},
        {"quantile(h) > 1", "as in quantile(NAME, 0.99)"},
        {"quantile(0.99, h) > 1", "the name of a latency or a histogram is missing"},
        {"quantile(a, 0.5) > 1", "\"a\" is no latency or histogram"},
        {"a > 1\nby = cgroup", ":10: by: the condition has no label \"cgroup\"; it has cpu"},
        {"a > 1\nfor = 3", "needs one of the units"},
    };
    start(OPERANDS);
    ARRAY_FOREACH (item, cases, ARRAY_SIZE(cases)) {
        AUTO_FREE char *config = xasprintf(
            OPERANDS "[histogram h]\nevent = job:start\nvalue = value\n" TRIGGER("%s"), (*item)[0]);
        cr_expect_eq(harness_reload(config), -EINVAL, "%s", (*item)[0]);
        expect_text(harness.error.message, (*item)[1]);
    }
}

Test(triggers, and_binds_tighter_than_or) {
    start(OPERANDS TRIGGER("b > 1 || a > 1 && a < 0") "[trigger other]\n"
                                                      "condition = (b > 1 OR a > 1) AND a < 0\n");
    run_at(1, 1);
    expect_firings(1);
    expect_value("pmud_trigger_fired_total{trigger='other'}", 0);
}
