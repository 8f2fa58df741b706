/* Turns perf samples and off-CPU samples into the profiler's stack records: each address of the
 * callchain becomes a file and an offset. Samples must come in the order of their times. */
#pragma once

#include "source/sampling/cgroup-paths.h"
#include "source/sampling/process-tree.h"
#include "source/sampling/sampled-pods.h"
#include "source/sampling/session.h"
#include "source/sampling/user-stack.h"

struct stack_builder {
    struct profiler_socket *profiler;
    struct task_table tasks;
    struct symbol_files files;
    struct cgroup_paths cgroup_paths;
    struct sampled_pods pods;
    struct process_tree profiled; /* the caller makes and frees it */
    /* The caller sets these two before each batch of records. */
    const char *cgroup_root;
    uint64_t now_ns;
    bool needs_proc_scan; /* sideband records were missed, so `tasks` must be read from /proc */
    bool lacks_entries;   /* of tasks, mappings or files, dropped since the last such scan */
};

void stack_builder_init(struct stack_builder *builder, const struct kernel *kernel,
                        struct profiler_socket *profiler);
/* Empties the tables. The builder may be used again. */
void stack_builder_deinit(struct stack_builder *builder);

/* Takes a record from the ring of one of the profile's events: a sample, a loss or a throttle. */
void stack_builder_add_record(struct stack_builder *builder, const struct session_profile *profile,
                              struct sample_format format, const struct perf_event_header *record);
void stack_builder_add_offcpu(struct stack_builder *builder, const struct session_profile *profile,
                              const struct offcpu_sample *sample, const struct offcpu_sums *sums);
/* `copy` is NULL if the part has none. */
void stack_builder_add_offcpu_part(struct stack_builder *builder,
                                   const struct session_profile *profile,
                                   const struct offcpu_part *part, const struct offcpu_copy *copy,
                                   const struct offcpu_sums *sums);
/* A stack that is already known to be wanted. */
struct captured_stack {
    uint64_t cgroup;
    const uint64_t *chain, *chain_end; /* as in PERF_SAMPLE_CALLCHAIN; it may be empty */
    struct user_stack copy;
    struct record_stack head; /* without frames */
};

void stack_builder_add_captured(struct stack_builder *builder,
                                const struct session_profile *profile,
                                const struct captured_stack *captured);
/* Removes what has ended from the tables. Returns how many entries have not fitted in them since
 * the last call. */
uint64_t stack_builder_expire(struct stack_builder *builder);
/* Counts lost samples, and tells the profiler of them. */
void stack_builder_add_loss(struct stack_builder *builder, const struct session_profile *profile,
                            uint64_t count, uint64_t time_ns);
