#include "config/headings.h"

#include <ctype.h>

#include "config/host-keys.h"
#include "config/key-lookup.h"
#include "config/recorder-keys.h"

static void check_keys(struct loader *loader) {
    struct config_section *section = &loader->section;
    struct error error;

    /* A kind may give a default event, which would be the wrong one if `event` was mistyped. */
    bool may_lack_event = loader->has_unknown_line || loader->unread_section_keys.count > 0;
    bool is_complete = section->event.text || !may_lack_event;
    for (const struct config_key *const *key = section->kind->keys; *key; key++) {
        bool is_unread = strlist_has(&loader->unread_section_keys, (*key)->name);
        if (!(*key)->required || (loader_find_key(loader, *key) && !is_unread))
            continue;
        if ((*key)->replaced_by && config_section_find_key(section, (*key)->replaced_by))
            continue;
        is_complete = false;
        if (!is_unread && !loader->has_unknown_line)
            loader_report(loader,
                          error_at(&error, section->at, "[%s %s] needs a line \"%s = ...\"",
                                   section->kind->name, section->name, (*key)->name),
                          &error);
    }
    if (section->kind->finish && section->kind->finish(loader, &error) < 0)
        loader_report_conflict(loader, &error);
    if (!is_complete)
        section->validity = CONFIG_INCOMPLETE;
}

static void add_section(struct loader *loader) {
    struct config *config = loader->config;
    struct config_section *section = &loader->section;
    struct error error;

    if (config->n_sections == CONFIG_MAX_SECTIONS) {
        loader_report(loader,
                      error_at(&error, section->at, "there are more sections than the limit of %d",
                               CONFIG_MAX_SECTIONS),
                      &error);
        loader->is_stopped = true;
        config_section_deinit(section);
        return;
    }
    size_t first;
    if (!map_get(&loader->section_indexes, section->name, &first))
        map_add(&loader->section_indexes, section->name, config->n_sections);
    else if (section->preset && !config->sections[first].preset)
        section->is_hidden = true;
    if (strlist_has(&loader->unread_section_keys, "when"))
        strlist_add(&loader->names_without_when, section->name);
    *ARRAY_APPEND(config->sections, config->n_sections) = *section;
    *section = (struct config_section){0};
}

void heading_end_section(struct loader *loader) {
    if (loader->is_stopped) {
        config_section_deinit(&loader->section);
    } else if (loader->section.name) {
        check_keys(loader);
        add_section(loader);
    } else if (loader->kind == &host_kind) {
        hosts_end(loader);
    }
    loader->kind = NULL;
    loader->skips_keys = loader->has_unknown_line = false;
    strlist_deinit(&loader->unread_section_keys);
}

/* The nearest name that can be part of a metric's. */
static char *valid_name(const char *name) {
    char *valid = xasprintf("%s%s", isdigit((unsigned char)name[0]) ? "_" : "", name);
    for (char *cursor = valid; *cursor; cursor++)
        if (!isalnum((unsigned char)*cursor))
            *cursor = '_';
    return valid;
}

static int check_name(const struct loader *loader, const char *name, struct error *error) {
    if (!*name)
        return error_set(error, -EINVAL, "this section needs a name, as in [%s my_name]",
                         loader->kind->name);
    if (strlen(name) > CONFIG_MAX_NAME_BYTES)
        return error_set(error, -EINVAL, "the name has %zu bytes, and the limit is %d",
                         strlen(name), CONFIG_MAX_NAME_BYTES);
    AUTO_FREE char *valid = valid_name(name);
    /* Of all spellings, only "offcpu" makes a profile one of off-CPU time. */
    bool means_off_cpu =
        text_equal(loader->kind->name, "profile") && strcasecmp(valid, "off_cpu") == 0;
    if (!text_equal(name, valid))
        return error_set(error, -EINVAL,
                         "the name \"%s\" may have only A-Z, a-z, _ and, after its first "
                         "character, 0-9; did you mean \"%s\"?",
                         name, means_off_cpu ? "offcpu" : valid);
    return 0;
}

/* A file may use a name again if each earlier section of that name has a `when`. */
static int check_unique(const struct loader *loader, const char *name, struct location at,
                        struct error *error) {
    size_t index;
    if (!map_get(&loader->section_indexes, name, &index))
        return 0;
    const struct config_section *first = &loader->config->sections[index];
    if (loader->preset && !first->preset)
        return 0;
    bool may_have_when = strlist_has(&loader->names_without_when, name);
    ARRAY_FOREACH (other, first, loader->config->n_sections - index)
        if (text_equal(other->name, name) &&
            ((other->n_hosts == 0 && !may_have_when) || other->at.file != at.file))
            return error_set(error, -EINVAL, "the name \"%s\" is already used at %s:%u", name,
                             other->at.file, other->at.line);
    return 0;
}

/* A formula reads "my-name" as two names, so each word counts as one. */
static void note_unread_names(struct loader *loader, const char *text) {
    AUTO_FREE char *copy = xstrndup(text, 2 * (size_t)CONFIG_MAX_NAME_BYTES);
    AUTO_FREE char *valid = valid_name(copy);
    strlist_add(&loader->config->unread_names, valid);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, " \t[]\"'-.:;#/");
        if (*word)
            strlist_add(&loader->config->unread_names, word);
    }
}

void heading_skip(struct loader *loader, const char *text) {
    heading_end_section(loader);
    note_unread_names(loader, text);
    loader->skips_keys = true;
}

/* If only the name is wrong, the section is still opened, so that its keys are checked. */
static int begin_section(struct loader *loader, const struct ini_statement *heading,
                         struct error *error) {
    const struct section_kind *kind = loader->kind;
    if (kind == &recorder_kind)
        recorder_keys_begin(loader, heading->at);
    if (!section_kind_takes_name(kind))
        return *heading->name ? error_set(error, -EINVAL, "[%s] takes no name", kind->name) : 0;

    int result = check_name(loader, heading->name, error);
    if (result < 0)
        note_unread_names(loader, heading->name);
    if (kind == &host_kind)
        return hosts_begin(loader, heading->name, heading->at, result < 0 ? NULL : error) < 0
                   ? -EINVAL
                   : result;
    if (result == 0)
        result = check_unique(loader, heading->name, heading->at, error);
    loader->section = (struct config_section){
        .config = loader->config,
        .kind = kind,
        .name = xstrdup(heading->name),
        .at = heading->at,
        .validity = result < 0 ? CONFIG_HAS_ERROR : CONFIG_VALID,
        .preset = loader->preset,
        .per = kind->default_per,
        .settings = xcalloc(1, kind->settings_size),
    };
    return result;
}

void heading_apply(struct loader *loader, const struct ini_statement *heading) {
    struct error error;
    heading_end_section(loader);
    int result = section_kind_lookup(heading->kind, &loader->kind, &error);
    if (result < 0) {
        heading_skip(loader, heading->name);
        note_unread_names(loader, heading->kind);
    } else {
        result = begin_section(loader, heading, &error);
    }
    loader_report(loader, error_locate(&error, result, heading->at), &error);
}
