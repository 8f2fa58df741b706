/* A simulated host whose ticks are recorded in the current folder. It has a counter and a histogram
 * for each container, a gauge, and one section. */
#pragma once

#include "common/strlist.h"
#include "common/units.h"
#include "ipc/snapshot-writer.h"
#include "recorder/ticks/reader.h"
#include "recorder/ticks/writer.h"

#define HOST_START_NS (1767225600 * NS_PER_SECOND)

enum {
    HOST_MAX_CONTAINERS = 4096
};

/* What a tick said, so that it can be compared with what is read back. */
struct told_tick {
    struct snapshot_tick *times;
    struct strlist lines; /* sorted; a line's rate comes after a tab */
    bool follows_gap;
};

struct host {
    /* The next layout has these. */
    unsigned first_container, n_containers;
    const char *name_prefix, *failure;

    unsigned idle_percent, odd_percent; /* how often a series stays, and is not measured as usual */
    unsigned ticks_per_commit;
    uint64_t realtime_ns, monotonic_ns;
    uint64_t totals[HOST_MAX_CONTAINERS];

    struct snapshot_writer *writer;
    struct snapshot *snapshot;
    bool is_new_layout, follows_gap;
    int folder_fd;
    struct recording_writer *file;
    void *state;
    struct told_tick *told;
    size_t n_told;
};

/* Begins a run, with three containers. */
void host_init(struct host *host);
void host_deinit(struct host *host);
void host_lay_out(struct host *host);
void host_tick(struct host *host, size_t count);
void host_commit(struct host *host, bool is_last);
/* Forgets the writer's state, as a kill does. */
void host_begin_run(struct host *host);

struct recording *host_recording(struct host *host);
size_t host_count_blocks(struct host *host, const char *kind, int level);
void host_expect_tick(const struct host *host, size_t index, const struct snapshot *snapshot);
/* The range must have exactly the ticks from `first` up to, but without, `end`. */
void host_expect_ticks(const struct host *host, struct recording *recording,
                       struct time_range range, size_t first, size_t end);
