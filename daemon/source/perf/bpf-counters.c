#include "source/perf/bpf-counters.h"

#include <malloc.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/bpf.h"
#include "source/open-error.h"

enum {
    /* docs/cgroups.md states what a bank has room for. */
    BYTES_FOR_ALL_CPUS = 8 << 20,
    MIN_BANK_BYTES = 128 << 10,
    MAX_BANK_BYTES = 1 << 20,
    /* While it loads, libbpf has one for each map and program, and a few more. */
    MAX_FDS_TO_LOAD = 24,
};

/* The links come first, so that the programs stop before the rest is closed. */
enum {
    FD_SWITCH_LINK,
    FD_ATTACH_LINK,
    FD_AFTER_SWITCH_LINK,
    FD_ON_CGROUP_SWITCH,
    FD_ON_SWITCH,
    FD_AFTER_SWITCH,
    FD_ON_ATTACH,
    FD_CHANGE_BANKS,
    FD_COUNTERS,
    FD_CPUS,
    FD_WORDS,
    N_FDS
};

_Static_assert((int)BPF_COUNTERS_MAX_IN_USE == PLAN_MAX_BPF_COUNTERS,
               "the programs must have room for what a plan may ask");

extern const struct bpf_image bpf_counters_image;

struct counter_column {
    uint64_t identity; /* of its perf events on all CPUs; 0 if the column is not in use */
    struct cpuset cpus;
    bool is_multiplexed;
};

/* What one plan counts. */
struct column_set {
    struct counter_column columns[BPF_COUNTERS_COLUMNS];
    size_t *by_counter;
    struct cpuset cpus; /* of all columns */
    int *switch_fds;    /* the cgroup-switches event of each CPU, or -1; NULL to keep the running */
};

struct bpf_counters {
    const struct source_context *context;
    struct bpf_counters_setup setup;
    int fds[N_FDS];
    struct counter_cpu *cpus;
    __u64 *words;
    struct column_set running, staged;
};

static size_t count_word_bytes(const struct bpf_counters *counters) {
    return 2 * counters->setup.n_cpus * counters->setup.n_bank_words * sizeof(__u64);
}

static size_t count_cpu_bytes(const struct bpf_counters *counters) {
    return counters->setup.n_cpus * sizeof(struct counter_cpu);
}

size_t bpf_counters_kernel_bytes(const struct bpf_counters *counters) {
    return count_word_bytes(counters) + count_cpu_bytes(counters);
}

bool bpf_counters_can_read_hardware(const struct bpf_counters *counters) {
    return counters->setup.can_read_times;
}

static size_t count_index_words(const struct bpf_counters *counters) {
    return counters->setup.n_bank_words / BPF_COUNTERS_WORDS_PER_INDEX;
}

static int load(struct bpf_counters *counters) {
    const struct kernel *kernel = counters->context->kernel;
    const struct bpf_counters_setup *setup = &counters->setup;
    int *fds = counters->fds;
    const struct bpf_map_request maps[] = {
        {"cpus", setup->n_cpus, .fd = &fds[FD_CPUS]},
        {"words", count_word_bytes(counters) / sizeof(__u64), .fd = &fds[FD_WORDS]},
        {"counters", BPF_COUNTERS_COLUMNS * setup->n_cpus, .fd = &fds[FD_COUNTERS]},
    };
    const struct bpf_program_request programs[] = {
        {"on_cgroup_switch", &fds[FD_ON_CGROUP_SWITCH]}, {"on_switch", &fds[FD_ON_SWITCH]},
        {"after_switch", &fds[FD_AFTER_SWITCH]},         {"on_attach", &fds[FD_ON_ATTACH]},
        {"change_banks", &fds[FD_CHANGE_BANKS]},
    };
    const struct bpf_load_request request = {
        &bpf_counters_image, setup,    sizeof(*setup),      maps,
        ARRAY_SIZE(maps),    programs, ARRAY_SIZE(programs)};
    counters->setup.can_read_times = true;
    int result = kernel->bpf->load(kernel, &request);
    if (result == -EINVAL) {
        counters->setup.can_read_times = false;
        result = kernel->bpf->load(kernel, &request);
    }
    /* libbpf has read megabytes of the kernel's types. */
    malloc_trim(0);
    if (result == 0)
        result = kernel->bpf->map_array(kernel, fds[FD_CPUS], count_cpu_bytes(counters),
                                        (void **)&counters->cpus);
    if (result == 0)
        result = kernel->bpf->map_array(kernel, fds[FD_WORDS], count_word_bytes(counters),
                                        (void **)&counters->words);
    if (result == 0)
        result = fds[FD_SWITCH_LINK] =
            kernel->bpf->attach_raw_tracepoint(kernel, fds[FD_ON_SWITCH], NULL);
    if (result >= 0)
        result = fds[FD_ATTACH_LINK] =
            kernel->bpf->attach_raw_tracepoint(kernel, fds[FD_ON_ATTACH], "cgroup_attach_task");
    /* Older kernels lack this tracepoint. */
    if (result >= 0)
        fds[FD_AFTER_SWITCH_LINK] =
            kernel->bpf->attach_raw_tracepoint(kernel, fds[FD_AFTER_SWITCH], "sched_exit_tp");
    ARRAY_FOREACH (fd, fds, N_FDS)
        if (*fd >= 0)
            fd_budget_note_open(counters->context->fd_budget);
    return result;
}

static bool can_load(const struct source_context *context, struct failure *failure) {
    const struct kernel *kernel = context->kernel;
    int result = kernel->bpf->try_load(kernel);
    if (result < 0) {
        open_error_explain_bpf(failure, result, kernel);
    } else if (kernel_lacks(kernel, BPF_FEATURE_CGROUP_SWITCHES)) {
        failure_set(failure, FAILURE_UNSUPPORTED, "to count by cgroup, BPF needs Linux 5.13");
    } else if (!fd_budget_has_room(context->fd_budget, MAX_FDS_TO_LOAD)) {
        failure_set(failure, FAILURE_FD_LIMIT, "too few open files are left");
        failure_add_remedy(failure, "Raise `ulimit -n` or LimitNOFILE=");
    }
    return !failure->reason && open_error_require_libbpf(failure, kernel);
}

struct bpf_counters *bpf_counters_new(const struct source_context *context,
                                      struct failure *failure) {
    if (!can_load(context, failure))
        return NULL;
    int n_cpus = context->kernel->bpf->count_possible_cpus(context->kernel);
    size_t bank_bytes = MAX_BANK_BYTES;
    while (bank_bytes > MIN_BANK_BYTES && bank_bytes * (size_t)n_cpus > BYTES_FOR_ALL_CPUS)
        bank_bytes /= 2;

    struct bpf_counters *counters = xcalloc(1, sizeof(*counters));
    counters->context = context;
    counters->setup =
        (struct bpf_counters_setup){(__u64)MAX(n_cpus, 0), bank_bytes / sizeof(__u64)};
    memset(counters->fds, -1, sizeof(counters->fds));
    int result = n_cpus < 0 ? n_cpus : load(counters);
    if (result >= 0)
        return counters;
    open_error_explain_bpf(failure, result, context->kernel);
    bpf_counters_free(counters);
    return NULL;
}

static uint32_t entry_of(const struct bpf_counters *counters, size_t column, unsigned cpu) {
    return (uint32_t)(column * counters->setup.n_cpus + cpu);
}

/* The map keeps an event open, so the columns that `kept` lacks are taken out of it. */
static void release_set(struct bpf_counters *counters, struct column_set *set,
                        const struct column_set *kept) {
    const struct kernel *kernel = counters->context->kernel;
    for (size_t i = 0; i < BPF_COUNTERS_COLUMNS; i++) {
        if (!kept->columns[i].identity)
            CPUSET_FOREACH (cpu, &set->columns[i].cpus)
                kernel->bpf->remove(kernel, counters->fds[FD_COUNTERS],
                                    &(uint32_t){entry_of(counters, i, cpu)});
        cpuset_deinit(&set->columns[i].cpus);
    }
    ARRAY_FOREACH (fd, set->switch_fds, counters->setup.n_cpus)
        if (*fd >= 0)
            fd_budget_close_later(counters->context->fd_budget, *fd);
    free(set->switch_fds);
    free(set->by_counter);
    cpuset_deinit(&set->cpus);
    *set = (struct column_set){0};
}

void bpf_counters_discard(struct bpf_counters *counters) {
    release_set(counters, &counters->staged, &counters->running);
}

void bpf_counters_free(struct bpf_counters *counters) {
    if (!counters)
        return;
    const struct kernel *kernel = counters->context->kernel;
    bpf_counters_discard(counters);
    release_set(counters, &counters->running, &counters->staged);
    if (counters->cpus)
        kernel->bpf->unmap_array(kernel, counters->cpus, count_cpu_bytes(counters));
    if (counters->words)
        kernel->bpf->unmap_array(kernel, counters->words, count_word_bytes(counters));
    ARRAY_FOREACH (fd, counters->fds, N_FDS)
        if (*fd >= 0)
            fd_budget_close_later(counters->context->fd_budget, *fd);
    free(counters);
}

static const struct group_member *member_of(const struct group_map *map, size_t counter,
                                            unsigned cpu) {
    const struct group_slot *slot = group_map_slot(map, counter, cpu);
    return slot->group ? &slot->group->members[slot->member] : NULL;
}

/* A counter keeps its column for as long as it keeps all of its perf events. */
static size_t choose_column(const struct bpf_counters *counters, uint64_t identity) {
    size_t unused = PLAN_NONE;
    for (size_t i = BPF_COUNTERS_COLUMNS; i-- > 0;) {
        if (counters->running.columns[i].identity == identity)
            return i;
        if (!counters->running.columns[i].identity && !counters->staged.columns[i].identity)
            unused = i;
    }
    return unused;
}

/* Returns 1 if the column is new, 0 if not, or a negative errno. */
static int stage_column(struct bpf_counters *counters, const struct group_map *map, size_t index) {
    const struct kernel *kernel = counters->context->kernel;
    const struct plan_counter *counter = &map->plan->counters[index];
    struct counter_column column = {.is_multiplexed = !counter->part->is_software};
    CPUSET_FOREACH (cpu, &counter->cpus) {
        const struct group_member *member = member_of(map, index, cpu);
        if (member && member->fd >= 0 && cpu < counters->setup.n_cpus) {
            column.identity = hash_bytes(column.identity, &member->id, sizeof(member->id)) | 1;
            cpuset_add(&column.cpus, cpu);
        }
    }
    if (!column.identity)
        return 0;

    size_t number = choose_column(counters, column.identity);
    counters->staged.columns[number] = column;
    counters->staged.by_counter[index] = number;
    cpuset_add_all(&counters->staged.cpus, &column.cpus);
    if (counters->running.columns[number].identity)
        return 0;
    CPUSET_FOREACH (cpu, &column.cpus) {
        int result = kernel->bpf->update(kernel, counters->fds[FD_COUNTERS],
                                         &(uint32_t){entry_of(counters, number, cpu)},
                                         &member_of(map, index, cpu)->fd);
        if (result < 0)
            return result;
    }
    return 1;
}

static int open_switch_events(struct bpf_counters *counters) {
    const struct kernel *kernel = counters->context->kernel;
    const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attr),
                                         .config = SW_CGROUP_SWITCHES,
                                         .sample_period = 1};
    int *fds = counters->staged.switch_fds = xcalloc(counters->setup.n_cpus, sizeof(*fds));
    memset(fds, -1, counters->setup.n_cpus * sizeof(*fds));
    CPUSET_FOREACH (cpu, &counters->staged.cpus) {
        fds[cpu] = kernel->perf_open(kernel, &attr, PERF_TARGET_CPU(cpu), -1);
        /* The CPU has just gone offline, and another plan will follow. */
        if (fds[cpu] == -ENODEV)
            continue;
        if (fds[cpu] < 0)
            return fds[cpu];
        fd_budget_note_open(counters->context->fd_budget);
        int result =
            kernel->bpf->attach_perf_event(kernel, counters->fds[FD_ON_CGROUP_SWITCH], fds[cpu]);
        if (result < 0)
            return result;
    }
    return 0;
}

bool bpf_counters_prepare(struct bpf_counters *counters, const struct group_map *map,
                          struct failure *failure) {
    const struct plan *plan = map->plan;
    size_t *by_counter = counters->staged.by_counter = xcalloc(plan->n_counters, sizeof(size_t));
    int result = 0;
    bool has_new_column = false;
    for (size_t i = 0; i < plan->n_counters; i++) {
        by_counter[i] = PLAN_NONE;
        if (result >= 0 && plan->counters[i].is_read_by_bpf)
            result = stage_column(counters, map, i);
        has_new_column = has_new_column || result > 0;
    }
    /* A CPU that has been offline has lost this event along with its counters. */
    if (result >= 0 && has_new_column)
        result = open_switch_events(counters);
    if (result >= 0)
        return true;

    bpf_counters_discard(counters);
    failure_set(failure, result == -EMFILE ? FAILURE_FD_LIMIT : FAILURE_ERROR,
                "the kernel does not let BPF read it at switches between cgroups: %s",
                strerror(-result));
    failure_add_remedy(failure, "pmud tries again. \"backend = perf\" does without BPF");
    return false;
}

size_t bpf_counters_column(const struct bpf_counters *counters, size_t counter) {
    return counters->running.by_counter ? counters->running.by_counter[counter] : PLAN_NONE;
}

static void add_columns(struct counter_bank *bank, const struct column_set *set, unsigned cpu,
                        bool are_multiplexed) {
    for (size_t i = 0; i < BPF_COUNTERS_COLUMNS; i++) {
        const struct counter_column *column = &set->columns[i];
        if (!column->identity || column->is_multiplexed != are_multiplexed ||
            !cpuset_has(&column->cpus, cpu))
            continue;
        bank->column_bits |= UINT64_C(1) << i;
        bank->columns[bank->n_columns++] = (__u8)i;
    }
}

static void lay_out(const struct bpf_counters *counters, struct counter_bank *bank,
                    const struct column_set *set, unsigned cpu) {
    *bank = (struct counter_bank){.n_words = count_index_words(counters)};
    add_columns(bank, set, cpu, false);
    bank->n_software = bank->n_columns;
    add_columns(bank, set, cpu, true);
}

void bpf_counters_change_banks(struct bpf_counters *counters, bool commits) {
    const struct kernel *kernel = counters->context->kernel;
    const struct column_set *next = commits ? &counters->staged : &counters->running;
    for (unsigned number = 0; number < counters->setup.n_cpus; number++) {
        struct counter_cpu *cpu = &counters->cpus[number];
        if (!cpuset_has(&counters->running.cpus, number) && !cpuset_has(&next->cpus, number))
            continue;
        lay_out(counters, &cpu->banks[!cpu->bank], next, number);
        __u64 filled = cpu->bank;
        int result = 0;
        /* The program does nothing if it has interrupted another, which then ends at once. */
        while (result == 0 && __atomic_load_n(&cpu->bank, __ATOMIC_ACQUIRE) == filled)
            result =
                kernel->bpf->run_on_cpu(kernel, counters->fds[FD_CHANGE_BANKS], number, NULL, 0);
        /* It fails on a CPU that is offline, and there no program is in the way. */
        if (result < 0) {
            cpu->known = 0;
            cpu->bank = !filled;
        }
    }
}

/* Returns the number of words in the row. */
static size_t unpack_row(const __u64 *row, const struct counter_bank *bank,
                         struct counter_reading *columns, struct cgroup_increases *increases) {
    const __u64 *word = row + ROW_HEAD_WORDS;
    for (size_t i = 0; i < bank->n_columns; i++) {
        bool has_times = i >= bank->n_software;
        columns[bank->columns[i]] =
            (struct counter_reading){word[0], has_times ? word[1] : 0, has_times ? word[2] : 0};
        word += has_times ? 3 : 1;
    }
    increases->ids = row[ROW_LEVELS] > 0 ? word : &row[ROW_ID];
    increases->n_ids = MAX(row[ROW_LEVELS], 1);
    return (size_t)(word - row) + row[ROW_LEVELS];
}

uint64_t bpf_counters_read(struct bpf_counters *counters,
                           void (*add)(void *context, const struct cgroup_increases *increases),
                           void *context) {
    uint64_t lost_ns = 0;
    CPUSET_FOREACH (number, &counters->running.cpus) {
        struct counter_cpu *cpu = &counters->cpus[number];
        struct counter_bank *bank = &cpu->banks[!cpu->bank];
        __u64 *words = counters->words + (2 * number + !cpu->bank) * counters->setup.n_bank_words;
        struct counter_reading columns[BPF_COUNTERS_COLUMNS] = {0};
        struct cgroup_increases increases = {number, .columns = columns};

        for (size_t at = count_index_words(counters), size; at < bank->n_words; at += size) {
            size = unpack_row(words + at, bank, columns, &increases);
            add(context, &increases);
            words[words[at + ROW_INDEX]] = 0;
            memset(words + at, 0, size * sizeof(*words));
        }
        lost_ns += bank->lost_ns;
    }
    return lost_ns;
}

void bpf_counters_commit(struct bpf_counters *counters) {
    struct column_set *running = &counters->running, *staged = &counters->staged;
    if (!staged->switch_fds && cpuset_count(&staged->cpus) > 0)
        staged->switch_fds = TAKE(running->switch_fds);
    release_set(counters, running, staged);
    *running = *staged;
    *staged = (struct column_set){0};
}
