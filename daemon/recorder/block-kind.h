/* What the recorder does with one kind of block. Every few seconds it hands each kind the new
 * ticks, has it write its blocks, and commits. */
#pragma once

#include "ipc/snapshot-reader.h"
#include "recorder/file/writer.h"

struct recorder_inputs {
    int profiler_fd;             /* the profiler's socket for requests, or -1 */
    uint64_t realtime_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC, in this run */
    bool is_last;                /* the run ends, so nothing may be held back */
};

struct block_kind {
    const char *name; /* as in struct recording_block */

    /* The state of writing. It is made anew for each run, and after a commit has failed. */
    void *(*new_state)(void);
    void (*free_state)(void *state);
    /* Optional. `is_new_layout` is set for the first tick of each snapshot, and `follows_gap` if
     * ticks before this one were lost. */
    void (*add_tick)(void *state, const struct snapshot *snapshot, bool is_new_layout,
                     bool follows_gap);
    /* Optional. Whether it must write before it can take another tick. */
    bool (*is_full)(const void *state);
    /* Adds what is new. It may also replace small blocks with a large one, which compresses
     * better, including those that an earlier run left. */
    void (*write)(void *state, const struct recorder_inputs *inputs,
                  struct recording_writer *writer);

    /* For an export: rewrites `bytes` and `block->range` so that they hold nothing outside of the
     * range. Returns false if nothing is left. Without it, the block is copied whole. */
    bool (*trim)(struct recording *recording, struct recording_block *block, struct buffer *bytes,
                 struct time_range range);
};
