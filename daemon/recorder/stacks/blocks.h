/* The blocks that hold batches. Each is named as its route is: "profile/NAME" or "trace/NAME". */
#pragma once

#include "profiler/batch/batch.h"
#include "recorder/file/writer.h"

#define STACK_BLOCK_KIND "stacks"

enum stack_block_level {
    STACK_BLOCK_NEW,
    STACK_BLOCK_MERGED,
};

/* Windows of a batch, by their indexes. */
struct window_span {
    size_t from, until;
};

bool stack_section_name_is_valid(const char *section);
NEVER_NULL char *stack_block_name(bool is_trace, const char *section);
/* The name of the section, or NULL if the block is not of that sort, or has no valid name. */
const char *stack_block_section(const struct recording_block *block, bool is_trace);

/* As recording_list(), but by run and then by the end of their ranges, which is the order of their
 * windows. */
void stack_blocks_list(struct recording *recording, const char *name, int level,
                       struct time_range range, struct recording_blocks *blocks);
/* Returns false, and lists the block as damaged, if it has no batch. */
bool stack_block_decode(struct recording *recording, const struct recording_block *block,
                        const struct buffer *bytes, struct batch *batch);
bool stack_block_read(struct recording *recording, const struct recording_block *block,
                      struct batch *batch);
/* Takes the run, the name and the level from `like`. */
void stack_block_write(struct recording_writer *writer, const struct recording_block *like,
                       const struct batch *batch);

/* What a request for a range means for this batch, as it does for the profiler. A profile's range
 * is rounded to windows, so that adjacent ranges neither overlap nor leave a gap. A trace's is
 * exact, unless an end is within a millisecond of a boundary. The result excludes its end. */
struct time_range batch_round_range(const struct batch *batch, struct time_range range);
/* The windows that such a range touches. */
struct window_span batch_windows_in(const struct batch *batch, struct time_range rounded);
