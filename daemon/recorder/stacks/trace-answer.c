/* A day's events do not fit in memory. So those that match are summed at once for a graph, and for
 * a list only those that it will show are kept, in a batch of their own. */
#include "recorder/stacks/trace-answer.h"

#include <stdio.h>
#include <sys/param.h>

#include "profiler/batch/copy.h"
#include "profiler/batch/item-index.h"
#include "profiler/formats/formats.h"
#include "profiler/trace-names.h"
#include "profiler/trace-store.h"
#include "recorder/stacks/range-scan.h"

enum {
    MAX_LISTED_EVENTS = 500000,
    MAX_SUMMED_FRAMES = 16 << 20,
};

#define MAX_WEIGHT (UINT64_C(1) << 62)

struct trace_search {
    const struct profiling_request *request;
    const struct task_lists *lists;
    struct range_scan scan;
    size_t n_matched;
    char *fault; /* what the latest batch lacks of the query's names, or NULL */

    struct symbolized_profile table;
    struct batch listed; /* it has no windows */
    uint64_t *times_ns;  /* of its entries */
};

/* What the pointers of events lead to, apart from the texts of their batch. */
struct event_memory {
    struct trace_frame **stacks; /* by the index of the batch's stack, or NULL */
    size_t n_stacks;
    struct buffer texts;
};

static struct event_memory event_memory_for(const struct batch *batch) {
    return (struct event_memory){xcalloc(batch->n_stacks, sizeof(void *)), batch->n_stacks};
}

static void event_memory_deinit(struct event_memory *memory) {
    ARRAY_FOREACH (stack, memory->stacks, memory->n_stacks)
        free(*stack);
    free(memory->stacks);
    buffer_deinit(&memory->texts);
}

static void add_text(struct buffer *texts, const char *text) {
    buffer_add(texts, text, strlen(text) + 1);
}

/* Appends the name and the fields, as a struct record_trace has them. */
static void add_texts(const struct batch *batch, const struct batch_entry *entry,
                      struct buffer *texts) {
    add_text(texts, batch_text(batch, entry->event));
    for (size_t i = 0; i < entry->n_fields && texts->length <= PROFILING_MAX_BODY_BYTES; i++) {
        const struct batch_field *field = &batch->fields[entry->first_field + i];
        buffer_add_char(texts, field->is_number ? TRACE_FIELD_NUMBER : TRACE_FIELD_TEXT);
        add_text(texts, batch_text(batch, field->name));
        add_text(texts, batch_text(batch, field->value));
    }
}

/* It lacks its fields and its stack. */
static struct trace_event make_event(const struct batch *batch, const struct batch_entry *entry,
                                     uint64_t time_ns) {
    const struct batch_stack *stack = &batch->stacks[entry->stack];
    const struct batch_cgroup *cgroup = &batch->cgroups[stack->cgroup];
    struct trace_event event = {
        .id = entry->id,
        .time_ns = time_ns,
        .duration_ns = entry->weight,
        .pid = stack->pid,
        .tid = entry->tid,
        .cpu = entry->cpu,
        .is_span = batch->header.profile.trace_kind == TRACE_OF_SPANS,
        .is_cut = !stack->is_not_taken && stack->cut != PROFILING_NOT_CUT,
        .cgroup = batch_text(batch, cgroup->path),
        .name = batch_text(batch, entry->event),
        .namespace = cgroup->pod ? batch_text(batch, cgroup->namespace) : NULL,
        .pod = cgroup->pod ? batch_text(batch, cgroup->pod) : NULL,
    };
    const char *comm = batch_text(batch, stack->comm);
    memcpy(event.comm, comm, strnlen(comm, sizeof(event.comm) - 1));
    return event;
}

static void add_stack(const struct batch *batch, uint32_t index, struct event_memory *memory,
                      struct trace_event *event) {
    if (batch->stacks[index].is_not_taken)
        return;
    uint32_t frames[PROFILING_MAX_FRAMES];
    event->n_frames = (uint32_t)batch_list_frames(batch, batch->stacks[index].call, frames);
    if (!memory->stacks[index]) {
        memory->stacks[index] = xcalloc(event->n_frames, sizeof(struct trace_frame));
        for (size_t i = 0; i < event->n_frames; i++) {
            const struct batch_frame *frame = &batch->frames[frames[i]];
            memory->stacks[index][i] =
                (struct trace_frame){batch_text(batch, frame->function),
                                     batch_text(batch, frame->library), frame->is_kernel};
        }
    }
    event->frames = memory->stacks[index];
}

static bool is_listing(const struct profiling_request *request) {
    return request->format != PROFILING_FOLDED && request->format != PROFILING_SVG;
}

static void list_event(struct trace_search *search, struct batch_copy *copy,
                       const struct batch_entry *entry, uint64_t time_ns) {
    search->times_ns = array_extend(search->times_ns, search->listed.n_entries, sizeof(uint64_t));
    search->times_ns[search->listed.n_entries] = time_ns;
    batch_copy_entry(copy, *entry);
}

static void keep_newest(struct trace_search *search, size_t count) {
    CLEANUP(batch_deinit) struct batch old = search->listed;
    AUTO_FREE uint64_t *times_ns = TAKE(search->times_ns);
    batch_init(&search->listed, &search->scan.batch.header);
    CLEANUP(batch_copy_deinit) struct batch_copy copy = batch_copy_begin(&search->listed, &old);
    for (size_t i = old.n_entries - count; i < old.n_entries; i++)
        list_event(search, &copy, &old.entries[i], times_ns[i]);
}

/* Returns the indexes of the entries that pass the filters. */
static uint32_t *find_matches(struct trace_search *search, size_t *count) {
    const struct batch *batch = &search->scan.batch;
    struct trace_query query = search->request->trace;
    query.from_ns = search->scan.rounded.from_ns;
    query.until_ns = search->scan.rounded.to_ns;
    free(search->fault);
    search->fault = trace_names_resolve(&batch->header.profile.trace_names, &query);

    CLEANUP(task_filter_deinit)
    struct task_filter filter = task_filter_for(batch, search->request, search->lists);
    CLEANUP(buffer_deinit) struct buffer texts = {0};
    uint32_t *matches = xcalloc(batch->n_entries, sizeof(*matches));
    ARRAY_FOREACH (entry, batch->entries, batch->n_entries) {
        if (!task_filter_passes(&filter, entry))
            continue;
        struct trace_event event = make_event(batch, entry, batch_entry_ns(batch, entry));
        if (query.fields[0][0]) {
            texts.length = 0;
            add_texts(batch, entry, &texts);
            event.name = texts.data;
            event.fields_end = texts.data + texts.length;
        }
        if (trace_event_matches(&event, &query))
            matches[(*count)++] = (uint32_t)(entry - batch->entries);
    }
    return matches;
}

static void list_matches(struct trace_search *search, const uint32_t *matches, size_t count) {
    const struct batch *batch = &search->scan.batch;
    size_t limit = search->request->limit;
    CLEANUP(batch_copy_deinit) struct batch_copy copy = batch_copy_begin(&search->listed, batch);
    for (size_t i = limit > 0 && count > limit ? count - limit : 0; i < count; i++) {
        const struct batch_entry *entry = &batch->entries[matches[i]];
        list_event(search, &copy, entry, batch_entry_ns(batch, entry));
    }
}

/* Events with one stack and one name. */
struct event_sum {
    uint32_t stack, event;
    uint32_t count;
    uint64_t weight;
};

/* A graph shows neither processes nor cgroups, and a day can have millions of those. */
static void sum_matches(struct trace_search *search, const uint32_t *matches, size_t count) {
    const struct batch *batch = &search->scan.batch;
    AUTO_FREE struct event_sum *sums = NULL;
    size_t n_sums = 0;
    struct idmap indexes = {0};
    ARRAY_FOREACH (match, matches, count) {
        const struct batch_entry *entry = &batch->entries[*match];
        struct event_sum key = {entry->stack, entry->event};
        uint32_t index = ITEM_INDEX_ADD(&indexes, sums, n_sums, key, 2 * sizeof(uint32_t));
        sums[index].count++;
        sums[index].weight += entry->weight;
    }
    idmap_deinit(&indexes, NULL);

    CLEANUP(event_memory_deinit) struct event_memory memory = event_memory_for(batch);
    for (size_t i = 0; i < n_sums && search->table.n_chains <= MAX_SUMMED_FRAMES; i++) {
        struct batch_entry entry = {
            .stack = sums[i].stack, .weight = sums[i].weight, .event = sums[i].event};
        struct trace_event event = make_event(batch, &entry, 0);
        event.pid = 0;
        event.cgroup = NULL;
        add_stack(batch, entry.stack, &memory, &event);
        trace_event_add_stack(&event, sums[i].count, &search->table);
    }
}

static void add_batch(struct trace_search *search) {
    size_t count = 0;
    AUTO_FREE uint32_t *matches = find_matches(search, &count);
    search->n_matched += count;
    (is_listing(search->request) ? list_matches : sum_matches)(search, matches, count);
}

static enum profiling_outcome search_range(struct trace_search *search) {
    const struct profiling_request *request = search->request;
    while (range_scan_next(&search->scan)) {
        if (search->scan.is_redefined || search->n_matched == 0) {
            search->n_matched = 0;
            symbolized_profile_deinit(&search->table);
            keep_newest(search, 0);
        }
        add_batch(search);
        if (request->limit > 0 && search->listed.n_entries / 2 > request->limit)
            keep_newest(search, request->limit);
        if (search->listed.n_entries > MAX_LISTED_EVENTS ||
            search->table.n_chains > MAX_SUMMED_FRAMES || search->table.weight >= MAX_WEIGHT)
            return PROFILING_TOO_BIG;
    }
    const struct trace_query *query = &request->trace;
    if (search->scan.coverage.response.n_windows == 0)
        return PROFILING_NO_RANGE;
    if (search->scan.profile.trace_kind != TRACE_OF_SPANS &&
        (query->min_duration_ns || query->max_duration_ns))
        return PROFILING_NO_DURATIONS;
    if (search->n_matched == 0 && search->fault)
        return PROFILING_NO_SUCH_NAME;
    return search->n_matched == 0 && query->id ? PROFILING_NO_EVENT : PROFILING_OK;
}

static bool encode_list(const struct trace_search *search, struct buffer *body) {
    const struct batch *listed = &search->listed;
    CLEANUP(event_memory_deinit) struct event_memory memory = event_memory_for(listed);
    AUTO_FREE size_t *starts = xcalloc(listed->n_entries + 1, sizeof(*starts));
    for (size_t i = 0; i < listed->n_entries; i++) {
        add_texts(listed, &listed->entries[i], &memory.texts);
        starts[i + 1] = memory.texts.length;
        if (memory.texts.length > PROFILING_MAX_BODY_BYTES)
            return false;
    }
    CLEANUP(trace_events_deinit)
    struct trace_events events = {search->table.info,
                                  .n_omitted = search->n_matched - listed->n_entries};
    for (size_t i = 0; i < listed->n_entries; i++) {
        struct trace_event *event = ARRAY_APPEND(events.items, events.count);
        *event = make_event(listed, &listed->entries[i], search->times_ns[i]);
        event->name = memory.texts.data + starts[i];
        event->fields_end = memory.texts.data + starts[i + 1];
        add_stack(listed, listed->entries[i].stack, &memory, event);
    }
    return trace_events_encode(&events, search->request->format, search->request->limit,
                               PROFILING_MAX_BODY_BYTES, body);
}

static bool encode(struct trace_search *search, struct buffer *body) {
    const struct range_scan *scan = &search->scan;
    search->table.info = (struct profile_info){
        .name = scan->profile.name,
        .event = scan->profile.event,
        .unit = profiling_unit_name(scan->profile.unit),
        .start_realtime_ns = scan->coverage.range.from_ns,
        .end_realtime_ns = scan->coverage.range.to_ns,
        .lost_samples = scan->coverage.response.n_lost,
    };
    if (is_listing(search->request))
        return encode_list(search, body);
    if (search->request->format == PROFILING_FOLDED)
        return profile_encode_folded(&search->table, PROFILING_MAX_BODY_BYTES, body);
    profile_encode_flame_graph(&search->table, body);
    return true;
}

static void trace_search_deinit(struct trace_search *search) {
    range_scan_deinit(&search->scan);
    free(search->fault);
    symbolized_profile_deinit(&search->table);
    batch_deinit(&search->listed);
    free(search->times_ns);
}

struct recorded_response recorded_trace_answer(struct recording *recording,
                                               const struct recorded_request *request,
                                               const struct task_lists *lists,
                                               struct buffer *body) {
    CLEANUP(trace_search_deinit) struct trace_search search = {&request->request, lists};
    range_scan_init(&search.scan, recording, &request->request, request->range);
    enum profiling_outcome outcome = search_range(&search);
    if (outcome == PROFILING_NO_RANGE)
        return range_scan_refuse(recording, &request->request, outcome);
    if (outcome == PROFILING_OK && !encode(&search, body)) {
        buffer_deinit(body);
        outcome = PROFILING_TOO_BIG;
    }
    struct recorded_response answer = search.scan.coverage;
    answer.response.outcome = outcome;
    if (outcome == PROFILING_NO_SUCH_NAME)
        (void)snprintf(answer.response.explanation, sizeof(answer.response.explanation), "%s",
                       search.fault);
    return answer;
}
