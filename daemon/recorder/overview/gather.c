#include "recorder/overview/gather.h"

#include <sys/param.h>

#include "common/sorted.h"
#include "common/units.h"
#include "recorder/overview/add-ticks.h"
#include "recorder/overview/level-block.h"
#include "recorder/ticks/reader.h"

#define MIN_TICKS_PER_POINT 30
/* How far before a range its first tick is taken to start, at most. */
#define MAX_LEAD_IN_NS (3600 * NS_PER_SECOND)

const struct overview_level overview_levels[OVERVIEW_LEVELS] = {{5, 300}, {60, 900}, {900, 14400}};

bool overview_level_suits(const struct overview_level *level, uint64_t interval_ns) {
    return (uint64_t)level->step_seconds * NS_PER_SECOND / MIN_TICKS_PER_POINT >= interval_ns;
}

bool run_ticks_next(const struct recording_blocks *blocks, struct run_ticks *run) {
    size_t first = run->blocks ? (size_t)(run->blocks - blocks->items) + run->n_blocks : 0;
    if (first == blocks->count)
        return false;
    const struct recording_block *block = &blocks->items[first];
    *run = (struct run_ticks){block->run, block, 0, block->range};
    for (; block < blocks->items + blocks->count && block->run == run->run; block++) {
        run->range.to_ns = MAX(run->range.to_ns, block->range.to_ns);
        run->n_blocks++;
    }
    return true;
}

void overview_list_ticks(struct recording *recording, struct time_range range,
                         struct recording_blocks *blocks) {
    range.from_ns -= MIN(range.from_ns, MAX_LEAD_IN_NS);
    recording_list(recording, "ticks", NULL, RECORDING_ANY_LEVEL, range, blocks);
}

struct tick_facts overview_read_facts(struct recording *recording,
                                      const struct recording_block *ticks) {
    CLEANUP(tick_reader_freep)
    struct tick_reader *reader =
        tick_reader_new(recording, (struct time_range){ticks->range.from_ns, ticks->range.from_ns});
    struct recorded_tick tick;
    tick_reader_select_run(reader, ticks->run);
    if (!tick_reader_next(reader, &tick))
        return (struct tick_facts){NS_PER_SECOND, 0};
    return (struct tick_facts){MAX(tick.snapshot->tick->interval_ns, 1), tick.snapshot->n_series};
}

static void gather_ticks(struct overview *overview, struct recording *recording,
                         const struct run_ticks *run, struct time_range range) {
    size_t first =
        SORTED_COUNT_WHILE(block, run->blocks, run->n_blocks, block->range.to_ns < range.from_ns);
    if (first == run->n_blocks || run->blocks[first].range.from_ns > range.to_ns)
        return;
    uint64_t lead_in_ns = run->blocks[first].range.from_ns;
    if (lead_in_ns >= range.from_ns && first > 0)
        lead_in_ns = run->blocks[first - 1].range.to_ns;
    overview_add_ticks(overview, recording, run->run, range, lead_in_ns);
}

static bool level_fits(const struct overview_level *level, uint64_t step_ns) {
    return step_ns == STEP_WHOLE_RANGE ||
           (step_ns != STEP_EACH_TICK &&
            step_ns % ((uint64_t)level->step_seconds * NS_PER_SECOND) == 0);
}

/* Uses the first `n_levels`. A block is used only whole, since it describes the sections and lists
 * the parts of all of its time. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each level */
static void gather_levels(struct overview *overview, struct recording *recording,
                          const struct run_ticks *run, struct time_range range, size_t n_levels) {
    if (range.from_ns > range.to_ns)
        return;
    if (n_levels == 0) {
        gather_ticks(overview, recording, run, range);
        return;
    }
    const struct overview_level *level = &overview_levels[n_levels - 1];
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    if (level_fits(level, overview->grid.step_ns))
        recording_list(recording, LEVEL_BLOCK_KIND, NULL, level->step_seconds, range, &blocks);
    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        struct time_range own = block->range;
        if (block->run != run->run || own.from_ns < range.from_ns || own.to_ns > range.to_ns)
            continue;
        if (own.from_ns > range.from_ns)
            gather_levels(overview, recording, run,
                          (struct time_range){range.from_ns, own.from_ns - 1}, n_levels - 1);
        range.from_ns = level_block_add(overview, recording, block) ? own.to_ns + 1 : own.from_ns;
    }
    gather_levels(overview, recording, run, range, n_levels - 1);
}

void overview_gather(struct overview *overview, struct recording *recording,
                     const struct run_ticks *run, struct time_range range) {
    /* A level may still have times whose ticks have been dropped. */
    range = (struct time_range){MAX(range.from_ns, run->range.from_ns),
                                MIN(range.to_ns, run->range.to_ns)};
    gather_levels(overview, recording, run, range, OVERVIEW_LEVELS);
}
