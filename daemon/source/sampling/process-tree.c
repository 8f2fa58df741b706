#include "source/sampling/process-tree.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "common/units.h"

void process_tree_init(struct process_tree *tree, struct pid_list roots) {
    *tree = (struct process_tree){.is_limited = roots.count > 0};
    ARRAY_FOREACH (pid, roots.items, roots.count)
        idmap_put(&tree->pids, (uint64_t)*pid, tree);
}

void process_tree_deinit(struct process_tree *tree) {
    idmap_deinit(&tree->pids, NULL);
}

void process_tree_fork(struct process_tree *tree, uint32_t pid, uint32_t parent_pid) {
    if (idmap_get(&tree->pids, parent_pid))
        idmap_put(&tree->pids, pid, tree);
    else
        idmap_remove(&tree->pids, pid);
}

/* In "PID (COMM) S PARENT ...", the name may hold anything. */
static uint32_t read_parent(const struct kernel *kernel, const char *pid) {
    AUTO_FREE char *path = xasprintf("%s/%s/stat", kernel->procfs, pid), *text = NULL;
    const char *end = file_read_text(AT_FDCWD, path, &text) < 0 ? NULL : strrchr(text, ')');
    return end && strlen(end) > 4 ? (uint32_t)strtoul(end + 4, NULL, 10) : 0;
}

void process_tree_recover(struct process_tree *tree, const struct kernel *kernel) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    if (!tree->is_limited)
        return;
    if (!tree->has_warned)
        log_warning("the kernel has lost records of new processes, so the profile may lack some "
                    "children; -a keeps the samples of all processes");
    tree->has_warned = true;
    /* The list ascends, so a parent comes before its children unless the pids have wrapped. */
    (void)file_list(AT_FDCWD, kernel->procfs, &names);
    ARRAY_FOREACH (name, names.items, names.count) {
        uint64_t pid;
        if (parse_unsigned(*name, &pid) == 0 && idmap_get(&tree->pids, read_parent(kernel, *name)))
            idmap_put(&tree->pids, pid, tree);
    }
}

bool process_tree_has(const struct process_tree *tree, uint32_t pid) {
    return !tree->is_limited || idmap_get(&tree->pids, pid);
}
