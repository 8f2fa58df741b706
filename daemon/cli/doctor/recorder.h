/* What `pmud check` and `pmud doctor` both find out about a config's [recorder]. */
#pragma once

#include "config/config.h"

/* Fails if this host could not record. Else it describes the recorder, in a line for the caller to
 * free. Either way, it adds any warning. */
int recorder_check(const struct config *config, char **description, struct diagnostics *warnings,
                   struct error *error);
