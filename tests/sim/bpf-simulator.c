#include "tests/sim/bpf-simulator.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "tests/fixtures/tree.h"
#include "tests/sim/bpf-programs.h"

enum {
    FIRST_FD = 500000, /* far from any real one, and below those of perf events */
    LAST_FD = 999999,
    POSSIBLE_CPUS = 256,
};

/* What keeps an object loaded: an fd, a mapped array, or an attachment to a perf event. */
struct bpf_reference {
    struct sim_object *object;
    int fd;              /* its own, or its perf event's; -1 for a mapped array */
    struct sim_map *map; /* or NULL */
    const char *program; /* or NULL */
    uint64_t tracepoint; /* the id that it is attached to, or 0 */
    /* If it is attached to page-faults. */
    bool counts_faults;
    unsigned cpu;
    uint64_t n_faults;
};

struct sim_bpf {
    struct kernel perf; /* the simulator's own perf_open() and perf_close() */
    /* The thread that reads rings closes fds too, so every call takes this. */
    pthread_mutex_t lock;
    struct bpf_reference *references;
    size_t n_references;
    int next_fd;
    bool map_calls_fail, lacks_btf;
    /* Of the last event that was opened. A program is attached right after that. */
    struct perf_event_attr last_attr;
    unsigned last_cpu;
};

static void unlock(struct sim_bpf **bpf) {
    pthread_mutex_unlock(&(*bpf)->lock);
}

static struct sim_bpf *lock(const struct kernel *kernel) {
    struct sim_bpf *bpf = ((const struct sim *)kernel)->bpf;
    pthread_mutex_lock(&bpf->lock);
    return bpf;
}

#define LOCKED CLEANUP(unlock) struct sim_bpf

static bool fails(const struct kernel *kernel) {
    return sim_fails((struct sim *)kernel);
}

/* A load fills a queue with a thousand calls, so these must fail more rarely than the others. */
static bool map_call_fails(const struct kernel *kernel, bool is_queue) {
    struct sim *sim = (struct sim *)kernel;
    if (sim->bpf->map_calls_fail)
        return true;
    return sim_fails(sim) && (!is_queue || rand_r(&sim->seed) % 1000 == 0);
}

static bool is_own(int fd) {
    return fd >= FIRST_FD && fd <= LAST_FD;
}

static struct bpf_reference *find_fd(const struct sim_bpf *bpf, int fd) {
    ARRAY_FOREACH (reference, bpf->references, bpf->n_references)
        if (reference->fd == fd)
            return reference;
    if (is_own(fd))
        cr_assert_fail("BPF fd %d is not open", fd);
    return NULL;
}

static int add_fd(struct sim_bpf *bpf, struct bpf_reference reference) {
    reference.fd = bpf->next_fd++;
    *ARRAY_APPEND(bpf->references, bpf->n_references) = reference;
    return reference.fd;
}

static void release(struct sim_bpf *bpf, struct bpf_reference *reference) {
    struct sim_object *object = reference->object;
    /* Programs run in the order in which they were attached. */
    size_t n_later = (size_t)(&bpf->references[--bpf->n_references] - reference);
    memmove(reference, reference + 1, n_later * sizeof(*reference));
    ARRAY_FOREACH (other, bpf->references, bpf->n_references)
        if (other->object == object)
            return;
    sim_object_free(object);
}

static int perf_open(const struct kernel *kernel, const struct perf_event_attr *attr,
                     struct perf_target target, int leader_fd) {
    LOCKED *bpf = lock(kernel);
    bpf->last_attr = *attr;
    bpf->last_cpu = (unsigned)target.cpu;
    return bpf->perf.perf_open(kernel, attr, target, leader_fd);
}

static void perf_close(const struct kernel *kernel, int fd) {
    LOCKED *bpf = lock(kernel);
    struct bpf_reference *reference = find_fd(bpf, fd);
    if (reference)
        release(bpf, reference);
    if (!is_own(fd))
        bpf->perf.perf_close(kernel, fd);
}

static int try_load(const struct kernel *kernel) {
    (void)kernel;
    return 0;
}

static enum bpf_support probe(const struct kernel *kernel, enum bpf_feature feature) {
    (void)kernel, (void)feature;
    return BPF_SUPPORT_PRESENT;
}

static int load_library(const struct kernel *kernel, struct error *error) {
    (void)kernel, (void)error;
    return 0;
}

static int count_possible_cpus(const struct kernel *kernel) {
    (void)kernel;
    return POSSIBLE_CPUS;
}

static int load(const struct kernel *kernel, const struct bpf_load_request *request) {
    LOCKED *bpf = lock(kernel);
    AUTO_FREE struct sim_map **shared = xcalloc(request->n_maps, sizeof(struct sim_map *));
    for (size_t i = 0; i < request->n_maps; i++)
        if (request->maps[i].shared_fd)
            shared[i] = find_fd(bpf, *request->maps[i].shared_fd)->map;
    int result = !request->constants ? -EOPNOTSUPP : fails(kernel) ? -ENOMEM : 0;
    struct sim_object *object = result == 0 ? sim_object_new(request, shared) : NULL;
    ARRAY_FOREACH (map, request->maps, request->n_maps)
        if (map->fd)
            *map->fd = object
                           ? add_fd(bpf, (struct bpf_reference){object, .map = sim_object_find_map(
                                                                            object, map->name)})
                           : -1;
    ARRAY_FOREACH (program, request->programs, request->n_programs)
        *program->fd =
            object ? add_fd(bpf, (struct bpf_reference){object, .program = program->name}) : -1;
    return result;
}

static int attach_raw_tracepoint(const struct kernel *kernel, int program_fd, const char *name) {
    LOCKED *bpf = lock(kernel);
    (void)name;
    return fails(kernel) ? -ENOMEM : add_fd(bpf, *find_fd(bpf, program_fd));
}

static int attach_perf_event(const struct kernel *kernel, int program_fd, int event_fd) {
    LOCKED *bpf = lock(kernel);
    struct bpf_reference attachment = *find_fd(bpf, program_fd);
    if (fails(kernel))
        return -ENOMEM;
    attachment.fd = event_fd;
    const struct perf_event_attr *attr = &bpf->last_attr;
    attachment.tracepoint = attr->type == PERF_TYPE_TRACEPOINT ? attr->config : 0;
    attachment.counts_faults = attr->type == PERF_TYPE_SOFTWARE &&
                               attr->config == PERF_COUNT_SW_PAGE_FAULTS &&
                               attr->sample_period == 1;
    attachment.cpu = bpf->last_cpu;
    *ARRAY_APPEND(bpf->references, bpf->n_references) = attachment;
    return 0;
}

static uint64_t count_recursion_misses(const struct kernel *kernel, int program_fd) {
    (void)kernel, (void)program_fd;
    return 0;
}

static int map_array(const struct kernel *kernel, int fd, size_t size, void **memory) {
    LOCKED *bpf = lock(kernel);
    struct bpf_reference mapping = *find_fd(bpf, fd);
    (void)size;
    if (fails(kernel))
        return -ENOMEM;
    mapping.fd = -1;
    *ARRAY_APPEND(bpf->references, bpf->n_references) = mapping;
    *memory = sim_map_memory(mapping.map);
    return 0;
}

static void unmap_array(const struct kernel *kernel, void *memory, size_t size) {
    LOCKED *bpf = lock(kernel);
    (void)size;
    ARRAY_FOREACH (reference, bpf->references, bpf->n_references)
        if (reference->fd < 0 && sim_map_memory(reference->map) == memory) {
            release(bpf, reference);
            return;
        }
    cr_assert_fail("an array is unmapped twice");
}

static int update(const struct kernel *kernel, int fd, const void *key, const void *value) {
    LOCKED *bpf = lock(kernel);
    if (map_call_fails(kernel, !key))
        return -ENOMEM;
    return sim_map_update(find_fd(bpf, fd)->map, key, value, true);
}

static int remove_key(const struct kernel *kernel, int fd, const void *key) {
    LOCKED *bpf = lock(kernel);
    return map_call_fails(kernel, false) ? -EBUSY : sim_map_remove(find_fd(bpf, fd)->map, key);
}

static int pop(const struct kernel *kernel, int fd, void *value) {
    LOCKED *bpf = lock(kernel);
    return map_call_fails(kernel, true) ? -EBUSY : sim_map_pop(find_fd(bpf, fd)->map, value);
}

static int read_entries(const struct kernel *kernel, int fd, void *keys, void *values,
                        size_t capacity) {
    LOCKED *bpf = lock(kernel);
    if (map_call_fails(kernel, false))
        return -ENOMEM;
    return (int)sim_map_read(find_fd(bpf, fd)->map, keys, values, capacity);
}

static int run_iterator(const struct kernel *kernel, int program_fd) {
    (void)program_fd;
    return fails(kernel) ? -ENOMEM : 0;
}

/* The types are those of struct sim_task, and need no memory of their own. */
static struct kernel_types *open_types(const struct kernel *kernel) {
    struct sim_bpf *bpf = ((const struct sim *)kernel)->bpf;
    return bpf->lacks_btf ? NULL : (struct kernel_types *)bpf;
}

static bool find_enumerator(const struct kernel_types *types, const char *name, uint64_t *value) {
    (void)types, (void)name;
    *value = 0;
    return false;
}

static bool find_member(const struct kernel_types *types, const char *type, const char *member,
                        uint64_t *offset) {
    (void)types, (void)type;
    *offset = text_equal(member, "comm") ? offsetof(struct sim_task, comm)
                                         : offsetof(struct sim_task, group_leader);
    return true;
}

static uint32_t find_function(const struct kernel_types *types, const char *name) {
    (void)types, (void)name;
    return 0;
}

static void close_types(struct kernel_types *types) {
    (void)types;
}

/* The calls that are left out are only for off-CPU profiles. */
static const struct bpf_calls calls = {
    .try_load = try_load,
    .probe = probe,
    .load_library = load_library,
    .count_possible_cpus = count_possible_cpus,
    .load = load,
    .attach_raw_tracepoint = attach_raw_tracepoint,
    .attach_perf_event = attach_perf_event,
    .count_recursion_misses = count_recursion_misses,
    .map_array = map_array,
    .unmap_array = unmap_array,
    .update = update,
    .remove = remove_key,
    .pop = pop,
    .read_entries = read_entries,
    .run_iterator = run_iterator,
    .open_types = open_types,
    .find_enumerator = find_enumerator,
    .find_member = find_member,
    .find_function = find_function,
    .close_types = close_types,
};

void sim_bpf_init(struct sim *sim) {
    sim->bpf = xcalloc(1, sizeof(*sim->bpf));
    *sim->bpf = (struct sim_bpf){sim->kernel, PTHREAD_MUTEX_INITIALIZER, .next_fd = FIRST_FD};
    sim->kernel.perf_open = perf_open;
    sim->kernel.perf_close = perf_close;
    sim->kernel.bpf = &calls;
}

void sim_bpf_deinit(struct sim *sim) {
    size_t n_leaked = sim->bpf->n_references;
    free(sim->bpf->references);
    free(sim->bpf);
    cr_assert_eq(n_leaked, 0, "%zu BPF fds or mappings were never released", n_leaked);
}

void sim_bpf_fail_map_calls(struct sim *sim, bool fail) {
    LOCKED *bpf = lock(&sim->kernel);
    bpf->map_calls_fail = fail;
}

void sim_bpf_remove_btf(struct sim *sim) {
    sim->bpf->lacks_btf = true;
}

size_t sim_bpf_count_fds(const struct sim *sim) {
    LOCKED *bpf = lock(&sim->kernel);
    size_t count = 0;
    ARRAY_FOREACH (reference, bpf->references, bpf->n_references)
        count += is_own(reference->fd);
    return count;
}

void sim_bpf_add_tracepoint(struct sim *sim, const char *system, const char *name, uint64_t id) {
    AUTO_FREE char *manifest = xasprintf(
        "kernel/tracing/events/%s/%s/id = %" PRIu64 "\n"
        "kernel/tracing/events/%s/%s/format = field:u64 value;\toffset:16;\tsize:8;\tsigned:0;\n",
        system, name, id, system, name);
    tree_write_text(sim->root, manifest);
}

static uint64_t cgroup_id_of(const struct sim *sim, const char *cgroup) {
    AUTO_FREE char *folder = xasprintf("%s/cgroup root%s", sim->root, cgroup ? cgroup : "");
    struct stat status;
    return cgroup && stat(folder, &status) == 0 ? status.st_ino : 0;
}

void sim_bpf_hit(struct sim *sim, uint64_t id, unsigned cpu, const char *cgroup, uint64_t value) {
    static const struct sim_task task = {42, 42, &task, "sim"};
    LOCKED *bpf = lock(&sim->kernel);
    struct sim_hit hit = {cpu, cgroup_id_of(sim, cgroup), sim->now_ns, &task};
    ARRAY_FOREACH (reference, bpf->references, bpf->n_references)
        if (reference->tracepoint == id)
            sim_object_run(reference->object, reference->program, hit, (uint64_t[]){0, 0, value});
}

void sim_bpf_fault(struct sim *sim, struct sim_fault fault) {
    LOCKED *bpf = lock(&sim->kernel);
    const struct sim_task leader = {fault.pid, fault.pid, &leader, "main"};
    const struct sim_task task = {fault.pid, fault.pid + 100000, &leader, "worker"};
    struct sim_hit hit = {fault.cpu, cgroup_id_of(sim, fault.cgroup), sim->now_ns, &task};
    /* The newest event comes first. */
    for (size_t i = bpf->n_references; i-- > 0;) {
        struct bpf_reference *reference = &bpf->references[i];
        if (!reference->counts_faults || reference->cpu != fault.cpu ||
            !sim_is_counting(sim, reference->fd))
            continue;
        hit.n_hits = ++reference->n_faults;
        if (!fault.is_skipped)
            sim_object_run(reference->object, reference->program, hit, NULL);
    }
}
