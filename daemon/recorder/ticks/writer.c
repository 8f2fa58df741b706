/* Keeps the words of the last tick, and a log of what they were before each change since the last
 * commit. All else is read back from the file when small blocks are merged. */
#include "recorder/ticks/writer.h"

#include <math.h>
#include <sys/param.h>

#include "common/idmap.h"
#include "common/units.h"
#include "recorder/ticks/catalog.h"
#include "recorder/ticks/definitions.h"
#include "recorder/ticks/fields.h"
#include "recorder/ticks/rewrite.h"

/* Small blocks are merged when they reach one of these. */
#define MERGE_SPAN_NS (300 * NS_PER_SECOND)
enum {
    MERGE_TICKS = 3000,
    MERGE_BLOCKS = 500,
    MERGE_BYTES = 8 << 20,
};

enum {
    /* A chain that has grown, or defines series that are gone, ends after this many merges. */
    MERGES_PER_CHAIN = 12,
    /* At these limits, a commit cannot wait for its time. */
    MAX_PENDING_TICKS = TICKS_MAX_PER_BLOCK - MERGE_TICKS,
    MAX_PENDING_CHANGES = 1 << 21,
};

struct definition {
    uint32_t offset, length; /* of its record */
    uint32_t first_word;
    uint16_t n_words; /* 0 unless it is a series */
    uint8_t type;
    bool is_in_snapshot;
};

struct change {
    uint64_t old_word;
    uint32_t tick;    /* the first with the new word, counted from 1 */
    uint32_t earlier; /* the word's change before, counted from 1; or 0 */
};

struct field {
    uint64_t word, start_word;
    uint32_t last_change; /* as `earlier` */
};

/* All that goes with one chain of series blocks. */
struct chain {
    struct definition *definitions; /* by number; 0 is the tick itself */
    size_t n_definitions;
    struct buffer bytes; /* the definitions, as in a block */
    size_t n_written_bytes;
    struct idmap numbers; /* by the hash of the record; a collision takes the next key */
    struct field *fields;
    size_t n_fields;
    size_t n_started; /* the definitions that have start values */
    int64_t base;
    unsigned n_merges;
    size_t n_merged; /* the definitions at the last merge */
    bool has_grown;  /* since the first */
    uint32_t layout; /* 0 until the first tick */
};

struct tick_writer {
    struct chain chain;
    /* By index in the snapshot. A series has 0 until it is first measured. */
    uint32_t *family_numbers, *series_numbers;
    struct buffer record;
    bool has_begun, is_first_of_chain;
    uint64_t monotonic_ns; /* of the last tick, or 0 */

    /* Since the last commit. */
    struct change *changes;
    size_t n_changes;
    uint32_t n_ticks;
    struct time_range range;

    struct {
        uint64_t from_ns;
        size_t n_ticks, n_blocks, n_bytes;
    } unmerged;
};

static void chain_deinit(struct chain *chain) {
    free(chain->definitions);
    buffer_deinit(&chain->bytes);
    idmap_deinit(&chain->numbers, NULL);
    free(chain->fields);
    *chain = (struct chain){0};
}

static void add_definition(struct chain *chain, struct definition definition) {
    definition.first_word = (uint32_t)chain->n_fields;
    *ARRAY_APPEND(chain->definitions, chain->n_definitions) = definition;
    for (size_t i = 0; i < definition.n_words; i++)
        *ARRAY_APPEND(chain->fields, chain->n_fields) = (struct field){0};
}

/* Returns the number of the definition in `record`, which it empties. */
static uint32_t intern(struct chain *chain, enum definition_type type, struct buffer *record,
                       size_t n_words) {
    size_t length = record->length;
    record->length = 0;
    for (uint64_t key = hash_bytes(type, record->data, length);; key++) {
        uintptr_t number = (uintptr_t)idmap_get(&chain->numbers, key);
        if (number == 0) {
            number = chain->n_definitions;
            idmap_put(&chain->numbers, key, (void *)number);
            varint_add(&chain->bytes, type);
            varint_add_record(&chain->bytes, record->data, length);
            add_definition(chain,
                           (struct definition){.offset = (uint32_t)(chain->bytes.length - length),
                                               .length = (uint32_t)length,
                                               .n_words = (uint16_t)n_words,
                                               .type = (uint8_t)type});
        }
        struct definition *known = &chain->definitions[number];
        if (known->type == type && known->length == length &&
            memcmp(chain->bytes.data + known->offset, record->data, length) == 0) {
            known->is_in_snapshot = true;
            return (uint32_t)number;
        }
    }
}

static void log_change(struct tick_writer *writer, struct field *field, uint64_t old_word) {
    *ARRAY_APPEND(writer->changes, writer->n_changes) =
        (struct change){old_word, writer->n_ticks, field->last_change};
    field->last_change = (uint32_t)writer->n_changes;
}

/* A chain's first tick also stands for the one before it, which saves a change of every word. */
static void set_word(struct tick_writer *writer, struct field *field, uint64_t word) {
    if (field->word == word)
        return;
    if (!writer->is_first_of_chain)
        log_change(writer, field, field->word);
    field->word = word;
}

static struct field *fields_of(const struct chain *chain, size_t number) {
    return &chain->fields[chain->definitions[number].first_word];
}

/* Gives numbers to the series that are measured for the first time. */
static void number_series(struct tick_writer *writer, const struct snapshot *snapshot) {
    for (size_t f = 0; f < snapshot->n_families; f++) {
        const struct snapshot_family *family = &snapshot->families[f];
        for (size_t i = family->first_series; i < family->first_series + family->n_series; i++) {
            if (writer->series_numbers[i] != 0 || isnan(snapshot->tick->values[i].value))
                continue;
            define_series(&writer->record, snapshot, i, writer->family_numbers[f]);
            writer->series_numbers[i] =
                intern(&writer->chain, DEFINES_SERIES, &writer->record, count_fields(family));
        }
    }
}

static void begin_layout(struct tick_writer *writer, const struct snapshot *snapshot) {
    struct chain *chain = &writer->chain;
    if (chain->n_definitions == 0)
        add_definition(chain, (struct definition){.n_words = TICK_FIELDS});
    for (size_t i = 1; i < chain->n_definitions; i++)
        chain->definitions[i].is_in_snapshot = false;
    free(writer->family_numbers);
    free(writer->series_numbers);
    writer->family_numbers = xcalloc(snapshot->n_families, sizeof(uint32_t));
    writer->series_numbers = xcalloc(snapshot->n_series, sizeof(uint32_t));

    for (size_t i = 0; i < snapshot->n_families; i++) {
        define_family(&writer->record, snapshot, &snapshot->families[i]);
        writer->family_numbers[i] = intern(chain, DEFINES_FAMILY, &writer->record, 0);
    }
    number_series(writer, snapshot);
    define_layout(&writer->record, snapshot, writer->family_numbers, writer->series_numbers);
    chain->layout = intern(chain, DEFINES_LAYOUT, &writer->record, 0);

    for (size_t i = 1; i < chain->n_definitions; i++)
        if (!chain->definitions[i].is_in_snapshot && chain->definitions[i].n_words > 0)
            set_word(writer, &fields_of(chain, i)[FIELD_STATE], 0);
}

static uint64_t find_rate_factor(const struct tick_writer *writer, const struct snapshot *snapshot,
                                 uint64_t span_ns) {
    struct factor_vote vote = {0};
    for (size_t i = 0; i < snapshot->n_series; i++)
        if (writer->series_numbers[i] != 0)
            fields_vote(&vote,
                        fields_of(&writer->chain, writer->series_numbers[i])[FIELD_VALUE].word,
                        &snapshot->tick->values[i], span_ns);
    return vote.factor;
}

static void add_family(struct tick_writer *writer, const struct snapshot *snapshot,
                       const struct snapshot_family *family, double seconds) {
    uint64_t words[FIELD_BUCKETS + BUCKETS_MAX_COUNTS];
    size_t n_fields = count_fields(family);
    for (size_t i = family->first_series; i < family->first_series + family->n_series; i++) {
        if (writer->series_numbers[i] == 0)
            continue;
        struct field *fields = fields_of(&writer->chain, writer->series_numbers[i]);
        if (isnan(snapshot->tick->values[i].value)) {
            set_word(writer, &fields[FIELD_STATE], 0);
            continue;
        }
        for (size_t field = 0; field < MIN(n_fields, FIELD_BUCKETS); field++)
            words[field] = fields[field].word;
        if (writer->is_first_of_chain)
            words[FIELD_VALUE] = double_to_bits(snapshot->tick->values[i].value);
        fields_from_series(words, snapshot, family, i, seconds);
        for (size_t field = 0; field < n_fields; field++)
            set_word(writer, &fields[field], words[field]);
    }
}

static void add_tick(void *state, const struct snapshot *snapshot, bool is_new_layout,
                     bool follows_gap) {
    struct tick_writer *writer = state;
    const struct snapshot_tick *tick = snapshot->tick;
    if (writer->n_ticks++ == 0)
        writer->range = (struct time_range){tick->realtime_ns, tick->realtime_ns};
    writer->range.from_ns = MIN(writer->range.from_ns, tick->realtime_ns);
    writer->range.to_ns = MAX(writer->range.to_ns, tick->realtime_ns);

    writer->is_first_of_chain = writer->chain.layout == 0;
    if (is_new_layout || writer->is_first_of_chain)
        begin_layout(writer, snapshot);
    else
        number_series(writer, snapshot);
    uint64_t span_ns = tick->monotonic_ns - writer->monotonic_ns;
    uint64_t factor = writer->is_first_of_chain ? 0 : find_rate_factor(writer, snapshot, span_ns);
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        add_family(writer, snapshot, family, fields_seconds(span_ns, factor));

    const uint64_t words[TICK_FIELDS] = {
        [TICK_STATE] =
            STATE_MEASURED | (follows_gap || writer->monotonic_ns == 0 ? STATE_FOLLOWS_GAP : 0),
        [TICK_MONOTONIC_NS] = tick->monotonic_ns,
        [TICK_REALTIME_OFFSET_NS] = tick->realtime_ns - tick->monotonic_ns,
        [TICK_INTERVAL_NS] = tick->interval_ns,
        [TICK_LAYOUT] = writer->chain.layout,
        [TICK_RATE_FACTOR] = factor,
    };
    struct field *fields = fields_of(&writer->chain, 0);
    for (size_t i = 0; i < TICK_FIELDS; i++)
        set_word(writer, &fields[i], words[i]);
    if (writer->is_first_of_chain && writer->monotonic_ns != 0)
        log_change(writer, &fields[TICK_MONOTONIC_NS], writer->monotonic_ns);
    writer->monotonic_ns = tick->monotonic_ns;
}

static bool is_full(const void *state) {
    const struct tick_writer *writer = state;
    return writer->n_ticks >= MAX_PENDING_TICKS || writer->n_changes >= MAX_PENDING_CHANGES;
}

/* Writes the new definitions, and start values for the series that have none. */
static void write_series(struct tick_writer *writer, struct recording_writer *file) {
    struct chain *chain = &writer->chain;
    if (chain->n_started == chain->n_definitions)
        return;
    CLEANUP(buffer_deinit) struct buffer start_values = {0};
    struct column_list_writer list = {&start_values};
    for (size_t number = MAX(chain->n_started, 1); number < chain->n_definitions; number++)
        for (size_t i = 0; i < chain->definitions[number].n_words; i++) {
            struct field *field = &fields_of(chain, number)[i];
            field->start_word = field->word;
            if (field->word != 0)
                column_list_add(&list, column_key(number, i), &(uint64_t){field->word}, 1);
        }
    chain->n_started = chain->n_definitions;

    struct varint_reader definitions = varint_reader_of(&chain->bytes);
    definitions.at += chain->n_written_bytes;
    chain->n_written_bytes = chain->bytes.length;
    struct recording_block block = {
        .base = chain->base, .level = TICKS_SMALL, .range = writer->range};
    chain->base = catalog_write(file, &block, definitions, &start_values);
}

/* Gives the field's word at each tick, and returns how many those are: 1 if it has not changed. */
static size_t take_words(const struct tick_writer *writer, struct field *field, uint64_t *words) {
    size_t count = field->last_change ? writer->n_ticks + 1 : 1;
    uint64_t word = field->word;
    for (size_t tick = count; tick-- > 0;) {
        words[tick] = word;
        while (field->last_change && writer->changes[field->last_change - 1].tick == tick) {
            const struct change *change = &writer->changes[field->last_change - 1];
            word = change->old_word;
            field->last_change = change->earlier;
        }
    }
    return count;
}

static void write_small_block(struct tick_writer *writer, struct recording_writer *file) {
    const struct chain *chain = &writer->chain;
    AUTO_FREE uint64_t *words = xcalloc(writer->n_ticks + 1, sizeof(*words));
    CLEANUP(buffer_deinit) struct buffer columns = {0};
    struct column_list_writer list = {&columns};
    for (size_t number = 0; number < chain->n_definitions; number++)
        for (size_t i = 0; i < chain->definitions[number].n_words; i++) {
            struct field *field = &fields_of(chain, number)[i];
            if (field->last_change || field->word != field->start_word)
                column_list_add(&list, column_key(number, i), words,
                                take_words(writer, field, words));
        }

    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    ticks_block_add(&bytes, writer->n_ticks + 1, TICKS_USES_START_VALUES, &columns);
    struct recording_block block = {.base = chain->base,
                                    .kind = TICKS_KIND,
                                    .name = "",
                                    .level = TICKS_SMALL,
                                    .range = writer->range};
    recording_writer_add(file, &block, &bytes);

    if (writer->unmerged.n_blocks++ == 0)
        writer->unmerged.from_ns = writer->monotonic_ns;
    writer->unmerged.n_ticks += writer->n_ticks;
    writer->unmerged.n_bytes += bytes.length;
    free(TAKE(writer->changes));
    writer->n_changes = writer->n_ticks = 0;
}

static bool is_merge_due(const struct tick_writer *writer) {
    return writer->monotonic_ns - writer->unmerged.from_ns >= MERGE_SPAN_NS ||
           writer->unmerged.n_ticks >= MERGE_TICKS || writer->unmerged.n_blocks >= MERGE_BLOCKS ||
           writer->unmerged.n_bytes >= MERGE_BYTES;
}

/* A new chain defines only what is in the snapshot then, so the old names can leave the file. */
static bool should_end_chain(const struct chain *chain) {
    size_t n_gone = 0;
    for (size_t i = 1; i < chain->n_definitions; i++)
        n_gone += !chain->definitions[i].is_in_snapshot;
    return chain->base == 0 || 2 * n_gone > chain->n_definitions ||
           (chain->n_merges >= MERGES_PER_CHAIN && (n_gone > 0 || chain->has_grown));
}

static void merge(struct tick_writer *writer, struct recording_writer *file) {
    struct chain *chain = &writer->chain;
    chain->base = ticks_merge_small_blocks(file);
    chain->has_grown |= chain->n_merges++ > 0 && chain->n_merged < chain->n_definitions;
    chain->n_merged = chain->n_definitions;
    chain->n_started = 0;
    memset(&writer->unmerged, 0, sizeof(writer->unmerged));
    if (should_end_chain(chain))
        chain_deinit(chain);
}

static void write_blocks(void *state, const struct recorder_inputs *inputs,
                         struct recording_writer *file) {
    struct tick_writer *writer = state;
    /* Those that a killed run has left, or this one before a commit failed. */
    if (!writer->has_begun)
        ticks_merge_small_blocks(file);
    writer->has_begun = true;

    if (writer->n_ticks > 0) {
        write_series(writer, file);
        write_small_block(writer, file);
    }
    if (writer->unmerged.n_blocks > 0 && (inputs->is_last || is_merge_due(writer)))
        merge(writer, file);
}

static void *new_state(void) {
    return xcalloc(1, sizeof(struct tick_writer));
}

static void free_state(void *state) {
    struct tick_writer *writer = state;
    if (!writer)
        return;
    chain_deinit(&writer->chain);
    free(writer->family_numbers);
    free(writer->series_numbers);
    buffer_deinit(&writer->record);
    free(writer->changes);
    free(writer);
}

const struct block_kind ticks_block_kind = {
    .name = TICKS_KIND,
    .new_state = new_state,
    .free_state = free_state,
    .add_tick = add_tick,
    .is_full = is_full,
    .write = write_blocks,
    .trim = ticks_trim,
};
