/* The tables of a recording, as docs/recording-format.md describes them. */
#pragma once

#include "recorder/file/database.h"
#include "recorder/file/recording.h"

enum {
    RECORDING_APPLICATION_ID = 0x706d7564, /* "pmud" */
    TABLES_MAX_NAME_BYTES = 1024,
    TABLES_MAX_JSON_BYTES = 16 << 20,
};

#define TABLES_MAX_ID (INT64_C(1) << 62)

enum table {
    TABLE_PROPERTIES,
    TABLE_RUNS,
    TABLE_MARKS,
    TABLE_BLOCKS,
    TABLE_CONTENTS
};

/* The columns of each table, without the checksum at the end. */
enum {
    PROPERTY_ID,
    PROPERTY_VALUE
};
enum {
    RUN_ID,
    RUN_FROM,
    RUN_TO,
    RUN_DESCRIPTION
};
enum {
    MARK_ID,
    MARK_RUN,
    MARK_TIME,
    MARK_ELAPSED,
    MARK_KIND,
    MARK_DETAILS
};
enum {
    BLOCK_ID,
    BLOCK_RUN,
    BLOCK_BASE,
    BLOCK_KIND,
    BLOCK_NAME,
    BLOCK_LEVEL,
    BLOCK_FROM,
    BLOCK_TO,
    BLOCK_ELAPSED,
    BLOCK_SIZE,
};

/* The ids in the table of properties. Each value is a JSON object. */
enum property {
    PROPERTY_EXPORT = 1,
    PROPERTY_WRITER = 2
};

/* Within a transaction. */
int tables_create(struct database *database, struct error *error);
/* Refuses another program's file (-EMEDIUMTYPE), a newer version (-EPROTONOSUPPORT), and tables
 * that are not the format's (-EUCLEAN). */
int tables_check(struct database *database, struct error *error);

/* These replace a row that has the same id. */
int tables_put_property(struct database *database, enum property id, json_t *value,
                        struct error *error);
int tables_put_run(struct database *database, const struct recording_run *run, struct error *error);
int tables_put_mark(struct database *database, int64_t id, const struct recording_mark *mark,
                    uint64_t elapsed_ns, struct error *error);
int tables_put_block(struct database *database, const struct recording_block *block,
                     uint64_t elapsed_ns, size_t size, struct error *error);
int tables_put_contents(struct database *database, int64_t id, const struct buffer *frame,
                        struct error *error);

int tables_get_contents(struct database *database, int64_t id, struct buffer *frame,
                        struct error *error);
int tables_delete_block(struct database *database, int64_t id, struct error *error);

enum row_verdict {
    ROW_TAKEN,
    ROW_DAMAGED,
    ROW_OVER_LIMIT
};

/* Passes each intact row to `take`, by ascending id, with columns of the right types and no
 * negative number. It goes on past damage, and then returns an error. Not for TABLE_CONTENTS. */
int tables_scan(struct database *database, enum table table,
                enum row_verdict (*take)(void *context, const struct sql_value *columns),
                void *context, struct error *error);
