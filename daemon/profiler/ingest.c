#include "profiler/ingest.h"

#include <sys/param.h>

#include "profiler/callchain.h"

void ingest_deinit(struct ingest *ingest) {
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        stack_store_deinit(store);
    traces_deinit(&ingest->traces);
    symbolizer_deinit(&ingest->symbolizer);
    unwind_tables_deinit(&ingest->unwind_tables);
    code_files_deinit(&ingest->code_files);
    late_names_deinit(&ingest->late_names);
}

static struct stack_store *find_store(struct ingest *ingest, uint64_t id) {
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        if (store->profile.id == id)
            return store;
    return NULL;
}

static void handle_mark(struct ingest *ingest, const struct record_mark *mark) {
    size_t count = (mark->header.size - sizeof(*mark)) / sizeof(mark->profiles[0]);
    for (size_t i = ingest->n_stores; i-- > 0;) {
        bool is_kept = false;
        ARRAY_FOREACH (profile, mark->profiles, count)
            is_kept = is_kept || profile->id == ingest->stores[i].profile.id;
        if (!is_kept) {
            stack_store_deinit(&ingest->stores[i]);
            ingest->stores[i] = ingest->stores[--ingest->n_stores];
        }
    }
    ARRAY_FOREACH (profile, mark->profiles, MIN(count, PROFILING_MAX_PROFILES)) {
        if (profile->trace_kind != TRACE_NONE)
            continue;
        struct stack_store *store = find_store(ingest, profile->id);
        if (!store) {
            store = &ingest->stores[ingest->n_stores++];
            *store = (struct stack_store){0};
        }
        store->profile = *profile;
        stack_store_complete(store, (struct profiling_range){mark->from, mark->until});
    }
    ingest->until = mark->until;
    demangler_child_expire(&ingest->symbolizer.demangler);
    unwind_tables_collect(&ingest->unwind_tables);

    uint64_t first_window = mark->until;
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        first_window = MIN(first_window, store->first);
    code_files_expire(&ingest->code_files, first_window);
}

static struct symbolized_frame resolve(struct ingest *ingest, const struct stack_store *store,
                                       const struct record_stack *record,
                                       struct record_frame frame) {
    struct symbolized_frame resolved = symbolizer_resolve(&ingest->symbolizer, frame);
    if (store && resolved.position.segment.size > 0)
        resolved.code.file =
            code_files_note_frame(&ingest->code_files, frame.file,
                                  record->time_ns / PROFILING_WINDOW_NS, store->profile.annotates);
    return resolved;
}

static void count_samples(struct stack_store *store, uint64_t n_samples,
                          const struct symbolized_frame *frames, size_t n_frames, bool is_cut) {
    store->n_truncated += is_cut ? n_samples : 0;
    store->n_frames += n_frames * n_samples;
    ARRAY_FOREACH (frame, frames, n_frames)
        store->n_unnamed_frames += frame->function ? 0 : n_samples;
}

/* `unwinding` is what the unwinder has said of the stack. */
static enum profiling_cut find_cause(const struct record_stack *record,
                                     enum profiling_cut unwinding) {
    if (record->lacks_copy)
        return PROFILING_CUT_NO_COPY;
    return record->is_cut ? PROFILING_CUT_MAX_FRAMES : unwinding;
}

static void handle_stack(struct ingest *ingest, const struct record_stack *record) {
    struct stack_store *store = find_store(ingest, record->profile);
    struct symbolized_frame frames[PROFILING_MAX_FRAMES];
    size_t count = MIN(record->n_frames, PROFILING_MAX_FRAMES);
    size_t n_unwound = MIN(ingest->unwound.count, PROFILING_MAX_FRAMES - count);
    enum unwind_end end = ingest->unwound.count > 0 ? ingest->unwound.end : UNWIND_UNDECIDED;
    enum profiling_cut cause = end == UNWIND_CUT ? ingest->unwound.cause ?: PROFILING_CUT_OTHER
                                                 : PROFILING_CUT_FRAME_POINTERS;
    if (n_unwound < ingest->unwound.count) {
        end = UNWIND_CUT;
        cause = PROFILING_CUT_MAX_FRAMES;
    }
    ingest->unwound.count = 0;
    if (!store && !traces_await_stack(&ingest->traces))
        return;
    symbolizer_trim(&ingest->symbolizer);
    for (size_t i = 0; i < count; i++)
        frames[i] = resolve(ingest, store, record, record->frames[i]);
    ARRAY_FOREACH (frame, ingest->unwound.frames, n_unwound)
        frames[count++] = resolve(ingest, store, record, *frame);
    if (end == UNWIND_UNDECIDED) {
        count = callchain_count_valid(frames, count);
        end = count == 0 || callchain_is_complete(frames, count) ? UNWIND_WHOLE : UNWIND_CUT;
    }

    bool is_cut = record->is_cut || end == UNWIND_CUT;
    if (!store) {
        traces_add_stack(&ingest->traces, record, frames, count, is_cut);
        return;
    }
    size_t n_tracing =
        store->profile.unit == PROFILING_BLOCKED ? callchain_count_tracing(frames, count) : 0;
    if (!record->is_short)
        count_samples(store, record->count, frames + n_tracing, count - n_tracing, is_cut);
    late_names_note(&ingest->late_names, &ingest->symbolizer, record, frames, count);
    stack_store_add(store, record, frames + n_tracing, count - n_tracing,
                    is_cut ? find_cause(record, cause) : PROFILING_NOT_CUT,
                    (const char *)(record->frames + record->n_frames));
}

static void handle_loss(struct ingest *ingest, const struct record_loss *record) {
    struct stack_store *store = find_store(ingest, record->profile);
    if (store)
        stack_store_add_loss(store, record->time_ns, record->count);
}

static void handle_pod(struct ingest *ingest, const struct record_pod *record) {
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        retained_pods_name(&store->pods, record);
}

static void handle_file(struct ingest *ingest, const struct record_file *record,
                        const int fds[PROFILING_MAX_FDS]) {
    bool copies_stacks = traces_copy_stacks(&ingest->traces);
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        copies_stacks = copies_stacks || store->profile.copies_stacks;
    struct unwind_table_reading reading;
    bool has_table =
        copies_stacks && unwind_tables_prepare(&ingest->unwind_tables, record, fds, &reading);
    symbolizer_add_file(&ingest->symbolizer, record, fds, has_table ? &reading.step : NULL);
    if (has_table)
        unwind_tables_read(&ingest->unwind_tables, &reading);

    struct jit_frame_search search;
    if (late_names_are_due(&ingest->late_names, &ingest->symbolizer, record->id, ingest->until,
                           &search))
        ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
            stack_store_name_jit_frames(store, &ingest->symbolizer, &search);
    bool annotates = false;
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores)
        annotates = annotates || store->profile.annotates;
    code_files_add(&ingest->code_files, record, fds, annotates);
}

static void handle_forget(struct ingest *ingest, const struct record_forget *record) {
    symbolizer_remove_file(&ingest->symbolizer, record->id);
    unwind_tables_remove_file(&ingest->unwind_tables, record->id);
    late_names_forget(&ingest->late_names, record->id);
    code_files_forget(&ingest->code_files, record->id);
}

static void handle_user_stack(struct ingest *ingest, struct record_user_stack *record) {
    unwind_tables_unwind(&ingest->unwind_tables, &ingest->symbolizer, record, &ingest->unwound);
    explicit_bzero(record, record->header.size);
}

bool ingest_packet(struct ingest *ingest, void *packet, size_t size,
                   const int fds[PROFILING_MAX_FDS]) {
    bool has_mark = false;
    for (size_t at = 0; at + sizeof(struct record_header) <= size;) {
        void *record = (char *)packet + at;
        const struct record_header *header = record;
        if (header->size < sizeof(*header) || header->size > size - at)
            break;
        at += header->size;
        has_mark = has_mark || header->kind == RECORD_MARK;

        traces_handle_record(&ingest->traces, header);
        if (header->kind == RECORD_MARK)
            handle_mark(ingest, record);
        else if (header->kind == RECORD_STACK)
            handle_stack(ingest, record);
        else if (header->kind == RECORD_LOSS)
            handle_loss(ingest, record);
        else if (header->kind == RECORD_POD)
            handle_pod(ingest, record);
        else if (header->kind == RECORD_FILE)
            handle_file(ingest, record, fds);
        else if (header->kind == RECORD_USER_STACK)
            handle_user_stack(ingest, record);
        else if (header->kind == RECORD_FORGET)
            handle_forget(ingest, record);
        else if (header->kind == RECORD_KERNEL_CODE)
            symbolizer_update_ksymbol(&ingest->symbolizer, record);
    }
    return has_mark;
}

void ingest_report_retention(struct ingest *ingest, struct profiling_retention *retentions) {
    ARRAY_FOREACH (store, ingest->stores, ingest->n_stores) {
        uint64_t n_windows = store->until - MIN(store->first, store->until);
        *retentions++ = (struct profiling_retention){
            store->profile.id,      stack_store_bytes(store), n_windows * PROFILING_WINDOW_NS,
            store->n_lost,          store->n_truncated,       store->n_frames,
            store->n_unnamed_frames};
        store->n_lost = store->n_truncated = store->n_frames = store->n_unnamed_frames = 0;
    }
}
