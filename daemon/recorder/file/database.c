#include "recorder/file/database.h"

#include <fcntl.h>

#include "common/library.h"
#include "recorder/file/fd-paths.h"

enum {
    MAX_HEAP_BYTES = 256 << 20,
    MAX_VALUE_BYTES = 65 << 20,
    /* Each statement that reads takes a few dozen steps for a row. So does each table's
     * definition. */
    MAX_STEPS_FOR_A_ROW = 20000,
    STEPS_BETWEEN_CHECKS = 1000,
    LOG_HEADER_BYTES = 32,
    LOG_FRAME_HEADER_BYTES = 24,
};

static struct {
    LIBRARY_POINTER(sqlite3_bind_blob64);
    LIBRARY_POINTER(sqlite3_bind_int64);
    LIBRARY_POINTER(sqlite3_bind_null);
    LIBRARY_POINTER(sqlite3_bind_text64);
    LIBRARY_POINTER(sqlite3_close);
    LIBRARY_POINTER(sqlite3_column_blob);
    LIBRARY_POINTER(sqlite3_column_bytes);
    LIBRARY_POINTER(sqlite3_column_count);
    LIBRARY_POINTER(sqlite3_column_int64);
    LIBRARY_POINTER(sqlite3_column_text);
    LIBRARY_POINTER(sqlite3_column_type);
    LIBRARY_POINTER(sqlite3_db_config);
    LIBRARY_POINTER(sqlite3_drop_modules);
    LIBRARY_POINTER(sqlite3_errmsg);
    LIBRARY_POINTER(sqlite3_finalize);
    LIBRARY_POINTER(sqlite3_hard_heap_limit64);
    LIBRARY_POINTER(sqlite3_limit);
    LIBRARY_POINTER(sqlite3_open_v2);
    LIBRARY_POINTER(sqlite3_prepare_v2);
    LIBRARY_POINTER(sqlite3_progress_handler);
    LIBRARY_POINTER(sqlite3_reset);
    LIBRARY_POINTER(sqlite3_step);
    LIBRARY_POINTER(sqlite3_system_errno);
    LIBRARY_POINTER(sqlite3_vfs_find);
    LIBRARY_POINTER(sqlite3_wal_hook);
} sqlite;

struct prepared {
    char *text;
    sqlite3_stmt *statement;
    uint64_t last_use;
};

struct database {
    sqlite3 *connection;
    int fd;
    struct prepared prepared[16];
    uint64_t uses;
    unsigned steps; /* since the last row */
    int64_t page_bytes;
    int log_frames;
};

int database_load_library(struct error *error) {
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(sqlite, sqlite3_bind_blob64),
        LIBRARY_SYMBOL(sqlite, sqlite3_bind_int64),
        LIBRARY_SYMBOL(sqlite, sqlite3_bind_null),
        LIBRARY_SYMBOL(sqlite, sqlite3_bind_text64),
        LIBRARY_SYMBOL(sqlite, sqlite3_close),
        LIBRARY_SYMBOL(sqlite, sqlite3_column_blob),
        LIBRARY_SYMBOL(sqlite, sqlite3_column_bytes),
        LIBRARY_SYMBOL(sqlite, sqlite3_column_count),
        LIBRARY_SYMBOL(sqlite, sqlite3_column_int64),
        LIBRARY_SYMBOL(sqlite, sqlite3_column_text),
        LIBRARY_SYMBOL(sqlite, sqlite3_column_type),
        LIBRARY_SYMBOL(sqlite, sqlite3_db_config),
        LIBRARY_SYMBOL(sqlite, sqlite3_drop_modules),
        LIBRARY_SYMBOL(sqlite, sqlite3_errmsg),
        LIBRARY_SYMBOL(sqlite, sqlite3_finalize),
        LIBRARY_SYMBOL(sqlite, sqlite3_hard_heap_limit64),
        LIBRARY_SYMBOL(sqlite, sqlite3_limit),
        LIBRARY_SYMBOL(sqlite, sqlite3_open_v2),
        LIBRARY_SYMBOL(sqlite, sqlite3_prepare_v2),
        LIBRARY_SYMBOL(sqlite, sqlite3_progress_handler),
        LIBRARY_SYMBOL(sqlite, sqlite3_reset),
        LIBRARY_SYMBOL(sqlite, sqlite3_step),
        LIBRARY_SYMBOL(sqlite, sqlite3_system_errno),
        LIBRARY_SYMBOL(sqlite, sqlite3_vfs_find),
        LIBRARY_SYMBOL(sqlite, sqlite3_wal_hook),
    };
    static bool is_loaded;
    if (is_loaded)
        return 0;
    int result = library_load("libsqlite3.so.0", symbols, ARRAY_SIZE(symbols), NULL, error);
    if (result < 0)
        return result;
    if (fd_paths_install(sqlite.sqlite3_vfs_find("unix")) < 0)
        return error_set(error, -ELIBBAD, "this build of SQLite cannot open files through fds");
    sqlite.sqlite3_hard_heap_limit64(MAX_HEAP_BYTES);
    is_loaded = true;
    return 0;
}

/* `last_errno` is from right after the call: SQLite forgets its own when it rolls back. */
static int explain(struct database *database, int status, int last_errno, struct error *error) {
    const char *message = sqlite.sqlite3_errmsg(database->connection);
    switch (status) {
    case SQLITE_FULL:
        return error_set(error, -ENOSPC, "%s", strerror(ENOSPC));
    case SQLITE_NOMEM:
        return error_set(error, -ENOMEM, "%s", strerror(ENOMEM));
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN: {
        int code = last_errno ?: sqlite.sqlite3_system_errno(database->connection) ?: EIO;
        return error_set(error, -code, "%s", strerror(code));
    }
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
    case SQLITE_PROTOCOL:
        return error_set(error, -EBUSY, "another process has locked it");
    case SQLITE_READONLY:
    case SQLITE_PERM:
        return error_set(error, -EACCES, "%s", message);
    case SQLITE_INTERRUPT:
        return error_set(error, -EUCLEAN, "it takes too many steps to read a row");
    case SQLITE_CORRUPT:
        return error_set(error, -EUCLEAN, "a page of the file is damaged or missing");
    default:
        return error_set(error, -EUCLEAN, "%s", message);
    }
}

/* Takes the statement from the cache, or else prepares it in the place of the least used one. */
static int prepare(struct database *database, const char *text, sqlite3_stmt **statement) {
    struct prepared *slot = database->prepared;
    bool is_cached = false;
    ARRAY_FOREACH (prepared, database->prepared, ARRAY_SIZE(database->prepared)) {
        is_cached = prepared->text && strcmp(prepared->text, text) == 0;
        if (is_cached || prepared->last_use < slot->last_use)
            slot = prepared;
        if (is_cached)
            break;
    }
    if (!is_cached) {
        int status = sqlite.sqlite3_prepare_v2(database->connection, text, -1, statement, NULL);
        if (status != SQLITE_OK)
            return status;
        sqlite.sqlite3_finalize(slot->statement);
        free(slot->text);
        *slot = (struct prepared){xstrdup(text), *statement};
    }
    slot->last_use = ++database->uses;
    *statement = slot->statement;
    return SQLITE_OK;
}

static int bind_value(sqlite3_stmt *statement, int at, const struct sql_value *value) {
    switch (value->type) {
    case SQL_INTEGER:
        return sqlite.sqlite3_bind_int64(statement, at, value->integer);
    case SQL_TEXT:
        return sqlite.sqlite3_bind_text64(statement, at, value->bytes, value->length, SQLITE_STATIC,
                                          SQLITE_UTF8);
    case SQL_BLOB:
        return sqlite.sqlite3_bind_blob64(statement, at, value->bytes, value->length,
                                          SQLITE_STATIC);
    default:
        return sqlite.sqlite3_bind_null(statement, at);
    }
}

static struct sql_value read_column(sqlite3_stmt *statement, int at) {
    struct sql_value value = {0};
    switch (sqlite.sqlite3_column_type(statement, at)) {
    case SQLITE_INTEGER:
        return sql_integer(sqlite.sqlite3_column_int64(statement, at));
    case SQLITE_TEXT:
        value.type = SQL_TEXT;
        value.bytes = (const char *)sqlite.sqlite3_column_text(statement, at);
        break;
    case SQLITE_BLOB:
        value.type = SQL_BLOB;
        value.bytes = sqlite.sqlite3_column_blob(statement, at);
        break;
    default:
        return value;
    }
    value.length = (size_t)sqlite.sqlite3_column_bytes(statement, at);
    return value.bytes ? value : (struct sql_value){0};
}

static bool pass_row(sqlite3_stmt *prepared, const struct sql_statement *statement) {
    struct sql_value columns[SQL_MAX_COLUMNS] = {0};
    int count = sqlite.sqlite3_column_count(prepared);
    for (int i = 0; i < count && i < SQL_MAX_COLUMNS; i++)
        columns[i] = read_column(prepared, i);
    return statement->on_row(statement->context, columns);
}

int database_run(struct database *database, const struct sql_statement *statement,
                 struct error *error) {
    sqlite3_stmt *prepared = NULL;
    database->steps = 0;
    errno = 0;
    int status = prepare(database, statement->text, &prepared);
    for (size_t i = 0; status == SQLITE_OK && i < statement->n_parameters; i++)
        status = bind_value(prepared, (int)i + 1, &statement->parameters[i]);
    if (status == SQLITE_OK) {
        while ((status = sqlite.sqlite3_step(prepared)) == SQLITE_ROW) {
            database->steps = 0;
            if (statement->on_row && !pass_row(prepared, statement))
                break;
        }
    }
    bool is_done = status == SQLITE_ROW || status == SQLITE_DONE;
    int result = is_done ? 0 : explain(database, status, errno, error);
    sqlite.sqlite3_reset(prepared);
    return result;
}

static int count_steps(void *context) {
    struct database *database = context;
    database->steps += STEPS_BETWEEN_CHECKS;
    return database->steps > MAX_STEPS_FOR_A_ROW;
}

static void set_flag(struct database *database, int flag, bool value) {
    sqlite.sqlite3_db_config(database->connection, flag, (int)value, NULL);
}

/* No part of a file's schema may run: no view, trigger, virtual table or function. */
static void distrust_schema(struct database *database) {
    set_flag(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, false);
    set_flag(database, SQLITE_DBCONFIG_ENABLE_VIEW, false);
    set_flag(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, false);
    sqlite.sqlite3_drop_modules(database->connection, NULL);
    sqlite.sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite.sqlite3_limit(database->connection, SQLITE_LIMIT_SQL_LENGTH, 4096);
    sqlite.sqlite3_limit(database->connection, SQLITE_LIMIT_COLUMN, 64);
    sqlite.sqlite3_limit(database->connection, SQLITE_LIMIT_EXPR_DEPTH, 32);
    sqlite.sqlite3_limit(database->connection, SQLITE_LIMIT_ATTACHED, 0);
}

static int begin_reading(struct database *database, enum database_mode mode, struct error *error) {
    sqlite.sqlite3_progress_handler(database->connection, STEPS_BETWEEN_CHECKS, count_steps,
                                    database);
    set_flag(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    /* SQLite begins to read a file that is cut short only while this flag is set. */
    set_flag(database, SQLITE_DBCONFIG_WRITABLE_SCHEMA, true);
    const char *const statements[] = {
        "PRAGMA busy_timeout = 2000",
        /* In the exclusive mode, SQLite indexes the log in its own memory. */
        mode == DATABASE_READ_COPY ? "PRAGMA locking_mode = EXCLUSIVE"
                                   : "PRAGMA locking_mode = NORMAL",
        "PRAGMA cell_size_check = ON",
        "PRAGMA mmap_size = 0",
        "PRAGMA temp_store = MEMORY",
        "BEGIN",
        "PRAGMA schema_version",
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(statements); i++)
        result = database_execute(database, statements[i], error);
    set_flag(database, SQLITE_DBCONFIG_WRITABLE_SCHEMA, false);
    set_flag(database, SQLITE_DBCONFIG_DEFENSIVE, true);
    return result;
}

/* It also takes the place of SQLite's own checkpoints. */
static int note_log_frames(void *context, sqlite3 *connection, const char *schema, int frames) {
    (void)connection, (void)schema;
    ((struct database *)context)->log_frames = frames;
    return SQLITE_OK;
}

int database_open(enum database_mode mode, int fd, const char *name, struct database **database,
                  struct error *error) {
    static const struct {
        const char *query;
        int flags;
    } modes[] = {
        [DATABASE_READ_FILE] = {"vfs=unix-none&immutable=1", SQLITE_OPEN_READONLY},
        [DATABASE_READ_SHARED] = {"vfs=unix&readonly_shm=1", SQLITE_OPEN_READONLY},
        [DATABASE_READ_COPY] = {"vfs=unix-none", SQLITE_OPEN_READONLY},
        [DATABASE_WRITE_FILE] = {"vfs=unix-none", SQLITE_OPEN_READWRITE},
        [DATABASE_WRITE_SHARED] = {"vfs=unix", SQLITE_OPEN_READWRITE},
    };
    int result = database_load_library(error);
    if (result < 0)
        return result;
    CLEANUP(database_closep) struct database *opened = xcalloc(1, sizeof(*opened));
    opened->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (opened->fd < 0)
        return error_set(error, -errno, "%s", strerror(errno));

    AUTO_FREE char *uri = fd_paths_uri(opened->fd, name, modes[mode].query);
    int flags = modes[mode].flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int status = sqlite.sqlite3_open_v2(uri, &opened->connection, flags, NULL);
    if (status != SQLITE_OK)
        return explain(opened, status, 0, error);
    distrust_schema(opened);
    if (modes[mode].flags == SQLITE_OPEN_READONLY)
        result = begin_reading(opened, mode, error);
    else
        sqlite.sqlite3_wal_hook(opened->connection, note_log_frames, opened);
    if (result == 0)
        *database = TAKE(opened);
    return result;
}

void database_close(struct database *database) {
    if (!database)
        return;
    ARRAY_FOREACH (prepared, database->prepared, ARRAY_SIZE(database->prepared)) {
        sqlite.sqlite3_finalize(prepared->statement);
        free(prepared->text);
    }
    sqlite.sqlite3_close(database->connection);
    closep(&database->fd);
    free(database);
}

uint64_t database_log_frames(const struct database *database) {
    return (uint64_t)database->log_frames;
}
