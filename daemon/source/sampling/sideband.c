#include "source/sampling/sideband.h"

#include <sys/sysmacros.h>

/* The bodies of the records, as perf_event_open(2) describes them. */
struct perf_record_fork {
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct perf_record_comm {
    uint32_t pid, tid;
    char comm[];
};

struct perf_record_mmap2 {
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct perf_record_ksymbol {
    uint64_t address;
    uint32_t size;
    uint16_t type, flags;
    char name[];
};

struct perf_record_cgroup {
    uint64_t id;
    char path[];
};

static void send_ksymbol(struct stack_builder *builder, const struct perf_record_ksymbol *symbol) {
    size_t length = strlen(symbol->name);
    struct record_kernel_code *record =
        profiler_socket_add(builder->profiler, RECORD_KERNEL_CODE, sizeof(*record) + length + 1);
    record->address = symbol->address;
    record->size = symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? 0 : symbol->size;
    memcpy(record->name, symbol->name, length);
}

static void apply(struct stack_builder *builder, const struct perf_event_header *record) {
    const void *body = record + 1;
    const struct perf_record_fork *fork = body;
    const struct perf_record_comm *comm = body;
    const struct perf_record_mmap2 *map = body;
    const struct perf_record_cgroup *cgroup = body;
    uint64_t time_ns = perf_record_time_ns(record, 0);

    switch (record->type) {
    case PERF_RECORD_FORK:
        task_table_fork(&builder->tasks, fork->pid, fork->tid, fork->parent_pid, fork->parent_tid,
                        time_ns);
        if (fork->pid == fork->tid)
            process_tree_fork(&builder->profiled, fork->pid, fork->parent_pid);
        break;
    case PERF_RECORD_EXIT:
        task_table_exit(&builder->tasks, fork->tid, time_ns);
        symbol_files_handle_exit(&builder->files, &builder->tasks, fork->pid, builder->now_ns);
        break;
    case PERF_RECORD_COMM:
        task_table_set_comm(&builder->tasks, comm->tid, comm->comm,
                            record->misc & PERF_RECORD_MISC_COMM_EXEC, time_ns);
        break;
    case PERF_RECORD_MMAP2:
        task_table_mmap(&builder->tasks, map->pid,
                        &(struct mmap_info){map->start, map->start + map->length, map->offset,
                                            makedev(map->major, map->minor), map->inode, map->path},
                        time_ns);
        break;
    case PERF_RECORD_KSYMBOL:
        send_ksymbol(builder, body);
        break;
    case PERF_RECORD_CGROUP:
        cgroup_paths_add(&builder->cgroup_paths, cgroup->id, cgroup->path);
        break;
    case PERF_RECORD_LOST:
        builder->needs_proc_scan = true;
        process_tree_recover(&builder->profiled, builder->tasks.kernel);
        break;
    default:
        break;
    }
}

/* The kernel sends a record of a task outside our pid namespace with a pid of 0. */
static bool is_outside_pid_namespace(const struct perf_event_header *record) {
    return (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_COMM ||
            record->type == PERF_RECORD_MMAP2) &&
           *(const uint32_t *)(record + 1) == 0;
}

void sideband_apply(struct stack_builder *builder, const struct perf_event_header *record) {
    if (!is_outside_pid_namespace(record))
        apply(builder, record);
}
