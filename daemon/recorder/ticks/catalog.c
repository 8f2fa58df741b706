#include "recorder/ticks/catalog.h"

#include "common/text.h"

enum {
    MAX_LINKS = 4096,
    MAX_DEFINITIONS = 1 << 21,
    MAX_DEFINITION_BYTES = 256 << 20,
    MAX_START_VALUES = 1 << 23,
    DEFINITION_BYTES_PER_BLOCK = 4 << 20,
};

void catalog_deinit(struct series_catalog *catalog) {
    free(catalog->links);
    buffer_deinit(&catalog->definitions);
    free(catalog->offsets);
    free(catalog->start_values);
    *catalog = (struct series_catalog){.generation = catalog->generation + 1};
}

static void skip_definition(struct varint_reader *in) {
    varint_read(in);
    varint_read_record(in);
}

static bool add_definitions(struct series_catalog *catalog, struct varint_reader in) {
    size_t end = catalog->definitions.length + varint_bytes_left(&in);
    if (end > MAX_DEFINITION_BYTES)
        return false;
    buffer_add(&catalog->definitions, in.at, varint_bytes_left(&in));
    for (; varint_bytes_left(&in) > 0; skip_definition(&in)) {
        if (catalog->n_definitions == MAX_DEFINITIONS)
            return false;
        *ARRAY_APPEND(catalog->offsets, catalog->n_definitions) =
            (uint32_t)(end - varint_bytes_left(&in));
    }
    return !in.has_failed;
}

static bool add_start_values(struct series_catalog *catalog, struct varint_reader in,
                             int64_t block) {
    struct column_list columns = {.in = in};
    while (column_list_next(&columns)) {
        struct start_value value = {.key = columns.key, .since = block};
        size_t count = catalog->n_start_values;
        if (count == MAX_START_VALUES || !column_read(columns.record, &value.word, 1) ||
            value.key < (count > 0 ? catalog->start_values[count - 1].key + 1 : column_key(1, 0)))
            return false;
        *ARRAY_APPEND(catalog->start_values, catalog->n_start_values) = value;
    }
    return !columns.in.has_failed;
}

static bool add_link(struct series_catalog *catalog, struct recording *recording, int64_t id) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    struct recording_block block;
    if (!recording_find(recording, id, &block) || !text_equal(block.kind, SERIES_KIND) ||
        !recording_read(recording, &block, &bytes))
        return false;
    struct catalog_link *link = ARRAY_APPEND(catalog->links, catalog->n_links);
    *link = (struct catalog_link){block, catalog->definitions.length};
    link->block.kind = link->block.name = NULL;

    struct varint_reader in = varint_reader_of(&bytes);
    return add_definitions(catalog, varint_read_record(&in)) &&
           add_start_values(catalog, varint_read_record(&in), id);
}

bool catalog_load(struct series_catalog *catalog, struct recording *recording, int64_t id) {
    int64_t last = catalog->n_links > 0 ? catalog->links[catalog->n_links - 1].block.id : 0;
    AUTO_FREE int64_t *missing = NULL;
    size_t n_missing = 0;
    for (struct recording_block block; id != 0 && id != last; id = block.base) {
        if (n_missing == MAX_LINKS || !recording_find(recording, id, &block) || block.base >= id)
            return false;
        *ARRAY_APPEND(missing, n_missing) = id;
    }
    if (id != last)
        catalog_deinit(catalog);
    while (n_missing > 0)
        if (!add_link(catalog, recording, missing[--n_missing])) {
            catalog_deinit(catalog);
            return false;
        }
    return catalog->n_links > 0;
}

struct varint_reader catalog_find(const struct series_catalog *catalog, uint64_t number,
                                  enum definition_type type) {
    struct varint_reader in = varint_reader_of(&catalog->definitions);
    if (number == 0 || number > catalog->n_definitions)
        varint_fail(&in);
    else
        in.at += catalog->offsets[number - 1];
    if (varint_read(&in) != type)
        varint_fail(&in);
    return varint_read_record(&in);
}

int64_t catalog_write(struct recording_writer *writer, const struct recording_block *block,
                      struct varint_reader definitions, const struct buffer *start_values) {
    struct recording_block link = *block;
    link.kind = SERIES_KIND;
    link.name = "";
    do {
        const uint8_t *start = definitions.at;
        while (varint_bytes_left(&definitions) > 0 &&
               definitions.at - start < DEFINITION_BYTES_PER_BLOCK)
            skip_definition(&definitions);
        CLEANUP(buffer_deinit) struct buffer bytes = {0};
        varint_add_record(&bytes, start, (size_t)(definitions.at - start));
        varint_add_record(&bytes, start_values->data,
                          varint_bytes_left(&definitions) == 0 ? start_values->length : 0);
        link.base = recording_writer_add(writer, &link, &bytes);
    } while (varint_bytes_left(&definitions) > 0);
    return link.base;
}
