#include "config/loader.h"

#include "config/key.h"

void loader_init(struct loader *loader) {
    *loader = (struct loader){.config = xcalloc(1, sizeof(struct config))};
    loader->config->diagnostics.files = &loader->config->files;
    loader->presets = config_presets(&loader->n_presets);
}

void loader_deinit(struct loader *loader) {
    config_free(loader->config);
    map_deinit(&loader->section_indexes);
    buffer_deinit(&loader->text);
    free(loader->visited);
    free(loader->wanted_presets);
    include_list_deinit(&loader->includes);
    strlist_deinit(&loader->unread_keys);
    strlist_deinit(&loader->names_without_when);
    strlist_deinit(&loader->unread_section_keys);
    free(loader->file_keys.items);
    config_section_deinit(&loader->section);
}

bool loader_report(struct loader *loader, int result, const struct error *error) {
    if (result >= 0)
        return false;
    struct diagnostics *diagnostics = &loader->config->diagnostics;
    bool is_full = diagnostics->counts[SEVERITY_ERROR] == DIAGNOSTICS_LIMIT;
    diagnostics_add_error(diagnostics, error);
    loader->is_stopped = loader->is_stopped || (is_full && diagnostics->is_cut);
    return true;
}

void loader_report_conflict(struct loader *loader, const struct error *error) {
    if (!loader->has_unknown_line && loader->unread_section_keys.count == 0)
        loader_report(loader, -EINVAL, error);
    loader->section.validity = CONFIG_INCOMPLETE;
}

static void add_once(struct strlist *list, const char *name) {
    if (!strlist_has(list, name))
        strlist_add(list, name);
}

void loader_lose_key(struct loader *loader, const struct config_key *key) {
    add_once(&loader->unread_keys, key->name);
    if (!key->is_independent)
        add_once(&loader->unread_section_keys, key->name);
}

void loader_lose_file(struct loader *loader) {
    add_once(&loader->unread_keys, "include");
}

bool loader_is_unread(const struct loader *loader, const char *key) {
    return loader->is_stopped || strlist_has(&loader->unread_keys, key) ||
           strlist_has(&loader->unread_keys, "include");
}

const struct location *loader_find_key(const struct loader *loader, const struct config_key *key) {
    const struct given_keys *given =
        loader->section.name ? &loader->section.keys : &loader->file_keys;
    ARRAY_FOREACH (item, given->items, given->count)
        if (item->key == key)
            return &item->at;
    return NULL;
}

int loader_add_include(struct loader *loader, const char *pattern, struct location at,
                       struct error *error) {
    if (loader->includes.count == CONFIG_MAX_FILES)
        return error_set(error, -E2BIG, "there are more files than the limit of %d",
                         CONFIG_MAX_FILES);
    *ARRAY_APPEND(loader->includes.items, loader->includes.count) =
        (struct include){xstrdup(pattern), at};
    return 0;
}

void include_list_deinit(struct include_list *list) {
    ARRAY_FOREACH (include, list->items, list->count)
        free(include->pattern);
    free(list->items);
    *list = (struct include_list){0};
}
