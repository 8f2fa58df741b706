/* Opens the recording that a command line names, before the command gives up its privileges. */
#pragma once

#include "recorder/file/recording.h"

/* What `pmud record` writes, and the other commands read, unless a file is named. */
#define RECORDING_DEFAULT_PATH "pmud.pmud"

struct recording_path {
    struct recording_location location; /* for recording_open() */
    bool is_folder;                     /* a recorder's, which may have incidents too */
};

/* `text` names a file, or a recorder's folder. Nothing of the file is parsed. */
int recording_path_open(const char *text, struct recording_path *path, struct error *error);
/* Only for a path that was opened, or that is RECORDING_PATH_NONE. */
void recording_path_close(struct recording_path *path);
#define RECORDING_PATH_NONE ((struct recording_path){{-1, -1}})

/* As privileges_drop(). But a rolling recording's write-ahead log is opened by name, so to read
 * one, root becomes the owner of its folder. */
int recording_path_drop_privileges(const struct recording_path *path, struct error *error);
