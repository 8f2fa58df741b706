/* Answers /profile/NAME and /trace/NAME. */
#include <sys/param.h>

#include "reader/answer.h"
#include "recorder/stacks/answer.h"
#include "recorder/stacks/block-kind.h"

static bool is_recorded(const struct answer *answer, struct time_range range) {
    const struct profiling_request *request = &answer->request.stacks;
    CLEANUP(strlist_deinit) struct strlist names = {0};
    if (range.from_ns < range.to_ns)
        recorded_stacks_list(answer->recording, request->trace.is_trace, range, &names);
    return strlist_has(&names, request->name);
}

/* The margin is for the two ways to round the edge of one window to a Unix time. */
static bool has_older_part(const struct answer *answer, struct time_range range) {
    uint64_t end_ns = answer->request.retained_from_ns - PROFILING_WINDOW_NS / 2;
    return is_recorded(answer, (struct time_range){range.from_ns, MIN(range.to_ns, end_ns)});
}

static int refuse_unknown_name(struct answer *answer) {
    const struct profiling_request *request = &answer->request.stacks;
    const char *noun = request->trace.is_trace ? "trace" : "profile";
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(answer->recording, request->trace.is_trace, TIME_RANGE_ALL, &names);
    AUTO_FREE char *list = strlist_join(&names, ", ");
    if (names.count == 0)
        return answer_refuse(answer, READER_NOT_FOUND, "the recording has no %s", noun);
    return answer_refuse(answer, READER_NOT_FOUND, "the recording has the %ss: %s", noun, list);
}

/* The body is one object, to which this adds a last member. */
static void add_missing_member(struct answer *answer) {
    const struct recording_damage *damage;
    const char *end = memrchr(buffer_text(&answer->bytes), '}', answer->bytes.length);
    if (!end || recording_damage(answer->recording, &damage) == 0)
        return;
    answer->bytes.length = (size_t)(end - answer->bytes.data);
    buffer_add_text(&answer->bytes, ",\"missing\":");
    answer_set_json(answer, damage_as_json(answer->recording));
    buffer_add_text(&answer->bytes, "}\n");
}

int answer_stacks(struct answer *answer) {
    const struct reader_request *request = &answer->request;
    struct recorded_request recorded = {request->stacks, answer_wanted_range(answer),
                                        request->times.base};
    uint64_t end_ns = MAX(recorded.range.to_ns, recorded.base.to_ns);
    if (request->retained_from_ns && end_ns > request->retained_from_ns) {
        if (!has_older_part(answer, recorded.range) && !has_older_part(answer, recorded.base))
            return answer_refuse(answer, READER_NOTHING_OLDER, "the recording has nothing older");
        if (answer_await_commit(answer, stacks_block_kind.name, end_ns - PROFILING_WINDOW_NS / 2) <
            0)
            return -1;
    }

    struct recorded_response response =
        recorded_stacks_answer(answer->recording, &recorded, &answer->bytes);
    if (response.response.outcome == PROFILING_NO_PROFILE)
        return refuse_unknown_name(answer);
    if (response.response.outcome == PROFILING_OK && request->stacks.format == PROFILING_JSON)
        add_missing_member(answer);
    answer->reply.stacks = response.response;
    answer->reply.range = response.range;
    answer->reply.covered_ns = response.covered_ns;
    return 0;
}
