/* Serves what only a recording can answer: /recording, /recording.json, /incidents.json,
 * /incidents/NAME.pmud, and /history.json for a range. The request is suspended until a reader has
 * answered it. */
#pragma once

#include "ipc/reader-message.h"
#include "server/clients.h"
#include "server/content-negotiation.h"
#include "server/server-state.h"

/* Whether it is one of those paths. /history.json is, only with a range or in `pmud view`. */
bool recording_routes_include(const struct server_state *state, struct client *client,
                              const char *path);
enum MHD_Result recording_routes_serve(struct server_state *state, struct client *client,
                                       const char *path, enum coding coding);

/* Whether there is a recording, or incidents, and the client may read them. Otherwise this queues
 * the refusal, and `result` is what the route must return. */
bool recording_routes_admit(const struct server_state *state, struct client *client,
                            bool needs_incidents, enum MHD_Result *result);
