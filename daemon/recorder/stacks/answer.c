#include "recorder/stacks/answer.h"

#include "recorder/stacks/blocks.h"
#include "recorder/stacks/profile-answer.h"
#include "recorder/stacks/trace-answer.h"

struct recorded_response recorded_stacks_answer(struct recording *recording,
                                                const struct recorded_request *request,
                                                struct buffer *body) {
    return request->request.trace.is_trace ? recorded_trace_answer(recording, request, NULL, body)
                                           : recorded_profile_answer(recording, request, body);
}

void recorded_stacks_list(struct recording *recording, bool are_traces, struct time_range range,
                          struct strlist *names) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(map_deinit) struct map known = {0};
    recording_list(recording, STACK_BLOCK_KIND, NULL, RECORDING_ANY_LEVEL, range, &blocks);
    ARRAY_FOREACH (name, names->items, names->count)
        map_add(&known, *name, 0);
    ARRAY_FOREACH (block, blocks.items, blocks.count) {
        const char *section = stack_block_section(block, are_traces);
        if (section && map_add(&known, section, 0))
            strlist_add(names, section);
    }
    strlist_sort(names);
}
