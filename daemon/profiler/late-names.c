#include "profiler/late-names.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* A map may be read while it is still being written, so its lines count for this long. */
    WRITING_WINDOWS = 2 * NS_PER_SECOND / PROFILING_WINDOW_NS,
};

struct awaited_map {
    struct jit_frame_search search;
    unsigned n_versions;
    uint64_t version_window; /* in which the latest version arrived, or 0 */
};

void late_names_deinit(struct late_names *names) {
    idmap_deinit(&names->by_map, free);
}

void late_names_note(struct late_names *names, const struct symbolizer *symbolizer,
                     const struct record_stack *record, const struct symbolized_frame *frames,
                     size_t n_frames) {
    ARRAY_FOREACH (frame, frames, n_frames) {
        uint64_t map = perf_map_of_frame(frame->unnamed_jit);
        if (!map || idmap_get(&names->by_map, map))
            continue;
        struct awaited_map *awaited = xcalloc(1, sizeof(*awaited));
        awaited->search =
            (struct jit_frame_search){map, record->pid, record->time_ns / PROFILING_WINDOW_NS};
        awaited->n_versions = symbolizer_count_map_versions(symbolizer, map);
        idmap_put(&names->by_map, map, awaited);
    }
}

bool late_names_are_due(struct late_names *names, const struct symbolizer *symbolizer,
                        uint64_t file, uint64_t window, struct jit_frame_search *search) {
    struct awaited_map *awaited = idmap_get(&names->by_map, file);
    if (!awaited)
        return false;
    unsigned n_versions = symbolizer_count_map_versions(symbolizer, file);
    if (n_versions != awaited->n_versions) {
        /* Code that the last version lacked was gone by then, so no later one can name it. */
        if (awaited->version_window > awaited->search.first_window + WRITING_WINDOWS)
            awaited->search.first_window = awaited->version_window - WRITING_WINDOWS;
        awaited->n_versions = n_versions;
        awaited->version_window = window;
    }
    *search = awaited->search;
    if (awaited->version_window == 0 || window > awaited->version_window + WRITING_WINDOWS)
        return false;
    names->renamed_from[names->n_renamings++ % ARRAY_SIZE(names->renamed_from)] =
        search->first_window;
    return true;
}

void late_names_forget(struct late_names *names, uint64_t file) {
    free(idmap_remove(&names->by_map, file));
}

uint64_t late_names_first_renamed(const struct late_names *names, uint64_t n_renamings) {
    uint64_t first = UINT64_MAX, n_kept = MIN(names->n_renamings, ARRAY_SIZE(names->renamed_from));
    for (uint64_t i = MAX(n_renamings, names->n_renamings - n_kept); i < names->n_renamings; i++)
        first = MIN(first, names->renamed_from[i % ARRAY_SIZE(names->renamed_from)]);
    return first;
}
