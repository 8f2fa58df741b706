#include "recorder/overview/levels.h"

#include <sys/param.h>

#include "common/sorted.h"
#include "common/units.h"
#include "recorder/overview/gather.h"
#include "recorder/overview/level-block.h"

enum {
    /* With many series a block covers less time, which bounds the memory and the pause. */
    WANTED_CELLS = 1 << 17,
    WANTED_TICK_VALUES = 1 << 23,
    MAX_CELLS = 1 << 20,
};

/* Where a level does not suit the ticks, it is tried again this much later. */
#define SKIPPED_NS (3600 * NS_PER_SECOND)

struct level_writer {
    size_t n_series;
    uint64_t interval_ns, last_tick_ns;
    uint64_t next_check_ns;
    /* By run, an array with the time up to which each level has been dealt with. Some times have no
     * block, and would otherwise be read again and again. */
    struct idmap done_until;
};

static void *new_state(void) {
    return xcalloc(1, sizeof(struct level_writer));
}

static void free_state(void *state) {
    struct level_writer *levels = state;
    idmap_deinit(&levels->done_until, free);
    free(levels);
}

static void add_tick(void *state, const struct snapshot *snapshot, bool is_new_layout,
                     bool follows_gap) {
    (void)is_new_layout;
    (void)follows_gap;
    struct level_writer *levels = state;
    levels->n_series = snapshot->n_series;
    levels->interval_ns = MAX(snapshot->tick->interval_ns, 1);
    levels->last_tick_ns = snapshot->tick->realtime_ns;
}

/* Each span divides the longer ones, so that a block is made of whole blocks of the finer level. */
static uint64_t block_span_ns(const struct level_writer *levels,
                              const struct overview_level *level) {
    static const int spans[] = {14400, 3600, 900, 300, 60};
    bool reads_ticks =
        level == overview_levels || !overview_level_suits(level - 1, levels->interval_ns);
    ARRAY_FOREACH (span, spans, ARRAY_SIZE(spans)) {
        uint64_t span_ns = (uint64_t)*span * NS_PER_SECOND;
        if (*span <= level->block_seconds && *span >= level->step_seconds &&
            levels->n_series * (size_t)(*span / level->step_seconds) <= WANTED_CELLS &&
            (!reads_ticks ||
             levels->n_series * (span_ns / levels->interval_ns) <= WANTED_TICK_VALUES))
            return span_ns;
    }
    return (uint64_t)level->step_seconds * NS_PER_SECOND;
}

static uint64_t round_up(uint64_t time_ns, uint64_t span_ns) {
    return (time_ns + span_ns - 1) / span_ns * span_ns;
}

static void write_block(struct recording_writer *writer, const struct run_ticks *run,
                        const struct overview_level *level, struct time_range range) {
    CLEANUP(overview_deinit) struct overview overview = {.max_cells = MAX_CELLS};
    overview_set_grid(&overview,
                      overview_grid_of(range, (uint64_t)level->step_seconds * NS_PER_SECOND));
    overview_gather(&overview, recording_writer_reader(writer), run, range);
    if (overview.lacks_cells || overview.lacks_rows)
        return;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    level_block_encode(&overview, &bytes);
    const struct recording_block block = {.run = run->run,
                                          .kind = LEVEL_BLOCK_KIND,
                                          .name = "",
                                          .level = level->step_seconds,
                                          .range = range};
    if (bytes.length <= RECORDING_MAX_BLOCK_BYTES)
        recording_writer_add(writer, &block, &bytes);
}

/* Deals with the level's next block of the run, if all of its ticks are there. */
static bool write_next(const struct level_writer *levels, struct recording_writer *writer,
                       const struct run_ticks *run, const struct overview_level *level,
                       uint64_t *done_ns, bool has_ended) {
    while (*done_ns < run->range.to_ns) {
        size_t next =
            SORTED_COUNT_WHILE(block, run->blocks, run->n_blocks, block->range.to_ns <= *done_ns);
        if (next == run->n_blocks)
            break;
        uint64_t from_ns = MAX(*done_ns + 1, run->range.from_ns);
        uint64_t end_ns =
            round_up(MAX(from_ns, run->blocks[next].range.from_ns), block_span_ns(levels, level));
        if (end_ns > run->range.to_ns && !has_ended)
            break;
        struct time_range range = {MAX(from_ns, end_ns - block_span_ns(levels, level) + 1),
                                   MIN(end_ns, run->range.to_ns)};
        *done_ns = range.to_ns;
        /* Less than a point, at the start or the end of a run, is as fast from finer data. */
        if (range.to_ns - range.from_ns + 1 < (uint64_t)level->step_seconds * NS_PER_SECOND)
            continue;
        /* The ticks may be from before a reload or a restart that made the interval shorter. */
        struct recording *recording = recording_writer_reader(writer);
        if (overview_level_suits(level,
                                 overview_read_facts(recording, &run->blocks[next]).interval_ns))
            write_block(writer, run, level, range);
        else
            *done_ns = MIN(*done_ns + SKIPPED_NS, run->range.to_ns);
        return true;
    }
    return false;
}

static uint64_t *done_until(struct level_writer *levels, int64_t run) {
    uint64_t *times = idmap_get(&levels->done_until, (uint64_t)run);
    if (!times) {
        times = xcalloc(OVERVIEW_LEVELS, sizeof(*times));
        idmap_put(&levels->done_until, (uint64_t)run, times);
    }
    return times;
}

/* Notes how far the levels reach, and removes the blocks that have lost their first ticks. */
static void survey_blocks(struct level_writer *levels, struct recording_writer *writer,
                          const struct recording_blocks *ticks) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    recording_list(recording_writer_reader(writer), LEVEL_BLOCK_KIND, NULL, RECORDING_ANY_LEVEL,
                   TIME_RANGE_ALL, &blocks);
    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        size_t first = SORTED_COUNT_WHILE(tick, ticks->items, ticks->count, tick->run < block->run);
        if (first == ticks->count || ticks->items[first].run != block->run ||
            ticks->items[first].range.from_ns > block->range.from_ns)
            recording_writer_remove(writer, block->id);
        uint64_t *done_ns = done_until(levels, block->run);
        for (size_t i = 0; i < OVERVIEW_LEVELS; i++)
            if (block->level == overview_levels[i].step_seconds)
                done_ns[i] = MAX(done_ns[i], block->range.to_ns);
    }
}

/* Writes at most one block, finer levels first. That includes what earlier runs left undone. */
static bool write_one_block(struct level_writer *levels, struct recording_writer *writer) {
    struct recording *recording = recording_writer_reader(writer);
    CLEANUP(recording_blocks_deinit) struct recording_blocks ticks = {0};
    overview_list_ticks(recording, TIME_RANGE_ALL, &ticks);
    survey_blocks(levels, writer, &ticks);
    for (struct run_ticks run = {0}; run_ticks_next(&ticks, &run);) {
        bool has_ended = run.run != ticks.items[ticks.count - 1].run;
        for (size_t i = 0; i < OVERVIEW_LEVELS; i++)
            if (overview_level_suits(&overview_levels[i], levels->interval_ns) &&
                write_next(levels, writer, &run, &overview_levels[i],
                           &done_until(levels, run.run)[i], has_ended))
                return true;
    }
    return false;
}

static void write_levels(void *state, const struct recorder_inputs *inputs,
                         struct recording_writer *writer) {
    struct level_writer *levels = state;
    if (levels->interval_ns == 0 || levels->last_tick_ns < levels->next_check_ns ||
        inputs->is_last || write_one_block(levels, writer))
        return;
    const struct overview_level *finest = overview_levels;
    while (finest < &overview_levels[OVERVIEW_LEVELS - 1] &&
           !overview_level_suits(finest, levels->interval_ns))
        finest++;
    levels->next_check_ns = round_up(levels->last_tick_ns + 1, block_span_ns(levels, finest));
}

/* The ticks at an export's edges take the place of a block that reaches beyond it. */
static bool trim(struct recording *recording, struct recording_block *block, struct buffer *bytes,
                 struct time_range range) {
    (void)recording;
    (void)bytes;
    return range.from_ns <= block->range.from_ns && block->range.to_ns <= range.to_ns;
}

const struct block_kind overview_block_kind = {
    .name = LEVEL_BLOCK_KIND,
    .new_state = new_state,
    .free_state = free_state,
    .add_tick = add_tick,
    .write = write_levels,
    .trim = trim,
};
