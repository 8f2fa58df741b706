/* Serves /profile/NAME, /trace/NAME and /debug/pprof/profile. A request is suspended until its time
 * range has ended, and then until the profiler process has encoded the profile. Other requests go
 * on meanwhile.
 *
 * With a recorder, the profiler is first asked how far it reaches back. A range that starts before
 * that is answered from the recording, by a reader. */
#pragma once

#include "server/clients.h"
#include "server/content-negotiation.h"
#include "server/server-state.h"

#define PROFILE_ROUTE_PREFIX "/profile/"
#define PROFILE_ROUTE_TRACE_PREFIX "/trace/"
#define PROFILE_ROUTE_PPROF "/debug/pprof/profile"

bool profile_routes_include(const char *path);
/* `path` is one that they include. There must be a snapshot, except in `pmud view`. */
enum MHD_Result profile_routes_serve(struct server_state *state, struct client *client,
                                     const char *path, enum coding coding);
