/* Fills an overview from the coarsest data that fits its grid. */
#pragma once

#include "recorder/file/recording.h"
#include "recorder/overview/rows.h"

enum {
    OVERVIEW_LEVELS = 3
};

struct overview_level {
    int step_seconds;  /* the blocks' `level` */
    int block_seconds; /* the most that one block covers */
};

/* The finest is first. Each step is a multiple of the one before. */
extern const struct overview_level overview_levels[OVERVIEW_LEVELS];

/* Whether a level has few enough points to be worth its bytes. */
bool overview_level_suits(const struct overview_level *level, uint64_t interval_ns);

/* The blocks of ticks of one run. */
struct run_ticks {
    int64_t run;
    const struct recording_block *blocks;
    size_t n_blocks;
    struct time_range range; /* from the first tick to the last */
};

/* Iterates over the runs of a list of blocks. `run` starts zeroed. */
bool run_ticks_next(const struct recording_blocks *blocks, struct run_ticks *run);
/* Lists the blocks of ticks that overview_gather() needs for the range. */
void overview_list_ticks(struct recording *recording, struct time_range range,
                         struct recording_blocks *blocks);

struct tick_facts {
    uint64_t interval_ns;
    size_t n_series;
};

/* Of a block's first tick. If that cannot be read, the interval is a second. */
struct tick_facts overview_read_facts(struct recording *recording,
                                      const struct recording_block *ticks);

/* Adds the run's ticks that end in the range. Wherever a level is missing or damaged, finer data
 * takes its place. */
void overview_gather(struct overview *overview, struct recording *recording,
                     const struct run_ticks *run, struct time_range range);
