/* The config that pmud record runs. */
#pragma once

#include "cli/record/options.h"
#include "config/config.h"

/* That of -c, or else the default counters, with the options' profiles and a recorder that drops
 * nothing. The config may have errors, as from config_read(). */
int record_settings_load(const struct record_options *options, const char *folder,
                         struct config **config, struct error *error);
