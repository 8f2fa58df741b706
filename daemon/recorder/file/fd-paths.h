/* SQLite opens files by their paths, but a process that has dropped its privileges may be unable to
 * walk them. So SQLite gets made-up paths that hold an fd, and system calls that understand them.
 */
#pragma once

#include <sqlite3.h>

#include "common/memory.h"

/* A "file:" URI for a name in a folder, or for the fd's own file if `name` is NULL. */
NEVER_NULL char *fd_paths_uri(int fd, const char *name, const char *query);
/* Replaces the system calls of SQLite's Unix layer, for the whole process. */
int fd_paths_install(sqlite3_vfs *vfs);
