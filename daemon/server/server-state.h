/* The state that all routes share: the newest snapshot, its cached responses, the settings, and
 * the socket to the profiler. */
#pragma once

#include "common/resource-usage.h"
#include "common/strlist.h"
#include "ipc/server-message.h"
#include "server/response-cache.h"

/* The file that `pmud view` serves. */
struct viewed_recording {
    int file_fd;
    int folder_fd; /* or -1; see struct recording_location */
    const char *name;
    bool is_folder; /* a recorder's folder was named, so there may be incidents */
};

struct server_state {
    struct snapshot *snapshot; /* NULL until the collector has sent one */
    uint64_t sections_hash;    /* of the names of its sections, in their order */
    /* See server_state_pin(). `pinned` has the tables of `pinned_source`, and a tick of its own. */
    struct snapshot pinned;
    struct snapshot *pinned_source;
    struct server_settings settings;
    struct body_pool bodies;
    struct response_cache cache;
    struct usage_files files;
    int profiler_fd;           /* -1 while there is no profiler */
    int recording_folder_fd;   /* -1 while there is no recorder */
    size_t n_pending_profiles; /* requests for profiles that are under way */
    struct reader_queue *readers;
    uint64_t readers_cpu_us; /* of those that have ended */
    /* NULL in the daemon. Otherwise `snapshot` is the file's last tick, if it has one. */
    const struct viewed_recording *viewed;
};

enum freshness {
    FRESHNESS_NO_DATA, /* there is no tick */
    FRESHNESS_STALE,   /* the last tick is over three intervals, and over 5 s, old */
    FRESHNESS_CURRENT,
};

void server_state_init(struct server_state *state);
void server_state_deinit(struct server_state *state);
/* Takes over the snapshot. */
void server_state_replace_snapshot(struct server_state *state, struct snapshot *snapshot);
/* Loads the newest tick. Ticks do not wake the server, so each request calls this first.
 * `now_ns` is on CLOCK_MONOTONIC. */
enum freshness server_state_refresh(struct server_state *state, uint64_t now_ns);

/* Adds the names of the profiles, or of the traces, that are being taken. */
void server_state_list_profiles(const struct server_state *state, bool are_traces,
                                struct strlist *names);

static inline bool server_state_has_recording(const struct server_state *state) {
    return state->viewed || state->recording_folder_fd >= 0;
}

/* The current tick, for another thread to read. It stays as it is until server_state_unpin(), even
 * if the snapshot is refreshed or replaced. Only one tick can be pinned at a time. */
const struct snapshot *server_state_pin(struct server_state *state);
/* Returns whether the pinned tick is still the current one. */
bool server_state_unpin(struct server_state *state);
