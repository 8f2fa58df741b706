#include "recorder/stacks/profile-answer.h"

#include <stdio.h>
#include <sys/param.h>

#include "profiler/filter-hint.h"
#include "profiler/formats/formats.h"
#include "recorder/stacks/range-scan.h"
#include "recorder/stacks/stack-sums.h"

/* A batch's weights add up to less than this, too. */
#define MAX_WEIGHT (UINT64_C(1) << 62)

struct profile_search {
    const struct profiling_request *request;
    const struct task_lists *lists;
    struct range_scan scan;
    struct stack_sums sums;
    struct sample_survey survey;
    bool has_pods;
};

static void profile_search_deinit(struct profile_search *search) {
    range_scan_deinit(&search->scan);
    stack_sums_deinit(&search->sums);
    free(sample_survey_finish(&search->survey));
}

/* An off-CPU interval counts with its part inside the range. */
static uint64_t weight_in(const struct range_scan *scan, const struct batch_entry *entry,
                          struct window_span span) {
    if (!entry->is_span)
        return entry->window >= span.from && entry->window < span.until ? entry->weight : 0;
    uint64_t end_ns = batch_entry_ns(&scan->batch, entry);
    uint64_t start_ns = MAX(end_ns - MIN(entry->weight, end_ns), scan->coverage.range.from_ns);
    end_ns = MIN(end_ns, scan->rounded.to_ns);
    return end_ns - MIN(start_ns, end_ns);
}

static bool add_batch(struct profile_search *search) {
    const struct batch *batch = &search->scan.batch;
    CLEANUP(task_filter_deinit)
    struct task_filter filter = task_filter_for(batch, search->request, search->lists);
    ARRAY_FOREACH (cgroup, batch->cgroups, batch->n_cgroups)
        search->has_pods = search->has_pods || cgroup->pod;

    struct window_span span = batch_windows_in(batch, search->scan.rounded);
    AUTO_FREE uint64_t *weights = xcalloc(batch->n_entries, sizeof(*weights));
    bool has_match = search->sums.count > 0;
    ARRAY_FOREACH (entry, batch->entries, batch->n_entries) {
        uint64_t weight = weight_in(&search->scan, entry, span);
        if (weight == 0)
            continue;
        const struct batch_stack *stack = &batch->stacks[entry->stack];
        if (!has_match)
            sample_survey_note(&search->survey,
                               &(struct sample_origin){stack->pid, entry->tid, entry->cpu,
                                                       batch_text(batch, stack->comm)});
        if (task_filter_passes(&filter, entry)) {
            weights[entry - batch->entries] = weight;
            has_match = true;
        }
    }
    return stack_sums_add(&search->sums, batch, weights) && search->sums.weight < MAX_WEIGHT;
}

static enum profiling_outcome sum_range(struct profile_search *search) {
    const struct profiling_request *request = search->request;
    while (range_scan_next(&search->scan)) {
        if (search->scan.is_redefined) {
            stack_sums_deinit(&search->sums);
            stack_sums_init(&search->sums, request, search->scan.blocks.count);
        }
        if (!add_batch(search))
            return PROFILING_TOO_BIG;
    }
    bool is_off_cpu = search->scan.profile.unit == PROFILING_BLOCKED;
    if (search->scan.coverage.response.n_windows == 0)
        return PROFILING_NO_RANGE;
    if (request->has_cpus && is_off_cpu)
        return PROFILING_NO_CPUS;
    if (request->grouping == PROFILE_BY_WAIT && !is_off_cpu)
        return PROFILING_NO_WAITS;
    if ((request->namespace[0] || request->pod[0]) && !search->has_pods)
        return PROFILING_NO_PODS;
    return PROFILING_OK;
}

static char *make_hint(struct profile_search *search, const struct symbolized_profile *table,
                       uint64_t pruned_weight) {
    CLEANUP(strlist_deinit) struct strlist hints = {0};
    AUTO_FREE char *filter_hint = sample_survey_finish(&search->survey);
    search->survey = (struct sample_survey){search->request};
    if (filter_hint && table->n_stacks == 0 && search->request->format != PROFILING_PPROF)
        strlist_add(&hints, filter_hint);
    const struct recorded_response *coverage = &search->scan.coverage;
    if (coverage->covered_ns + NS_PER_SECOND <= profile_duration_ns(&table->info))
        strlist_take(&hints, xasprintf("only %.1f s of that were recorded",
                                       (double)coverage->covered_ns / 1e9));
    if (search->scan.dropped_ns > 0)
        strlist_take(&hints, xasprintf("left out %.1f s before that, which sampled another event",
                                       (double)search->scan.dropped_ns / 1e9));
    if (pruned_weight > 0)
        strlist_take(&hints, xasprintf("the rarest stacks, %.1f%% of the weight, are truncated to "
                                       "save memory, so narrow the range to see their callers",
                                       100 * (double)pruned_weight / (double)table->weight));
    return hints.count > 0 ? strlist_join(&hints, "; ") : NULL;
}

static void build_table(struct profile_search *search, struct profile_selection *selection) {
    const struct recorded_response *coverage = &search->scan.coverage;
    const struct record_profile *profile = &selection->profile;
    struct symbolized_profile *table = &selection->table;
    selection->profile = search->scan.profile;
    table->info = (struct profile_info){
        .name = profile->name,
        .event = profile->event,
        .unit = profiling_unit_name(profile->unit),
        .period = profile->period,
        .start_realtime_ns = coverage->range.from_ns,
        .end_realtime_ns = coverage->range.to_ns,
        .lost_samples = coverage->response.n_lost,
        .is_off_cpu = profile->unit == PROFILING_BLOCKED,
    };
    uint64_t pruned_weight = stack_sums_export(&search->sums, table);
    table->info.hint = selection->hint = make_hint(search, table, pruned_weight);
}

struct recorded_response recorded_profile_select(struct recording *recording,
                                                 const struct profiling_request *request,
                                                 const struct task_lists *lists,
                                                 struct time_range range,
                                                 struct profile_selection *selection) {
    CLEANUP(profile_search_deinit)
    struct profile_search search = {request, lists,
                                    .survey = {request, .is_for_command = lists != NULL}};
    range_scan_init(&search.scan, recording, request, range);
    stack_sums_init(&search.sums, request, search.scan.blocks.count);
    enum profiling_outcome outcome = sum_range(&search);
    struct recorded_response answer = search.scan.coverage;
    answer.response.outcome = outcome;
    if (outcome == PROFILING_NO_RANGE)
        answer = range_scan_refuse(recording, request, outcome);
    if (outcome == PROFILING_OK || outcome == PROFILING_NO_PODS)
        build_table(&search, selection);
    answer.response.left_out_us = selection->table.info.left_out_us;
    selection->response = answer.response;
    return answer;
}

/* pprof asks for lines unless it is told not to. */
static bool needs_files(const struct profiling_request *request) {
    return request->grouping == PROFILE_BY_LINE ||
           (profiling_request_reads_files(request) && request->format != PROFILING_PPROF);
}

struct recorded_response recorded_profile_answer(struct recording *recording,
                                                 const struct recorded_request *recorded,
                                                 struct buffer *body) {
    struct profiling_request request = recorded->request;
    struct recorded_response answer = {{PROFILING_NEEDS_FILES}};
    if (needs_files(&request)) {
        (void)snprintf(
            answer.response.explanation, sizeof(answer.response.explanation),
            "source lines, inlined functions and annotations are read from the programs' "
            "files, which a recording does not hold; pmud serves them only for a range "
            "within the profile's `retain`");
        return answer;
    }
    CLEANUP(profile_selection_deinit) struct profile_selection selection = {0}, base = {0};
    answer = recorded_profile_select(recording, &request, NULL, recorded->range, &selection);
    if (answer.response.outcome != PROFILING_OK)
        return answer;
    if (recorded->base.to_ns == 0) {
        request.base = (struct profiling_range){0};
        answer.response = request_encode(&selection, &request, body);
        return answer;
    }

    struct recorded_response before =
        recorded_profile_select(recording, &request, NULL, recorded->base, &base);
    if (before.response.outcome == PROFILING_NO_RANGE)
        before.response.outcome = PROFILING_NO_BASE;
    if (before.response.outcome != PROFILING_OK && before.response.outcome != PROFILING_NO_PODS)
        return before;
    profile_encode_flame_diff(&base.table, &selection.table, body);
    return answer;
}
