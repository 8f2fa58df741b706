#include "recorder/incidents/late-stacks.h"

#include <sys/param.h>

#include "ipc/profiler-message.h"
#include "recorder/stacks/block-kind.h"
#include "recorder/ticks/writer.h"

/* A profiler usually takes a second or two. */
#define LONGEST_WAIT_NS (300 * NS_PER_SECOND)
/* For one that has given no stacks lately, as when its only profile has failed. */
#define SHORT_WAIT_NS (20 * NS_PER_SECOND)
/* The wait ends when the recording is dropping ticks this close to the incident's start. */
#define RETENTION_MARGIN_NS (60 * NS_PER_SECOND)

/* What the blocks of a kind that overlap the range cover. Zeroed if there are none. */
static struct time_range extent_of(struct recording *recording, const struct block_kind *kind,
                                   struct time_range range) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    recording_list(recording, kind->name, NULL, RECORDING_ANY_LEVEL, range, &blocks);
    struct time_range extent = blocks.count > 0 ? blocks.items[0].range : (struct time_range){0};
    ARRAY_FOREACH (block, blocks.items, blocks.count)
        extent = (struct time_range){MIN(extent.from_ns, block->range.from_ns),
                                     MAX(extent.to_ns, block->range.to_ns)};
    return extent;
}

bool late_stacks_are_awaited(struct stacks_wait *wait, struct recording *recording,
                             struct time_range range, uint64_t waited_ns) {
    struct time_range lately = {range.from_ns - MIN(range.from_ns, LONGEST_WAIT_NS),
                                range.to_ns + waited_ns};
    uint64_t end_ns = extent_of(recording, &stacks_block_kind, lately).to_ns;
    if (end_ns >= range.to_ns || waited_ns >= (end_ns ? LONGEST_WAIT_NS : SHORT_WAIT_NS))
        return false;

    uint64_t oldest_ns = extent_of(recording, &ticks_block_kind, TIME_RANGE_ALL).from_ns;
    wait->oldest_ns = wait->oldest_ns ?: oldest_ns;
    return waited_ns < SHORT_WAIT_NS || oldest_ns == wait->oldest_ns ||
           oldest_ns + RETENTION_MARGIN_NS < range.from_ns;
}

uint64_t late_stacks_end_ns(struct recording *recording, struct time_range range,
                            bool has_profiler) {
    uint64_t ticks_ns = MIN(extent_of(recording, &ticks_block_kind, range).to_ns, range.to_ns);
    uint64_t stacks_ns = extent_of(recording, &stacks_block_kind, range).to_ns;
    if (stacks_ns == 0 && !has_profiler)
        return 0;
    /* A profile's range is rounded to windows anyway. */
    stacks_ns = MAX(stacks_ns, range.from_ns);
    return stacks_ns + PROFILING_WINDOW_NS < ticks_ns ? stacks_ns : 0;
}
