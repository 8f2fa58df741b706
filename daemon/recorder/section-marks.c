#include "recorder/section-marks.h"

#include "common/memory.h"

static json_t *describe_failures(const struct snapshot *snapshot,
                                 const struct snapshot_section *section) {
    const struct snapshot_failure *first = snapshot->failures + section->first_failure;
    const char *name = snapshot_text(snapshot, section->name);
    json_t *failures = json_array();
    ARRAY_FOREACH (failure, first, section->n_failures)
        json_array_append_new(
            failures, json_pack("{ss ss ss}", "event", snapshot_text(snapshot, failure->event),
                                "reason", snapshot_text(snapshot, failure->reason), "message",
                                snapshot_text(snapshot, failure->message)));
    json_t *text = json_sprintf("%s: %s: %s", name, snapshot_text(snapshot, first->event),
                                snapshot_text(snapshot, first->message));
    return json_pack("{so ss so}", "text", text, "section", name, "failures", failures);
}

json_t *section_failures_new(const struct snapshot *snapshot) {
    json_t *failures = json_object();
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections)
        if (section->n_failures > 0)
            json_object_set_new(failures, snapshot_text(snapshot, section->name),
                                describe_failures(snapshot, section));
    return failures;
}

/* The messages are left aside, since one may count cgroups, and so change with each container. */
static bool has_same_causes(const json_t *section, const json_t *other) {
    const json_t *these = json_object_get(section, "failures");
    const json_t *those = json_object_get(other, "failures");
    bool is_same = json_array_size(these) == json_array_size(those);
    for (size_t i = 0; is_same && i < json_array_size(these); i++) {
        const json_t *a = json_array_get(these, i), *b = json_array_get(those, i);
        is_same = json_equal(json_object_get(a, "event"), json_object_get(b, "event")) &&
                  json_equal(json_object_get(a, "reason"), json_object_get(b, "reason"));
    }
    return is_same;
}

json_t *section_marks_new(const json_t *before, const json_t *now,
                          const struct snapshot *snapshot) {
    json_t *marks = json_array();
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections) {
        const char *name = snapshot_text(snapshot, section->name);
        json_t *old = json_object_get(before, name), *failure = json_object_get(now, name);
        if (failure && !has_same_causes(old, failure))
            json_array_append_new(marks, json_pack("[sO]", "failure", failure));
        else if (old && !failure)
            json_array_append_new(marks, json_pack("[s{so ss}]", "recovery", "text",
                                                   json_sprintf("%s: counting again", name),
                                                   "section", name));
    }
    return marks;
}
