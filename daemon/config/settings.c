#include "config/settings.h"

#include <ctype.h>

void config_settings_deinit(struct config_settings *settings) {
    ARRAY_FOREACH (setting, settings->items, settings->count) {
        free(setting->kind);
        free(setting->name);
        free(setting->key);
        free(setting->value);
    }
    free(settings->items);
}

void config_settings_add_heading(struct config_settings *settings, const char *kind,
                                 const char *name) {
    *ARRAY_APPEND(settings->items, settings->count) =
        (struct config_setting){xstrdup(kind), xstrdup(name ?: "")};
}

void config_settings_add_key(struct config_settings *settings, const char *key, const char *value) {
    if (!value)
        return;
    char *line = xstrdup(value);
    for (char *at = line; *at; at++)
        if (isspace((unsigned char)*at))
            *at = ' ';
    *ARRAY_APPEND(settings->items, settings->count) =
        (struct config_setting){.key = xstrdup(key), .value = line};
}
