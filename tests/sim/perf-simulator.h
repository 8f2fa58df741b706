/* What the parts of the simulator share. Tests use simulator.h. */
#pragma once

#include "tests/sim/ring-simulator.h"
#include "tests/sim/simulator.h"

struct sim_event {
    bool is_open;
    struct perf_event_attr attr;
    unsigned cpu;
    uint64_t id;
    int leader, next; /* indexes of events; a leader points to itself */
    bool is_enabled;
    bool is_dead;     /* its CPU went offline */
    bool is_evicted;  /* it is pinned, and found no counter */
    bool joined_late; /* it joined a running leader, and so counts nothing */
    uint64_t value, enabled_ns, running_ns;
    uint64_t last_turn;
    uint64_t cgroup; /* or 0 */
    struct sim_ring ring;
    uint64_t n_samples;
    int first_leader; /* once it is dead, a read with PERF_FORMAT_GROUP still gives that one */
};

struct sim_cgroup {
    uint64_t id;
    int fd; /* held open, so that the inode number is not reused */
    bool is_busy;
};

static inline struct sim *sim_of(const struct kernel *kernel) {
    return (struct sim *)kernel;
}

/* Puts the calls for perf and its rings into the kernel seam. */
void sim_perf_init(struct sim *sim);
/* Does to the events of a CPU what Linux does when it goes offline. */
void sim_kill_events(struct sim *sim, unsigned cpu);
struct sim_event *sim_next_member(const struct sim *sim, const struct sim_event *event);
bool sim_is_hardware(const struct perf_event_attr *attr);
uint32_t sim_pmu_of(const struct perf_event_attr *attr);
unsigned sim_counters_of_group(const struct sim *sim, const struct sim_event *leader);

uint64_t sim_inode_of(int folder_fd, const char *path);
struct sim_cgroup *sim_find_cgroup(const struct sim *sim, uint64_t id);
