/* Takes the place of database.c in a build without SQLite. */
#include "recorder/file/database.h"

static int refuse(struct error *error) {
    return error_set(error, -ENOTSUP,
                     "recordings need SQLite, and this pmud was built without it; install its "
                     "headers, and build with -Dsqlite=enabled");
}

int database_open(enum database_mode mode, int fd, const char *name, struct database **database,
                  struct error *error) {
    (void)mode, (void)fd, (void)name, (void)database;
    return refuse(error);
}

int database_load_library(struct error *error) {
    return refuse(error);
}

void database_close(struct database *database) {
    (void)database;
}

int database_run(struct database *database, const struct sql_statement *statement,
                 struct error *error) {
    (void)database, (void)statement;
    return refuse(error);
}

uint64_t database_log_frames(const struct database *database) {
    (void)database;
    return 0;
}
