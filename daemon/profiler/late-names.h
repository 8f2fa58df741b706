/* Names retained JIT frames when their perf map is written afterwards, as Java does at its exit or
 * for jcmd. Only a map that is written from its start counts. A line that a runtime appends later
 * describes code that is newer than the samples. A zeroed struct is empty. */
#pragma once

#include "profiler/stack-store.h"

struct late_names {
    struct idmap by_map;        /* the perf maps that have lacked a name */
    uint64_t n_renamings;       /* how often frames were due */
    uint64_t renamed_from[256]; /* the first window of each of the latest of those, as a ring */
};

void late_names_deinit(struct late_names *names);
/* Notes the frames of a stack that their perf map has no name for. */
void late_names_note(struct late_names *names, const struct symbolizer *symbolizer,
                     const struct record_stack *record, const struct symbolized_frame *frames,
                     size_t n_frames);
/* Call it when a file has been sent again. Returns whether `search` now says which frames to name.
 * `window` is the current one. */
bool late_names_are_due(struct late_names *names, const struct symbolizer *symbolizer,
                        uint64_t file, uint64_t window, struct jit_frame_search *search);
void late_names_forget(struct late_names *names, uint64_t file);
/* The first window whose frames may have been named since `n_renamings` had that value, or
 * UINT64_MAX. */
uint64_t late_names_first_renamed(const struct late_names *names, uint64_t n_renamings);
