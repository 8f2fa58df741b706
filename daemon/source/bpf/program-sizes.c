#include "source/bpf/program-sizes.h"

#include <sys/param.h>

#include "kernel/bpf-memory.h"
#include "kernel/bpf.h"
#include "source/bpf/text-scratch-abi.h"

enum {
    /* The mapped arrays start with room for this many keys. */
    FIRST_MAPPED_KEYS = 1024,
    FIRST_MAPPED_HISTOGRAMS = 256,
    /* CPUs add to copies of the cells, called shards, as far as those fit in this many bytes. */
    MAX_SHARD_BYTES = 2 << 20,
    /* An LRU map sets this many entries aside for each CPU. */
    PENDING_FOR_CPU = 128,
    /* A trace's drafts: of the starts that wait for their ends, and of the events that are being
     * written. */
    MAX_START_DRAFTS = 4096,
    MAX_START_DRAFT_BYTES = 16 << 20,
    DRAFTS_FOR_CPU = 16,
    /* Whose I/O can be counted at once. */
    MAX_THREADS = 32768,

    /* A hash map that grows keeps up to this many free entries for each CPU. */
    CACHED_ENTRIES_FOR_CPU = 96,
};

static size_t power_of_two_above(size_t number) {
    size_t power = 1;
    while (power < number)
        power *= 2;
    return power;
}

static void choose_entry_sizes(struct program_sizes *sizes, const struct program_spec *spec) {
    const struct program_setup *setup = &spec->setup;
    sizes->n_cells = setup->is_histogram ? setup->buckets.count + 1 : 1;
    sizes->key_size = offsetof(struct slot_key, words) + 8 * setup->n_key_words;
    sizes->slot_size = offsetof(struct key_slot, key) + sizes->key_size;
    sizes->unmapped_slot_size = offsetof(struct unmapped_slot, cells) + 8 * sizes->n_cells;
    sizes->pairing_size = 8 * MAX(setup->n_pairing, 1);
    sizes->start_size = spec->is_runqueue ? sizeof(struct task_wait)
                        : setup->task_io  ? sizeof(struct task_bytes)
                                          : offsetof(struct event_hit, key) + sizes->key_size +
                                               8 * setup->trace.n_copied_words;
}

/* Where a program cannot safely allocate a map's entries, all keys get their room at once. */
static size_t count_mapped_keys(const struct program_sizes *sizes, const struct kernel *kernel,
                                size_t n_keys_in_use) {
    if (sizes->is_by_syscall || !kernel_has(kernel, BPF_FEATURE_ALLOCATION))
        return sizes->n_keys;
    size_t first = sizes->n_cells > 1 ? FIRST_MAPPED_HISTOGRAMS : FIRST_MAPPED_KEYS;
    return MIN(sizes->n_keys, MAX(first, power_of_two_above(2 * n_keys_in_use)));
}

struct program_sizes program_sizes_choose(const struct program_spec *spec, const struct plan *plan,
                                          const struct plan_section *section,
                                          const struct kernel *kernel, size_t n_keys_in_use) {
    const struct plan_aggregation *planned = section->spec;
    const struct program_setup *setup = &spec->setup;
    int n_cpus = kernel->bpf->count_possible_cpus(kernel);
    size_t most = MAX(plan->config->max_series / section->keys.cost, 1);
    struct program_sizes sizes = {
        .n_cpus = n_cpus > 0 ? (size_t)n_cpus : CPUSET_LIMIT,
        .n_cgroups = setup->has_cgroups ? plan->config->max_cgroups : 1,
        .is_by_syscall = setup->n_key_words == 1 && spec->columns[0].style == FIELD_SYSCALL &&
                         !setup->has_scopes && !setup->has_cgroups && !spec->expires_keys,
    };
    choose_entry_sizes(&sizes, spec);
    sizes.n_pending = spec->is_latency ? PROGRAM_MAX_PENDING + PENDING_FOR_CPU * sizes.n_cpus : 1;
    sizes.n_trace_drafts = setup->trace.is_on ? DRAFTS_FOR_CPU * sizes.n_cpus : 1;
    if (setup->trace.drafts_at_start)
        sizes.n_trace_drafts =
            MIN(MAX_START_DRAFTS, MAX_START_DRAFT_BYTES / setup->trace.hit_size) +
            PENDING_FOR_CPU * sizes.n_cpus;
    if (setup->task_io)
        sizes.n_pending = MAX_THREADS;
    /* Twice as many as are used at once, since a retired one is not free at once. */
    sizes.n_other_slots = 2 * MIN(planned->n_scopes * sizes.n_cgroups, most);

    /* The section's share of max_series changes a little with each cgroup of any section. It is
     * rounded up so that the programs can stay. */
    sizes.n_keys = MIN(MIN(planned->n_scopes * planned->settings->max_keys, most),
                       power_of_two_above(section->keys.count));
    if (sizes.is_by_syscall)
        sizes.n_keys = MIN(sizes.n_keys, PROGRAM_NO_SYSCALL + 1);

    /* Shards must not share a cache line. */
    sizes.n_mapped_slots = sizes.n_other_slots + count_mapped_keys(&sizes, kernel, n_keys_in_use);
    sizes.n_mapped_slots = roundup(sizes.n_mapped_slots, setup->is_histogram ? 1 : 8);
    sizes.n_mapped_keys = MIN(sizes.n_keys, sizes.n_mapped_slots - sizes.n_other_slots);
    sizes.n_slots = sizes.n_other_slots + sizes.n_keys;

    size_t shard_size = sizes.n_mapped_slots * sizes.n_cells * 8;
    sizes.n_shards = MAX(1, MIN(sizes.n_cpus, MAX_SHARD_BYTES / MAX(shard_size, 1)));
    return sizes;
}

static size_t count_bytes(const struct program_sizes *sizes) {
    size_t n_cpus = sizes->n_cpus, n_unmapped = sizes->n_keys - sizes->n_mapped_keys;
    size_t bytes = BPF_PROGRAM_FIXED_BYTES + n_cpus * sizeof(struct cpu_state) + 4 * sizes->n_keys;
    bytes += sizes->n_mapped_slots * (sizes->slot_size + sizes->n_shards * sizes->n_cells * 8);
    bytes += bpf_hash_map_bytes(sizes->n_mapped_keys, n_cpus, sizes->key_size + 8);
    bytes += bpf_hash_map_bytes(sizes->n_other_slots, n_cpus, sizes->key_size + 8);
    bytes += bpf_hash_map_bytes(sizes->n_cgroups, n_cpus, 16);
    bytes += bpf_hash_map_bytes(sizes->n_pending, n_cpus, sizes->pairing_size + sizes->start_size);
    /* The allocator adds a pointer, and rounds up. */
    size_t allocated =
        power_of_two_above(BPF_HASH_ENTRY_BYTES + sizes->key_size + sizes->unmapped_slot_size + 8);
    if (n_unmapped > 0)
        bytes += bpf_hash_map_bytes(n_unmapped, n_cpus * CACHED_ENTRIES_FOR_CPU,
                                    allocated - BPF_HASH_ENTRY_BYTES);
    return bytes;
}

static size_t count_conversion_bytes(const struct program_spec *spec, size_t n_cpus) {
    size_t bytes = spec->makes_text ? n_cpus * TEXT_SCRATCHES * sizeof(struct text_scratch) : 0;
    if (spec->setup.lock_caller.n_prefixes)
        bytes += bpf_hash_map_bytes(LOCK_MAX_KNOWN_FRAMES, n_cpus, 16);
    if (spec->setup.user_string_words)
        bytes += bpf_hash_map_bytes(PROGRAM_MAX_DEFERRED_CALLS, n_cpus,
                                    8 + sizeof(struct deferred_call));
    return bytes;
}

static size_t count_trace_bytes(const struct trace_setup *trace,
                                const struct program_sizes *sizes) {
    if (!trace->is_on)
        return 0;
    return sizes->n_mapped_slots * sizeof(struct trace_exemplar) +
           bpf_hash_map_bytes(sizes->n_trace_drafts, sizes->n_cpus,
                              8 * TRACE_KEY_WORDS + trace->hit_size);
}

size_t program_sizes_most_bytes(const struct program_spec *spec, const struct plan *plan,
                                const struct plan_section *section, const struct kernel *kernel) {
    size_t most = 0;
    for (size_t n_keys_in_use = FIRST_MAPPED_HISTOGRAMS / 2;; n_keys_in_use *= 2) {
        struct program_sizes sizes =
            program_sizes_choose(spec, plan, section, kernel, n_keys_in_use);
        most = MAX(most, count_bytes(&sizes) + count_conversion_bytes(spec, sizes.n_cpus) +
                             count_trace_bytes(&spec->setup.trace, &sizes));
        if (sizes.n_mapped_keys == sizes.n_keys)
            return most;
    }
}
