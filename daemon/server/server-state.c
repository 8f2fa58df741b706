#include "server/server-state.h"

#include <math.h>
#include <sys/param.h>

#include "common/idmap.h"
#include "common/text.h"
#include "common/units.h"
#include "ipc/profiler-message.h"

/* The floor keeps a short interval on a busy host from failing scrapes. */
#define STALE_AFTER_INTERVALS 3
#define STALE_AFTER_MIN_NS (5 * NS_PER_SECOND)

void server_state_init(struct server_state *state) {
    *state = (struct server_state){.profiler_fd = -1, .recording_folder_fd = -1};
    usage_files_init(&state->files);
}

void server_state_deinit(struct server_state *state) {
    server_state_replace_snapshot(state, NULL);
    closep(&state->profiler_fd);
    closep(&state->recording_folder_fd);
    usage_files_deinit(&state->files);
}

static uint64_t hash_sections(const struct snapshot *snapshot) {
    uint64_t hash = 0;
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections) {
        const char *name = snapshot_text(snapshot, section->name);
        hash = hash_bytes(hash, name, strlen(name) + 1);
    }
    return hash;
}

void server_state_replace_snapshot(struct server_state *state, struct snapshot *snapshot) {
    response_cache_clear(&state->cache);
    if (state->snapshot != state->pinned_source)
        snapshot_free(state->snapshot);
    state->snapshot = snapshot;
    state->sections_hash = snapshot ? hash_sections(snapshot) : 0;
}

const struct snapshot *server_state_pin(struct server_state *state) {
    struct snapshot *source = state->pinned_source = state->snapshot;
    size_t size = snapshot_tick_size(source->n_series, source->n_histogram_words);
    state->pinned = *source;
    state->pinned.tick = memcpy(xreallocarray(NULL, size, 1), source->tick, size);
    return &state->pinned;
}

bool server_state_unpin(struct server_state *state) {
    struct snapshot *source = TAKE(state->pinned_source);
    free(TAKE(state->pinned.tick));
    if (source == state->snapshot)
        return source->tick_number == state->pinned.tick_number;
    snapshot_free(source);
    return false;
}

static void add_own_usage(struct server_state *state) {
    struct usage usage;
    usage_read(&state->files, &usage);
    usage_read_fds(&state->files, &usage);
    usage.values[USAGE_CPU_SECONDS] += (double)state->readers_cpu_us / 1e6;
    /* This tick lacks the previous server's CPU time. Leave process_cpu_seconds_total out,
     * rather than let it go backwards. */
    if (state->snapshot->tick->monotonic_ns < state->settings.predecessor_end_ns)
        usage.values[USAGE_CPU_SECONDS] = NAN;
    snapshot_add_usage(state->snapshot, &usage);
}

enum freshness server_state_refresh(struct server_state *state, uint64_t now_ns) {
    if (!state->snapshot)
        return FRESHNESS_NO_DATA;
    if (snapshot_refresh(state->snapshot)) {
        response_cache_clear(&state->cache);
        if (!state->viewed)
            add_own_usage(state);
    }
    if (state->snapshot->tick_number == 0)
        return FRESHNESS_NO_DATA;

    if (state->viewed)
        return FRESHNESS_CURRENT;

    const struct snapshot_tick *tick = state->snapshot->tick;
    uint64_t limit_ns = MAX(STALE_AFTER_INTERVALS * tick->interval_ns, STALE_AFTER_MIN_NS);
    return now_ns > tick->monotonic_ns + limit_ns ? FRESHNESS_STALE : FRESHNESS_CURRENT;
}

void server_state_list_profiles(const struct server_state *state, bool are_traces,
                                struct strlist *names) {
    const struct snapshot *snapshot = state->snapshot;
    const char *info = are_traces ? TRACE_INFO_FAMILY : PROFILING_INFO_FAMILY;
    if (!snapshot)
        return;
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        if (text_equal(snapshot_text(snapshot, family->name), info))
            ARRAY_FOREACH (series, snapshot->series + family->first_series, family->n_series)
                strlist_add(names,
                            snapshot_text(snapshot, snapshot->sections[series->section].name));
}
