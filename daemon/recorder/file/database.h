/* An SQLite database that is reached through fds. Only this module calls SQLite. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/error.h"

struct database;

enum database_mode {
    DATABASE_READ_FILE,    /* a file's fd, without locks and without its write-ahead log */
    DATABASE_READ_SHARED,  /* a name in a folder, with its log, while a writer may go on */
    DATABASE_READ_COPY,    /* the same for a log that has no -shm file, and so no writer */
    DATABASE_WRITE_FILE,   /* a file's fd, without locks and without a journal */
    DATABASE_WRITE_SHARED, /* a name in a folder */
};

struct sql_value {
    enum {
        SQL_NULL,
        SQL_INTEGER,
        SQL_TEXT,
        SQL_BLOB
    } type;
    int64_t integer;
    const char *bytes; /* text also ends with a NUL */
    size_t length;
};

static inline struct sql_value sql_integer(int64_t integer) {
    return (struct sql_value){.type = SQL_INTEGER, .integer = integer};
}

static inline struct sql_value sql_text(const char *text) {
    return (struct sql_value){.type = SQL_TEXT, .bytes = text, .length = strlen(text)};
}

enum {
    SQL_MAX_COLUMNS = 16
};

struct sql_statement {
    const char *text; /* it is prepared once, and again only after many others have run */
    const struct sql_value *parameters;
    size_t n_parameters;
    /* Optional. `columns` has SQL_MAX_COLUMNS values. It returns whether it wants more rows, and
     * must run no statement. */
    bool (*on_row)(void *context, const struct sql_value *columns);
    void *context;
};

int database_load_library(struct error *error);
/* The fd is duplicated. `name` is NULL for a file's fd. To read, it distrusts the file, and begins
 * a transaction that lasts until the database is closed. */
int database_open(enum database_mode mode, int fd, const char *name, struct database **database,
                  struct error *error);
void database_close(struct database *database);
DEFINE_CLEANUP(struct database, database_close)

/* Returns -EUCLEAN if the file is damaged, -EBUSY if it is locked, and otherwise the errno of the
 * system call that failed. */
int database_run(struct database *database, const struct sql_statement *statement,
                 struct error *error);
/* The pages that the write-ahead log held after the last commit. */
uint64_t database_log_frames(const struct database *database);

static inline int database_execute(struct database *database, const char *text,
                                   struct error *error) {
    return database_run(database, &(struct sql_statement){.text = text}, error);
}

static inline bool sql_keep_integer(void *integer, const struct sql_value *columns) {
    *(int64_t *)integer = columns[0].integer;
    return true;
}

/* The first column of the last row. Without a row, `integer` keeps its value. */
static inline int database_integer(struct database *database, const char *text, int64_t *integer,
                                   struct error *error) {
    return database_run(
        database,
        &(struct sql_statement){.text = text, .on_row = sql_keep_integer, .context = integer},
        error);
}
