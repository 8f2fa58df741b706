#include "source/perf/group.h"

#include <sys/param.h>

#include "common/cleanup.h"
#include "common/memory.h"
#include "common/units.h"
#include "kernel/guest-exclusion.h"

/* If a multiplexed group did not run at all since the last read, that time is added to the next
 * read, whose counts are scaled to cover it. Past this limit the time counts as lost. Without the
 * wait, an interval shorter than a round of multiplexing would lose counts all the time. */
#define MAX_WAIT_NS (500 * NS_PER_MS)

#define MAX_READ_ATTEMPTS 100

/* Where a counter with `can_saturate` stops. The fastest event takes about a day to get there. */
#define SATURATED_COUNT ((UINT64_C(1) << 48) - 1)

/* A member's own fd is read only once CPU hotplug has taken it out of its group. With
 * PERF_FORMAT_GROUP, older kernels would then give the values of its former leader alone. */
#define MEMBER_READ_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define LEADER_READ_FORMAT (PERF_FORMAT_GROUP | PERF_FORMAT_ID | MEMBER_READ_FORMAT)

struct member_reading {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
};

struct group_reading {
    uint64_t count;
    uint64_t enabled_ns;
    uint64_t running_ns;
    struct group_value {
        uint64_t value;
        uint64_t id;
    } entries[GROUP_MAX_MEMBERS + 1];
};

struct group *group_new(struct perf_target target) {
    struct group *group = xcalloc(1, sizeof(*group));
    group->target = target;
    group->dummy_fd = -1;
    return group;
}

static void close_member(struct group_member *member, struct fd_budget *fd_budget) {
    if (member->is_open)
        fd_budget_close_later(fd_budget, take_fd(&member->fd));
    member->is_open = false;
}

void group_free(struct group *group, struct fd_budget *fd_budget) {
    /* The leader goes last: without it, each member would take a counter by itself. */
    for (size_t i = group->n_members; i > 0; i--)
        close_member(&group->members[i - 1], fd_budget);
    if (group->has_dummy)
        fd_budget_close_later(fd_budget, group->dummy_fd);
    free(group->members);
    free(group->leader_key);
    free(group);
}

static int leader_fd(const struct group *group) {
    if (group->has_dummy)
        return group->dummy_fd;
    return group->n_members > 0 ? group->members[0].fd : -1;
}

static int open_event(struct group *group, const struct kernel *kernel,
                      struct perf_event_attr attr) {
    int leader = leader_fd(group);
    attr.read_format = leader < 0 ? LEADER_READ_FORMAT : MEMBER_READ_FORMAT;
    attr.disabled = leader < 0;
    attr.enable_on_exec = leader < 0 && group->starts_at_exec;
    attr.pinned = leader < 0 && group->is_pinned;
    attr.exclusive = leader < 0 && group->is_exclusive;
    bool wants_guests = !attr.exclude_guest;
    int fd = perf_open_or_exclude_guests(kernel, &attr, group->target, leader);
    if (fd >= 0 && leader < 0) {
        group->excludes_guests = attr.exclude_guest;
        group->was_refused_guests = attr.exclude_guest && wants_guests;
    }
    return fd;
}

int group_open_dummy(struct group *group, const struct kernel *kernel,
                     struct fd_budget *fd_budget) {
    if (kernel) {
        struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
        if (group->dummy_tracepoint)
            attr = (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
                                            .config = group->dummy_tracepoint};
        int fd = open_event(group, kernel, attr);
        if (fd < 0)
            return fd;
        group->dummy_fd = fd;
    }
    group->has_dummy = true;
    fd_budget_note_open(fd_budget);
    return 0;
}

static int set_up(struct group_member *member, const struct kernel *kernel, const char *filter) {
    int result = kernel->perf_id(kernel, member->fd, &member->id);
    if (result < 0 || !filter)
        return result;
    result = kernel->perf_set_filter(kernel, member->fd, filter);
    return result == -EINVAL ? -EDOM : result;
}

int group_open_member(struct group *group, const struct kernel *kernel, struct fd_budget *fd_budget,
                      const struct perf_event_attr *attr, const char *filter) {
    int fd = kernel ? open_event(group, kernel, *attr) : -1;
    if (kernel && fd < 0)
        return fd;
    fd_budget_note_open(fd_budget);
    struct group_member *member = ARRAY_APPEND(group->members, group->n_members);
    member->fd = fd;
    member->is_open = true;

    int result = kernel ? set_up(member, kernel, filter) : 0;
    if (result < 0)
        group_undo_member(group, fd_budget);
    return result;
}

void group_undo_member(struct group *group, struct fd_budget *fd_budget) {
    fd_budget_close_now(fd_budget, group->members[--group->n_members].fd);
}

bool group_close_unwanted(struct group *group, struct fd_budget *fd_budget) {
    bool any_wanted = false;
    ARRAY_FOREACH (member, group->members, group->n_members)
        any_wanted = any_wanted || member->is_wanted;
    if (!any_wanted)
        return false;

    ARRAY_FOREACH (member, group->members, group->n_members) {
        bool leads = !group->has_dummy && member == group->members;
        if (!member->is_wanted && !leads)
            close_member(member, fd_budget);
        member->is_wanted = false;
    }
    return true;
}

void group_enable(struct group *group, const struct kernel *kernel) {
    group->is_enabled = true;
    if (!group->starts_at_exec && kernel->perf_enable(kernel, leader_fd(group)) < 0)
        group->state = GROUP_DEAD;
    group->read_at_ns = kernel->now_ns(kernel, CLOCK_MONOTONIC);
}

/* 1 for a whole reading, and 0 for the empty one of a pinned group that has lost its place. */
static int fetch(const struct kernel *kernel, int fd, struct group_reading *reading) {
    ssize_t size = kernel->perf_read(kernel, fd, reading, sizeof(*reading));
    /* An inherited group cannot be read while the kernel makes or removes a child's copy of it. */
    for (int attempt = 0; size == -ECHILD && attempt < MAX_READ_ATTEMPTS; attempt++) {
        usleep(1000);
        size = kernel->perf_read(kernel, fd, reading, sizeof(*reading));
    }
    if (size <= 0)
        return (int)size;
    size_t header = offsetof(struct group_reading, entries);
    bool is_whole = (size_t)size >= header && reading->count <= ARRAY_SIZE(reading->entries) &&
                    (size_t)size == header + reading->count * sizeof(struct group_value);
    return is_whole ? 1 : -EBADMSG;
}

static void advance(struct group_member *member, uint64_t raw, double factor) {
    double increase = raw > member->raw ? (double)(raw - member->raw) * factor : 0;
    member->unreported += increase;
    member->in_interval += increase;
    member->raw = raw;
}

/* Entries come in the order of the members, with those that wait to be closed in between. A group
 * falls apart when its CPU goes offline; each member's own fd then has its last value. Returns
 * whether the group is still whole. */
static bool advance_members(struct group *group, const struct kernel *kernel,
                            const struct group_reading *reading, double factor) {
    size_t next = 0;
    bool is_whole = true;

    ARRAY_FOREACH (member, group->members, group->n_members) {
        if (!member->is_open)
            continue;
        while (is_whole && next < reading->count && reading->entries[next].id != member->id)
            next++;
        is_whole = is_whole && next < reading->count;
        struct member_reading own;
        if (is_whole)
            advance(member, reading->entries[next].value, factor);
        else if (member->fd != leader_fd(group) &&
                 kernel->perf_read(kernel, member->fd, &own, sizeof(own)) == sizeof(own))
            advance(member, own.value, factor);
    }
    return is_whole;
}

/* The only sign of a CPU that went offline and came back is that the group's clock stands still.
 * A cgroup's or a task's also does while it is idle. With exclude_guest it may stop while a guest
 * runs, though never for the whole time between two reads. */
static bool is_frozen(const struct group *group, const struct kernel *kernel, uint64_t span_ns,
                      uint64_t elapsed_ns, struct group_reading *scratch) {
    if (group->has_cgroup || group->target.pid >= 0 || (group->excludes_guests && span_ns > 0) ||
        span_ns + elapsed_ns / 256 + NS_PER_MS >= elapsed_ns)
        return false;
    return fetch(kernel, leader_fd(group), scratch) > 0 &&
           scratch->enabled_ns == group->seen_enabled_ns;
}

static void lose(struct group *group, enum group_state state, uint64_t lost_ns) {
    group->state = state;
    group->interval.lost = true;
    group->unreported.wanted_ns += lost_ns;
}

static void note_waiting(struct group *group, const struct group_reading *reading,
                         uint64_t span_ns) {
    group->waiting_ns += span_ns;
    if (group->waiting_ns >= MAX_WAIT_NS)
        group->state = GROUP_STARVED;
    if (group->state == GROUP_RUNNING) {
        group->interval.late = true;
        return;
    }
    group->interval.lost = true;
    group->enabled_ns = reading->enabled_ns;
}

/* Returns by what the increases have to be multiplied. */
static double account(struct group *group, const struct group_reading *reading, uint64_t span_ns,
                      uint64_t elapsed_ns) {
    uint64_t enabled_ns = reading->enabled_ns - MIN(group->enabled_ns, reading->enabled_ns);
    uint64_t running_ns = reading->running_ns - MIN(group->running_ns, reading->running_ns);
    /* Software events never wait, so their counts stay exact whatever the clocks say. */
    if (group->is_software)
        running_ns = enabled_ns;
    group->unreported.wanted_ns += span_ns;
    group->unreported.running_ns += running_ns;
    /* A cgroup's clocks run only while it does, but its rate is by the second of real time. */
    if (group->has_cgroup)
        group->interval.measured_ns += elapsed_ns;
    /* These clocks stop while a guest has the PMU. */
    else if (group->excludes_guests)
        group->interval.measured_ns += elapsed_ns - MIN(span_ns, elapsed_ns);

    if (running_ns == 0) {
        if (span_ns > 0)
            note_waiting(group, reading, span_ns);
        else if (group->has_cgroup && group->state == GROUP_STARTING)
            group->state = GROUP_RUNNING;
        return 1;
    }

    /* What it counted before it lost its place arrives only now. */
    group->interval.lost = group->interval.lost || group->state == GROUP_EVICTED;
    group->interval.late = false;
    if (!group->has_cgroup)
        group->interval.measured_ns += enabled_ns;
    group->state = GROUP_RUNNING;
    group->waiting_ns = 0;
    group->enabled_ns = reading->enabled_ns;
    group->running_ns = reading->running_ns;
    return running_ns < enabled_ns ? (double)enabled_ns / (double)running_ns : 1;
}

void group_read(struct group *group, const struct kernel *kernel) {
    struct group_reading reading;
    int result = group->state == GROUP_DEAD ? -ENODEV : fetch(kernel, leader_fd(group), &reading);
    uint64_t now_ns = kernel->now_ns(kernel, CLOCK_MONOTONIC);
    uint64_t elapsed_ns = now_ns - group->read_at_ns;
    group->read_at_ns = now_ns;

    if (result <= 0) {
        bool may_return = result == 0 && kernel->perf_enable(kernel, leader_fd(group)) >= 0;
        lose(group, may_return ? GROUP_EVICTED : GROUP_DEAD, elapsed_ns);
        return;
    }
    uint64_t span_ns = reading.enabled_ns - MIN(group->seen_enabled_ns, reading.enabled_ns);
    group->seen_enabled_ns = reading.enabled_ns;
    double factor = account(group, &reading, span_ns, elapsed_ns);
    if (!advance_members(group, kernel, &reading, factor) ||
        is_frozen(group, kernel, span_ns, elapsed_ns, &reading))
        lose(group, GROUP_DEAD, elapsed_ns - MIN(span_ns, elapsed_ns));
    ARRAY_FOREACH (member, group->members, group->can_saturate ? group->n_members : 0)
        member->is_stuck = member->raw == SATURATED_COUNT;
}

bool group_is_half_full(const struct group *group) {
    ARRAY_FOREACH (member, group->members, group->can_saturate ? group->n_members : 0)
        if (member->is_open && member->raw > SATURATED_COUNT / 2)
            return true;
    return false;
}

void group_mark_dead(struct group *group) {
    lose(group, GROUP_DEAD, 0);
}

void group_forget_waiting(struct group *group) {
    group->enabled_ns = group->seen_enabled_ns;
}

void group_mark_reported(struct group *group, bool interval_ends) {
    ARRAY_FOREACH (member, group->members, group->n_members) {
        member->unreported = 0;
        member->reported_raw = member->raw;
        if (interval_ends)
            member->in_interval = 0;
    }
    group->unreported.running_ns = group->unreported.wanted_ns = 0;
    if (interval_ends) {
        group->interval.measured_ns = 0;
        group->interval.late = group->interval.lost = false;
    }
}
