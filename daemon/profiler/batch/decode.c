#include <stdio.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/varint.h"
#include "profiler/batch/codec.h"
#include "profiler/batch/stored-codes.h"

/* No time, and no sum within one batch, reaches this. So adding two cannot overflow. */
#define MAX_NUMBER (UINT64_C(1) << 62)
#define ALL_32_BITS (UINT64_C(1) << 32)

static uint32_t read_index(struct varint_reader *in, uint64_t count) {
    return (uint32_t)varint_read_below(in, count);
}

static size_t read_count(struct varint_reader *in, size_t limit) {
    size_t count = varint_read_count(in);
    return count <= limit ? count : (size_t)varint_fail(in);
}

static uint64_t read_summand(struct varint_reader *in, uint64_t number, uint64_t *sum) {
    if (number >= MAX_NUMBER - *sum)
        return varint_fail(in);
    *sum += number;
    return number;
}

static void read_text_into(struct varint_reader *in, char *text, size_t size) {
    AUTO_FREE char *copy = varint_read_text(in);
    (void)snprintf(text, size, "%s", copy);
}

static bool decode_header(struct varint_reader in, struct batch_header *header) {
    struct record_profile *profile = &header->profile;
    header->profiler_id = varint_read_word(&in);
    header->first_window = varint_read_below(&in, MAX_NUMBER / PROFILING_WINDOW_NS);
    header->start_ns = varint_read_below(&in, MAX_NUMBER);
    uint32_t type = read_index(&in, ARRAY_SIZE(stored_types));
    profile->trace_kind = stored_types[type].trace_kind;
    profile->unit = stored_types[type].unit;
    read_text_into(&in, profile->event, sizeof(profile->event));
    profile->period = varint_read_below(&in, MAX_NUMBER);
    read_text_into(&in, profile->trace_names.events, sizeof(profile->trace_names.events));
    read_text_into(&in, profile->trace_names.fields, sizeof(profile->trace_names.fields));
    return !in.has_failed;
}

static void decode_texts(struct varint_reader *in, struct batch *batch) {
    strlist_add(&batch->texts, "");
    for (size_t left = read_count(in, BATCH_MAX_ITEMS); left > 0; left--)
        strlist_take(&batch->texts, varint_read_text(in));
}

static void decode_frames(struct varint_reader *in, struct batch *batch) {
    batch->n_frames = read_count(in, BATCH_MAX_ITEMS);
    batch->frames = xcalloc(batch->n_frames, sizeof(*batch->frames));
    ARRAY_FOREACH (frame, batch->frames, batch->n_frames) {
        frame->function = read_index(in, batch->texts.count);
        frame->library = read_index(in, batch->texts.count);
        frame->build_id = read_index(in, batch->texts.count);
        frame->is_kernel = varint_read(in) & 1;
        frame->position.segment.offset = read_index(in, ALL_32_BITS);
        frame->position.segment.size = read_index(in, ALL_32_BITS);
        frame->position.offset = read_index(in, ALL_32_BITS);
    }
}

static void decode_calls(struct varint_reader *in, struct batch *batch) {
    batch->n_calls = 1 + read_count(in, BATCH_MAX_ITEMS);
    batch->calls = xcalloc(batch->n_calls, sizeof(*batch->calls));
    AUTO_FREE uint32_t *depths = xcalloc(batch->n_calls, sizeof(*depths));
    for (uint32_t i = 1; i < batch->n_calls; i++) {
        struct batch_call *call = &batch->calls[i];
        call->caller = i - 1 - read_index(in, i);
        call->frame = read_index(in, batch->n_frames);
        depths[i] = depths[call->caller] + 1;
        if (depths[i] > PROFILING_MAX_FRAMES)
            varint_fail(in);
    }
}

static void decode_cgroups(struct varint_reader *in, struct batch *batch) {
    batch->n_cgroups = read_count(in, BATCH_MAX_ITEMS);
    batch->cgroups = xcalloc(batch->n_cgroups, sizeof(*batch->cgroups));
    ARRAY_FOREACH (cgroup, batch->cgroups, batch->n_cgroups) {
        cgroup->path = read_index(in, batch->texts.count);
        cgroup->namespace = read_index(in, batch->texts.count);
        cgroup->pod = read_index(in, batch->texts.count);
    }
}

static void decode_stacks(struct varint_reader *in, struct batch *batch) {
    uint64_t call = 0;
    batch->n_stacks = read_count(in, BATCH_MAX_ITEMS);
    batch->stacks = xcalloc(batch->n_stacks, sizeof(*batch->stacks));
    ARRAY_FOREACH (stack, batch->stacks, batch->n_stacks) {
        call += (uint64_t)varint_read_signed(in);
        stack->call = (uint32_t)(call < batch->n_calls ? call : varint_fail(in));
        stack->comm = read_index(in, batch->texts.count);
        stack->cgroup = read_index(in, batch->n_cgroups);
        stack->pid = read_index(in, ALL_32_BITS);
        uint64_t cut = varint_read(in), flags = varint_read(in);
        stack->cut = cut < ARRAY_SIZE(stored_cuts) ? stored_cuts[cut] : PROFILING_CUT_OTHER;
        stack->is_short = (flags & STORED_SHORT_WAITS) != 0;
        stack->is_not_taken = (flags & STORED_NO_STACK) != 0;
    }
}

static void decode_windows(struct varint_reader *in, size_t max_entries, struct batch *batch) {
    uint64_t n_lost = 0;
    batch->n_windows = read_count(in, BATCH_MAX_WINDOWS);
    batch->windows = xcalloc(batch->n_windows, sizeof(*batch->windows));
    batch->entries = xcalloc(max_entries, sizeof(*batch->entries));
    for (uint32_t i = 0; i < batch->n_windows; i++) {
        batch->windows[i].is_sampled = varint_read(in) & 1;
        batch->windows[i].n_lost = read_summand(in, varint_read(in), &n_lost);
        for (size_t left = read_index(in, max_entries - batch->n_entries + 1); left > 0; left--)
            batch->entries[batch->n_entries++].window = i;
    }
    if (batch->n_windows == 0)
        varint_fail(in);
}

static void decode_entries(struct varint_reader *parts, struct batch *batch) {
    uint64_t weights = 0;
    ARRAY_FOREACH (entry, batch->entries, batch->n_entries) {
        entry->stack = read_index(&parts[STORED_ENTRY_STACKS], batch->n_stacks);
        if (parts[STORED_ENTRY_STACKS].has_failed)
            return;
        entry->tid = batch->stacks[entry->stack].pid +
                     (uint32_t)varint_read_signed(&parts[STORED_ENTRY_THREADS]);
        entry->cpu = (uint16_t)read_index(&parts[STORED_ENTRY_CPUS], UINT16_MAX + 1);
        uint64_t count = varint_read_below(&parts[STORED_ENTRY_COUNTS], 2 * ALL_32_BITS);
        entry->count = (uint32_t)(count >> 1);
        entry->is_span = count & 1 && batch->header.profile.unit == PROFILING_BLOCKED;
        uint64_t weight = entry->count * batch->header.profile.period +
                          (uint64_t)varint_read_signed(&parts[STORED_ENTRY_WEIGHTS]);
        entry->weight = read_summand(&parts[STORED_ENTRY_WEIGHTS], weight, &weights);
        bool has_time = entry->is_span || batch_is_trace(batch);
        entry->leaf_offset = read_index(&parts[STORED_ENTRY_OFFSETS],
                                        has_time ? PROFILING_WINDOW_NS + 1 : ALL_32_BITS);
    }
}

/* The formats print a field's name, and a number, as they are. */
static bool is_printable(const char *text) {
    AUTO_FREE char *printable = text_printable(text);
    return text_equal(printable, text);
}

static bool is_integer(const char *text) {
    text += *text == '-';
    size_t length = strspn(text, "0123456789");
    return length > 0 && !text[length] && (length == 1 || *text != '0');
}

static void decode_field(struct varint_reader *in, bool *is_good_name, struct batch *batch) {
    struct batch_field *field = ARRAY_APPEND(batch->fields, batch->n_fields);
    field->name = read_index(in, batch->texts.count);
    field->is_number = varint_read(in) & 1;
    field->value = read_index(in, batch->texts.count);
    field->is_number = field->is_number && is_integer(batch_text(batch, field->value));
    if (!is_good_name[field->name] && !is_printable(batch_text(batch, field->name)))
        varint_fail(in);
    is_good_name[field->name] = true;
}

static void decode_events(struct varint_reader *parts, struct batch *batch) {
    struct varint_reader *in = &parts[STORED_EVENT_FIELDS];
    AUTO_FREE bool *is_good_name = xcalloc(batch->texts.count, sizeof(bool));
    ARRAY_FOREACH (entry, batch->entries, batch->n_entries) {
        entry->id = varint_read_word(&parts[STORED_EVENT_IDS]);
        entry->event = read_index(in, batch->texts.count);
        entry->first_field = (uint32_t)batch->n_fields;
        entry->n_fields = (uint32_t)read_count(in, BATCH_MAX_ITEMS - batch->n_fields);
        for (size_t i = 0; i < entry->n_fields; i++)
            decode_field(in, is_good_name, batch);
    }
}

bool batch_decode(const struct buffer *bytes, struct batch *batch) {
    struct varint_reader in = varint_reader_of(bytes), parts[STORED_PARTS];
    *batch = (struct batch){0};
    bool is_valid = decode_header(varint_read_record(&in), &batch->header);
    ARRAY_FOREACH (part, parts, STORED_PARTS)
        *part = varint_read_record(&in);

    size_t max_entries = varint_bytes_left(&parts[STORED_ENTRY_CPUS]);
    decode_texts(&parts[STORED_TEXTS], batch);
    decode_frames(&parts[STORED_FRAMES], batch);
    decode_calls(&parts[STORED_CALLS], batch);
    decode_cgroups(&parts[STORED_CGROUPS], batch);
    decode_stacks(&parts[STORED_STACKS], batch);
    decode_windows(&parts[STORED_WINDOWS],
                   max_entries < BATCH_MAX_ITEMS ? max_entries : BATCH_MAX_ITEMS, batch);
    decode_entries(parts, batch);
    if (batch_is_trace(batch))
        decode_events(parts, batch);

    ARRAY_FOREACH (part, parts, STORED_PARTS)
        is_valid = is_valid && !part->has_failed;
    if (!is_valid)
        batch_deinit(batch);
    return is_valid;
}
