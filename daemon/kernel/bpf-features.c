#include "kernel/bpf-features.h"

#include <linux/bpf.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "common/cleanup.h"
#include "common/text.h"

/* By number, as older headers lack their names. */
enum {
    HELPER_GET_CURRENT_ANCESTOR_CGROUP_ID = 123,
    HELPER_SNPRINTF = 165,
    HELPER_GET_ATTACH_COOKIE = 174,
};

struct feature_probe {
    enum bpf_support (*run)(const struct kernel *kernel, const struct feature_probe *probe);
    int helper;
    const char *type, *member, *function, *enumerator; /* what to find in the kernel's BTF */
};

bool bpf_features_raise_memlock(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return false;
    return setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0 ||
           (limit.rlim_cur < limit.rlim_max &&
            setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0);
}

static int create(enum bpf_cmd command, union bpf_attr *attr) {
    long fd = syscall(SYS_bpf, command, attr, sizeof(*attr));
    if (fd >= 0 || errno != EPERM)
        return fd < 0 ? -errno : (int)fd;
    if (!bpf_features_raise_memlock())
        return -EPERM;
    fd = syscall(SYS_bpf, command, attr, sizeof(*attr));
    return fd < 0 ? -errno : (int)fd;
}

/* Loads up to two instructions followed by "return 0", and attaches them to nothing. */
static int try_program(enum bpf_prog_type type, const struct bpf_insn *body, size_t length) {
    struct bpf_insn program[4] = {0};
    for (size_t i = 0; i < length; i++)
        program[i] = body[i];
    program[length].code = BPF_ALU64 | BPF_MOV | BPF_K;
    program[length + 1].code = BPF_JMP | BPF_EXIT;

    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    attr.prog_type = type;
    attr.insns = (uintptr_t)program;
    attr.insn_cnt = (uint32_t)length + 2;
    attr.license = (uintptr_t) "Dual MIT/GPL";
    AUTO_CLOSE int fd = create(BPF_PROG_LOAD, &attr);
    return fd < 0 ? fd : 0;
}

int bpf_features_try_load(const struct kernel *kernel) {
    (void)kernel;
    return try_program(BPF_PROG_TYPE_TRACEPOINT, NULL, 0);
}

static enum bpf_support interpret(int result, int code_if_absent) {
    if (result >= 0)
        return BPF_SUPPORT_PRESENT;
    return result == code_if_absent ? BPF_SUPPORT_ABSENT : BPF_SUPPORT_UNKNOWN;
}

/* The verifier refuses an unknown helper with EINVAL, and a known one's arguments with EACCES. */
static enum bpf_support probe_helper(const struct kernel *kernel,
                                     const struct feature_probe *probe) {
    const struct bpf_insn call = {.code = BPF_JMP | BPF_CALL, .imm = probe->helper};
    if (bpf_features_try_load(kernel) < 0)
        return BPF_SUPPORT_UNKNOWN;
    int result = try_program(BPF_PROG_TYPE_TRACEPOINT, &call, 1);
    return interpret(result == -EACCES ? 0 : result, -EINVAL);
}

/* Where it is unsafe, the verifier refuses such a map to a perf_event program. To other tracing
 * programs it allows it, with a warning in the kernel's log. */
static enum bpf_support probe_allocation(const struct kernel *kernel,
                                         const struct feature_probe *probe) {
    union bpf_attr attr;
    (void)kernel, (void)probe;
    memset(&attr, 0, sizeof(attr));
    attr.map_type = BPF_MAP_TYPE_HASH;
    attr.key_size = attr.value_size = attr.max_entries = 1;
    attr.map_flags = BPF_F_NO_PREALLOC;
    AUTO_CLOSE int fd = create(BPF_MAP_CREATE, &attr);
    if (fd < 0)
        return BPF_SUPPORT_UNKNOWN;
    const struct bpf_insn use_map[2] = {
        {.code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = fd}};
    return interpret(try_program(BPF_PROG_TYPE_PERF_EVENT, use_map, ARRAY_SIZE(use_map)), -EINVAL);
}

static enum bpf_support probe_cgroup_switches(const struct kernel *kernel,
                                              const struct feature_probe *probe) {
    const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attr),
                                         .config = SW_CGROUP_SWITCHES,
                                         .disabled = 1};
    (void)probe;
    int fd = kernel->perf_open(kernel, &attr, PERF_TARGET_CPU(sched_getcpu()), -1);
    if (fd >= 0)
        kernel->perf_close(kernel, fd);
    return interpret(fd, -ENOENT);
}

static enum bpf_support probe_btf(const struct kernel *kernel, const struct feature_probe *probe) {
    const struct bpf_calls *bpf = kernel->bpf;
    /* Without this file, libbpf would look for types on the disk, which the verifier lacks. */
    AUTO_FREE char *path = xasprintf("%s/kernel/btf/vmlinux", kernel->sysfs);
    struct error error;
    if (access(path, R_OK) < 0 || bpf->load_library(kernel, &error) < 0)
        return BPF_SUPPORT_UNKNOWN;
    struct kernel_types *types = bpf->open_types(kernel);
    if (!types)
        return BPF_SUPPORT_UNKNOWN;
    uint64_t unused;
    bool is_found = probe->function ? bpf->find_function(types, probe->function) != 0
                    : probe->enumerator
                        ? bpf->find_enumerator(types, probe->enumerator, &unused)
                        : bpf->find_member(types, probe->type, probe->member, &unused);
    bpf->close_types(types);
    return is_found ? BPF_SUPPORT_PRESENT : BPF_SUPPORT_ABSENT;
}

/* This goes by the version, because nothing can be probed. The change added only an inline
 * function, which BTF does not show, and to provoke a skip would hide hits from other programs'
 * counters. An older kernel may have a backport, so the answer is never "absent". */
static enum bpf_support guess_event_skips(const struct kernel *kernel,
                                          const struct feature_probe *probe) {
    struct utsname names = {0};
    (void)kernel, (void)probe;
    (void)uname(&names);
    return strverscmp(names.release, "6.7") >= 0 ? BPF_SUPPORT_PRESENT : BPF_SUPPORT_UNKNOWN;
}

static const struct feature_probe probes[BPF_FEATURES] = {
    [BPF_FEATURE_TASK_ITERATOR] = {probe_btf, .type = "bpf_iter__task", .member = "task"},
    [BPF_FEATURE_CGROUP_SWITCHES] = {probe_cgroup_switches},
    [BPF_FEATURE_SNPRINTF] = {probe_helper, HELPER_SNPRINTF},
    [BPF_FEATURE_TASK_STATE] = {probe_btf, .type = "task_struct", .member = "__state"},
    [BPF_FEATURE_ANCESTOR_CGROUP_ID] = {probe_helper, HELPER_GET_CURRENT_ANCESTOR_CGROUP_ID},
    [BPF_FEATURE_ATTACH_COOKIE] = {probe_helper, HELPER_GET_ATTACH_COOKIE},
    [BPF_FEATURE_QUEUE_DISK] = {probe_btf, .type = "request_queue", .member = "disk"},
    [BPF_FEATURE_TASK_PT_REGS] = {probe_btf, .enumerator = "BPF_FUNC_task_pt_regs"},
    [BPF_FEATURE_ALLOCATION] = {probe_allocation},
    /* The change that made raw tracepoints count their skips added this function. */
    [BPF_FEATURE_RAW_SKIPS] = {probe_btf, .function = "bpf_prog_inc_misses_counter"},
    [BPF_FEATURE_EVENT_SKIPS] = {guess_event_skips},
    [BPF_FEATURE_SCHED_EXIT] = {probe_btf, .function = "__bpf_trace_sched_exit_tp"},
};

enum bpf_support bpf_features_probe(const struct kernel *kernel, enum bpf_feature feature) {
    static _Atomic enum bpf_support answers[BPF_FEATURES];
    if (answers[feature] == BPF_SUPPORT_UNKNOWN)
        answers[feature] = probes[feature].run(kernel, &probes[feature]);
    return answers[feature];
}
