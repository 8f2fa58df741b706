/* Reads a recording: an SQLite file of runs, marks and compressed blocks. What a block holds is up
 * to its kind (recorder/block-kind.h). docs/recording-format.md describes the format.
 *
 * The file is not trusted. What cannot be read is skipped, and listed by recording_damage(). */
#pragma once

#include <jansson.h>

#include "common/buffer.h"
#include "common/cleanup.h"
#include "common/error.h"
#include "common/time-range.h"

/* The rolling recording in the recorder's folder. */
#define RECORDING_FILE_NAME "recording.pmud"

enum {
    RECORDING_FORMAT_VERSION = 1,
    RECORDING_ANY_LEVEL = -1,
    RECORDING_MAX_BLOCK_BYTES = 64 << 20, /* before compression */
};

struct recording;

/* A run is a time in which the recorder ran, and the real-time clock did not jump. Runs can overlap
 * if the clock was set back. */
struct recording_run {
    int64_t id;
    struct time_range range;
    json_t *description; /* an object: the host, its kernel and CPU, and pmud's version */
};

/* Something that happened at one time, such as a reload. */
struct recording_mark {
    int64_t run;
    uint64_t time_ns;
    char *kind;
    json_t *details; /* an object */
    int64_t id;      /* ascends in the order of writing */
};

struct recording_block {
    int64_t id; /* ascends in the order of writing, and is never used again */
    int64_t run;
    /* 0, or an earlier block that this one cannot be decoded without. A base is kept and exported
     * for as long as a block needs it. */
    int64_t base;
    const char *kind;
    const char *name; /* such as a profile's; may be empty */
    int level;        /* its meaning is up to the kind */
    struct time_range range;
};

struct recording_blocks {
    struct recording_block *items; /* by run, and then by time */
    size_t count;
};

struct recording_damage {
    struct time_range range; /* TIME_RANGE_ALL if it is unknown */
    char *what, *cause;
};

/* A recording is opened through fds, so that a process without privileges can be handed one. */
struct recording_location {
    int file_fd;   /* or -1 */
    int folder_fd; /* or -1. With `name`, it finds the write-ahead log of a rolling recording. */
    const char *name;
};

/* Fails, and says what to install, if SQLite or zstd is missing. */
int recording_load_libraries(struct error *error);

/* Opens it read-only. All reads see one state of it, however the recorder goes on. The fds stay the
 * caller's. The error does not name the file. */
int recording_open(const struct recording_location *location, struct recording **recording,
                   struct error *error);
void recording_close(struct recording *recording);
DEFINE_CLEANUP(struct recording, recording_close)

/* Whether it is a rolling recording or a copy of one, as opposed to an export. */
bool recording_is_rolling(const struct recording *recording);
uint64_t recording_bytes(const struct recording *recording);
/* From the start of its earliest run to the end of its latest. Zeroed if it has no run. */
struct time_range recording_range(struct recording *recording);

/* These results stay the recording's. */
json_t *recording_description(struct recording *recording); /* an object; see recording_export */
size_t recording_runs(struct recording *recording, const struct recording_run **runs);
size_t recording_marks(struct recording *recording, struct time_range range,
                       const struct recording_mark **marks);
size_t recording_damage(const struct recording *recording, const struct recording_damage **damage);

/* The blocks that overlap the range. A `kind` or `name` of NULL selects all. */
void recording_list(struct recording *recording, const char *kind, const char *name, int level,
                    struct time_range range, struct recording_blocks *blocks);
void recording_blocks_deinit(struct recording_blocks *blocks);
/* Looks a block up by its id, as for a base. Its strings stay the recording's. */
bool recording_find(struct recording *recording, int64_t id, struct recording_block *block);
/* Replaces `bytes` with the block's contents. Returns false, and lists the block as damaged, if
 * they cannot be read or fail their checksum. */
bool recording_read(struct recording *recording, const struct recording_block *block,
                    struct buffer *bytes);
/* For contents that their kind cannot decode. */
void recording_report_damage(struct recording *recording, const struct recording_block *block,
                             const char *cause);
