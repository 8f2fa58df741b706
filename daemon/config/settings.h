/* A list of headings and keys, for a command that puts a config together from its options. */
#pragma once

#include "config/config.h"

/* It owns its texts. A zeroed struct is empty. */
struct config_settings {
    struct config_setting *items;
    size_t count;
};

void config_settings_deinit(struct config_settings *settings);
/* `name` is NULL for a heading such as [daemon]. */
void config_settings_add_heading(struct config_settings *settings, const char *kind,
                                 const char *name);
/* A NULL value adds nothing. All white space becomes spaces, so that the value is one line. */
void config_settings_add_key(struct config_settings *settings, const char *key, const char *value);
