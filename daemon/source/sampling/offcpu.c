#include "source/sampling/offcpu.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "ipc/profiler-message.h"
#include "kernel/bpf-memory.h"
#include "kernel/bpf.h"
#include "source/open-error.h"
#include "source/sampling/stack-copies.h"

#define CANNOT_COPY "this kernel does not let it copy the stacks of blocked threads (%s)"
#define COPY_NEEDS "That needs Linux 6.15, or a kprobe on finish_task_switch()"

enum {
    MIN_THREADS = 4096,
    SUMS_FOR_THREAD = 8,
    /* While it loads, libbpf has one for each map, and a few more. */
    MAX_FDS = 24,
};

extern const struct bpf_image offcpu_image;

_Static_assert(USER_REGISTERS_COUNT <= OFFCPU_REGISTERS &&
                   (int)OFFCPU_MAX_STACK_BYTES == (int)PROFILING_MAX_STACK_BYTES,
               "a copy holds what the profiler unwinds");

/* How a program gets to run in a thread that has just got a CPU, to copy its stack. */
enum resume_hook {
    RESUME_BY_TRACEPOINT, /* Linux 6.15 */
    RESUME_BY_KPROBE,
    RESUME_UNHOOKED,
};

/* In the order of closing. */
enum {
    SWITCH_LINK,
    WAKEUP_LINK,
    RESUME_LINK,
    SETTINGS_MAP,
    SUMS_MAP,
    THREAD_SUMS_MAP,
    THRESHOLD_MAP,
    N_FDS
};

struct offcpu {
    atomic_uint n_references;
    const struct kernel *kernel;
    struct fd_budget *fd_budget;
    int fds[N_FDS];
    size_t map_bytes;
    uint64_t n_lost;
    struct buffer keys;
    struct offcpu_copies copies;
};

static void close_all(const struct kernel *kernel, const int *fds, size_t count) {
    ARRAY_FOREACH (fd, fds, count)
        if (*fd >= 0)
            kernel->perf_close(kernel, *fd);
}

size_t offcpu_map_bytes(const struct offcpu *offcpu) {
    return offcpu->map_bytes;
}

size_t offcpu_ring_bytes(const struct offcpu *offcpu) {
    return offcpu->copies.ring.size;
}

struct offcpu *offcpu_ref(struct offcpu *offcpu) {
    if (offcpu)
        offcpu->n_references++;
    return offcpu;
}

void offcpu_unref(struct offcpu *offcpu) {
    if (!offcpu || --offcpu->n_references > 0)
        return;
    ARRAY_FOREACH (fd, offcpu->fds, N_FDS)
        if (*fd >= 0)
            fd_budget_close_later(offcpu->fd_budget, *fd);
    offcpu_copies_deinit(&offcpu->copies);
    buffer_deinit(&offcpu->keys);
    free(offcpu);
}

/* Returns the fd of a perf event. The program runs on all CPUs, whichever the event is on. */
static int attach_kprobe(const struct kernel *kernel, int program_fd) {
    /* The compiler may have changed the function's parameters, and so its name. */
    static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};
    AUTO_FREE char *path = xasprintf("%s/bus/event_source/devices/kprobe/type", kernel->sysfs);
    uint64_t type;
    int fd = -ENOENT;
    if (file_read_unsigned(AT_FDCWD, path, &type) < 0)
        return fd;
    for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(names); i++) {
        struct perf_event_attr attr = {.type = (uint32_t)type,
                                       .size = sizeof(attr),
                                       .kprobe_func = (uintptr_t)names[i],
                                       .disabled = true};
        fd = kernel->perf_open(kernel, &attr, PERF_TARGET_CPU(sched_getcpu()), -1);
    }
    int result = fd < 0 ? fd : kernel->bpf->attach_perf_event(kernel, program_fd, fd);
    if (result < 0)
        close_all(kernel, &fd, 1);
    return result < 0 ? result : fd;
}

/* No block begins before there is a program to end it. */
static int attach(struct offcpu *offcpu, const int program_fds[], enum resume_hook hook) {
    const struct kernel *kernel = offcpu->kernel;
    static const char *const tracepoints[] = {[SWITCH_LINK] = "sched_switch",
                                              [WAKEUP_LINK] = "sched_wakeup",
                                              [RESUME_LINK] = "sched_exit_tp"};
    int result = 0;
    for (int i = hook == RESUME_UNHOOKED ? WAKEUP_LINK : RESUME_LINK; result >= 0 && i >= 0; i--)
        result = offcpu->fds[i] =
            i == RESUME_LINK && hook == RESUME_BY_KPROBE
                ? attach_kprobe(kernel, program_fds[i])
                : kernel->bpf->attach_raw_tracepoint(kernel, program_fds[i], tracepoints[i]);
    return result;
}

static size_t count_map_bytes(size_t n_threads, size_t n_cpus) {
    size_t sample_bytes = sizeof(struct offcpu_sample);
    return BPF_PROGRAM_FIXED_BYTES + n_cpus * sample_bytes +
           bpf_hash_map_bytes(n_threads, n_cpus, sizeof(uint64_t) + sample_bytes) +
           bpf_hash_map_bytes(n_threads, n_cpus, sizeof(struct offcpu_key) + sample_bytes) +
           bpf_hash_map_bytes(SUMS_FOR_THREAD * n_threads, n_cpus,
                              sizeof(struct offcpu_thread_key) + sizeof(struct offcpu_thread_sum));
}

static int start(struct offcpu *offcpu, struct offcpu_settings settings, enum resume_hook hook) {
    const struct kernel *kernel = offcpu->kernel;
    /* The scheduler cannot allocate, so the room is taken now, for twice today's threads. */
    struct sysinfo host = {0};
    sysinfo(&host);
    unsigned n_threads = MAX(2U * host.procs, MIN_THREADS);
    size_t n_cpus = (size_t)MAX(kernel->bpf->count_possible_cpus(kernel), 1);
    bool copies_stacks = hook != RESUME_UNHOOKED;
    size_t ring_bytes = copies_stacks ? offcpu_copies_ring_bytes(n_cpus) : (size_t)getpagesize();
    settings.stack_bytes = copies_stacks ? settings.stack_bytes : 0;
    offcpu->map_bytes = count_map_bytes(n_threads, n_cpus);

    int program_fds[] = {-1, -1, -1}, ring_fd;
    const struct bpf_map_request maps[] = {
        {"blocked", n_threads},
        {"sums", n_threads, .fd = &offcpu->fds[SUMS_MAP]},
        {"thread_sums", (size_t)SUMS_FOR_THREAD * n_threads, .fd = &offcpu->fds[THREAD_SUMS_MAP]},
        {"settings", .fd = &offcpu->fds[SETTINGS_MAP]},
        {"copy_threshold", .fd = &offcpu->fds[THRESHOLD_MAP]},
        {"copies", ring_bytes, .fd = &ring_fd},
    };
    const struct bpf_program_request programs[] = {
        {"on_switch", &program_fds[SWITCH_LINK]},
        {"on_wakeup", &program_fds[WAKEUP_LINK]},
        {hook == RESUME_BY_KPROBE ? "on_finish_task_switch" : "on_schedule_exit",
         &program_fds[RESUME_LINK]}};
    struct bpf_load_request request = {&offcpu_image, .maps = maps, .n_maps = ARRAY_SIZE(maps),
                                       .programs = programs,
                                       .n_programs = ARRAY_SIZE(programs) - !copies_stacks};

    int result = kernel->bpf->load(kernel, &request);
    if (result >= 0)
        result = kernel->bpf->update(kernel, offcpu->fds[SETTINGS_MAP], &(uint32_t){0}, &settings);
    if (result >= 0 && copies_stacks)
        result = bpf_ring_map(&offcpu->copies.ring, ring_fd, ring_bytes);
    if (result >= 0)
        result = attach(offcpu, program_fds, hook);
    /* The links keep the programs loaded, and those keep the ring buffer. */
    close_all(kernel, program_fds, ARRAY_SIZE(program_fds));
    close_all(kernel, &ring_fd, 1);
    ARRAY_FOREACH (fd, offcpu->fds, N_FDS)
        if (*fd >= 0)
            fd_budget_note_open(offcpu->fd_budget);
    return result;
}

static int try_start(const struct source_context *context, const struct offcpu_settings *settings,
                     enum resume_hook hook, struct offcpu **started) {
    struct offcpu *offcpu = xcalloc(1, sizeof(*offcpu));
    *offcpu = (struct offcpu){1, context->kernel, context->fd_budget};
    memset(offcpu->fds, -1, sizeof(offcpu->fds));
    int result = start(offcpu, *settings, hook);
    if (result < 0)
        offcpu_unref(offcpu);
    else
        *started = offcpu;
    return result;
}

/* Only a kernel that lacks bpf() or BTF is unsupported. On any other, a program that does not load
 * is a fault. The verifier refuses one with EACCES, EINVAL or E2BIG. */
static void explain_start(struct failure *failure, int code, const struct kernel *kernel) {
    AUTO_FREE char *btf = xasprintf("%s/kernel/btf/vmlinux", kernel->sysfs);
    if (code == -EPERM) {
        failure_set(failure, FAILURE_PERMISSION, "loading its BPF program is not permitted");
        failure_add_remedy(
            failure, "Grant CAP_BPF and CAP_PERFMON, as the systemd drop-in \"profile\" does");
    } else if (code == -ENOSYS) {
        failure_set(failure, FAILURE_UNSUPPORTED, "this kernel or sandbox has no bpf()");
        failure_add_remedy(failure, "Allow it, or use a kernel with CONFIG_BPF_SYSCALL");
    } else if (access(btf, R_OK) < 0) {
        failure_set(failure, FAILURE_UNSUPPORTED, "it needs %s", btf);
        failure_add_remedy(failure, "Use a kernel with CONFIG_DEBUG_INFO_BTF");
    } else {
        bool is_verdict = code == -EACCES || code == -EINVAL || code == -E2BIG;
        failure_set(failure, FAILURE_ERROR, "%s (%s)",
                    is_verdict ? "the kernel's verifier refuses its BPF program"
                               : "its BPF program does not load",
                    strerror(-code));
        failure_add_remedy(failure, "\"PMUD_BPF_DEBUG=1 pmud check\" shows why");
    }
}

struct offcpu *offcpu_new(const struct source_context *context, const char *name,
                          const struct sampling_settings *settings, const struct cpuset *cpus,
                          struct failure *failure) {
    const struct kernel *kernel = context->kernel;
    if (!open_error_require_libbpf(failure, kernel))
        return NULL;
    if (!fd_budget_has_room(context->fd_budget, MAX_FDS)) {
        failure_set(failure, FAILURE_FD_LIMIT, "too few open files are left");
        failure_add_remedy(failure, "Raise `ulimit -n` or LimitNOFILE=");
        return NULL;
    }

    struct offcpu_settings given = {PROFILING_WINDOW_NS, settings->min_duration_ns,
                                    settings->stack_bytes};
    memset(given.cpus, cpuset_count(cpus) > 0 ? 0 : 0xff, sizeof(given.cpus));
    CPUSET_FOREACH (cpu, cpus)
        given.cpus[cpu / 64] |= UINT64_C(1) << cpu % 64;

    struct offcpu *offcpu = NULL;
    int copy_result = 0;
    if (settings->unwind != SAMPLING_UNWIND_FP && stack_copies_are_supported()) {
        if (kernel_has(kernel, BPF_FEATURE_SCHED_EXIT))
            (void)try_start(context, &given, RESUME_BY_TRACEPOINT, &offcpu);
        if (!offcpu)
            copy_result = try_start(context, &given, RESUME_BY_KPROBE, &offcpu);
    }
    int result = offcpu ? 0 : try_start(context, &given, RESUME_UNHOOKED, &offcpu);
    if (result < 0) {
        explain_start(failure, result, kernel);
    } else if (copy_result < 0 && settings->unwind == SAMPLING_UNWIND_DWARF) {
        offcpu_unref(TAKE(offcpu));
        failure_set(failure, FAILURE_UNSUPPORTED, CANNOT_COPY, strerror(-copy_result));
        failure_add_remedy(failure, COPY_NEEDS ". Without them, write \"unwind = fp\"");
    } else if (copy_result < 0) {
        log_warning("[profile %s] unwinds only by frame pointers: " CANNOT_COPY ". " COPY_NEEDS,
                    name, strerror(-copy_result));
    }
    return offcpu;
}

static int compare_keys(const void *left, const void *right) {
    return memcmp(left, right, sizeof(struct offcpu_key));
}

/* Lists a map's keys of the windows before `until`, sorted. Each starts with a struct offcpu_key.
 * Deleting during this walk would send it back to the start. */
static void list_keys(struct offcpu *offcpu, int fd, size_t key_size, uint64_t until) {
    const struct kernel *kernel = offcpu->kernel;
    struct offcpu_thread_key key;
    offcpu->keys.length = 0;
    for (const void *last = NULL; kernel->bpf->next_key(kernel, fd, last, &key) == 0; last = &key)
        if (key.sum.window < until)
            buffer_add(&offcpu->keys, &key, key_size);
    if (offcpu->keys.length > 0)
        qsort(offcpu->keys.data, offcpu->keys.length / key_size, key_size, compare_keys);
}

static bool take_entry(const struct kernel *kernel, int fd, const void *key, void *value) {
    return kernel->bpf->lookup(kernel, fd, key, value) == 0 &&
           kernel->bpf->remove(kernel, fd, key) == 0;
}

static void drain_threads(struct offcpu *offcpu, uint64_t until, struct buffer *threads) {
    struct offcpu_thread thread;
    list_keys(offcpu, offcpu->fds[THREAD_SUMS_MAP], sizeof(thread.key), until);
    for (size_t at = 0; at < offcpu->keys.length; at += sizeof(thread.key)) {
        memcpy(&thread.key, offcpu->keys.data + at, sizeof(thread.key));
        if (take_entry(offcpu->kernel, offcpu->fds[THREAD_SUMS_MAP], &thread.key, &thread.sum))
            buffer_add(threads, &thread, sizeof(thread));
    }
}

/* Gives each sum its threads, of those from `next` on. Both are sorted by key. Returns the count of
 * blocks whose sum was drained before they were added. */
static uint64_t drain_samples(struct offcpu *offcpu, uint64_t until, struct offcpu_sums *sums,
                              size_t next) {
    const struct offcpu_thread *threads = (const void *)sums->threads.data;
    size_t n_threads = sums->threads.length / sizeof(*threads);
    uint64_t n_lost = 0;
    list_keys(offcpu, offcpu->fds[SUMS_MAP], sizeof(struct offcpu_key), until);
    for (size_t at = 0; at < offcpu->keys.length; at += sizeof(struct offcpu_key)) {
        const void *key = offcpu->keys.data + at;
        struct offcpu_sample *sample = (void *)buffer_reserve(&sums->samples, sizeof(*sample));
        if (!take_entry(offcpu->kernel, offcpu->fds[SUMS_MAP], key, sample))
            continue;
        sums->samples.length += sizeof(*sample);
        while (next < n_threads && compare_keys(&threads[next].key, key) < 0)
            n_lost += threads[next++].sum.count;
        sample->first_thread = (uint32_t)next;
        while (next < n_threads && compare_keys(&threads[next].key, key) == 0)
            next++;
        sample->n_threads = (uint32_t)next - sample->first_thread;
    }
    while (next < n_threads)
        n_lost += threads[next++].sum.count;
    return n_lost;
}

/* Splits the threads' sums of the samples from `first` on among their copies. */
static void split_sums(struct offcpu *offcpu, uint64_t until, struct offcpu_sums *sums,
                       size_t first) {
    const struct offcpu_sample *samples = (const void *)sums->samples.data;
    const struct offcpu_thread *threads = (const void *)sums->threads.data;
    offcpu_copies_index(&offcpu->copies, until);
    for (size_t i = first; i < sums->samples.length / sizeof(*samples); i++)
        for (size_t j = 0; samples[i].count == 0 && j < samples[i].n_threads; j++)
            offcpu_copies_split(&offcpu->copies, &threads[samples[i].first_thread + j],
                                (struct offcpu_part){i, samples[i].time_ns}, &sums->parts);
    if (offcpu_copies_adjust_threshold(&offcpu->copies))
        (void)offcpu->kernel->bpf->update(offcpu->kernel, offcpu->fds[THRESHOLD_MAP],
                                          &(uint32_t){0}, &offcpu->copies.threshold_ns);
}

uint64_t offcpu_drain(struct offcpu *offcpu, uint64_t until, struct offcpu_sums *sums) {
    const struct kernel *kernel = offcpu->kernel;
    size_t first_thread = sums->threads.length / sizeof(struct offcpu_thread);
    size_t first_sample = sums->samples.length / sizeof(struct offcpu_sample);
    drain_threads(offcpu, until, &sums->threads);
    uint64_t n_late = drain_samples(offcpu, until, sums, first_thread);
    if (offcpu_ring_bytes(offcpu) > 0)
        split_sums(offcpu, until, sums, first_sample);

    struct offcpu_settings settings;
    uint64_t before = offcpu->n_lost;
    if (kernel->bpf->lookup(kernel, offcpu->fds[SETTINGS_MAP], &(uint32_t){0}, &settings) == 0)
        offcpu->n_lost = settings.n_lost;
    return offcpu->n_lost - before + n_late;
}

size_t offcpu_read_copy(const struct offcpu *offcpu, const struct offcpu_part *part, void *copy,
                        size_t capacity) {
    return bpf_ring_copy(&offcpu->copies.ring, part->copy, copy, capacity);
}

void offcpu_release_copies(struct offcpu *offcpu) {
    if (offcpu_ring_bytes(offcpu) > 0)
        bpf_ring_release(&offcpu->copies.ring, offcpu->copies.next_tail);
}
