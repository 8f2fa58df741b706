#include "config/key-lookup.h"

#include "config/daemon-keys.h"
#include "config/host-keys.h"
#include "config/http-keys.h"
#include "config/recorder-keys.h"

/* NULL after the last one. */
static const struct section_kind *kind_at(size_t index) {
    static const struct section_kind *const own[] = {&daemon_kind, &http_kind, &recorder_kind,
                                                     &host_kind};
    return index < ARRAY_SIZE(own) ? own[index] : section_kinds[index - ARRAY_SIZE(own)];
}

bool section_kind_takes_name(const struct section_kind *kind) {
    return kind != &daemon_kind && kind != &http_kind && kind != &recorder_kind;
}

const struct config_key *key_find(const char *name, const struct section_kind *kind) {
    for (size_t i = 0; kind_at(i); i++) {
        if (kind && kind != kind_at(i))
            continue;
        for (const struct config_key *const *key = kind_at(i)->keys; *key; key++)
            if (strcasecmp((*key)->name, name) == 0)
                return *key;
    }
    return NULL;
}

static const struct config_key *find_nearest(struct suggestion *suggestion,
                                             const struct section_kind *kind) {
    const struct config_key *nearest = NULL;
    for (size_t i = 0; kind_at(i); i++)
        for (const struct config_key *const *key = kind_at(i)->keys; *key; key++)
            if ((!kind || kind == kind_at(i)) && suggestion_offer(suggestion, (*key)->name))
                nearest = *key;
    return nearest;
}

struct suggestion key_suggest(const char *name, const struct section_kind *kind) {
    struct suggestion suggestion = {.word = name};
    find_nearest(&suggestion, kind);
    return suggestion;
}

const struct config_key *key_guess(const char *name, const struct section_kind *kind) {
    const struct config_key *key = key_find(name, kind);
    if (!key)
        key = key_find(name, NULL);
    return key ? key : find_nearest(&(struct suggestion){.word = name}, kind);
}

/* The headings of the kinds that have this key, or of all kinds for NULL. */
static char *format_headings(const char *key, const char *separator) {
    CLEANUP(strlist_deinit) struct strlist headings = {0};
    for (size_t i = 0; kind_at(i); i++)
        if (!key || key_find(key, kind_at(i)))
            strlist_take(&headings, xasprintf("[%s%s]", kind_at(i)->name,
                                              section_kind_takes_name(kind_at(i)) ? " NAME" : ""));
    return strlist_join(&headings, separator);
}

static char *format_keys(const struct section_kind *kind) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    for (const struct config_key *const *key = kind->keys; *key; key++)
        strlist_add(&names, (*key)->name);
    return strlist_join(&names, ", ");
}

int key_lookup(const char *name, const struct section_kind *kind, const struct config_key **key,
               struct error *error) {
    const struct config_key *found = kind ? key_find(name, kind) : NULL;
    if (found) {
        *key = found;
        return 0;
    }

    AUTO_FREE char *headings = key_find(name, NULL) ? format_headings(name, " or ") : NULL;
    struct suggestion suggestion = key_suggest(name, kind);
    if (headings && kind)
        return error_set(error, -EINVAL, "unknown key \"%s\" in [%s]; it belongs under %s", name,
                         kind->name, headings);
    if (headings)
        return error_set(error, -EINVAL, "\"%s\" stands before any section; it belongs under %s",
                         name, headings);
    if (!kind)
        return error_set(error, -EINVAL, "unknown key \"%s\" before any section%s", name,
                         suggestion.hint);
    if (suggestion.hint[0])
        return error_set(error, -EINVAL, "unknown key \"%s\" in [%s]%s", name, kind->name,
                         suggestion.hint);
    AUTO_FREE char *valid = format_keys(kind);
    return error_set(error, -EINVAL, "unknown key \"%s\" in [%s]; its keys are %s", name,
                     kind->name, valid);
}

int section_kind_lookup(const char *name, const struct section_kind **kind, struct error *error) {
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; kind_at(i); i++) {
        const struct section_kind *candidate = kind_at(i);
        if (strcasecmp(candidate->name, name) == 0) {
            *kind = candidate;
            return 0;
        }
        suggestion_offer(&suggestion, candidate->name);
    }
    if (suggestion.hint[0])
        return error_set(error, -EINVAL, "unknown section \"%s\"%s", name, suggestion.hint);
    AUTO_FREE char *valid = format_headings(NULL, ", ");
    return error_set(error, -EINVAL, "unknown section \"%s\"; there are %s", name, valid);
}
