#include "recorder/file/tables.h"

#include <endian.h>
#include <inttypes.h>
#include <libdeflate.h>

#include "common/text.h"

struct table_format {
    const char *name;
    const char *types;      /* of the columns before the checksum: integer, name or JSON */
    const char *definition; /* without its last parenthesis, where a later pmud may add columns */
    const char *insert, *select;
};

#define TABLE(name, types, columns, places)                                                        \
    {                                                                                              \
        name, types, "CREATE TABLE " name " (id INTEGER PRIMARY KEY, " columns,                    \
            "INSERT OR REPLACE INTO " name " (id, " columns ") VALUES (?, " places ")",            \
            "SELECT id, " columns " FROM " name " NOT INDEXED WHERE id >= ? ORDER BY id"           \
    }

static const struct table_format formats[] = {
    [TABLE_PROPERTIES] = TABLE("properties", "ij", "value, checksum", "?, ?"),
    [TABLE_RUNS] = TABLE("runs", "iiij", "from_ns, to_ns, description, checksum", "?, ?, ?, ?"),
    [TABLE_MARKS] = TABLE("marks", "iiiinj", "run, time_ns, elapsed_ns, kind, details, checksum",
                          "?, ?, ?, ?, ?, ?"),
    [TABLE_BLOCKS] = TABLE("blocks", "iiinniiiii",
                           "run, base, kind, name, level, from_ns, to_ns, elapsed_ns, size, "
                           "checksum",
                           "?, ?, ?, ?, ?, ?, ?, ?, ?, ?"),
    [TABLE_CONTENTS] = TABLE("contents", "", "frame", "?"),
};

int tables_create(struct database *database, struct error *error) {
    AUTO_FREE char *id = xasprintf("PRAGMA application_id = %d", RECORDING_APPLICATION_ID);
    AUTO_FREE char *version = xasprintf("PRAGMA user_version = %d", RECORDING_FORMAT_VERSION);
    int result =
        database_execute(database, id, error) ?: database_execute(database, version, error);
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(formats); i++) {
        AUTO_FREE char *definition = xasprintf("%s)", formats[i].definition);
        result = database_execute(database, definition, error);
    }
    return result;
}

static bool count_definition(void *context, const struct sql_value *columns) {
    unsigned *counts = context;
    for (size_t i = 0; columns[0].type == SQL_TEXT && i < ARRAY_SIZE(formats); i++) {
        if (!text_starts_with(columns[0].bytes, formats[i].definition))
            continue;
        char next = columns[0].bytes[strlen(formats[i].definition)];
        counts[i] += next == ')' || next == ',';
    }
    return true;
}

int tables_check(struct database *database, struct error *error) {
    int64_t id = 0, version = 0;
    int result = database_integer(database, "PRAGMA application_id", &id, error)
                     ?: database_integer(database, "PRAGMA user_version", &version, error);
    if (result < 0)
        return result;
    if (id != RECORDING_APPLICATION_ID || version < 1)
        return error_set(error, -EMEDIUMTYPE,
                         "it is not a pmud recording, but another program's SQLite database");
    if (version > RECORDING_FORMAT_VERSION)
        return error_set(error, -EPROTONOSUPPORT,
                         "it is a recording of format version %" PRId64
                         ", and this pmud reads versions up to %d; use a newer pmud",
                         version, RECORDING_FORMAT_VERSION);

    unsigned counts[ARRAY_SIZE(formats)] = {0};
    struct sql_statement definitions = {.text = "SELECT sql FROM sqlite_master LIMIT 1000",
                                        .on_row = count_definition,
                                        .context = counts};
    result = database_run(database, &definitions, error);
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(formats); i++)
        if (counts[i] != 1)
            return error_set(error, -EUCLEAN, "its table \"%s\" is missing or has been altered",
                             formats[i].name);
    return result;
}

static int64_t checksum(const struct sql_value *columns, size_t count) {
    uint32_t sum = 0;
    ARRAY_FOREACH (column, columns, count) {
        uint64_t integer = htole64((uint64_t)column->integer);
        sum = column->type == SQL_TEXT ? libdeflate_crc32(sum, column->bytes, column->length + 1)
                                       : libdeflate_crc32(sum, &integer, sizeof(integer));
    }
    return sum;
}

static bool is_utf8(const char *text) {
    for (size_t length; *text; text += length)
        if (!(length = text_utf8_length(text)))
            return false;
    return true;
}

static bool has_type(const struct sql_value *value, char type) {
    if (type == 'i')
        return value->type == SQL_INTEGER && value->integer >= 0;
    if (value->type != SQL_TEXT || strlen(value->bytes) != value->length)
        return false;
    return type == 'j' ? value->length <= TABLES_MAX_JSON_BYTES
                       : value->length <= TABLES_MAX_NAME_BYTES && is_utf8(value->bytes);
}

static bool has_types(const struct sql_value *columns, const char *types) {
    for (size_t i = 0; types[i]; i++)
        if (!has_type(&columns[i], types[i]))
            return false;
    return true;
}

/* `columns` has room for the checksum. */
static int put_row(struct database *database, enum table table, struct sql_value *columns,
                   struct error *error) {
    const struct table_format *format = &formats[table];
    if (!has_types(columns, format->types))
        return error_set(error, -ERANGE, "a row of its table \"%s\" exceeds the format's limits",
                         format->name);
    size_t count = strlen(format->types);
    columns[count] = sql_integer(checksum(columns, count));
    return database_run(database, &(struct sql_statement){format->insert, columns, count + 1},
                        error);
}

static char *dump_object(json_t *object) {
    return (json_is_object(object) ? json_dumps(object, JSON_COMPACT) : NULL) ?: xstrdup("{}");
}

static struct sql_value sql_unsigned(uint64_t number) {
    return sql_integer((int64_t)number);
}

int tables_put_property(struct database *database, enum property id, json_t *value,
                        struct error *error) {
    AUTO_FREE char *text = dump_object(value);
    struct sql_value columns[SQL_MAX_COLUMNS] = {sql_integer(id), sql_text(text)};
    return put_row(database, TABLE_PROPERTIES, columns, error);
}

int tables_put_run(struct database *database, const struct recording_run *run,
                   struct error *error) {
    AUTO_FREE char *text = dump_object(run->description);
    struct sql_value columns[SQL_MAX_COLUMNS] = {sql_integer(run->id),
                                                 sql_unsigned(run->range.from_ns),
                                                 sql_unsigned(run->range.to_ns), sql_text(text)};
    return put_row(database, TABLE_RUNS, columns, error);
}

int tables_put_mark(struct database *database, int64_t id, const struct recording_mark *mark,
                    uint64_t elapsed_ns, struct error *error) {
    AUTO_FREE char *text = dump_object(mark->details);
    struct sql_value columns[SQL_MAX_COLUMNS] = {
        sql_integer(id),          sql_integer(mark->run), sql_unsigned(mark->time_ns),
        sql_unsigned(elapsed_ns), sql_text(mark->kind),   sql_text(text)};
    return put_row(database, TABLE_MARKS, columns, error);
}

int tables_put_block(struct database *database, const struct recording_block *block,
                     uint64_t elapsed_ns, size_t size, struct error *error) {
    struct sql_value columns[SQL_MAX_COLUMNS] = {sql_integer(block->id),
                                                 sql_integer(block->run),
                                                 sql_integer(block->base),
                                                 sql_text(block->kind),
                                                 sql_text(block->name ?: ""),
                                                 sql_integer(block->level),
                                                 sql_unsigned(block->range.from_ns),
                                                 sql_unsigned(block->range.to_ns),
                                                 sql_unsigned(elapsed_ns),
                                                 sql_unsigned(size)};
    return put_row(database, TABLE_BLOCKS, columns, error);
}

int tables_put_contents(struct database *database, int64_t id, const struct buffer *frame,
                        struct error *error) {
    struct sql_value columns[] = {
        sql_integer(id), {.type = SQL_BLOB, .bytes = frame->data, .length = frame->length}};
    return database_run(database,
                        &(struct sql_statement){formats[TABLE_CONTENTS].insert, columns, 2}, error);
}

static bool copy_frame(void *frame, const struct sql_value *columns) {
    if (columns[0].type == SQL_BLOB)
        buffer_add(frame, columns[0].bytes, columns[0].length);
    return false;
}

int tables_get_contents(struct database *database, int64_t id, struct buffer *frame,
                        struct error *error) {
    struct sql_value key = sql_integer(id);
    struct sql_statement select = {"SELECT frame FROM contents NOT INDEXED WHERE id = ?", &key, 1,
                                   copy_frame, frame};
    frame->length = 0;
    int result = database_run(database, &select, error);
    if (result == 0 && frame->length == 0)
        return error_set(error, -EUCLEAN, "the file lacks its contents");
    return result;
}

int tables_delete_block(struct database *database, int64_t id, struct error *error) {
    struct sql_value key = sql_integer(id);
    struct sql_statement row = {"DELETE FROM blocks WHERE id = ?", &key, 1};
    struct sql_statement contents = {"DELETE FROM contents WHERE id = ?", &key, 1};
    return database_run(database, &row, error) ?: database_run(database, &contents, error);
}

/* A scan gives up after this many damaged rows and pages. */
enum {
    MAX_SCAN_FAILURES = 10000
};

struct scan {
    const struct table_format *format;
    enum row_verdict (*take)(void *context, const struct sql_value *columns);
    void *context;
    int64_t last_id; /* of the rows that were taken */
    size_t failures;
    bool is_over_limit;
};

static bool scan_row(void *context, const struct sql_value *columns) {
    struct scan *scan = context;
    size_t count = strlen(scan->format->types);
    int64_t id = columns[0].integer;
    bool is_intact =
        has_types(columns, scan->format->types) && id > scan->last_id && id < TABLES_MAX_ID &&
        (columns[count].type == SQL_NULL || columns[count].integer == checksum(columns, count));
    enum row_verdict verdict = is_intact ? scan->take(scan->context, columns) : ROW_DAMAGED;
    if (verdict == ROW_TAKEN)
        scan->last_id = id;
    /* Rows can share their pages, so a long one counts as many. */
    for (size_t i = 0; verdict == ROW_DAMAGED && i <= count; i++)
        scan->failures += (i == 0) + columns[i].length / 16384;
    scan->is_over_limit = verdict == ROW_OVER_LIMIT;
    return !scan->is_over_limit && scan->failures < MAX_SCAN_FAILURES;
}

int tables_scan(struct database *database, enum table table,
                enum row_verdict (*take)(void *context, const struct sql_value *columns),
                void *context, struct error *error) {
    struct scan scan = {&formats[table], take, context};
    struct sql_value first = sql_integer(INT64_MIN);
    struct sql_statement select = {scan.format->select, &first, 1, scan_row, &scan};
    int result;
    /* A damaged page ends the statement. The next one starts a little further on. */
    while ((result = database_run(database, &select, error)) == -EUCLEAN) {
        first.integer = first.integer > scan.last_id ? first.integer : scan.last_id;
        first.integer += 1 + (first.integer - scan.last_id) / 8;
        if (++scan.failures >= MAX_SCAN_FAILURES || first.integer >= TABLES_MAX_ID)
            return result;
    }
    if (result == 0 && scan.is_over_limit)
        return error_set(error, -E2BIG, "there are more than a reader keeps in memory");
    if (result == 0 && scan.failures > 0)
        return error_set(error, -EUCLEAN, "some of their rows are damaged or missing");
    return result;
}
