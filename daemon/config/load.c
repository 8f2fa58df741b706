#include "config/load.h"

#include <sys/stat.h>

#include "config/apply-statements.h"
#include "config/daemon-keys.h"
#include "config/embedded.h"
#include "config/headings.h"
#include "config/http-keys.h"
#include "config/include.h"
#include "config/ini-lines.h"
#include "config/key-lookup.h"
#include "config/located-value.h"
#include "config/recorder-keys.h"

static void read_presets(struct loader *loader) {
    /* The list grows as presets name others. */
    for (size_t i = 0; i < loader->n_wanted_presets; i++) {
        const struct config_preset *preset = &loader->presets[loader->wanted_presets[i]];
        char *file = xasprintf("<preset %s>", preset->name);
        strlist_take(&loader->config->preset_files, file);

        loader->preset = preset->name;
        statements_read(loader, file, preset->text, strlen(preset->text));
    }
}

static int require_section(struct loader *loader, struct error *error) {
    if (loader->config->n_sections > 0 || diagnostics_has_error(&loader->config->diagnostics))
        return 0;
    const struct strlist *files = &loader->config->files;
    struct location start = {files->count > 0 ? files->items[0] : NULL, 1};
    return error_at(error, start,
                    "there is nothing to count; add a [counter NAME] section with an "
                    "\"event = ...\" line, or \"presets = cpu, scheduler\" under [daemon]");
}

static uint64_t fingerprint_of(const struct config_section *section) {
    uint64_t hash = hash_text(0, section->kind->name);
    for (const struct config_key *const *key = section->kind->keys; *key; key++)
        hash = hash_text(hash + (*key)->fingerprint(section), (*key)->name);
    return hash;
}

struct config *loader_finish(struct loader *loader) {
    struct error error;
    read_presets(loader);
    loader_report(loader, daemon_keys_finish(loader, &error), &error);
    loader_report(loader, http_keys_finish(loader, &error), &error);
    loader_report(loader, recorder_keys_finish(loader, &error), &error);
    loader_report(loader, require_section(loader, &error), &error);

    loader->config->has_unread_sections = loader_is_unread(loader, "presets");
    ARRAY_FOREACH (section, loader->config->sections, loader->config->n_sections)
        section->fingerprint = fingerprint_of(section);
    return TAKE(loader->config);
}

int config_accept(struct config *read, struct config **config, struct error *error) {
    int result = diagnostics_first_error(&read->diagnostics, error);
    if (result < 0)
        config_free(read);
    else
        *config = read;
    return result;
}

/* A default file that is there but cannot be read, such as a dead link, must not go unnoticed. */
static bool default_file_is_absent(void) {
    struct stat status;
    return lstat(CONFIG_DEFAULT_PATH, &status) < 0 && errno == ENOENT;
}

struct config *config_read(const char *path) {
    CLEANUP(loader_deinit) struct loader loader;
    loader_init(&loader);

    if (!path && default_file_is_absent())
        include_main_text(&loader, "<built-in>", CONFIG_DEFAULT_PATH, embedded_default);
    else
        include_main_file(&loader, path ? path : CONFIG_DEFAULT_PATH);
    return loader_finish(&loader);
}

int config_load(const char *path, struct config **config, struct error *error) {
    return config_accept(config_read(path), config, error);
}

struct config *config_read_text(const char *name, const char *text) {
    CLEANUP(loader_deinit) struct loader loader;
    loader_init(&loader);
    include_main_text(&loader, name, name, text);
    return loader_finish(&loader);
}

int config_parse(const char *name, const char *text, struct config **config, struct error *error) {
    return config_accept(config_read_text(name, text), config, error);
}

static void apply_setting(struct loader *loader, const struct config_setting *setting) {
    struct ini_statement statement = {
        .kind = setting->kind, .name = setting->name, .key = setting->key};
    const struct config_key *key = setting->key ? key_find(setting->key, loader->kind) : NULL;
    struct error error;

    if (key) {
        CLEANUP(ini_value_deinit) struct ini_value value = {key->syntax, .has_no_comments = true};
        AUTO_FREE char *line = ini_replace_invisibles(setting->value);
        if (ini_value_add_line(&value, line, statement.at, &error) < 0 ||
            ini_value_finish(&value, &statement.value, &error) < 0)
            statement.error = &error;
    }
    statements_apply(loader, &statement);
    config_text_deinit(&statement.value);
}

struct config *config_read_and_apply(const char *path, const struct config_setting *settings,
                                     size_t count) {
    CLEANUP(loader_deinit) struct loader loader;
    loader_init(&loader);

    if (path)
        include_main_file(&loader, path);
    for (size_t i = 0; i < count && !loader.is_stopped; i++)
        apply_setting(&loader, &settings[i]);
    heading_end_section(&loader);
    return loader_finish(&loader);
}

int config_build(const struct config_setting *settings, size_t count, struct config **config,
                 struct error *error) {
    return config_accept(config_read_and_apply(NULL, settings, count), config, error);
}
