/* Answers /recording.json: what a recording is of, and what it holds. */
#include <math.h>

#include "common/text.h"
#include "reader/answer.h"
#include "recorder/stacks/answer.h"

/* The members of `details` follow those of `object`, and replace none of them. */
static void append_with_details(json_t *list, json_t *object, json_t *details) {
    json_object_update_missing(object, details);
    json_array_append_new(list, object);
}

static json_t *list_runs(struct recording *recording) {
    const struct recording_run *runs;
    size_t count = recording_runs(recording, &runs);
    json_t *list = json_array();
    ARRAY_FOREACH (run, runs, count)
        append_with_details(list,
                            json_pack("{s:o, s:o}", "from", json_unix_seconds(run->range.from_ns),
                                      "to", json_unix_seconds(run->range.to_ns)),
                            run->description);
    return list;
}

static json_t *list_marks(struct recording *recording) {
    const struct recording_mark *marks;
    size_t count = recording_marks(recording, TIME_RANGE_ALL, &marks);
    json_t *list = json_array();
    ARRAY_FOREACH (mark, marks, count) {
        AUTO_FREE char *kind = text_valid_utf8(mark->kind);
        append_with_details(
            list, json_pack("{s:o, s:s}", "time", json_unix_seconds(mark->time_ns), "kind", kind),
            mark->details);
    }
    return list;
}

static json_t *list_profiles(struct recording *recording) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(recording, false, TIME_RANGE_ALL, &names);
    json_t *list = json_array();
    ARRAY_FOREACH (name, names.items, names.count)
        json_array_append_new(list, json_string(*name));
    return list;
}

/* NaN unless the tick has that trace, and it is a latency's. */
static double find_over_seconds(const struct snapshot *snapshot, const char *trace) {
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families) {
        if (!text_equal(snapshot_text(snapshot, family->name), TRACE_OVER_FAMILY))
            continue;
        for (size_t i = family->first_series; i < family->first_series + family->n_series; i++) {
            uint32_t section = snapshot->series[i].section;
            if (section != SNAPSHOT_NONE &&
                text_equal(snapshot_text(snapshot, snapshot->sections[section].name), trace))
                return snapshot->tick->values[i].value;
        }
    }
    return NAN;
}

static json_t *list_traces(const struct answer *answer) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(answer->recording, true, TIME_RANGE_ALL, &names);
    CLEANUP(snapshot_freep)
    struct snapshot *last = names.count > 0 ? answer_last_tick(answer) : NULL;
    json_t *list = json_array();
    /* json_real() gives NULL for NaN, and "o*" then leaves the member out. */
    ARRAY_FOREACH (name, names.items, names.count)
        json_array_append_new(list,
                              json_pack("{s:s, s:o*}", "name", *name, "over_seconds",
                                        json_real(last ? find_over_seconds(last, *name) : NAN)));
    return list;
}

int answer_summary(struct answer *answer) {
    struct recording *recording = answer->recording;
    const struct reader_request *request = &answer->request;
    if (!request->is_live)
        damage_search(recording);

    struct time_range range = recording_range(answer->recording);
    AUTO_FREE char *name = request->incident[0] ? xasprintf("%s.pmud", request->incident)
                                                : text_valid_utf8(request->name);
    json_t *summary = json_pack("{s:i, s:s, s:s, s:o?, s:o?, s:I}", "version", 1, "kind",
                                request->is_live ? "rolling" : "file", "name", name, "from",
                                range.to_ns ? json_unix_seconds(range.from_ns) : NULL, "to",
                                range.to_ns ? json_unix_seconds(range.to_ns) : NULL, "bytes",
                                (json_int_t)recording_bytes(recording));
    json_t *incident = json_object_get(recording_description(recording), "incident");
    if (json_is_object(incident))
        json_object_set(summary, "incident", incident);
    json_object_set_new(summary, "runs", list_runs(recording));
    json_object_set_new(summary, "marks", list_marks(recording));
    json_object_set_new(summary, "profiles", list_profiles(recording));
    json_object_set_new(summary, "traces", list_traces(answer));
    json_object_set_new(summary, "missing", damage_as_json(recording));
    answer_set_json(answer, summary);
    return 0;
}
