/* The calls for perf: opening, grouping, reading and mapping events. */
#include "tests/sim/perf-simulator.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/units.h"
#include "tests/sim/bpf-counters-simulator.h"

enum {
    FIRST_FD = 1000000,        /* far from any real one */
    READER_TIMEOUT_MS = 60000, /* of real time */
    MAX_READ_BYTES = 16384,
    NO_EVENT = -1,
    MSR_TYPE = 10,       /* in every tree; Linux treats that PMU as a software one */
    OTHER_CORE_TYPE = 8, /* in every tree: Arm's PMU, or Intel's E-cores */
    /* Intel's slots, and the events that are read along with it. */
    SLOTS = 0x400,
    FIRST_TOPDOWN = 0x8000,
    LAST_TOPDOWN = 0x8700,
};

static struct sim_event *event_of(const struct sim *sim, int fd) {
    size_t index = (size_t)(fd - FIRST_FD);
    if (fd < FIRST_FD || index >= sim->n_events || !sim->events[index].is_open)
        cr_assert_fail("fd %d is not open", fd);
    return &sim->events[index];
}

struct sim_event *sim_next_member(const struct sim *sim, const struct sim_event *event) {
    return event->next == NO_EVENT ? NULL : &sim->events[event->next];
}

uint64_t sim_inode_of(int folder_fd, const char *path) {
    struct stat status;
    if (fstatat(folder_fd, path, &status, AT_EMPTY_PATH) < 0)
        cr_assert_fail("no cgroup %s", path);
    return status.st_ino;
}

bool sim_is_hardware(const struct perf_event_attr *attr) {
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
           attr->type != MSR_TYPE;
}

static bool is_topdown(const struct perf_event_attr *attr) {
    return sim_is_hardware(attr) && attr->type != PERF_TYPE_HW_CACHE &&
           attr->config >= FIRST_TOPDOWN && attr->config <= LAST_TOPDOWN && !(attr->config & 0xff);
}

uint32_t sim_pmu_of(const struct perf_event_attr *attr) {
    if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
        return attr->type;
    return attr->config >> 32 ? (uint32_t)(attr->config >> 32) : PERF_TYPE_RAW;
}

static bool is_core(const struct perf_event_attr *attr) {
    return sim_is_hardware(attr) &&
           (sim_pmu_of(attr) == PERF_TYPE_RAW || sim_pmu_of(attr) == OTHER_CORE_TYPE);
}

static unsigned counters_for(const struct perf_event_attr *attr) {
    return sim_is_hardware(attr) && !is_topdown(attr) && attr->config != SLOTS;
}

unsigned sim_counters_of_group(const struct sim *sim, const struct sim_event *leader) {
    unsigned count = 0;
    for (const struct sim_event *event = leader; event; event = sim_next_member(sim, event))
        count += counters_for(&event->attr);
    return count;
}

static int check_joining(const struct sim *sim, const struct perf_event_attr *attr,
                         const struct sim_event *leader, unsigned cpu) {
    if (!leader)
        return is_topdown(attr) ? -EINVAL : 0;
    size_t n_members = 1;
    for (const struct sim_event *event = leader; event; event = sim_next_member(sim, event))
        n_members++;
    if ((3 + 2 * n_members) * sizeof(uint64_t) > MAX_READ_BYTES)
        return -E2BIG;
    if (leader->cpu != cpu || attr->pinned || attr->exclusive)
        return -EINVAL;
    if (!sim_is_hardware(attr))
        return 0;
    bool fits = sim_counters_of_group(sim, leader) + counters_for(attr) <= sim->n_counters ||
                (sim->accepts_large_uncore_groups && !is_core(attr));
    bool is_led = !is_topdown(attr) || leader->attr.config == SLOTS;
    return fits && is_led && sim_pmu_of(attr) == sim_pmu_of(&leader->attr) ? 0 : -EINVAL;
}

static int perf_open(const struct kernel *kernel, const struct perf_event_attr *attr,
                     struct perf_target target, int leader_fd) {
    struct sim *sim = sim_of(kernel);
    unsigned cpu = (unsigned)target.cpu;
    if (sim->open_error)
        return sim->open_error;
    if (sim_fails(sim))
        return -ENOMEM;
    if (sim->n_open >= sim->fd_limit)
        return -EMFILE;
    if (!cpuset_has(&sim->online, cpu))
        return -ENODEV;
    if (sim_is_hardware(attr) &&
        (sim->n_counters == 0 || (attr->config && attr->config == sim->unknown_config)))
        return -ENOENT;
    if (is_core(attr) && !attr->exclude_guest && sim->cannot_count_guests)
        return -EOPNOTSUPP;
    if (attr->type == MSR_TYPE && attr->exclude_guest)
        return -EINVAL;
    int result = check_joining(sim, attr, leader_fd < 0 ? NULL : event_of(sim, leader_fd), cpu);
    if (result < 0)
        return result;

    while (sim->first_free < sim->n_events && sim->events[sim->first_free].is_open)
        sim->first_free++;
    if (sim->first_free == sim->n_events)
        ARRAY_APPEND(sim->events, sim->n_events)->is_open = false;
    int index = (int)sim->first_free;
    struct sim_event *event = &sim->events[index];
    *event = (struct sim_event){true, *attr, cpu, ++sim->n_opens, index, NO_EVENT, !attr->disabled};
    event->cgroup = target.cgroup_fd < 0 ? 0 : sim_inode_of(target.cgroup_fd, "");
    if (leader_fd >= 0) {
        struct sim_event *last = event_of(sim, leader_fd);
        if (last->cgroup != event->cgroup)
            cr_assert_fail("a group spans two cgroups");
        event->leader = last->leader;
        event->joined_late = last->is_enabled;
        while (last->next != NO_EVENT)
            last = &sim->events[last->next];
        last->next = index;
    }
    sim->n_open++;
    return FIRST_FD + index;
}

static int perf_id(const struct kernel *kernel, int fd, uint64_t *id) {
    *id = event_of(sim_of(kernel), fd)->id;
    return sim_fails(sim_of(kernel)) ? -EIO : 0;
}

static int perf_set_filter(const struct kernel *kernel, int fd, const char *filter) {
    (void)filter;
    const struct perf_event_attr *attr = &event_of(sim_of(kernel), fd)->attr;
    if (attr->type != PERF_TYPE_TRACEPOINT ||
        attr->config - SIM_FIRST_TRACEPOINT_ID < sim_of(kernel)->n_refusing_filters)
        return -EINVAL;
    return sim_fails(sim_of(kernel)) ? -ENOMEM : 0;
}

static int perf_enable(const struct kernel *kernel, int fd) {
    struct sim_event *event = event_of(sim_of(kernel), fd);
    if (sim_fails(sim_of(kernel)))
        return -EIO;
    event->is_enabled = true;
    event->is_evicted = false;
    return 0;
}

static int perf_disable(const struct kernel *kernel, int fd) {
    event_of(sim_of(kernel), fd)->is_enabled = false;
    return 0;
}

static ssize_t perf_read(const struct kernel *kernel, int fd, void *buffer, size_t size) {
    struct sim *sim = sim_of(kernel);
    const struct sim_event *own = event_of(sim, fd);
    const struct sim_event *leader = &sim->events[own->is_dead ? own->first_leader : own->leader];
    uint64_t *words = buffer;
    size_t count = 3;

    sim->n_reads++;
    if (sim_fails(sim))
        return -EIO;
    if (own->is_evicted)
        return 0;
    if (!(own->attr.read_format & PERF_FORMAT_GROUP)) {
        const uint64_t single[] = {own->value, own->enabled_ns, own->running_ns};
        if (size < sizeof(single))
            return -ENOSPC;
        memcpy(buffer, single, sizeof(single));
        return sizeof(single);
    }
    if (size < count * sizeof(uint64_t))
        return -ENOSPC;
    words[1] = leader->enabled_ns;
    words[2] = leader->running_ns;
    for (const struct sim_event *event = leader; event; event = sim_next_member(sim, event)) {
        if ((count + 2) * sizeof(uint64_t) > size)
            return -ENOSPC;
        words[count++] = event->value;
        words[count++] = event->id;
    }
    words[0] = (count - 3) / 2;
    return (ssize_t)(count * sizeof(uint64_t));
}

static void split_group(struct sim *sim, struct sim_event *leader) {
    for (struct sim_event *event = leader, *next; event; event = next) {
        next = sim_next_member(sim, event);
        event->leader = (int)(event - sim->events);
        event->next = NO_EVENT;
    }
}

static void perf_close(const struct kernel *kernel, int fd) {
    struct sim *sim = sim_of(kernel);
    struct sim_event *event = event_of(sim, fd), *before = &sim->events[event->leader];
    if (event->ring.control)
        cr_assert_fail("fd %d is closed while its ring is mapped, which keeps the event alive", fd);
    if (before == event)
        split_group(sim, event);
    for (; before; before = sim_next_member(sim, before))
        if (sim_next_member(sim, before) == event)
            before->next = event->next;
    event->is_open = false;
    sim->first_free = MIN(sim->first_free, (size_t)(event - sim->events));
    sim->n_open--;
}

static int perf_mmap(const struct kernel *kernel, int fd, size_t size, void **memory) {
    struct sim *sim = sim_of(kernel);
    struct sim_event *event = event_of(sim, fd);
    if (event->ring.control)
        cr_assert_fail("fd %d is mapped twice", fd);
    if (sim_fails(sim) || (sim->max_ring_bytes && size > sim->max_ring_bytes))
        return -EPERM;
    sim_ring_map(&event->ring, &event->attr, size);
    sim->n_rings++;
    sim->ring_bytes += size;
    *memory = event->ring.control;
    return 0;
}

static void perf_munmap(const struct kernel *kernel, void *memory, size_t size) {
    struct sim *sim = sim_of(kernel);
    ARRAY_FOREACH (event, sim->events, sim->n_events)
        if (event->is_open && event->ring.control == memory) {
            sim_ring_unmap(&event->ring, size);
            sim->n_rings--;
            sim->ring_bytes -= size;
            return;
        }
    cr_assert_fail("no ring is mapped at %p", memory);
}

/* Sets each `revents` without waiting, and returns how many fds are ready. */
static int poll_now(struct sim *sim, struct pollfd *fds, size_t count) {
    int n_ready = 0;
    ARRAY_FOREACH (entry, fds, count) {
        if (entry->fd >= FIRST_FD)
            entry->revents = sim_ring_take_wakeup(&event_of(sim, entry->fd)->ring) ? POLLIN : 0;
        else
            (void)poll(entry, 1, 0);
        n_ready += entry->revents != 0;
    }
    return n_ready;
}

/* The timeout is on the simulated clock. Only a request to stop ends the wait without
 * sim_resume_reader(), and then this thread must leave the simulator alone. */
static int poll_fds(const struct kernel *kernel, struct pollfd *fds, size_t count, int timeout_ms) {
    struct sim *sim = sim_of(kernel);
    uint64_t deadline_ns =
        timeout_ms < 0 ? UINT64_MAX : sim->now_ns + (uint64_t)timeout_ms * NS_PER_MS;
    for (;;) {
        if (sim->is_reader_running) {
            int n_ready = poll_now(sim, fds, count);
            if (n_ready > 0 || sim->now_ns >= deadline_ns)
                return n_ready;
            sim->is_reader_running = false;
            (void)eventfd_write(sim->blocked_fd, 1);
        }
        struct pollfd control[] = {{fds[0].fd, POLLIN}, {sim->resume_fd, POLLIN}};
        (void)poll(control, ARRAY_SIZE(control), -1);
        if (control[0].revents) {
            fds[0].revents = control[0].revents;
            return 1;
        }
        if (control[1].revents)
            sim->is_reader_running = eventfd_read(sim->resume_fd, &(eventfd_t){0}) == 0;
    }
}

void sim_resume_reader(struct sim *sim) {
    (void)eventfd_write(sim->resume_fd, 1);
    if (poll(&(struct pollfd){sim->blocked_fd, POLLIN}, 1, READER_TIMEOUT_MS) == 0)
        cr_assert_fail("the ring reader hangs, or there is none");
    (void)eventfd_read(sim->blocked_fd, &(eventfd_t){0});
}

bool sim_is_counting(struct sim *sim, int fd) {
    return event_of(sim, fd)->is_enabled && !event_of(sim, fd)->is_dead;
}

bool sim_read_event(struct sim *sim, int fd, struct counter_reading *reading) {
    const struct sim_event *event = event_of(sim, fd), *leader = &sim->events[event->leader];
    *reading = (struct counter_reading){event->value, leader->enabled_ns, leader->running_ns};
    return !leader->is_evicted;
}

int sim_create_vcpu(struct sim *sim) {
    ARRAY_FOREACH (event, sim->events, sim->n_events)
        if (event->is_open && is_core(&event->attr) && !event->attr.exclude_guest)
            return -EBUSY;
    sim->cannot_count_guests = true;
    return 0;
}

char *sim_cpus_of(const struct sim *sim, uint32_t type, uint64_t config) {
    CLEANUP(cpuset_deinit) struct cpuset cpus = {0};
    ARRAY_FOREACH (event, sim->events, sim->n_events)
        if (event->is_open && event->attr.type == type && event->attr.config == config)
            cpuset_add(&cpus, event->cpu);
    return cpuset_format(&cpus);
}

void sim_perf_init(struct sim *sim) {
    sim->kernel.perf_open = perf_open;
    sim->kernel.perf_id = perf_id;
    sim->kernel.perf_set_filter = perf_set_filter;
    sim->kernel.perf_enable = perf_enable;
    sim->kernel.perf_disable = perf_disable;
    sim->kernel.perf_read = perf_read;
    sim->kernel.perf_close = perf_close;
    sim->kernel.perf_mmap = perf_mmap;
    sim->kernel.perf_munmap = perf_munmap;
    sim->kernel.poll_fds = poll_fds;
}

void sim_kill_events(struct sim *sim, unsigned cpu) {
    ARRAY_FOREACH (event, sim->events, sim->n_events)
        if (event->is_open && event->cpu == cpu && !event->is_dead)
            event->first_leader = event->leader;
    ARRAY_FOREACH (event, sim->events, sim->n_events)
        if (event->is_open && event->cpu == cpu) {
            event->is_dead = true;
            split_group(sim, &sim->events[event->leader]);
        }
}
