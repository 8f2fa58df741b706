/* Saves a range of a recording as a file of its own. */
#pragma once

#include "recorder/file/recording.h"

struct recording_export {
    struct time_range range;
    /* Optional. It is called for each block that reaches beyond the range, but not for bases. See
     * `trim` in struct block_kind. */
    bool (*trim)(struct recording *recording, struct recording_block *block, struct buffer *bytes,
                 struct time_range range);
    json_t *description; /* optional: an object for recording_description(), such as an incident */
    uint64_t max_bytes;  /* a larger export fails with -EFBIG; 0 for no limit */
};

/* Replaces the contents of a regular file or memfd, which is open for reading and writing. */
int recording_export_to_fd(struct recording *recording, const struct recording_export *request,
                           int fd, struct error *error);
/* The file gets its name, in place of any that has it, only once all of it is on the disk.
 * Until then it is ".NAME.part". The name has no slash. */
int recording_export_to_name(struct recording *recording, const struct recording_export *request,
                             int folder_fd, const char *name, struct error *error);
