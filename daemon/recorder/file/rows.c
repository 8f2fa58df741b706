/* Reads the properties, runs, marks and the index of blocks into memory. */
#include <limits.h>

#include "common/sorted.h"
#include "common/text.h"
#include "recorder/file/internal.h"

enum {
    MAX_JSON_MEMORY = 256 << 20,
    BYTES_FOR_A_JSON_VALUE = 256, /* the most that jansson takes, beside the text */
};

/* At most so many are in its arrays and objects. A config is one, whatever commas it has. */
static size_t count_json_values(const char *text) {
    size_t count = 0;
    for (bool is_in_string = false; *text; text++)
        if (*text == '\\' && text[1])
            text++;
        else if (*text == '"')
            is_in_string = !is_in_string;
        else if (!is_in_string && strchr(",[{", *text))
            count++;
    return count;
}

static enum row_verdict parse_object(struct recording *recording, const struct sql_value *text,
                                     json_t **object) {
    recording->json_bytes += text->length + TABLES_MAX_NAME_BYTES +
                             count_json_values(text->bytes) * BYTES_FOR_A_JSON_VALUE;
    if (recording->json_bytes > MAX_JSON_MEMORY)
        return ROW_OVER_LIMIT;
    json_t *parsed = json_loadb(text->bytes, text->length, 0, NULL);
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return ROW_DAMAGED;
    }
    *object = parsed;
    return ROW_TAKEN;
}

static struct time_range range_at(const struct sql_value *columns) {
    return (struct time_range){(uint64_t)columns[0].integer, (uint64_t)columns[1].integer};
}

static int load_table(struct recording *recording, enum table table, const char *what,
                      enum row_verdict (*take)(void *context, const struct sql_value *columns),
                      struct error *error) {
    if (!recording->database)
        return 0;
    int result = tables_scan(recording->database, table, take, recording, error);
    if (result < 0)
        damage_add(recording, TIME_RANGE_ALL, what, error->message);
    return result;
}

static enum row_verdict take_property(void *context, const struct sql_value *columns) {
    struct recording *recording = context;
    switch (columns[PROPERTY_ID].integer) {
    case PROPERTY_EXPORT:
        return parse_object(recording, &columns[PROPERTY_VALUE], &recording->export);
    case PROPERTY_WRITER:
        return parse_object(recording, &columns[PROPERTY_VALUE], &recording->writer);
    default:
        return ROW_TAKEN;
    }
}

static enum row_verdict take_block(void *context, const struct sql_value *columns) {
    struct recording *recording = context;
    struct recording_block block = {
        .id = columns[BLOCK_ID].integer,
        .run = columns[BLOCK_RUN].integer,
        .base = columns[BLOCK_BASE].integer,
        .kind = columns[BLOCK_KIND].bytes,
        .name = columns[BLOCK_NAME].bytes,
        .level = (int)columns[BLOCK_LEVEL].integer,
        .range = range_at(&columns[BLOCK_FROM]),
    };
    if (block.base >= block.id || block.range.from_ns > block.range.to_ns ||
        columns[BLOCK_LEVEL].integer > INT_MAX ||
        columns[BLOCK_SIZE].integer > RECORDING_MAX_BLOCK_BYTES)
        return ROW_DAMAGED;
    return block_index_add(&recording->index, &block, (uint64_t)columns[BLOCK_ELAPSED].integer,
                           (size_t)columns[BLOCK_SIZE].integer)
               ? ROW_TAKEN
               : ROW_OVER_LIMIT;
}

/* An export repeats what its source lacked, where no block shows it. */
static void list_damage_of_source(struct recording *recording) {
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(recording->export, "missing"), i, entry) {
        const char *what, *cause;
        if (i < 100 && json_unpack(entry, "{s:s, s:s}", "what", &what, "cause", &cause) == 0)
            damage_add(recording, TIME_RANGE_ALL, what, cause);
    }
}

int rows_load(struct recording *recording, struct error *error) {
    rows_forget_runs_and_marks(recording);
    json_decref(TAKE(recording->export));
    json_decref(TAKE(recording->writer));
    block_index_clear(&recording->index);
    int result = load_table(recording, TABLE_PROPERTIES, "properties", take_property, error);
    list_damage_of_source(recording);
    return load_table(recording, TABLE_BLOCKS, "blocks", take_block, error) ?: result;
}

static enum row_verdict take_run(void *context, const struct sql_value *columns) {
    struct recording *recording = context;
    struct recording_run run = {columns[RUN_ID].integer, range_at(&columns[RUN_FROM])};
    if (run.range.from_ns > run.range.to_ns)
        return ROW_DAMAGED;
    enum row_verdict verdict = parse_object(recording, &columns[RUN_DESCRIPTION], &run.description);
    if (verdict == ROW_TAKEN)
        *ARRAY_APPEND(recording->runs, recording->n_runs) = run;
    return verdict;
}

/* A rolling recording stores only when a run began, which saves a write for each commit. The run
 * ends with its last block, and begins with its first one once older blocks have been dropped. */
static void fit_runs_to_blocks(struct recording *recording) {
    AUTO_FREE uint64_t *first_ns = xcalloc(recording->n_runs, sizeof(*first_ns));
    ARRAY_FOREACH (item, recording->index.items, recording->index.count) {
        const struct recording_block *block = &item->block;
        size_t at =
            SORTED_COUNT_WHILE(run, recording->runs, recording->n_runs, run->id < block->run);
        if (item->is_removed || at == recording->n_runs || recording->runs[at].id != block->run)
            continue;
        struct time_range *range = &recording->runs[at].range;
        range->to_ns = block->range.to_ns > range->to_ns ? block->range.to_ns : range->to_ns;
        if (!item->was_base && (!first_ns[at] || block->range.from_ns < first_ns[at]))
            first_ns[at] = block->range.from_ns;
    }
    json_int_t dropped_run = json_integer_value(json_object_get(recording->writer, "dropped_run"));
    for (size_t i = 0; i < recording->n_runs && recording->runs[i].id <= dropped_run; i++)
        if (first_ns[i] > recording->runs[i].range.from_ns)
            recording->runs[i].range.from_ns = first_ns[i];
}

size_t recording_runs(struct recording *recording, const struct recording_run **runs) {
    if (!recording->has_runs) {
        recording->has_runs = true;
        load_table(recording, TABLE_RUNS, "runs", take_run, &(struct error){0});
    }
    if (recording_is_rolling(recording))
        fit_runs_to_blocks(recording);
    *runs = recording->runs;
    return recording->n_runs;
}

static enum row_verdict take_mark(void *context, const struct sql_value *columns) {
    struct recording *recording = context;
    struct recording_mark mark = {.run = columns[MARK_RUN].integer,
                                  .time_ns = (uint64_t)columns[MARK_TIME].integer,
                                  .id = columns[MARK_ID].integer};
    enum row_verdict verdict = parse_object(recording, &columns[MARK_DETAILS], &mark.details);
    if (verdict == ROW_TAKEN) {
        mark.kind = xstrdup(columns[MARK_KIND].bytes);
        *ARRAY_APPEND(recording->marks, recording->n_marks) = mark;
    }
    return verdict;
}

static int compare_marks(const void *first, const void *second) {
    const struct recording_mark *a = first, *b = second;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

size_t recording_marks(struct recording *recording, struct time_range range,
                       const struct recording_mark **marks) {
    if (!recording->has_marks) {
        recording->has_marks = true;
        load_table(recording, TABLE_MARKS, "marks", take_mark, &(struct error){0});
        if (recording->n_marks > 1)
            qsort(recording->marks, recording->n_marks, sizeof(**marks), compare_marks);
    }
    const struct recording_mark *all = recording->marks;
    size_t first = SORTED_COUNT_WHILE(mark, all, recording->n_marks, mark->time_ns < range.from_ns);
    size_t end = SORTED_COUNT_WHILE(mark, all, recording->n_marks, mark->time_ns <= range.to_ns);
    *marks = first < end ? all + first : NULL;
    return first < end ? end - first : 0;
}

void rows_forget_runs_and_marks(struct recording *recording) {
    ARRAY_FOREACH (run, recording->runs, recording->n_runs)
        json_decref(run->description);
    ARRAY_FOREACH (mark, recording->marks, recording->n_marks) {
        free(mark->kind);
        json_decref(mark->details);
    }
    free(TAKE(recording->runs));
    free(TAKE(recording->marks));
    recording->n_runs = recording->n_marks = 0;
    recording->has_runs = recording->has_marks = false;
    recording->json_bytes = 0;
}

bool rows_mark_has_config(const char *kind) {
    return text_equal(kind, "start") || text_equal(kind, "reload");
}

bool recording_is_rolling(const struct recording *recording) {
    return !recording->export;
}

json_t *recording_description(struct recording *recording) {
    static json_t *empty;
    json_t *description = json_object_get(recording->export, "description");
    return json_is_object(description) ? description : (empty = empty ?: json_object());
}
