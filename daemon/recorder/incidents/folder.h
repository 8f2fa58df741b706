/* The files in DIRECTORY/incidents. An incident's name is TRIGGER-20260301T031502Z, with -2, -3 and
 * so on after it if that is taken. Files with other names are not pmud's, and are left alone.
 *
 *     NAME.pending   from the firing until the file is saved; the incident's description, in JSON
 *     NAME.partial   either of the others while it is written
 *     NAME.pmud      the saved incident
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/error.h"
#include "recorder/incidents/list.h"

enum incident_state {
    INCIDENT_SAVED,
    INCIDENT_PENDING,
    INCIDENT_PARTIAL,
    INCIDENT_STATES
};

struct incident_file {
    char *name, *trigger;
    enum incident_state state;
    int64_t time_s;
    uint64_t bytes;
};

struct incident_files {
    struct incident_file *items; /* the oldest first */
    size_t count;
};

/* Returns an fd of the incidents' folder, which the other functions take. */
int incident_folder_open(int recorder_folder_fd, bool may_create);
int incident_folder_scan(int folder_fd, struct incident_files *files);
void incident_files_deinit(struct incident_files *files);
uint64_t incident_files_bytes(const struct incident_files *files);

/* The `serial`th name for that second, counted from 1. */
NEVER_NULL char *incident_name(const char *trigger, uint64_t time_ns, unsigned serial);
NEVER_NULL char *incident_file_name(const char *name, enum incident_state state);
bool incident_file_exists(int folder_fd, const char *name, enum incident_state state);
int incident_file_remove(int folder_fd, const char *name, enum incident_state state);

/* Returns an fd of an empty NAME.partial. */
int incident_file_begin(int folder_fd, const char *name);
/* Makes that file durable, and gives it its name. A saved incident is never replaced. */
int incident_file_finish(int folder_fd, int fd, const char *name, enum incident_state state);
/* NULL unless NAME.pending holds a description. */
json_t *incident_read_pending(int folder_fd, const char *name);
int incident_write_pending(int folder_fd, const char *name, const json_t *description);

/* Deletes saved incidents until they take at most `max_bytes`: each time the oldest of the trigger
 * that takes the most. A trigger's last one goes only when no trigger has two. `coming` is NULL, or
 * a trigger that is about to get one more. Returns the bytes that stay. */
uint64_t incident_folder_shrink(int folder_fd, uint64_t max_bytes, const char *coming);
