#include "source/bpf/program.h"

#include <linux/bpf.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "kernel/perf-rights.h"
#include "source/bpf/text-scratch-abi.h"

enum {
    /* While it loads, libbpf has one for each map, and a few more. */
    MAX_FDS = 48,
};

extern const struct bpf_image events_image, spans_image, task_clock_image;

static void explain_permission(struct failure *failure, const struct kernel *kernel) {
    struct perf_rights rights = perf_rights_read(kernel);
    if (perf_rights_has(&rights, CAP_SYS_ADMIN) ||
        (perf_rights_has(&rights, CAP_BPF) && perf_rights_has(&rights, CAP_PERFMON))) {
        failure_set(failure, FAILURE_PERMISSION,
                    "the kernel refused BPF in spite of the capabilities. A seccomp filter, a user "
                    "namespace, a security module, lockdown or, before Linux 5.11, `ulimit -l` can "
                    "do that");
        failure_add_remedy(failure, "Under systemd, add the drop-in bpf.conf");
    } else {
        failure_set(failure, FAILURE_PERMISSION, "BPF takes CAP_BPF and CAP_PERFMON");
        failure_add_remedy(failure,
                           "Run as root or grant both; under systemd, add the drop-in bpf.conf");
    }
}

static bool explain_missing_feature(struct failure *failure, const struct program_spec *spec,
                                    const struct kernel *kernel) {
    const struct {
        bool is_used;
        enum bpf_feature feature;
        const char *message;
    } needs[] = {
        /* `runqueue` and the clocks find a task's cgroups without the helper. */
        {spec->setup.has_cgroups && !spec->is_runqueue && !spec->is_clock,
         BPF_FEATURE_ANCESTOR_CGROUP_ID, "in BPF, `cgroups` needs Linux 5.15"},
        {text_starts_with(spec->attachments[0].program, "block"), BPF_FEATURE_QUEUE_DISK,
         "in BPF, this span needs Linux 5.15"},
        {spec->n_site_operands > 0, BPF_FEATURE_ATTACH_COOKIE,
         "an argument that differs between the probe's sites needs Linux 5.15"},
        {spec->names_functions, BPF_FEATURE_SNPRINTF, "the names of functions need Linux 5.13"},
        {spec->is_clock, BPF_FEATURE_TASK_ITERATOR, "in BPF, this event needs Linux 5.8"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
        if (needs[i].is_used && kernel_lacks(kernel, needs[i].feature)) {
            failure_set(failure, FAILURE_UNSUPPORTED, "%s", needs[i].message);
            return true;
        }
    return false;
}

static void explain_load(struct failure *failure, int code, const struct program_spec *spec,
                         const struct kernel *kernel) {
    AUTO_FREE char *btf = xasprintf("%s/kernel/btf/vmlinux", kernel->sysfs);
    if (code == -EPERM) {
        explain_permission(failure, kernel);
    } else if (code == -ENOMEM) {
        failure_set(failure, FAILURE_ERROR, "there is no memory for its BPF programs and maps");
        failure_add_remedy(failure, "Raise `ulimit -v` or MemoryMax=, or lower `max_keys`");
    } else if (code == -ENOSYS) {
        failure_set(failure, FAILURE_UNSUPPORTED, "this kernel or sandbox has no bpf()");
        failure_add_remedy(failure, "Allow it, or use a kernel with CONFIG_BPF_SYSCALL");
    } else if (spec->attachments[0].raw_tracepoint && access(btf, R_OK) < 0) {
        failure_set(failure, FAILURE_UNSUPPORTED, "it needs %s", btf);
        failure_add_remedy(failure, "Use a kernel with CONFIG_DEBUG_INFO_BTF");
    } else if (!explain_missing_feature(failure, spec, kernel)) {
        failure_set(failure, FAILURE_ERROR, "its BPF program does not load: %s", strerror(-code));
        failure_add_remedy(failure, "\"PMUD_BPF_DEBUG=1 pmud check\" shows why");
    }
}

/* The kernel adds a probe or a software event to the front of its list, and a tracepoint's program
 * to the end. A kretprobe's handlers run in the opposite order of its entries. */
static bool runs_newest_first(const struct program_attachment *attachment) {
    const struct event_part *part = attachment->part;
    if (!part || !part->probe)
        return part && part->attr.type == PERF_TYPE_SOFTWARE;
    return part->probe->fd >= 0 || !part->probe->is_return;
}

static void describe_event(struct event_setup *side, const struct program_attachment *attachment) {
    side->runs_newest_first = runs_newest_first(attachment);
    side->is_private = attachment->part && attachment->part->probe;
}

static void complete_setup(struct program_spec *spec, const struct program_sizes *sizes) {
    struct program_setup *setup = &spec->setup;
    setup->n_slots = sizes->n_mapped_slots;
    setup->trace.n_cpus = sizes->n_cpus;
    setup->n_shards = sizes->n_shards;
    setup->has_unmapped_slots = sizes->n_slots > sizes->n_mapped_slots;
    setup->is_by_syscall = sizes->is_by_syscall;
    setup->detects_no_start =
        spec->is_runqueue ||
        (spec->is_latency && !setup->start.filter.n_comparisons && !setup->has_cgroups);
    describe_event(&setup->end, &spec->attachments[0]);
    describe_event(&setup->start, &spec->attachments[spec->n_attachments - 1]);
}

static bool reads_same_fields(const struct event_setup *one, const struct event_setup *other) {
    return memcmp(one->columns, other->columns, sizeof(one->columns)) == 0 &&
           memcmp(one->pairing, other->pairing, sizeof(one->pairing)) == 0;
}

/* Whether the one's programs can go on with what the other's have put in `pending`. */
static bool has_same_starts(const struct program_spec *one, const struct program_spec *other) {
    const struct program_setup *a = &one->setup, *b = &other->setup;
    if (!trace_maps_have_same_starts(&a->trace, &b->trace))
        return false;
    return one->is_runqueue || (a->task_io && a->task_io == b->task_io) ||
           (one->is_latency && a->detects_no_start == b->detects_no_start &&
            a->has_cgroups == b->has_cgroups && reads_same_fields(&a->start, &b->start) &&
            reads_same_fields(&a->end, &b->end));
}

/* Gives an fd for each of `cpus`, `slots` and `cells`, which are needed only to map them. */
static int load(struct program *program, const struct program *predecessor, int array_fds[3]) {
    const struct program_spec *spec = program->spec;
    const struct program_setup *setup = &spec->setup;
    const struct program_sizes *sizes = &program->sizes;
    int *fds = program->map_fds;
    bool defers = setup->user_string_words;
    bool shares_deferred = defers && predecessor && predecessor->spec->setup.user_string_words;
    struct bpf_map_request maps[] = {
        [TRACE_MAPS] = {"cpus", sizes->n_cpus, .fd = &array_fds[0]},
        {"slots", sizes->n_mapped_slots, .value_size = sizes->slot_size, .fd = &array_fds[1]},
        {"cells", program->cells.size / 8, .fd = &array_fds[2]},
        {"slot_by_key", MAX(sizes->n_mapped_keys, 1), sizes->key_size,
         .fd = &fds[PROGRAM_SLOT_BY_KEY]},
        {"unmapped_slots", MAX(sizes->n_keys - sizes->n_mapped_keys, 1), sizes->key_size,
         sizes->unmapped_slot_size, .flags = setup->has_unmapped_slots ? BPF_F_NO_PREALLOC : 0,
         .fd = &fds[PROGRAM_UNMAPPED_SLOTS]},
        {"other_slots", MAX(sizes->n_other_slots, 1), .fd = &fds[PROGRAM_OTHER_SLOTS]},
        {"free_slots", MAX(sizes->n_keys, 1), .fd = &fds[PROGRAM_FREE_SLOTS]},
        {"slot_by_syscall", setup->is_by_syscall ? PROGRAM_NO_SYSCALL + 1 : 1},
        {"cgroups", MAX(sizes->n_cgroups, 1), .fd = &fds[PROGRAM_CGROUPS]},
        {"pending", sizes->n_pending, sizes->pairing_size, sizes->start_size,
         setup->detects_no_start ? BPF_MAP_TYPE_LRU_HASH : BPF_MAP_TYPE_HASH,
         .shared_fd = program->shares_pending ? &predecessor->map_fds[PROGRAM_PENDING] : NULL,
         .fd = &fds[PROGRAM_PENDING]},
        {"deferred_calls", defers ? PROGRAM_MAX_DEFERRED_CALLS : 1,
         .shared_fd = shares_deferred ? &predecessor->map_fds[PROGRAM_DEFERRED_CALLS] : NULL,
         .fd = defers ? &fds[PROGRAM_DEFERRED_CALLS] : NULL},
        {"text_scratch", spec->makes_text ? TEXT_SCRATCHES : 1,
         .value_size = spec->makes_text ? sizeof(struct text_scratch) : 8},
        {"lock_frames", setup->lock_caller.n_prefixes ? LOCK_MAX_KNOWN_FRAMES : 1},
        {"own_handover", 1, .fd = &fds[PROGRAM_HANDOVER]},
        {"older_handover", 1,
         .shared_fd = predecessor ? &predecessor->map_fds[PROGRAM_HANDOVER] : NULL},
    };
    trace_maps_request(&program->trace_maps, spec, sizes,
                       program->shares_pending ? &predecessor->trace_maps : NULL, maps);
    struct bpf_program_request programs[PROGRAM_MAX_ATTACHMENTS];
    size_t n_programs = 0;
    for (size_t i = 0; i < spec->n_attachments; i++)
        if (i == 0 || !text_equal(spec->attachments[i].program, spec->attachments[i - 1].program))
            programs[n_programs++] = (struct bpf_program_request){spec->attachments[i].program,
                                                                  &program->program_fds[i]};

    struct bpf_load_request request = {
        .image = spec->is_clock                        ? &task_clock_image
                 : spec->attachments[0].raw_tracepoint ? &spans_image
                                                       : &events_image,
        .constants = setup,
        .constants_size = sizeof(*setup),
        .maps = maps,
        .n_maps = ARRAY_SIZE(maps),
        .programs = programs,
        .n_programs = n_programs,
    };
    int result = program->kernel->bpf->load(program->kernel, &request);
    for (size_t i = 0; result == 0 && i < PROGRAM_MAPS - !defers + n_programs; i++)
        fd_budget_note_open(program->fd_budget);
    return result;
}

static int map_array(const struct kernel *kernel, int fd, struct program_array *array) {
    return kernel->bpf->map_array(kernel, fd, array->size, &array->memory);
}

static int load_and_map(struct program *program, const struct program *predecessor) {
    const struct kernel *kernel = program->kernel;
    const struct program_sizes *sizes = &program->sizes;
    program->cpus.size = sizes->n_cpus * sizeof(struct cpu_state);
    program->slots.size = sizes->n_mapped_slots * sizes->slot_size;
    program->cells.size = sizes->n_shards * sizes->n_mapped_slots * sizes->n_cells * 8;
    program->handover.size = sizeof(struct handover);

    struct program_array *arrays[] = {&program->cpus, &program->slots, &program->cells};
    int fds[ARRAY_SIZE(arrays)];
    int result = load(program, predecessor, fds);
    if (result < 0)
        return result;
    result = trace_maps_open(&program->trace_maps, program->spec, kernel, program->fd_budget);
    if (result == 0)
        result = map_array(kernel, program->map_fds[PROGRAM_HANDOVER], &program->handover);
    for (size_t i = 0; i < ARRAY_SIZE(arrays); i++) {
        if (result == 0)
            result = map_array(kernel, fds[i], arrays[i]);
        kernel->perf_close(kernel, fds[i]);
    }
    return result;
}

static int attach_raw(const struct program_attachment *attachment, int fd,
                      const struct kernel *kernel, struct failure *failure) {
    int link_fd = kernel->bpf->attach_raw_tracepoint(
        kernel, fd, attachment->has_types ? NULL : attachment->raw_tracepoint);
    if (link_fd == -ENOENT)
        failure_set(failure, FAILURE_NOT_FOUND, "this kernel has no tracepoint %s%s",
                    attachment->raw_tracepoint,
                    text_starts_with(attachment->program, "lock") ? ", which needs Linux 5.19"
                                                                  : "");
    else if (link_fd == -EPERM)
        explain_permission(failure, kernel);
    else if (link_fd < 0)
        failure_set(failure, FAILURE_ERROR, "its BPF program does not attach to %s: %s",
                    attachment->raw_tracepoint, strerror(-link_fd));
    return link_fd;
}

static void run_iterator(const struct program *program, int fd, struct failure *failure) {
    const struct kernel *kernel = program->kernel;
    int result = program->shares_pending ? 0 : kernel->bpf->run_iterator(kernel, fd);
    if (result < 0)
        failure_set(failure, FAILURE_ERROR, "its BPF program cannot list the threads: %s",
                    strerror(-result));
}

static void attach_all(struct program *program, const struct cpuset *cpus,
                       const struct source_context *context, struct failure *failure) {
    const struct program_spec *spec = program->spec;
    int fd = -1;
    for (size_t i = 0; i < spec->n_attachments && !failure->reason; i++) {
        const struct program_attachment *attachment = &spec->attachments[i];
        if (program->program_fds[i] >= 0)
            fd = program->program_fds[i];
        if (attachment->is_iterator)
            run_iterator(program, fd, failure);
        else if (spec->is_software)
            software_events_open(&program->software_events, attachment->part, fd, cpus, context,
                                 failure);
        else if (attachment->raw_tracepoint)
            program->link_fds[i] = attach_raw(attachment, fd, program->kernel, failure);
        else
            event_links_add(&program->event_links, attachment->part, 1 + attachment->n_more_parts,
                            fd, cpuset_next(cpus, 0), context, failure);
        if (program->link_fds[i] >= 0)
            fd_budget_note_open(program->fd_budget);
    }
}

struct program *program_new(struct program_spec *spec, const struct program_sizes *sizes,
                            const struct program *predecessor, const struct cpuset *cpus,
                            const struct source_context *context, struct failure *failure) {
    const struct kernel *kernel = context->kernel;
    size_t n_fds = MAX_FDS + (spec->is_software ? cpuset_count(cpus) : 0);
    if (!fd_budget_has_room(context->fd_budget, n_fds)) {
        failure_set(failure, FAILURE_FD_LIMIT, "too few open files are left");
        failure_add_remedy(failure, "Raise `ulimit -n` or LimitNOFILE=");
        return NULL;
    }

    complete_setup(spec, sizes);
    CLEANUP(program_freep) struct program *program = xcalloc(1, sizeof(*program));
    program->kernel = kernel;
    program->fd_budget = context->fd_budget;
    program->spec = spec;
    program->sizes = *sizes;
    program->shares_pending = predecessor && has_same_starts(spec, predecessor->spec);
    program->counts_skips =
        spec->is_software ||
        kernel_has(kernel, spec->attachments[0].raw_tracepoint ? BPF_FEATURE_RAW_SKIPS
                                                               : BPF_FEATURE_EVENT_SKIPS);
    memset(program->map_fds, -1, sizeof(program->map_fds));
    memset(program->program_fds, -1, sizeof(program->program_fds));
    memset(program->link_fds, -1, sizeof(program->link_fds));

    int result = load_and_map(program, predecessor);
    if (result < 0)
        explain_load(failure, result, spec, kernel);
    else
        attach_all(program, cpus, context, failure);
    return failure->reason ? NULL : TAKE(program);
}

static void close_all(struct fd_budget *fd_budget, const int *fds, size_t count) {
    ARRAY_FOREACH (fd, fds, count)
        if (*fd >= 0)
            fd_budget_close_later(fd_budget, *fd);
}

void program_free(struct program *program) {
    if (!program)
        return;
    const struct program_array *arrays[] = {&program->cpus, &program->slots, &program->cells,
                                            &program->handover};
    for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
        if (arrays[i]->memory)
            program->kernel->bpf->unmap_array(program->kernel, arrays[i]->memory, arrays[i]->size);
    trace_maps_close(&program->trace_maps, program->kernel, program->fd_budget);
    software_events_close(&program->software_events, program->fd_budget);
    event_links_close(&program->event_links, program->fd_budget);
    close_all(program->fd_budget, program->link_fds, PROGRAM_MAX_ATTACHMENTS);
    close_all(program->fd_budget, program->program_fds, PROGRAM_MAX_ATTACHMENTS);
    close_all(program->fd_budget, program->map_fds, PROGRAM_MAPS);
    free(program);
}

static __u64 *flags_of(const struct program *program) {
    return &((struct handover *)program->handover.memory)->flags;
}

void program_start(struct program *program, struct program *predecessor) {
    __atomic_store_n(flags_of(program),
                     HANDOVER_STARTED | (predecessor ? HANDOVER_HAS_PREDECESSOR : 0),
                     __ATOMIC_SEQ_CST);
    if (predecessor)
        __atomic_fetch_or(flags_of(predecessor), HANDOVER_HAS_SUCCESSOR, __ATOMIC_SEQ_CST);
}

void program_stop(struct program *program) {
    __atomic_store_n(flags_of(program), 0, __ATOMIC_SEQ_CST);
}

void program_end_handover(struct program *program, struct program *predecessor) {
    struct handover *older = predecessor->handover.memory;
    memset(older->is_with_successor, 1, sizeof(older->is_with_successor));
    __atomic_fetch_and(flags_of(program), ~(__u64)HANDOVER_HAS_PREDECESSOR, __ATOMIC_SEQ_CST);
}

uint64_t program_count_drops(const struct program *program, enum drop_reason reason) {
    const struct cpu_state *cpus = program->cpus.memory;
    uint64_t count = 0;
    ARRAY_FOREACH (cpu, cpus, program->sizes.n_cpus)
        count += __atomic_load_n(&cpu->drops[reason], __ATOMIC_RELAXED);

    bool asks_kernel = reason == DROP_SKIPPED && !program->spec->is_software;
    ARRAY_FOREACH (fd, program->program_fds, asks_kernel ? PROGRAM_MAX_ATTACHMENTS : 0)
        if (*fd >= 0)
            count += program->kernel->bpf->count_recursion_misses(program->kernel, *fd);
    return count;
}
