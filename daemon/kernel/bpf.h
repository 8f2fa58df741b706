/* The BPF part of the seam to the kernel; see kernel.h. Calls return a negative errno. Every fd
 * that they give is closed with the kernel's perf_close(). */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "kernel/kernel.h"

/* What the generator `bpf_objects` makes of NAME.bpf.c: `const struct bpf_image NAME_image`. */
struct bpf_image {
    const unsigned char *bytes;
    size_t size;
};

struct bpf_map_request {
    const char *name;
    /* Each stays as the image has it if it is 0. */
    size_t max_entries, key_size, value_size;
    uint32_t type, flags;
    const int *shared_fd; /* of a map to use instead of a new one, or NULL */
    int *fd;              /* where to put the map's fd, or NULL */
};

struct bpf_program_request {
    const char *name;
    int *fd;
};

/* Only the programs that it names are loaded. */
struct bpf_load_request {
    const struct bpf_image *image;
    const void *constants; /* the image's read-only data, or NULL to leave that as it is */
    size_t constants_size;
    const struct bpf_map_request *maps;
    size_t n_maps;
    const struct bpf_program_request *programs;
    size_t n_programs;
};

/* The kernel's types, from its BTF. */
struct kernel_types;
struct btf_type;

/* PERF_COUNT_SW_CGROUP_SWITCHES, which older headers lack. */
enum {
    SW_CGROUP_SWITCHES = 11,
};

/* What not every kernel has, with the version of Linux that added it. */
enum bpf_feature {
    BPF_FEATURE_TASK_ITERATOR,      /* 5.8 */
    BPF_FEATURE_CGROUP_SWITCHES,    /* 5.13: that software event */
    BPF_FEATURE_SNPRINTF,           /* 5.13: bpf_snprintf() */
    BPF_FEATURE_TASK_STATE,         /* 5.14: task_struct.__state */
    BPF_FEATURE_ANCESTOR_CGROUP_ID, /* 5.15: bpf_get_current_ancestor_cgroup_id(), for tracing */
    BPF_FEATURE_ATTACH_COOKIE,      /* 5.15: bpf_get_attach_cookie() */
    BPF_FEATURE_QUEUE_DISK,         /* 5.15: request_queue.disk */
    BPF_FEATURE_TASK_PT_REGS,       /* 5.15: bpf_task_pt_regs() */
    BPF_FEATURE_ALLOCATION,         /* 6.1: a tracing program can safely allocate a map's entries */
    BPF_FEATURE_RAW_SKIPS,          /* 6.1: skipped programs of raw tracepoints are counted */
    BPF_FEATURE_EVENT_SKIPS,        /* 6.7: so are those of tracepoints and kprobes */
    BPF_FEATURE_SCHED_EXIT,         /* 6.15: the raw tracepoint sched_exit_tp */
    BPF_FEATURES
};

/* Rely on a feature only if it is present, and blame a failure on it only if it is absent. */
enum bpf_support {
    BPF_SUPPORT_UNKNOWN, /* such as without BTF, or without the right to load a program */
    BPF_SUPPORT_ABSENT,
    BPF_SUPPORT_PRESENT,
};

struct bpf_calls {
    /* Whether the kernel would load a program at all. It needs no library. */
    int (*try_load)(const struct kernel *kernel);
    /* Asks the kernel at the first call for that feature, and again only while it is unknown. */
    enum bpf_support (*probe)(const struct kernel *kernel, enum bpf_feature feature);
    /* This must have succeeded before any of the calls below. Calling it again is cheap. */
    int (*load_library)(const struct kernel *kernel, struct error *error);

    int (*count_possible_cpus)(const struct kernel *kernel);
    /* After a failure, no fd is open and each is -1. */
    int (*load)(const struct kernel *kernel, const struct bpf_load_request *request);
    /* Returns the fd of a link. `tracepoint` is NULL for a program that names its own. */
    int (*attach_raw_tracepoint)(const struct kernel *kernel, int program_fd,
                                 const char *tracepoint);
    int (*attach_perf_event)(const struct kernel *kernel, int program_fd, int event_fd);
    /* The same, with a number for bpf_get_attach_cookie(). Returns the fd of a link. Linux 5.15. */
    int (*link_perf_event)(const struct kernel *kernel, int program_fd, int event_fd,
                           uint64_t cookie);
    /* Runs a raw_tracepoint program once on that CPU, in whatever task has it. Linux 5.10. */
    int (*run_on_cpu)(const struct kernel *kernel, int program_fd, unsigned cpu,
                      const uint64_t *arguments, size_t n_arguments);
    /* Runs an iterator program that prints nothing, once for each of its objects. Linux 5.8. */
    int (*run_iterator)(const struct kernel *kernel, int program_fd);
    /* How often the kernel has skipped the program because another one was running; else 0. */
    uint64_t (*count_recursion_misses)(const struct kernel *kernel, int program_fd);

    /* The memory of an array stays valid after its fd is closed. */
    int (*map_array)(const struct kernel *kernel, int fd, size_t size, void **memory);
    void (*unmap_array)(const struct kernel *kernel, void *memory, size_t size);
    int (*lookup)(const struct kernel *kernel, int fd, const void *key, void *value);
    /* With a NULL key, it pushes to a queue. */
    int (*update)(const struct kernel *kernel, int fd, const void *key, const void *value);
    int (*remove)(const struct kernel *kernel, int fd, const void *key);
    int (*pop)(const struct kernel *kernel, int fd, void *value);
    /* Copies up to `capacity` entries of a hash map into two arrays, and returns how many. */
    int (*read_entries)(const struct kernel *kernel, int fd, void *keys, void *values,
                        size_t capacity);
    /* With a NULL key, it gives the first. */
    int (*next_key)(const struct kernel *kernel, int fd, const void *key, void *next);

    /* NULL for a kernel without BTF. They take megabytes, so close them soon. */
    struct kernel_types *(*open_types)(const struct kernel *kernel);
    bool (*find_enumerator)(const struct kernel_types *types, const char *name, uint64_t *value);
    /* Where a struct has that member, in bytes. */
    bool (*find_member)(const struct kernel_types *types, const char *type, const char *member,
                        uint64_t *offset);
    /* A module's file in /sys/kernel/btf, or NULL. The result has the kernel's types too, and must
     * be closed before them. */
    struct kernel_types *(*open_module_types)(struct kernel_types *vmlinux, const char *path);
    /* The id of a function, or 0. Of a module's types, it searches only the module's own. */
    uint32_t (*find_function)(const struct kernel_types *types, const char *name);
    const struct btf_type *(*type_by_id)(const struct kernel_types *types, uint32_t id);
    const char *(*name_at)(const struct kernel_types *types, uint32_t offset);
    void (*close_types)(struct kernel_types *types);
};

/* The real ones. In a build without libbpf, all are NULL. */
extern const struct bpf_calls bpf_linux;

static inline bool kernel_has(const struct kernel *kernel, enum bpf_feature feature) {
    return kernel->bpf->probe(kernel, feature) == BPF_SUPPORT_PRESENT;
}

static inline bool kernel_lacks(const struct kernel *kernel, enum bpf_feature feature) {
    return kernel->bpf->probe(kernel, feature) == BPF_SUPPORT_ABSENT;
}
