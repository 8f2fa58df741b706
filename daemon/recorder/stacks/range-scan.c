#include "recorder/stacks/range-scan.h"

#include <stdio.h>
#include <sys/param.h>

static void list_blocks(struct recording *recording, const struct profiling_request *request,
                        struct time_range range, struct recording_blocks *blocks) {
    AUTO_FREE char *name = stack_block_name(request->trace.is_trace, request->name);
    if (stack_section_name_is_valid(request->name))
        stack_blocks_list(recording, name, RECORDING_ANY_LEVEL, range, blocks);
}

void range_scan_init(struct range_scan *scan, struct recording *recording,
                     const struct profiling_request *request, struct time_range range) {
    *scan = (struct range_scan){recording, range};
    /* Rounding can add half a window, and an export's blocks have the ends of its range. */
    uint64_t margin_ns = PROFILING_WINDOW_NS;
    struct time_range wider = {range.from_ns - MIN(range.from_ns, margin_ns),
                               MIN(range.to_ns, INT64_MAX - margin_ns) + margin_ns};
    list_blocks(recording, request, wider, &scan->blocks);
    (void)snprintf(scan->profile.name, sizeof(scan->profile.name), "%s", request->name);
}

void range_scan_deinit(struct range_scan *scan) {
    recording_blocks_deinit(&scan->blocks);
    batch_deinit(&scan->batch);
}

static void add_coverage(struct recorded_response *sum, const struct recorded_response *part) {
    if (sum->response.n_windows == 0)
        sum->range = part->range;
    sum->range.from_ns = MIN(sum->range.from_ns, part->range.from_ns);
    sum->range.to_ns = MAX(sum->range.to_ns, part->range.to_ns);
    sum->covered_ns += part->covered_ns;
    sum->response.n_windows += part->response.n_windows;
    sum->response.n_lost += MIN(part->response.n_lost, INT64_MAX - sum->response.n_lost);
}

static struct recorded_response find_coverage(const struct batch *batch, struct time_range range) {
    struct recorded_response coverage = {0};
    struct window_span span = batch_windows_in(batch, range);
    for (size_t i = span.from; i < span.until; i++) {
        if (!batch->windows[i].is_sampled)
            continue;
        uint64_t from_ns = MAX(batch_window_ns(batch, i), range.from_ns);
        uint64_t to_ns = MIN(batch_window_ns(batch, i + 1), range.to_ns);
        if (coverage.response.n_windows++ == 0)
            coverage.range.from_ns = from_ns;
        coverage.range.to_ns = to_ns;
        coverage.covered_ns += to_ns - from_ns;
        coverage.response.n_lost += batch->windows[i].n_lost;
    }
    return coverage;
}

static void adopt_definition(struct range_scan *scan) {
    struct record_profile profile = scan->batch.header.profile;
    memcpy(profile.name, scan->profile.name, sizeof(profile.name));
    if (scan->coverage.response.n_windows > 0 && profile.period != scan->profile.period)
        profile.period = 0;
    scan->profile = profile;
}

/* Each run measures the offset of the clocks anew. Where it differs by less than a millisecond, the
 * windows of the two are made to join exactly. */
static void align_windows(struct range_scan *scan, struct batch *batch) {
    uint64_t start_ns = batch->header.start_ns;
    uint64_t late_ns = (start_ns + NS_PER_MS - scan->last_start_ns) % PROFILING_WINDOW_NS;
    if (scan->last_start_ns > 0 && start_ns > scan->last_start_ns && late_ns < 2 * NS_PER_MS)
        batch->header.start_ns = start_ns + NS_PER_MS - late_ns;
    scan->last_start_ns = batch->header.start_ns;
}

/* Returns whether the batch has anything to add. */
static bool note_batch(struct range_scan *scan, const struct recording_block *block) {
    struct batch *batch = &scan->batch;
    struct time_range range = scan->range;
    align_windows(scan, batch);
    /* An export may hold only a part of a trace's first and last window. */
    if (batch_is_trace(batch))
        range = (struct time_range){MAX(range.from_ns, block->range.from_ns),
                                    MIN(range.to_ns, block->range.to_ns)};
    scan->rounded = batch_round_range(batch, range);
    struct recorded_response part = find_coverage(batch, scan->rounded);
    bool has_begun = scan->coverage.response.n_windows > 0;
    bool is_same = has_begun && batch_measures_same(&scan->profile, &batch->header.profile);
    scan->is_redefined = false;
    /* Waits that end after the range can begin in it. */
    if (part.response.n_windows == 0)
        return is_same && !batch_is_trace(batch) && scan->profile.unit == PROFILING_BLOCKED;

    if (has_begun && !is_same) {
        scan->is_redefined = true;
        scan->dropped_ns += scan->coverage.covered_ns;
        scan->coverage = (struct recorded_response){0};
    }
    adopt_definition(scan);
    add_coverage(&scan->coverage, &part);
    return true;
}

bool range_scan_next(struct range_scan *scan) {
    while (scan->n_read < scan->blocks.count) {
        const struct recording_block *block = &scan->blocks.items[scan->n_read++];
        batch_deinit(&scan->batch);
        if (stack_block_read(scan->recording, block, &scan->batch) && note_batch(scan, block))
            return true;
    }
    batch_deinit(&scan->batch);
    return false;
}

struct recorded_response range_scan_refuse(struct recording *recording,
                                           const struct profiling_request *request,
                                           enum profiling_outcome outcome) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    list_blocks(recording, request, TIME_RANGE_ALL, &blocks);
    struct recorded_response all = {{blocks.count > 0 ? outcome : PROFILING_NO_PROFILE}};
    ARRAY_FOREACH (block, blocks.items, blocks.count)
        add_coverage(&all, &(struct recorded_response){{.n_windows = 1}, block->range});
    all.response.n_windows = howmany(all.range.to_ns - all.range.from_ns, PROFILING_WINDOW_NS);
    return all;
}
