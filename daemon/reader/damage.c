/* Tells what could not be read of a recording. */
#include "common/rfc3339.h"
#include "common/text.h"
#include "reader/answer.h"

enum {
    MAX_BYTES_TO_SEARCH = 32 << 20,
    MAX_DESCRIBED = 3,
};

void damage_search(struct recording *recording) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    if (recording_bytes(recording) <= MAX_BYTES_TO_SEARCH)
        recording_list(recording, NULL, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    ARRAY_FOREACH (block, blocks.items, blocks.count)
        (void)recording_read(recording, block, &bytes);
}

static bool has_times(const struct recording_damage *damage) {
    return damage->range.to_ns != TIME_RANGE_ALL.to_ns;
}

json_t *damage_as_json(const struct recording *recording) {
    const struct recording_damage *list;
    size_t count = recording_damage(recording, &list);
    json_t *missing = json_array();
    ARRAY_FOREACH (damage, list, count) {
        AUTO_FREE char *what = text_valid_utf8(damage->what);
        AUTO_FREE char *cause = text_valid_utf8(damage->cause);
        json_array_append_new(
            missing,
            json_pack("{s:o?, s:o?, s:s, s:s}", "from",
                      has_times(damage) ? json_unix_seconds(damage->range.from_ns) : NULL, "to",
                      has_times(damage) ? json_unix_seconds(damage->range.to_ns) : NULL, "what",
                      what, "cause", cause));
    }
    return missing;
}

void damage_describe(const struct recording *recording, struct buffer *line) {
    const struct recording_damage *list;
    size_t count = recording_damage(recording, &list);
    for (size_t i = 0; i < count && i < MAX_DESCRIBED; i++) {
        buffer_printf(line, "%s%.100s", line->length > 0 ? "; " : "", list[i].what);
        AUTO_FREE char *from = rfc3339_format(list[i].range.from_ns);
        AUTO_FREE char *to = rfc3339_format(list[i].range.to_ns);
        if (has_times(&list[i]))
            buffer_printf(line, " from %s to %s", from, to);
        buffer_printf(line, ": %.150s", list[i].cause);
    }
    if (count > MAX_DESCRIBED)
        buffer_printf(line, "; and %zu more", count - MAX_DESCRIBED);
}
