/* The incidents in a recorder's folder, as /incidents.json lists them. An incident is one firing of
 * a trigger, and its file is DIRECTORY/incidents/NAME.pmud, where NAME is TRIGGER-TIME. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/error.h"

#define INCIDENTS_FOLDER "incidents"
#define INCIDENT_SUFFIX ".pmud"

/* Whether pmud could have given an incident this name. Such a name has no slash or dot. */
bool incident_name_is_valid(const char *name);

/* Gives {version, incidents: [...]}, with the newest first; docs/triggers.md has the members.
 * `folder_fd` is the recorder's folder, which need not have any incident yet. It opens recordings,
 * so the server calls it in a reader child. */
int incidents_list(int folder_fd, json_t **document, struct error *error);
