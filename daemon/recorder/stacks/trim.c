#include "recorder/stacks/trim.h"

#include <sys/param.h>

#include "profiler/batch/codec.h"
#include "profiler/batch/copy.h"
#include "recorder/stacks/blocks.h"

/* An off-CPU interval that ends after the range keeps its part inside the range. Returns false if
 * nothing of the entry is left. */
static bool trim_entry(const struct batch *from, const struct batch *to, struct time_range range,
                       struct batch_entry *entry) {
    bool has_time = entry->is_span || batch_is_trace(from);
    uint64_t time_ns =
        has_time ? batch_entry_ns(from, entry) : batch_window_ns(from, entry->window);
    if (entry->is_span) {
        uint64_t start_ns = MAX(time_ns - MIN(entry->weight, time_ns), range.from_ns);
        time_ns = MIN(time_ns, range.to_ns);
        if (time_ns <= start_ns)
            return false;
        entry->weight = time_ns - start_ns;
    } else if (time_ns < range.from_ns || time_ns >= range.to_ns) {
        return false;
    }
    entry->window =
        (uint32_t)MIN((time_ns - to->header.start_ns) / PROFILING_WINDOW_NS, to->n_windows - 1);
    if (has_time)
        entry->time_ns = (uint32_t)(time_ns - batch_window_ns(to, entry->window));
    return true;
}

/* A batch that lies after the range has only such intervals to give. They go into one window at the
 * end of the range, which does not count as sampled, since another batch has that window. */
static void begin_trimmed(const struct batch *from, struct time_range range, struct batch *to) {
    struct window_span span = batch_windows_in(from, range);
    struct batch_header header = from->header;
    header.start_ns = batch_window_ns(from, span.from);
    header.first_window += span.from;
    if (span.from == span.until) {
        header.start_ns = range.to_ns - PROFILING_WINDOW_NS;
        header.first_window = 0;
    }
    batch_init(to, &header);
    for (size_t i = span.from; i < span.until; i++)
        *ARRAY_APPEND(to->windows, to->n_windows) = from->windows[i];
    if (to->n_windows == 0)
        *ARRAY_APPEND(to->windows, to->n_windows) = (struct batch_window){0};
}

bool stack_block_trim(struct recording *recording, struct recording_block *block,
                      struct buffer *bytes, struct time_range range) {
    CLEANUP(batch_deinit) struct batch from = {0}, to = {0};
    if (!stack_block_decode(recording, block, bytes, &from))
        return false;
    struct time_range rounded = batch_round_range(&from, range);
    if (rounded.from_ns >= rounded.to_ns || rounded.to_ns < PROFILING_WINDOW_NS)
        return false;

    begin_trimmed(&from, rounded, &to);
    CLEANUP(batch_copy_deinit) struct batch_copy copy = batch_copy_begin(&to, &from);
    ARRAY_FOREACH (entry, from.entries, from.n_entries)
        if (trim_entry(&from, &to, rounded, entry))
            batch_copy_entry(&copy, *entry);
    if (to.n_entries == 0 && to.n_windows == 1 && !to.windows[0].is_sampled)
        return false;

    struct time_range left = batch_range(&to);
    left.from_ns = MAX(left.from_ns, MAX(block->range.from_ns, range.from_ns));
    block->range = (struct time_range){
        left.from_ns, MAX(left.from_ns, MIN(left.to_ns, MIN(block->range.to_ns, range.to_ns)))};
    bytes->length = 0;
    batch_encode(&to, bytes);
    return true;
}
