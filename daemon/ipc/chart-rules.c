#include "ipc/chart-rules.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/cpuset.h"

static bool is_not_cpu(const struct label *label) {
    return !label_has_name(label, "cpu");
}

static bool is_not_topology(const struct label *label) {
    return is_not_cpu(label) && !label_has_name(label, "core") &&
           !label_has_name(label, "socket") && !label_has_name(label, "node");
}

/* A core, a socket or a node is a part only where no other label tells the series apart. */
uint64_t chart_part_of(const struct label_set *labels, char *key, size_t size) {
    uint64_t id = label_set_select(labels, is_not_topology, key, size);
    return id ? id : label_set_select(labels, is_not_cpu, key, size);
}

uint32_t chart_cpu_of(const struct label_set *labels) {
    struct label cpu;
    char digits[24] = "";
    if (!label_set_find(labels, "cpu", &cpu))
        return SNAPSHOT_NONE;
    memcpy(digits, cpu.value, MIN(cpu.value_length, sizeof(digits) - 1));
    return (uint32_t)MIN(strtoul(digits, NULL, 10), CPUSET_LIMIT - 1);
}
