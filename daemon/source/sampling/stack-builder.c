#include "source/sampling/stack-builder.h"

#include <sys/param.h>

#include "source/sampling/user-stack.h"

/* A stack whose frames are still being added. */
struct pending_stack {
    uint64_t cgroup;
    struct record_frame frames[PROFILING_MAX_FRAMES];
    struct record_stack head;
};

void stack_builder_init(struct stack_builder *builder, const struct kernel *kernel,
                        struct profiler_socket *profiler) {
    *builder = (struct stack_builder){
        .profiler = profiler, .tasks = {kernel}, .files = {kernel, profiler}};
}

void stack_builder_deinit(struct stack_builder *builder) {
    task_table_deinit(&builder->tasks);
    symbol_files_deinit(&builder->files);
    cgroup_paths_deinit(&builder->cgroup_paths);
    sampled_pods_deinit(&builder->pods);
}

static bool has_much_room(const struct stack_builder *builder) {
    return builder->tasks.task_budget.n_bytes < TASKS_MAX_BYTES / 2 &&
           builder->tasks.mapping_budget.n_bytes < MAPPINGS_MAX_BYTES / 2 &&
           builder->files.budget.n_bytes < FILES_MAX_BYTES / 2;
}

uint64_t stack_builder_expire(struct stack_builder *builder) {
    task_table_expire(&builder->tasks, builder->now_ns);
    symbol_files_expire(&builder->files, builder->now_ns);
    cgroup_paths_expire(&builder->cgroup_paths);

    uint64_t n_dropped =
        table_budget_take_drops(&builder->tasks.task_budget, "threads", TASKS_MAX_BYTES) +
        table_budget_take_drops(&builder->tasks.mapping_budget, "executable mappings",
                                MAPPINGS_MAX_BYTES) +
        table_budget_take_drops(&builder->files.budget, "mapped files", FILES_MAX_BYTES);
    /* Once there is room again, /proc gives back what was dropped. */
    builder->lacks_entries = builder->lacks_entries || n_dropped > 0;
    if (builder->lacks_entries && has_much_room(builder)) {
        builder->lacks_entries = false;
        builder->needs_proc_scan = true;
    }
    n_dropped +=
        table_budget_take_drops(&builder->pods.budget, "sampled cgroups", SAMPLED_PODS_MAX_BYTES);
    return n_dropped + table_budget_take_drops(&builder->cgroup_paths.budget, "cgroups",
                                               CGROUP_PATHS_MAX_BYTES);
}

void stack_builder_add_loss(struct stack_builder *builder, const struct session_profile *profile,
                            uint64_t count, uint64_t time_ns) {
    struct record_loss *record =
        profiler_socket_add(builder->profiler, RECORD_LOSS, sizeof(*record));
    *record = (struct record_loss){record->header, profile->record.id, time_ns, count};
    profile->stats->n_lost += count;
}

static void add_frame(struct pending_stack *stack, struct record_frame frame) {
    if (stack->head.n_frames < PROFILING_MAX_FRAMES)
        stack->frames[stack->head.n_frames++] = frame;
    else
        stack->head.is_cut = true;
}

/* The part of a callchain that is in the kernel, or in user space. */
struct chain_part {
    const uint64_t *addresses;
    size_t count;
    uint64_t leaf; /* in the place of the first address, or 0 */
};

/* Every address but the first is a return address. That can lie past the end of the calling
 * function, so 1 is subtracted. */
static uint64_t address_of_frame(struct chain_part part, size_t index) {
    return index == 0 && part.leaf ? part.leaf : part.addresses[index] - (index > 0);
}

static void add_kernel_frames(struct pending_stack *stack, struct chain_part part) {
    for (size_t i = 0; i < part.count; i++)
        add_frame(stack, (struct record_frame){PROFILING_KERNEL_FILE, address_of_frame(part, i)});
}

/* In code without frame pointers, the kernel unwinds into garbage. So the stack ends at the first
 * address that is in no executable mapping. */
static void add_user_frames(struct stack_builder *builder, struct pending_stack *stack,
                            struct chain_part part) {
    struct task *process = task_table_find(&builder->tasks, stack->head.pid, stack->head.time_ns);
    for (size_t i = 0; i < part.count; i++) {
        uint64_t address = address_of_frame(part, i);
        const struct code_region *region = process ? task_find_region(process, address) : NULL;
        if (!region) {
            if (i == 0)
                add_frame(stack, (struct record_frame){PROFILING_UNKNOWN_FILE});
            return;
        }
        add_frame(stack, symbol_files_locate(&builder->files, &builder->tasks, process, region,
                                             address, builder->now_ns));
    }
}

static bool is_in_container(const struct session_profile *profile, const char *path) {
    AUTO_FREE char *outer = profile->containers.count > 0 ? xstrdup(path) : NULL;
    for (char *slash; outer && (slash = strrchr(outer, '/')); *slash = '\0')
        if (map_get(&profile->containers, outer, NULL))
            return true;
    return false;
}

/* This is checked before the frames are added, so that no file is opened for an unwanted stack. One
 * whose cgroup did not fit in the table may be wanted, so it counts as lost. */
static bool is_wanted(struct stack_builder *builder, const struct session_profile *profile,
                      const struct pending_stack *stack) {
    if (!process_tree_has(&builder->profiled, stack->head.pid))
        return false;
    if (profile->cgroups.count == 0 && !profile->has_containers)
        return true;
    const char *path = cgroup_paths_find(&builder->cgroup_paths, builder->cgroup_root,
                                         stack->cgroup, builder->now_ns);
    ARRAY_FOREACH (pattern, profile->cgroups.items, path ? profile->cgroups.count : 0)
        if (profiling_cgroup_matches(*pattern, path))
            return true;
    if (path && is_in_container(profile, path))
        return true;
    if (cgroup_paths_may_lack(&builder->cgroup_paths, stack->cgroup))
        stack_builder_add_loss(builder, profile, stack->head.count, stack->head.time_ns);
    return false;
}

static void send_stack(struct stack_builder *builder, const struct session_profile *profile,
                       const struct pending_stack *stack) {
    const char *cgroup = cgroup_paths_find(&builder->cgroup_paths, builder->cgroup_root,
                                           stack->cgroup, builder->now_ns);
    size_t frames_size = stack->head.n_frames * sizeof(stack->frames[0]);
    size_t cgroup_length = cgroup ? strnlen(cgroup, PATH_MAX) : 0;

    struct record_stack *record = profiler_socket_add(
        builder->profiler, RECORD_STACK, sizeof(*record) + frames_size + cgroup_length + 1);
    struct record_header header = record->header;
    *record = stack->head;
    record->header = header;
    record->profile = profile->record.id;
    if (cgroup && sampled_pods_note(&builder->pods, builder->cgroup_root, stack->cgroup, cgroup,
                                    builder->now_ns))
        record->container = stack->cgroup;
    memcpy(record + 1, stack->frames, frames_size);
    if (cgroup)
        memcpy((char *)(record + 1) + frames_size, cgroup, cgroup_length);
    profile->stats->n_samples += stack->head.is_short ? 0 : stack->head.count;
}

static struct chain_part find_part(const uint64_t *chain, const uint64_t *end, uint64_t context) {
    while (chain < end && *chain++ != context)
        continue;
    struct chain_part part = {chain};
    while (chain + part.count < end && chain[part.count] < PERF_CONTEXT_MAX)
        part.count++;
    return part;
}

/* The kernel unwinds from where the interrupt arrived, which is later than the event. So a precise
 * address, unless that is 0, replaces the leaf. The two may even lie in different modes. */
static void add_callchain(struct stack_builder *builder, struct pending_stack *stack,
                          const uint64_t *chain, const uint64_t *end, unsigned mode,
                          uint64_t precise_address) {
    struct chain_part kernel = find_part(chain, end, PERF_CONTEXT_KERNEL);
    struct chain_part user = find_part(chain, end, PERF_CONTEXT_USER);
    if (precise_address) {
        struct chain_part *sampled = mode == PERF_RECORD_MISC_USER ? &user : &kernel;
        sampled->leaf = precise_address;
        sampled->count = MAX(sampled->count, 1);
        kernel.count = sampled == &user ? 0 : kernel.count;
    }
    add_kernel_frames(stack, kernel);
    add_user_frames(builder, stack, user);
}

/* Leaves the user frames to the profiler. Returns false if there is nothing for it to unwind: in a
 * kernel thread, a thread that is exiting, or a 32-bit or unknown process. */
static bool add_copied_stack(struct stack_builder *builder, struct pending_stack *stack,
                             const uint64_t *chain, const uint64_t *end, struct user_stack copy) {
    struct chain_part user = find_part(chain, end, PERF_CONTEXT_USER);
    struct task *process =
        copy.registers && user.count > 0
            ? task_table_find(&builder->tasks, stack->head.pid, stack->head.time_ns)
            : NULL;
    /* The kernel's own frames can use up the whole callchain. */
    stack->head.is_cut = user.count == 0 && copy.n_words > 0;
    if (!process)
        return false;
    copy.callchain = user.addresses;
    copy.n_callchain = user.count;
    user_stack_send(&copy, &builder->files, &builder->tasks, process, builder->now_ns);
    add_kernel_frames(stack, find_part(chain, end, PERF_CONTEXT_KERNEL));
    return true;
}

/* The words of a sample: header, [ip], pid and tid, time, [period], callchain length, callchain,
 * [user registers, user stack], [cgroup]. */
static void add_sample(struct stack_builder *builder, const struct session_profile *profile,
                       struct sample_format format, const struct perf_event_header *record) {
    const uint64_t *word = (const void *)(record + 1);
    uint64_t precise_address = format.sample_type & PERF_SAMPLE_IP ? *word++ : 0;
    const uint32_t *ids = (const void *)word;
    word += 2;
    struct pending_stack stack;
    stack.head = (struct record_stack){
        .time_ns = perf_record_time_ns(record, format.sample_type),
        .count = 1,
        .weight = format.sample_type & PERF_SAMPLE_PERIOD ? *word++ : format.period,
        /* The kernel gives a pid of -1 for a thread that is exiting. */
        .pid = ids[0] == UINT32_MAX ? 0 : ids[0],
        .tid = ids[1] == UINT32_MAX ? 0 : ids[1],
        .cpu = (uint16_t)format.cpu,
    };
    const uint64_t *chain = word + 1, *end = chain + *word;
    struct user_stack copy = {0};
    word = format.sample_type & PERF_SAMPLE_STACK_USER ? user_stack_parse(&copy, end) : end;
    stack.cgroup = format.sample_type & PERF_SAMPLE_CGROUP ? *word : 0;
    if ((profile->skips_idle && ids[1] == 0) || !is_wanted(builder, profile, &stack))
        return;
    memcpy(stack.head.comm, task_table_comm(&builder->tasks, ids[0], ids[1], stack.head.time_ns),
           sizeof(stack.head.comm));

    /* The kernel cannot unwind a guest, and its addresses mean nothing on the host. */
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL)
        add_frame(&stack, (struct record_frame){PROFILING_GUEST_KERNEL_FILE});
    else if (mode == PERF_RECORD_MISC_GUEST_USER)
        add_frame(&stack, (struct record_frame){PROFILING_GUEST_USER_FILE});
    else if (!add_copied_stack(builder, &stack, chain, end, copy))
        add_callchain(builder, &stack, chain, end, mode, precise_address);
    send_stack(builder, profile, &stack);
}

void stack_builder_add_captured(struct stack_builder *builder,
                                const struct session_profile *profile,
                                const struct captured_stack *captured) {
    struct pending_stack stack;
    stack.head = captured->head;
    stack.cgroup = captured->cgroup;
    if (!add_copied_stack(builder, &stack, captured->chain, captured->chain_end, captured->copy))
        add_callchain(builder, &stack, captured->chain, captured->chain_end, 0, 0);
    stack.head.is_cut |= captured->head.is_cut;
    send_stack(builder, profile, &stack);
}

static void begin_offcpu_stack(struct pending_stack *stack, const struct offcpu_sample *sample) {
    stack->head = (struct record_stack){
        .time_ns = sample->time_ns,
        .count = sample->count,
        .weight = sample->blocked_ns,
        .pid = sample->pid,
        .tid = sample->tid,
        .is_span = sample->is_span,
        .is_short = sample->is_short,
        .is_cut = sample->n_kernel == OFFCPU_KERNEL_FRAMES,
    };
    stack->cgroup = sample->cgroup;
    memcpy(stack->head.comm, sample->comm, sizeof(stack->head.comm) - 1);

    uint64_t addresses[OFFCPU_KERNEL_FRAMES];
    memcpy(addresses, sample->addresses, sizeof(addresses));
    add_kernel_frames(stack,
                      (struct chain_part){addresses, MIN(sample->n_kernel, OFFCPU_KERNEL_FRAMES)});
}

static struct chain_part read_user_chain(const struct offcpu_sample *sample,
                                         uint64_t addresses[OFFCPU_USER_FRAMES]) {
    memcpy(addresses, sample->addresses + OFFCPU_KERNEL_FRAMES,
           OFFCPU_USER_FRAMES * sizeof(*addresses));
    return (struct chain_part){addresses, MIN(sample->n_user, OFFCPU_USER_FRAMES)};
}

void stack_builder_add_offcpu_part(struct stack_builder *builder,
                                   const struct session_profile *profile,
                                   const struct offcpu_part *part, const struct offcpu_copy *copy,
                                   const struct offcpu_sums *sums) {
    const struct offcpu_sample *sample = (struct offcpu_sample *)sums->samples.data + part->sample;
    struct pending_stack stack;
    begin_offcpu_stack(&stack, sample);
    stack.head.time_ns = part->time_ns;
    stack.head.count = part->count;
    stack.head.weight = part->blocked_ns;
    stack.head.tid = part->tid;
    if (!is_wanted(builder, profile, &stack))
        return;

    uint64_t addresses[OFFCPU_USER_FRAMES];
    struct chain_part user = read_user_chain(sample, addresses);
    struct task *process =
        copy ? task_table_find(&builder->tasks, sample->pid, part->time_ns) : NULL;
    if (process) {
        struct user_stack copied = {.registers = (const void *)copy->registers,
                                    .words = (const void *)copy->words,
                                    .n_words = copy->n_bytes / sizeof(copy->words[0]),
                                    .callchain = user.addresses,
                                    .n_callchain = user.count,
                                    .missing_pages = copy->missing_pages};
        user_stack_send(&copied, &builder->files, &builder->tasks, process, builder->now_ns);
    } else {
        /* Nothing tells whether the frame pointers have skipped a caller. */
        add_user_frames(builder, &stack, (struct chain_part){user.addresses, 1});
        stack.head.is_cut = stack.head.lacks_copy = true;
    }
    send_stack(builder, profile, &stack);
}

void stack_builder_add_offcpu(struct stack_builder *builder, const struct session_profile *profile,
                              const struct offcpu_sample *sample, const struct offcpu_sums *sums) {
    struct pending_stack stack;
    uint64_t addresses[OFFCPU_USER_FRAMES];
    begin_offcpu_stack(&stack, sample);
    if (sample->count == 0 || !is_wanted(builder, profile, &stack))
        return;
    stack.head.is_cut |= sample->n_user == OFFCPU_USER_FRAMES;
    add_user_frames(builder, &stack, read_user_chain(sample, addresses));
    send_stack(builder, profile, &stack);

    const struct offcpu_thread *threads = (const void *)sums->threads.data;
    for (size_t i = sample->first_thread; i < sample->first_thread + sample->n_threads; i++) {
        stack.head.tid = (uint32_t)threads[i].key.tid;
        stack.head.count = threads[i].sum.count;
        stack.head.weight = threads[i].sum.blocked_ns;
        send_stack(builder, profile, &stack);
    }
}

void stack_builder_add_record(struct stack_builder *builder, const struct session_profile *profile,
                              struct sample_format format, const struct perf_event_header *record) {
    const uint64_t *words = (const void *)(record + 1);
    if (record->type == PERF_RECORD_SAMPLE) {
        add_sample(builder, profile, format, record);
    } else if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES) {
        stack_builder_add_loss(builder, profile, words[record->type == PERF_RECORD_LOST],
                               perf_record_time_ns(record, 0));
    } else if (record->type == PERF_RECORD_THROTTLE) {
        profile->stats->n_throttles++;
    }
}
