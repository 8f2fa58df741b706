#include "source/culprit/program.h"

#include <string.h>
#include <sys/param.h>

#include "kernel/bpf.h"
#include "plan/aggregation.h"
#include "plan/culprit.h"
#include "plan/labels.h"
#include "plan/placement.h"
#include "source/open-error.h"

enum {
    /* While it loads, libbpf has one for each map and program, and a few more. */
    MAX_FDS = 32,
    MAX_SHARDS = 16,
    /* Of the tasks that have run lately. An LRU map also keeps some entries for each CPU. */
    N_TASKS = 16384,
    N_TASKS_FOR_CPU = 128,
    /* What the kernel adds to each entry of a hash map, with its bucket. */
    HASH_ENTRY_BYTES = 64,
    N_PROGRAMS = CULPRIT_FDS - CULPRIT_FD_FIRST_LINK,
    N_ARRAYS = 4,
};

/* It is empty in a build without libbpf. */
extern const struct bpf_image culprit_image;

/* The slots of a removed cgroup are not free at once. */
static size_t with_spare_slots(size_t count) {
    return count + count / 4 + 64;
}

static struct culprit_sizes choose_sizes(const struct plan *plan,
                                         const struct plan_section *section, size_t n_cpus) {
    const struct aggregation_settings *settings = section->config->settings;
    const struct config *config = plan->config;
    CLEANUP(cpuset_deinit) struct cpuset cpus = plan_section_cpus(plan, section);
    size_t n_scopes = placement_count_scopes(plan, &cpus, section->config->per);
    size_t n_reserved = with_spare_slots(
        MIN(config->max_cgroups * n_scopes * CULPRIT_RESERVED_SERIES, config->max_series));
    size_t n_keys = with_spare_slots(MIN(settings->max_keys * n_scopes, config->max_series));
    return (struct culprit_sizes){config->max_cgroups, n_reserved, n_reserved + n_keys,
                                  MIN(howmany(n_cpus, MAX(n_scopes, 1)), MAX_SHARDS), n_cpus};
}

bool culprit_program_fits(const struct culprit_program *program, const struct plan *plan,
                          const struct plan_section *section) {
    const struct culprit_sizes *has = &program->sizes;
    struct culprit_sizes needs = choose_sizes(plan, section, has->n_cpus);
    return needs.n_cgroups <= has->n_cgroups && needs.n_reserved_slots <= has->n_reserved_slots &&
           needs.n_slots - needs.n_reserved_slots <= has->n_slots - has->n_reserved_slots;
}

static size_t count_tasks(const struct culprit_sizes *sizes) {
    return N_TASKS + N_TASKS_FOR_CPU * sizes->n_cpus;
}

size_t culprit_program_count_bytes(const struct culprit_program *program) {
    const struct culprit_sizes *sizes = &program->sizes;
    return count_tasks(sizes) * (HASH_ENTRY_BYTES + 8 + sizeof(struct culprit_task)) +
           sizes->n_cgroups * (HASH_ENTRY_BYTES + 16) +
           sizes->n_cpus * (sizeof(struct culprit_cpu) + 2 * sizeof(struct run_log)) +
           sizes->n_slots * (HASH_ENTRY_BYTES + 2 * sizeof(struct culprit_slot) +
                             sizes->n_shards * sizeof(struct culprit_cell));
}

struct mapped_array {
    void **memory;
    size_t size;
};

static void list_arrays(struct culprit_program *program, struct mapped_array arrays[N_ARRAYS]) {
    const struct culprit_sizes *sizes = &program->sizes;
    const struct mapped_array all[N_ARRAYS] = {
        {(void **)&program->control, sizeof(*program->control)},
        {(void **)&program->cpus, sizes->n_cpus * sizeof(*program->cpus)},
        {(void **)&program->slots, sizes->n_slots * sizeof(*program->slots)},
        {(void **)&program->cells, sizes->n_shards * sizes->n_slots * sizeof(*program->cells)},
    };
    memcpy(arrays, all, sizeof(all));
}

/* Closes `array_fds`, which are in the order of list_arrays(). */
static int map_arrays(struct culprit_program *program, const int array_fds[N_ARRAYS]) {
    const struct kernel *kernel = program->kernel;
    struct mapped_array arrays[N_ARRAYS];
    int result = 0;
    list_arrays(program, arrays);
    for (size_t i = 0; i < N_ARRAYS; i++) {
        if (result == 0)
            result = kernel->bpf->map_array(kernel, array_fds[i], arrays[i].size, arrays[i].memory);
        kernel->perf_close(kernel, array_fds[i]);
    }
    return result;
}

static int load_and_attach(struct culprit_program *program) {
    const struct kernel *kernel = program->kernel;
    const struct culprit_sizes *sizes = &program->sizes;
    int array_fds[N_ARRAYS], program_fds[N_PROGRAMS], *fds = program->fds;
    const struct bpf_map_request maps[] = {
        {"control", 1, .fd = &array_fds[0]},
        {"cpus", sizes->n_cpus, .fd = &array_fds[1]},
        {"slots", sizes->n_slots, .fd = &array_fds[2]},
        {"cells", sizes->n_shards * sizes->n_slots, .fd = &array_fds[3]},
        {"cgroups", sizes->n_cgroups, .fd = &fds[CULPRIT_FD_CGROUPS]},
        {"slot_by_pair", sizes->n_slots, .fd = &fds[CULPRIT_FD_SLOT_BY_PAIR]},
        {"free_slots", sizes->n_slots - sizes->n_reserved_slots, .fd = &fds[CULPRIT_FD_FREE_SLOTS]},
        {"reserved_slots", sizes->n_reserved_slots, .fd = &fds[CULPRIT_FD_RESERVED_SLOTS]},
        {"run_logs", 2 * sizes->n_cpus},
        {"tasks", count_tasks(sizes)},
    };
    const struct bpf_program_request programs[N_PROGRAMS] = {{"culprit_switch", &program_fds[0]},
                                                             {"culprit_wakeup", &program_fds[1]},
                                                             {"culprit_new", &program_fds[2]},
                                                             {"culprit_migrate", &program_fds[3]}};
    struct bpf_load_request request = {&culprit_image, .maps = maps, .n_maps = ARRAY_SIZE(maps),
                                       .programs = programs, .n_programs = N_PROGRAMS};
    int result = kernel->bpf->load(kernel, &request);
    if (result < 0)
        return result;

    result = map_arrays(program, array_fds);
    for (size_t i = 0; i < N_PROGRAMS; i++) {
        if (result >= 0)
            result = fds[CULPRIT_FD_FIRST_LINK + i] =
                kernel->bpf->attach_raw_tracepoint(kernel, program_fds[i], NULL);
        /* The link keeps the program loaded. */
        kernel->perf_close(kernel, program_fds[i]);
    }
    ARRAY_FOREACH (fd, fds, CULPRIT_FDS)
        if (*fd >= 0)
            fd_budget_note_open(program->fd_budget);
    return MIN(result, 0);
}

static int start(struct culprit_program *program, const struct plan *plan,
                 const struct plan_section *section) {
    int result = program->kernel->bpf->count_possible_cpus(program->kernel);
    if (result < 0)
        return result;
    program->sizes = choose_sizes(plan, section, (size_t)result);
    result = load_and_attach(program);
    for (size_t i = 0; result == 0 && i < program->sizes.n_slots; i++)
        result = culprit_program_free_slot(program, i);
    if (result == 0)
        program->control->generation = 1;
    return result;
}

struct culprit_program *culprit_program_new(const struct plan *plan,
                                            const struct plan_section *section,
                                            const struct source_context *context,
                                            struct failure *failure) {
    const struct kernel *kernel = context->kernel;
    if (culprit_image.size == 0) {
        failure_set(failure, FAILURE_DISABLED, "this pmud was built without BPF");
        failure_add_remedy(failure, "Build it with -Dlibbpf=enabled");
        return NULL;
    }
    if (!open_error_require_libbpf(failure, kernel))
        return NULL;
    if (!fd_budget_has_room(context->fd_budget, MAX_FDS)) {
        open_error_explain_bpf(failure, -EMFILE, kernel);
        return NULL;
    }

    CLEANUP(culprit_program_freep) struct culprit_program *program = xcalloc(1, sizeof(*program));
    *program = (struct culprit_program){kernel, context->fd_budget};
    memset(program->fds, -1, sizeof(program->fds));
    int result = start(program, plan, section);
    if (result == 0)
        return TAKE(program);
    if (result != -EPERM && kernel_lacks(kernel, BPF_FEATURE_TASK_STATE))
        failure_set(failure, FAILURE_UNSUPPORTED, "\"by = culprit\" needs Linux 5.15");
    else
        open_error_explain_bpf(failure, result, kernel);
    return NULL;
}

void culprit_program_free(struct culprit_program *program) {
    if (!program)
        return;
    struct mapped_array arrays[N_ARRAYS];
    list_arrays(program, arrays);
    ARRAY_FOREACH (array, arrays, N_ARRAYS)
        if (*array->memory)
            program->kernel->bpf->unmap_array(program->kernel, *array->memory, array->size);
    ARRAY_FOREACH (fd, program->fds, CULPRIT_FDS)
        if (*fd >= 0)
            fd_budget_close_later(program->fd_budget, *fd);
    free(program);
}

void culprit_program_set_counting(struct culprit_program *program, bool is_counting) {
    __atomic_store_n(&program->control->is_counting, is_counting, __ATOMIC_SEQ_CST);
}

size_t culprit_program_set_cpus(struct culprit_program *program, const struct plan *plan,
                                const struct plan_section *section) {
    const struct culprit_sizes *sizes = &program->sizes;
    CLEANUP(cpuset_deinit) struct cpuset cpus = plan_section_cpus(plan, section);
    for (unsigned cpu = 0; cpu < sizes->n_cpus; cpu++) {
        program->cpus[cpu].first_cell = cpu % sizes->n_shards * sizes->n_slots;
        program->cpus[cpu].scope =
            cpuset_has(&cpus, cpu) ? plan_scope_of(&plan->topology, section->config->per, cpu) + 1
                                   : 0;
    }
    return cpuset_count(&cpus);
}

static void forget_owners(struct culprit_program *program) {
    __atomic_fetch_add(&program->control->generation, 1, __ATOMIC_SEQ_CST);
}

int culprit_program_add_cgroup(struct culprit_program *program, uint64_t id) {
    const struct kernel *kernel = program->kernel;
    int result = kernel->bpf->update(kernel, program->fds[CULPRIT_FD_CGROUPS], &id, &(uint32_t){1});
    forget_owners(program);
    return result;
}

void culprit_program_remove_cgroup(struct culprit_program *program, uint64_t id) {
    program->kernel->bpf->remove(program->kernel, program->fds[CULPRIT_FD_CGROUPS], &id);
    forget_owners(program);
}

struct culprit_cell culprit_program_read_slot(const struct culprit_program *program, size_t index) {
    struct culprit_cell sum = {0};
    for (size_t shard = 0; shard < program->sizes.n_shards; shard++) {
        const struct culprit_cell *cell = &program->cells[shard * program->sizes.n_slots + index];
        sum.waited_ns += __atomic_load_n(&cell->waited_ns, __ATOMIC_RELAXED);
        sum.n_waits += __atomic_load_n(&cell->n_waits, __ATOMIC_RELAXED);
    }
    return sum;
}

uint64_t culprit_program_count_drops(const struct culprit_program *program,
                                     enum culprit_drop reason) {
    uint64_t count = 0;
    ARRAY_FOREACH (cpu, program->cpus, program->sizes.n_cpus)
        count += __atomic_load_n(&cpu->drops[reason], __ATOMIC_RELAXED);
    return count;
}

static int queue_of(const struct culprit_program *program, bool is_reserved) {
    return program->fds[is_reserved ? CULPRIT_FD_RESERVED_SLOTS : CULPRIT_FD_FREE_SLOTS];
}

int culprit_program_claim_slot(struct culprit_program *program, const struct culprit_pair *pair) {
    const struct kernel *kernel = program->kernel;
    uint32_t index;
    if (kernel->bpf->lookup(kernel, program->fds[CULPRIT_FD_SLOT_BY_PAIR], pair, &index) == 0)
        return -EEXIST;
    int result =
        kernel->bpf->pop(kernel, queue_of(program, !CULPRIT_IS_CGROUP(pair->culprit)), &index);
    if (result < 0)
        return result;
    result = kernel->bpf->update(kernel, program->fds[CULPRIT_FD_SLOT_BY_PAIR], pair, &index);
    if (result < 0) {
        culprit_program_free_slot(program, index);
        return result;
    }
    program->slots[index] = (struct culprit_slot){true, *pair};
    return (int)index;
}

int culprit_program_retire_slot(struct culprit_program *program, size_t index) {
    int result = program->kernel->bpf->remove(
        program->kernel, program->fds[CULPRIT_FD_SLOT_BY_PAIR], &program->slots[index].pair);
    return result == -ENOENT ? 0 : result;
}

int culprit_program_free_slot(struct culprit_program *program, size_t index) {
    struct culprit_slot *slot = &program->slots[index];
    __u64 was_taken = __atomic_exchange_n(&slot->is_taken, false, __ATOMIC_SEQ_CST);
    int result = program->kernel->bpf->update(
        program->kernel, queue_of(program, index < program->sizes.n_reserved_slots), NULL,
        &(uint32_t){(uint32_t)index});
    if (result < 0)
        slot->is_taken = was_taken;
    return result;
}
