#include "profiler/stack-store.h"

#include <sys/param.h>

#include "common/cleanup.h"
#include "profiler/batch/item-index.h"
#include "profiler/request-filter.h"

enum {
    CACHED_CALLERS = 1024,
};

/* One frame of a retained stack, interned. Only intern_frame() and export_frame() know its content,
 * and a stack holds just pointers to these. */
struct retained_frame {
    /* As in struct symbolized_frame. A leaf has the low 32 bits of its address in `leaf_offset`. */
    struct record_frame unnamed_jit;
    uint32_t is_kernel;
    struct code_position position; /* both are zeroed unless keeps_position() */
    struct code_origin code;
    char
        names[]; /* the function, the library and its build id, each with a NUL; empty if unknown */
};

struct retained_stack {
    uint32_t pid;
    uint16_t cut; /* enum profiling_cut */
    uint16_t is_short;
    uint64_t container; /* as in struct record_stack */
    char comm[PROFILING_COMM_SIZE];
    struct interned *parts[]; /* the cgroup, and then the frames */
};

/* The thread, the CPU and the innermost offset are here, so that they do not multiply the stacks,
 * which are larger. */
struct window_entry {
    struct interned *stack;
    uint64_t weight;
    uint32_t count;
    union {
        uint32_t leaf_offset; /* that of the innermost frame's position, if it has one */
        uint32_t span_end_ns; /* the time from the start of the window to the end of the span */
    };
    uint32_t tid;
    uint16_t cpu;
    bool is_span; /* an off-CPU interval, whose weight is its duration */
};

struct stack_window {
    struct window_entry *entries;
    uint32_t n_entries, capacity;
    uint64_t n_lost;
    bool is_sampled; /* sampling was on for the whole window */
};

static size_t count_windows(const struct stack_store *store) {
    return store->windows.length / sizeof(struct stack_window) - store->n_dropped;
}

static struct stack_window *window_at(const struct stack_store *store, uint64_t index) {
    return (struct stack_window *)store->windows.data + store->n_dropped + (index - store->first);
}

size_t stack_store_bytes(const struct stack_store *store) {
    return store->frames.bytes + store->stacks.bytes + store->pods.bytes + store->entry_bytes +
           count_windows(store) * sizeof(struct stack_window);
}

static size_t count_parts(size_t stack_size) {
    return (stack_size - sizeof(struct retained_stack)) / sizeof(struct interned *);
}

static void release_parts(struct stack_store *store, const struct retained_stack *stack,
                          size_t size) {
    for (size_t i = 0; i < count_parts(size); i++) {
        if (stack->parts[i]->n_references == 1)
            free(TAKE(store->callers));
        intern_release(&store->frames, stack->parts[i]);
    }
}

static void release_stack(struct stack_store *store, struct interned *stack) {
    if (stack->n_references == 1)
        release_parts(store, (const void *)stack->bytes, stack->size);
    intern_release(&store->stacks, stack);
}

static void drop_oldest(struct stack_store *store) {
    struct stack_window *window = window_at(store, store->first);
    store->first++;
    ARRAY_FOREACH (entry, window->entries, window->n_entries)
        release_stack(store, entry->stack);
    store->entry_bytes -= window->capacity * sizeof(struct window_entry);
    free(window->entries);

    if (++store->n_dropped > count_windows(store)) {
        size_t length = count_windows(store) * sizeof(*window);
        memmove(store->windows.data, window + 1, length);
        store->windows.length = length;
        store->n_dropped = 0;
    }
}

void stack_store_deinit(struct stack_store *store) {
    while (count_windows(store) > 0)
        drop_oldest(store);
    buffer_deinit(&store->windows);
    buffer_deinit(&store->scratch);
    intern_pool_deinit(&store->frames);
    intern_pool_deinit(&store->stacks);
    retained_pods_deinit(&store->pods);
}

static uint64_t retained_windows(const struct stack_store *store) {
    return howmany(store->profile.retain_ns, PROFILING_WINDOW_NS);
}

static void drop_before(struct stack_store *store, uint64_t index) {
    while (store->first < index && count_windows(store) > 0)
        drop_oldest(store);
    store->first = MAX(store->first, index);
}

/* Adds empty windows up to that index. Returns NULL if the window has already been dropped. */
static struct stack_window *window_for_writing(struct stack_store *store, uint64_t index) {
    drop_before(store, index - MIN(index, retained_windows(store) + 1));
    if (index < store->first)
        return NULL;
    while (store->first + count_windows(store) <= index)
        buffer_add(&store->windows, &(struct stack_window){0}, sizeof(struct stack_window));
    return window_at(store, index);
}

static bool make_room(struct stack_store *store, uint64_t keep_from) {
    while (stack_store_bytes(store) > store->profile.max_bytes) {
        if (store->first >= MIN(keep_from, store->until) || count_windows(store) == 0)
            return false;
        drop_oldest(store);
    }
    return true;
}

void stack_store_add_loss(struct stack_store *store, uint64_t time_ns, uint64_t count) {
    struct stack_window *window = window_for_writing(store, time_ns / PROFILING_WINDOW_NS);
    if (window)
        window->n_lost += count;
}

/* Offsets multiply the stacks, so a named frame keeps its own only if it has lines or an annotation
 * to give. */
static bool keeps_position(const struct symbolized_frame *frame) {
    return !frame->function || frame->code.file;
}

static struct interned *intern_frame(struct stack_store *store, const struct symbolized_frame *name,
                                     bool is_leaf) {
    struct buffer *text = &store->scratch;
    text->length = 0;
    struct retained_frame head = {name->unnamed_jit, name->is_kernel};
    if (is_leaf)
        head.unnamed_jit.offset &= ~(uint64_t)UINT32_MAX;
    if (name->code.file)
        head.code = name->code;
    if (keeps_position(name))
        head.position =
            (struct code_position){name->position.segment, is_leaf ? 0 : name->position.offset};
    buffer_add(text, &head, offsetof(struct retained_frame, names));
    buffer_add_text(text, name->function ? name->function : "");
    buffer_add_char(text, '\0');
    buffer_add_text(text, name->library ? name->library : "");
    buffer_add_char(text, '\0');
    buffer_add_text(text, name->build_id ? name->build_id : "");
    buffer_add_char(text, '\0');
    return intern_acquire(&store->frames, text->data, text->length);
}

static struct interned *intern_caller(struct stack_store *store,
                                      const struct symbolized_frame *name) {
    if (!store->callers)
        store->callers = xcalloc(CACHED_CALLERS, sizeof(*store->callers));
    struct interned_caller *known = &store->callers[name->id % CACHED_CALLERS];
    if (name->id && known->id == name->id && known->code_file == name->code.file)
        known->frame->n_references++;
    else
        *known =
            (struct interned_caller){name->id, name->code.file, intern_frame(store, name, false)};
    return known->frame;
}

static struct interned *intern_stack(struct stack_store *store, const struct record_stack *record,
                                     const struct symbolized_frame *frames, size_t n_frames,
                                     enum profiling_cut cut, const char *cgroup) {
    _Alignas(void *) char
        room[sizeof(struct retained_stack) + (1 + PROFILING_MAX_FRAMES) * sizeof(void *)];
    struct retained_stack *stack = (void *)room;
    size_t size = sizeof(*stack) + (1 + n_frames) * sizeof(struct interned *);

    *stack = (struct retained_stack){record->pid, cut, record->is_short, record->container};
    memcpy(stack->comm, record->comm, strnlen(record->comm, sizeof(stack->comm) - 1));
    stack->parts[0] = intern_acquire(&store->frames, cgroup, strlen(cgroup) + 1);
    for (size_t i = 0; i < n_frames; i++)
        stack->parts[1 + i] = i == 0 && !record->is_span ? intern_frame(store, frames, true)
                                                         : intern_caller(store, &frames[i]);
    struct interned *item = intern_acquire(&store->stacks, stack, size);
    if (item->n_references > 1)
        release_parts(store, stack, size);
    return item;
}

static void resize(struct stack_store *store, struct stack_window *window, uint32_t capacity) {
    window->entries = xreallocarray(window->entries, capacity, sizeof(struct window_entry));
    store->entry_bytes -= window->capacity * sizeof(struct window_entry);
    store->entry_bytes += capacity * sizeof(struct window_entry);
    window->capacity = capacity;
}

static int compare_entries(const void *first, const void *second) {
    const struct window_entry *a = first, *b = second;
    const uint64_t left[] = {(uintptr_t)a->stack, a->tid, a->cpu, a->is_span, a->leaf_offset};
    const uint64_t right[] = {(uintptr_t)b->stack, b->tid, b->cpu, b->is_span, b->leaf_offset};
    for (size_t i = 0; i < ARRAY_SIZE(left); i++)
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    return 0;
}

/* Adds up the samples that differ only in their time. */
static void merge_entries(struct stack_store *store, struct stack_window *window) {
    if (window->n_entries < 2)
        return;
    qsort(window->entries, window->n_entries, sizeof(struct window_entry), compare_entries);
    struct window_entry *last = window->entries;
    ARRAY_FOREACH (entry, window->entries + 1, window->n_entries - 1) {
        if (entry->is_span || compare_entries(last, entry) != 0) {
            *++last = *entry;
            continue;
        }
        last->count += entry->count;
        last->weight += entry->weight;
        intern_release(&store->stacks, entry->stack);
    }
    window->n_entries = (uint32_t)(last - window->entries) + 1;
}

void stack_store_add(struct stack_store *store, const struct record_stack *record,
                     const struct symbolized_frame *frames, size_t n_frames, enum profiling_cut cut,
                     const char *cgroup) {
    uint64_t index = record->time_ns / PROFILING_WINDOW_NS;
    if (!window_for_writing(store, index))
        return;
    bool has_room = make_room(store, index);
    struct stack_window *window = window_at(store, index);
    if (!has_room) {
        window->n_lost += record->count;
        store->n_lost += record->count;
        return;
    }

    struct interned *stack = intern_stack(store, record, frames, n_frames, cut, cgroup);
    if (record->container)
        retained_pods_note_sample(&store->pods, record->container, index);
    if (window->n_entries == window->capacity) {
        merge_entries(store, window);
        if (2 * window->n_entries >= window->capacity)
            resize(store, window, 2 * window->n_entries + 8);
    }
    struct window_entry entry = {stack,
                                 record->weight,
                                 (uint32_t)record->count,
                                 .tid = record->tid,
                                 .cpu = record->cpu,
                                 .is_span = record->is_span};
    if (record->is_span)
        entry.span_end_ns = (uint32_t)(record->time_ns % PROFILING_WINDOW_NS);
    else if (n_frames > 0 && keeps_position(&frames[0]))
        entry.leaf_offset = frames[0].position.offset + (uint32_t)frames[0].unnamed_jit.offset;
    window->entries[window->n_entries++] = entry;
}

static void name_jit_frames(struct stack_store *store, struct symbolizer *symbolizer, uint64_t map,
                            struct window_entry *entry) {
    size_t size = entry->stack->size;
    AUTO_FREE struct retained_stack *stack = memcpy(xcalloc(1, size), entry->stack->bytes, size);
    stack->parts[0]->n_references++;
    for (size_t i = 1; i < count_parts(size); i++) {
        const struct retained_frame *old = (const void *)stack->parts[i]->bytes;
        struct record_frame frame = old->unnamed_jit;
        bool is_leaf = i == 1 && !entry->is_span;
        frame.offset += is_leaf ? entry->leaf_offset : 0;
        struct symbolized_frame named = {0};
        if (perf_map_of_frame(frame) == map)
            named = symbolizer_resolve(symbolizer, frame);
        if (!named.function) {
            stack->parts[i]->n_references++;
            continue;
        }
        stack->parts[i] = intern_frame(store, &named, is_leaf);
        if (is_leaf)
            entry->leaf_offset = 0;
    }
    struct interned *item = intern_acquire(&store->stacks, stack, size);
    if (item->n_references > 1)
        release_parts(store, stack, size);
    release_stack(store, entry->stack);
    entry->stack = item;
}

void stack_store_name_jit_frames(struct stack_store *store, struct symbolizer *symbolizer,
                                 const struct jit_frame_search *search) {
    for (uint64_t index = MAX(search->first_window, store->first);
         index < store->first + count_windows(store); index++) {
        const struct stack_window *window = window_at(store, index);
        ARRAY_FOREACH (entry, window->entries, window->n_entries)
            if (((const struct retained_stack *)entry->stack->bytes)->pid == search->pid)
                name_jit_frames(store, symbolizer, search->map, entry);
    }
}

void stack_store_complete(struct stack_store *store, struct profiling_range range) {
    drop_before(store, range.until - MIN(range.until, retained_windows(store)));
    if (count_windows(store) == 0)
        store->first = MAX(store->first, range.from);
    for (uint64_t index = MAX(range.from, store->first); index < range.until; index++) {
        struct stack_window *window = window_for_writing(store, index);
        window->is_sampled = store->profile.since_ns <= index * PROFILING_WINDOW_NS;
        merge_entries(store, window);
        if (window->n_entries < window->capacity)
            resize(store, window, window->n_entries);
    }
    store->until = range.until;
    (void)make_room(store, range.until - 1);
    while (store->first < store->until && !window_at(store, store->first)->is_sampled)
        drop_oldest(store);
    retained_pods_drop_before(&store->pods, store->first);
}

struct profiling_response stack_store_coverage(const struct stack_store *store,
                                               struct profiling_range range) {
    struct profiling_response coverage = {0};
    for (uint64_t index = MAX(range.from, store->first); index < MIN(range.until, store->until);
         index++) {
        const struct stack_window *window = window_at(store, index);
        if (!window->is_sampled)
            continue;
        if (coverage.n_windows++ == 0)
            coverage.range.from = index;
        coverage.range.until = index + 1;
        coverage.n_lost += window->n_lost;
    }
    return coverage;
}

struct stack_total {
    const struct interned *stack;
    uint32_t leaf_offset, tid; /* 0 unless the request tells them apart */
    uint64_t count, weight;
};

struct stack_export {
    const struct profiling_request *request;
    const struct retained_pods *pods;
    uint64_t divisor;
    struct symbolized_profile *table;
    struct idmap frame_indexes; /* by the address of the interned frame */
};

/* An off-CPU interval that reaches beyond the range counts only with its part inside the range. */
static uint64_t weight_in(const struct window_entry *entry, uint64_t index,
                          struct profiling_range range) {
    if (!entry->is_span)
        return index < range.until ? entry->weight : 0;
    uint64_t end_ns = index * PROFILING_WINDOW_NS + entry->span_end_ns;
    uint64_t start_ns = MAX(end_ns - MIN(entry->weight, end_ns), range.from * PROFILING_WINDOW_NS);
    end_ns = MIN(end_ns, range.until * PROFILING_WINDOW_NS);
    return end_ns - MIN(start_ns, end_ns);
}

static uint32_t add_frame(const struct stack_export *export, const struct retained_frame *frame,
                          uint32_t leaf_offset) {
    const char *function = frame->names, *library = function + strlen(function) + 1;
    struct frame_details details = {0};
    if (profiling_request_shows_positions(export->request))
        details.build_id = library + strlen(library) + 1;
    if (frame->code.file && profiling_request_reads_files(export->request))
        details.code = frame->code;
    if (details.code.file || (details.build_id && !*function))
        details.position =
            (struct code_position){frame->position.segment, frame->position.offset + leaf_offset};
    return symbolized_profile_detailed_frame(export->table, function, library, frame->is_kernel,
                                             &details);
}

static uint32_t export_frame(struct stack_export *export, const struct interned *frame,
                             uint32_t leaf_offset) {
    if (leaf_offset > 0 && !((const struct retained_frame *)frame->bytes)->unnamed_jit.file)
        return add_frame(export, (const void *)frame->bytes, leaf_offset);
    uint32_t *index = idmap_get(&export->frame_indexes, (uintptr_t)frame);
    if (!index) {
        index = xcalloc(1, sizeof(*index));
        *index = add_frame(export, (const void *)frame->bytes, 0);
        idmap_put(&export->frame_indexes, (uintptr_t)frame, index);
    }
    return *index;
}

static bool is_stack_wanted(const struct stack_export *export, const struct retained_stack *stack) {
    return request_filter_process(export->request, stack->pid, stack->comm, stack->parts[0]->bytes,
                                  retained_pods_find(export->pods, stack->container));
}

static bool export_stack(void *context, uint64_t key, void *value) {
    struct stack_export *export = context;
    const struct stack_total *sum = value;
    const struct retained_stack *stack = (const void *)sum->stack->bytes;
    const char *cgroup = stack->parts[0]->bytes;
    (void)key;
    if (!is_stack_wanted(export, stack))
        return true;

    uint64_t weight = (sum->weight + export->divisor / 2) / export->divisor;
    if (stack->is_short) {
        export->table->info.left_out_us += weight;
        return true;
    }

    uint32_t frames[PROFILING_MAX_FRAMES];
    size_t n_frames = count_parts(sum->stack->size) - 1;
    struct stack_quality *quality = &export->table->info.quality;
    quality->weights[stack->cut] += weight;
    for (size_t i = 0; i < n_frames; i++) {
        const struct retained_frame *frame = (const void *)stack->parts[1 + i]->bytes;
        quality->frames += (double)weight;
        quality->named_frames += *frame->names ? (double)weight : 0;
        frames[i] = export_frame(export, stack->parts[1 + i], i == 0 ? sum->leaf_offset : 0);
    }
    symbolized_profile_add(
        export->table, &(struct profile_sample){frames, n_frames, stack->cut != PROFILING_NOT_CUT,
                                                stack->comm, stack->pid, *cgroup ? cgroup : NULL,
                                                sum->count, weight, sum->tid});
    return true;
}

static struct stack_total *find_total(struct idmap *sums, const struct interned *stack,
                                      uint32_t leaf_offset, uint32_t tid) {
    const uint32_t details[] = {leaf_offset, tid};
    for (uint64_t key = hash_bytes((uintptr_t)stack, details, sizeof(details));; key++) {
        struct stack_total *sum = idmap_get(sums, key);
        if (!sum) {
            idmap_put(sums, key, sum = xcalloc(1, sizeof(*sum)));
            *sum = (struct stack_total){stack, leaf_offset, tid};
        }
        if (sum->stack == stack && sum->leaf_offset == leaf_offset && sum->tid == tid)
            return sum;
    }
}

/* An off-CPU interval lies in the window in which it ends, which may be after the range. */
static uint64_t search_until(const struct stack_store *store, struct profiling_range range) {
    return store->profile.unit == PROFILING_BLOCKED ? store->until : range.until;
}

void stack_store_visit(const struct stack_store *store, struct profiling_range range,
                       void (*visit)(void *context, const struct sample_origin *origin),
                       void *context) {
    for (uint64_t index = range.from; index < search_until(store, range); index++) {
        const struct stack_window *window = window_at(store, index);
        ARRAY_FOREACH (entry, window->entries, window->is_sampled ? window->n_entries : 0) {
            const struct retained_stack *stack = (const void *)entry->stack->bytes;
            if (weight_in(entry, index, range) > 0)
                visit(context,
                      &(struct sample_origin){stack->pid, entry->tid, entry->cpu, stack->comm});
        }
    }
}

void stack_store_export(const struct stack_store *store, struct profiling_range range,
                        const struct profiling_request *request, struct symbolized_profile *table) {
    bool is_blocked = store->profile.unit == PROFILING_BLOCKED;
    struct idmap sums = {0};
    for (uint64_t index = range.from; index < search_until(store, range); index++) {
        const struct stack_window *window = window_at(store, index);
        ARRAY_FOREACH (entry, window->entries, window->is_sampled ? window->n_entries : 0) {
            uint64_t weight = weight_in(entry, index, range);
            if (weight == 0 || !request_filter_thread(request, entry->tid, entry->cpu))
                continue;
            bool has_leaf = !entry->is_span && (profiling_request_shows_positions(request) ||
                                                profiling_request_reads_files(request));
            struct stack_total *sum =
                find_total(&sums, entry->stack, has_leaf ? entry->leaf_offset : 0,
                           request->grouping == PROFILE_BY_THREAD ? entry->tid : 0);
            sum->count += entry->count;
            sum->weight += weight;
        }
    }

    struct stack_export export = {request, &store->pods, is_blocked ? NS_PER_US : 1, table};
    idmap_sift(&sums, export_stack, &export);
    idmap_deinit(&export.frame_indexes, free);
    idmap_deinit(&sums, free);
}

struct batch_export {
    const struct stack_store *store;
    struct batch *batch;
    struct idmap indexes; /* of frames and of stacks, by the address of the interned one */
};

/* Elsewhere, a position lets pprof name a frame. Off-CPU time is rounded for each stack, so there a
 * named frame keeps it too, and a recording's sums equal the store's. */
static bool is_position_recorded(const struct stack_store *store,
                                 const struct retained_frame *frame) {
    return frame->position.segment.size > 0 &&
           (!*frame->names || store->profile.unit == PROFILING_BLOCKED);
}

static uint32_t copy_frame(struct batch_export *export, const struct interned *item) {
    size_t number = item_index_get(&export->indexes, (uintptr_t)item);
    if (number == 0) {
        const struct retained_frame *frame = (const void *)item->bytes;
        const char *library = frame->names + strlen(frame->names) + 1;
        struct batch *batch = export->batch;
        struct batch_frame copy = {
            batch_add_text(batch, frame->names), batch_add_text(batch, library),
            batch_add_text(batch, library + strlen(library) + 1), frame->is_kernel};
        if (is_position_recorded(export->store, frame))
            copy.position = frame->position;
        number = 1 + batch_add_frame(batch, copy);
        item_index_put(&export->indexes, (uintptr_t)item, number);
    }
    return (uint32_t)number - 1;
}

static uint32_t copy_stack(struct batch_export *export, const struct interned *item) {
    size_t number = item_index_get(&export->indexes, (uintptr_t)item);
    if (number == 0) {
        const struct retained_stack *stack = (const void *)item->bytes;
        const struct retained_pod *pod = retained_pods_find(&export->store->pods, stack->container);
        struct batch *batch = export->batch;
        struct batch_stack copy = {
            .comm = batch_add_text(batch, stack->comm),
            .cgroup = batch_add_cgroup(batch, stack->parts[0]->bytes, pod ? pod->namespace : NULL,
                                       pod ? pod->name : NULL),
            .pid = stack->pid,
            .cut = (uint8_t)stack->cut,
            .is_short = stack->is_short != 0,
        };
        for (size_t i = count_parts(item->size); i-- > 1;)
            copy.call = batch_add_call(batch, copy.call, copy_frame(export, stack->parts[i]));
        number = 1 + batch_add_stack(batch, copy);
        item_index_put(&export->indexes, (uintptr_t)item, number);
    }
    return (uint32_t)number - 1;
}

/* The `leaf_offset` of JIT code is part of an address. */
static bool has_leaf_in_file(const struct window_entry *entry) {
    const struct retained_stack *stack = (const void *)entry->stack->bytes;
    if (count_parts(entry->stack->size) < 2)
        return false;
    const struct retained_frame *leaf = (const void *)stack->parts[1]->bytes;
    return !*leaf->names && !leaf->unnamed_jit.file && leaf->position.segment.size > 0;
}

void stack_store_copy_to_batch(const struct stack_store *store, struct profiling_range range,
                               struct batch *batch) {
    struct batch_export export = {store, batch};
    for (uint64_t index = range.from; index < range.until; index++) {
        const struct stack_window *window = window_at(store, index);
        *ARRAY_APPEND(batch->windows, batch->n_windows) =
            (struct batch_window){window->is_sampled, window->is_sampled ? window->n_lost : 0};
        ARRAY_FOREACH (entry, window->entries, window->is_sampled ? window->n_entries : 0)
            *ARRAY_APPEND(batch->entries, batch->n_entries) = (struct batch_entry){
                .window = (uint32_t)(index - range.from),
                .stack = copy_stack(&export, entry->stack),
                .tid = entry->tid,
                .cpu = entry->cpu,
                .is_span = entry->is_span,
                .count = entry->count,
                .leaf_offset = entry->is_span || has_leaf_in_file(entry) ? entry->leaf_offset : 0,
                .weight = entry->weight,
            };
    }
    idmap_deinit(&export.indexes, NULL);
}
