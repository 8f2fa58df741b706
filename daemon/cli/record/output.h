/* The file that pmud record writes. The recorder writes a folder beside it, which has a temporary
 * name, and is exported as the file at the end. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct record_output {
    const char *path;
    char *work_folder;     /* the caller's alone, or NULL */
    char *recorder_folder; /* inside it. The collector makes it, for the recorder's user. */
};

int record_output_begin(struct record_output *output, const char *path, struct error *error);
/* Writes the file, and keeps any previous one as PATH.old. Logs what it wrote, or why it failed. A
 * failure leaves the folder, so that the recording is not lost. */
bool record_output_finish(struct record_output *output, bool is_quiet);
/* Removes the folder. */
void record_output_deinit(struct record_output *output);
