/* What a chain of series blocks holds: definitions and start values. */
#pragma once

#include "recorder/file/writer.h"
#include "recorder/ticks/format.h"

struct catalog_link {
    struct recording_block block; /* without its strings */
    size_t first_byte;            /* of its definitions */
};

struct start_value {
    uint64_t key, word;
    int64_t since; /* the series block that has it */
};

/* A zeroed struct is empty. */
struct series_catalog {
    uint64_t generation; /* changes when the numbers get other meanings */
    struct catalog_link *links;
    size_t n_links;
    struct buffer definitions;
    uint32_t *offsets; /* of definition 1, 2 and so on */
    size_t n_definitions;
    struct start_value *start_values; /* by key */
    size_t n_start_values;
};

void catalog_deinit(struct series_catalog *catalog);
/* Makes it hold the chain that ends with that block, and reads only the blocks that it lacks. */
bool catalog_load(struct series_catalog *catalog, struct recording *recording, int64_t id);
/* The reader has failed if the number is not that of a definition of this type. */
struct varint_reader catalog_find(const struct series_catalog *catalog, uint64_t number,
                                  enum definition_type type);

/* Adds series blocks to the chain that ends with `block->base`, and returns the id of the last. */
int64_t catalog_write(struct recording_writer *writer, const struct recording_block *block,
                      struct varint_reader definitions, const struct buffer *start_values);
