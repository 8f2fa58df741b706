#include "recorder/overview/description.h"

#include "common/text.h"
#include "expose/history-json.h"
#include "expose/number.h"

enum {
    MAX_DESCRIPTION_BYTES = 4 << 20,
    MAX_FAILURES = 256, /* of a section, beyond those of its last tick */
};

static const char *const list_names[DESCRIPTION_LISTS] = {"profiles", "traces", "definitions",
                                                          "sections"};

void overview_description_deinit(struct overview_description *description) {
    for (size_t i = 0; i < DESCRIPTION_LISTS; i++)
        json_decref(description->lists[i]);
    buffer_deinit(&description->last_text);
}

void overview_print_json(const json_t *json, size_t flags, struct buffer *out) {
    AUTO_FREE char *text = json_dumps(json, flags | JSON_COMPACT);
    if (!text)
        abort();
    buffer_add_text(out, text);
}

static bool has_failure(const json_t *failures, const json_t *failure) {
    for (size_t i = 0; i < json_array_size(failures); i++) {
        const json_t *other = json_array_get(failures, i);
        if (json_equal(json_object_get(other, "event"), json_object_get(failure, "event")) &&
            json_equal(json_object_get(other, "reason"), json_object_get(failure, "reason")))
            return true;
    }
    return false;
}

static void inherit_problems(json_t *section, const json_t *earlier) {
    json_t *failures = json_object_get(section, "failures");
    const json_t *old = json_object_get(earlier, "failures");
    for (size_t i = 0;
         i < json_array_size(old) && i < MAX_FAILURES && json_array_size(failures) < MAX_FAILURES;
         i++)
        if (!has_failure(failures, json_array_get(old, i)))
            (void)json_array_append(failures, json_array_get(old, i));
    if (json_is_false(json_object_get(earlier, "up")))
        (void)json_object_set_new(section, "up", json_false());

    json_t *coverage = json_object_get(earlier, "coverage");
    const json_t *later = json_object_get(section, "coverage");
    if (coverage && (!later || json_number_value(coverage) < json_number_value(later)))
        (void)json_object_set(section, "coverage", coverage);
}

static size_t size_of(const json_t *entry) {
    return entry ? json_dumpb(entry, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) : 0;
}

static void add_entry(struct overview_description *description, json_t *list, json_t *entry) {
    const char *name =
        json_string_value(json_is_object(entry) ? json_object_get(entry, "name") : entry);
    const json_t *earlier = name ? json_object_get(list, name) : NULL;
    if (!name || json_equal(entry, earlier))
        return;
    inherit_problems(entry, earlier);
    size_t n_bytes = description->n_bytes + size_of(entry) - size_of(earlier);
    if (n_bytes <= MAX_DESCRIPTION_BYTES && json_object_set(list, name, entry) == 0)
        description->n_bytes = n_bytes;
}

void overview_description_add_json(struct overview_description *description, const char *text,
                                   size_t length) {
    struct buffer *last = &description->last_text;
    if (length == 0 || length > MAX_DESCRIPTION_BYTES ||
        (length == last->length && memcmp(text, last->data, length) == 0))
        return;
    last->length = 0;
    buffer_add(last, text, length);

    json_auto_t *object = json_loadb(text, length, 0, NULL);
    description->interval_seconds = json_number_value(json_object_get(object, "interval_seconds"));
    description->reload_failed = json_is_true(json_object_get(object, "reload_failed"));
    for (size_t i = 0; i < DESCRIPTION_LISTS; i++) {
        const json_t *entries = json_object_get(object, list_names[i]);
        if (!description->lists[i])
            description->lists[i] = json_object();
        for (size_t j = 0; j < json_array_size(entries); j++)
            add_entry(description, description->lists[i], json_array_get(entries, j));
    }
}

static void print_state(double interval_seconds, bool reload_failed, struct buffer *out) {
    buffer_add_text(out, "\"interval_seconds\":");
    number_print(out, interval_seconds);
    buffer_printf(out, ",\"reload_failed\":%s", reload_failed ? "true" : "false");
}

void overview_description_add_snapshot(struct overview_description *description,
                                       const struct snapshot *snapshot) {
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_add_char(&text, '{');
    print_state((double)snapshot->tick->interval_ns / 1e9, expose_history_reload_failed(snapshot),
                &text);
    expose_history_sections(snapshot, &text);
    buffer_add_char(&text, '}');
    overview_description_add_json(description, text.data, text.length);
}

void overview_description_print(const struct overview_description *description,
                                struct buffer *out) {
    print_state(description->interval_seconds, description->reload_failed, out);
    for (size_t i = 0; i < DESCRIPTION_LISTS; i++) {
        json_auto_t *entries = json_array();
        for (void *at = json_object_iter(description->lists[i]); at;
             at = json_object_iter_next(description->lists[i], at))
            (void)json_array_append(entries, json_object_iter_value(at));
        buffer_printf(out, ",\"%s\":", list_names[i]);
        overview_print_json(entries, 0, out);
    }
}
