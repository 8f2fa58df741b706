/* One pass over the range usually gives every row. If there are too many for that, it only ranks
 * the parts, and a second pass fills the rows that were chosen. */
#include "recorder/overview/overview.h"

#include <sys/param.h>

#include "common/units.h"
#include "recorder/overview/gather.h"
#include "recorder/overview/parts.h"
#include "recorder/overview/range-json.h"

/* It bounds the memory, at 32 bytes each, and the document. */
#define MAX_CELLS (1 << 20)
/* A range with more values than this is served from a level, even if that gives fewer points. */
#define MAX_TICK_VALUES 20e6

struct range_plan {
    struct recording *recording;
    struct recording_blocks ticks;
    struct time_range range; /* as far as it has ticks */
    struct tick_facts facts; /* near the end */
    double n_ticks;          /* an estimate */
};

static void range_plan_deinit(struct range_plan *plan) {
    recording_blocks_deinit(&plan->ticks);
}

/* Returns false if the range has no ticks. */
static bool survey_range(struct range_plan *plan, struct time_range asked) {
    const struct recording_block *last = NULL;
    double recorded_ns = 0;
    plan->range = (struct time_range){UINT64_MAX, 0};
    overview_list_ticks(plan->recording, asked, &plan->ticks);
    ARRAY_FOREACH (block, plan->ticks.items, plan->ticks.count) {
        if (!time_ranges_overlap(block->range, asked))
            continue;
        uint64_t from_ns = MAX(block->range.from_ns, asked.from_ns);
        uint64_t to_ns = MIN(block->range.to_ns, asked.to_ns);
        plan->range.from_ns = MIN(plan->range.from_ns, from_ns);
        plan->range.to_ns = MAX(plan->range.to_ns, to_ns);
        last = block;
        recorded_ns += (double)(to_ns - from_ns);
    }
    if (!last)
        return false;
    plan->facts = overview_read_facts(plan->recording, last);
    plan->n_ticks = recorded_ns / (double)plan->facts.interval_ns;
    return true;
}

static uint64_t least_step_ns(const struct range_plan *plan) {
    ARRAY_FOREACH (level, overview_levels, OVERVIEW_LEVELS)
        if (plan->n_ticks * (double)plan->facts.n_series > MAX_TICK_VALUES &&
            overview_level_suits(level, plan->facts.interval_ns))
            return (uint64_t)level->step_seconds * NS_PER_SECOND;
    return 0;
}

/* Steps are round, and from a level's step on they are multiples of it. */
static struct overview_grid choose_grid(const struct range_plan *plan, size_t n_points) {
    static const uint64_t steps_ms[] = {10,    20,     50,     100,    200,   500,
                                        1000,  2000,   5000,   10000,  15000, 30000,
                                        60000, 120000, 180000, 300000, 600000};
    if (n_points == 1)
        return overview_grid_of(plan->range, STEP_WHOLE_RANGE);
    ARRAY_FOREACH (step_ms, steps_ms, ARRAY_SIZE(steps_ms)) {
        struct overview_grid grid = overview_grid_of(plan->range, *step_ms * NS_PER_MS);
        if (grid.n_points <= n_points && grid.step_ns >= least_step_ns(plan))
            return grid;
    }
    uint64_t unit_ns = (uint64_t)overview_levels[OVERVIEW_LEVELS - 1].step_seconds * NS_PER_SECOND;
    uint64_t n_units = (plan->range.to_ns - plan->range.from_ns) / (n_points - 1) / unit_ns + 1;
    return overview_grid_of(plan->range, n_units * unit_ns);
}

static void fill_grid(struct overview *overview, const struct range_plan *plan,
                      struct overview_grid grid) {
    overview_set_grid(overview, grid);
    for (struct run_ticks run = {0}; run_ticks_next(&plan->ticks, &run);)
        overview_gather(overview, plan->recording, &run, plan->range);
}

static void fill(struct overview *overview, const struct range_plan *plan, size_t n_points) {
    if (plan->n_ticks <= (double)n_points && least_step_ns(plan) == 0) {
        fill_grid(overview, plan, (struct overview_grid){STEP_EACH_TICK, 0, n_points});
        if (overview->n_ticks <= n_points)
            return;
    }
    fill_grid(overview, plan, choose_grid(plan, n_points));
}

static size_t count_rows(const struct overview *overview) {
    size_t count = 0;
    ARRAY_FOREACH (chart, overview->charts, overview->n_charts)
        count += (*chart)->n_rows;
    return count;
}

void overview_answer(struct recording *recording, const struct overview_query *query,
                     struct buffer *out) {
    size_t n_points = MIN(query->n_points ?: OVERVIEW_DEFAULT_POINTS, OVERVIEW_MAX_POINTS);
    CLEANUP(range_plan_deinit) struct range_plan plan = {.recording = recording};
    CLEANUP(overview_deinit)
    struct overview overview = {
        .max_cells = MAX_CELLS, .sections = query->sections, .cpus_of = query->cpus_of};

    if (survey_range(&plan, query->range))
        fill(&overview, &plan, n_points);
    overview_choose_parts(&overview, query->n_parts ?: OVERVIEW_DEFAULT_PARTS);
    if (overview.lacks_cells) {
        overview.is_closed = true;
        size_t n_rows = count_rows(&overview);
        fill(&overview, &plan, MAX(MIN(n_points, MAX_CELLS / (n_rows + 1)), 1));
    }

    overview_print(&overview, recording, query->range, query->recording_kind, out);
}
