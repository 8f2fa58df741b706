#include "profiler/request.h"

#include <sys/param.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "profiler/batch/dump.h"
#include "profiler/filter-hint.h"
#include "profiler/formats/formats.h"

static void build_table(struct symbolized_profile *table, const struct record_profile *profile,
                        const struct stack_store *store, const struct profiling_response *coverage,
                        const struct profiling_request *request) {
    table->info = (struct profile_info){
        .name = profile->name,
        .event = profile->event,
        .unit = profiling_unit_name(profile->unit),
        .period = profile->period,
        .start_realtime_ns =
            coverage->range.from * PROFILING_WINDOW_NS + request->realtime_offset_ns,
        .end_realtime_ns =
            coverage->range.until * PROFILING_WINDOW_NS + request->realtime_offset_ns,
        .lost_samples = coverage->n_lost,
        .is_off_cpu = profile->unit == PROFILING_BLOCKED,
        .annotates = profile->annotates,
    };
    stack_store_export(store, coverage->range, request, table);
}

/* Returns false if it stopped because the body would be too big. */
static bool encode(const struct symbolized_profile *table, const struct profiling_request *request,
                   struct buffer *body) {
    enum profile_grouping grouping = request->grouping;
    if (request->grouping >= PROFILE_BY_DEFAULT)
        grouping = table->info.is_off_cpu && request->format == PROFILING_TOP ? PROFILE_BY_WAIT
                                                                              : PROFILE_BY_SYMBOL;
    switch (request->format) {
    case PROFILING_PPROF:
        profile_encode_pprof(table, MIN(request->client, PPROF_FOR_ANY), body);
        break;
    case PROFILING_FOLDED:
        return profile_encode_folded(table, PROFILING_MAX_BODY_BYTES, body);
    case PROFILING_SVG:
        profile_encode_flame_graph(table, body);
        break;
    case PROFILING_TOP:
        profile_encode_top_text(table, grouping, request->limit, body);
        break;
    default:
        profile_encode_top_json(table, grouping, request->limit, body);
    }
    return body->length <= PROFILING_MAX_BODY_BYTES;
}

static struct profiling_response error_response(const struct stack_store *store,
                                                enum profiling_outcome outcome) {
    struct profiling_response response =
        stack_store_coverage(store, (struct profiling_range){0, UINT64_MAX});
    response.outcome = outcome;
    return response;
}

static struct profiling_response check_request(const struct stack_store *store,
                                               const struct profiling_request *request) {
    if (!store)
        return (struct profiling_response){PROFILING_NO_PROFILE};
    if (request->has_cpus && store->profile.unit == PROFILING_BLOCKED)
        return error_response(store, PROFILING_NO_CPUS);
    if (request->grouping == PROFILE_BY_WAIT && store->profile.unit != PROFILING_BLOCKED)
        return error_response(store, PROFILING_NO_WAITS);
    if (request->format == PROFILING_ANNOTATE && !store->profile.annotates)
        return error_response(store, PROFILING_NO_ANNOTATE);

    struct profiling_response response = stack_store_coverage(store, request->range);
    if (response.n_windows == 0)
        return error_response(store, PROFILING_NO_RANGE);
    if (request->base.until > 0 && stack_store_coverage(store, request->base).n_windows == 0)
        return error_response(store, PROFILING_NO_BASE);
    if ((request->namespace[0] || request->pod[0]) && store->pods.n_named == 0)
        return error_response(store, PROFILING_NO_PODS);
    return response;
}

void request_select(const struct ingest *ingest, const struct profiling_request *request,
                    struct profile_selection *selection) {
    const struct stack_store *store = NULL;
    ARRAY_FOREACH (candidate, ingest->stores, ingest->n_stores)
        if (text_equal(candidate->profile.name, request->name))
            store = candidate;
    selection->response = check_request(store, request);
    if (!store || selection->response.outcome != PROFILING_OK)
        return;
    selection->profile = store->profile;
    build_table(&selection->table, &selection->profile, store, &selection->response, request);
    selection->response.left_out_us = selection->table.info.left_out_us;
    if (selection->table.n_stacks == 0 && request->format != PROFILING_PPROF)
        selection->table.info.hint = selection->hint =
            filter_hint_find(store, selection->response.range, request);
    if (request->base.until > 0) {
        struct profiling_response base = stack_store_coverage(store, request->base);
        build_table(&selection->before, &selection->profile, store, &base, request);
    }
}

struct profiling_response request_encode(const struct profile_selection *selection,
                                         const struct profiling_request *request,
                                         struct buffer *body) {
    struct profiling_response response = selection->response;
    if (response.outcome != PROFILING_OK)
        return response;
    if (request->base.until > 0) {
        profile_encode_flame_diff(&selection->before, &selection->table, body);
    } else if (!encode(&selection->table, request, body)) {
        buffer_deinit(body);
        response.outcome = PROFILING_TOO_BIG;
    }
    return response;
}

void profile_selection_deinit(struct profile_selection *selection) {
    symbolized_profile_deinit(&selection->table);
    symbolized_profile_deinit(&selection->before);
    free(TAKE(selection->hint));
}

struct profiling_response request_answer(const struct ingest *ingest,
                                         const struct profiling_request *request,
                                         struct buffer *body) {
    if (request->format == PROFILING_BATCHES)
        return batch_dump(ingest, request, body);
    if (request->trace.is_trace)
        return traces_answer(&ingest->traces, request, body);
    CLEANUP(profile_selection_deinit) struct profile_selection selection = {0};
    request_select(ingest, request, &selection);
    return request_encode(&selection, request, body);
}
