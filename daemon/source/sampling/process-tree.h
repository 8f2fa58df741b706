/* The processes that `pmud record` profiles: those that it was given, and all that they start.
 * Every CPU is sampled as usual, and this tells whose samples are wanted. Unlike an inherited
 * event, whose period starts again in each child, that gives short-lived children their share of
 * the samples. */
#pragma once

#include "common/idmap.h"
#include "source/source.h"

/* A zeroed struct wants every process. */
struct process_tree {
    /* A pid stays after its exit, for late samples, until another process takes it. */
    struct idmap pids;
    bool is_limited;
    bool has_warned;
};

void process_tree_init(struct process_tree *tree, struct pid_list roots);
void process_tree_deinit(struct process_tree *tree);
/* Takes a PERF_RECORD_FORK of a new process, as opposed to a thread. */
void process_tree_fork(struct process_tree *tree, uint32_t pid, uint32_t parent_pid);
/* Records of forks were lost. This warns, and finds the children that still run in /proc. */
void process_tree_recover(struct process_tree *tree, const struct kernel *kernel);
bool process_tree_has(const struct process_tree *tree, uint32_t pid);
