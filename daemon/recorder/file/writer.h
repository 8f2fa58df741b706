/* Writes the rolling recording. Changes become durable together, at recording_writer_commit(). If
 * any of them fails, the commit fails and undoes them all, so callers check only the commit.
 * Runs and marks are not lost then: they wait for the first commit that succeeds. */
#pragma once

#include "recorder/file/recording.h"

#define RECORDING_DAMAGED_FILE_NAME "damaged.pmud"

struct recording_writer;

struct recording_limits {
    uint64_t max_bytes; /* of the file and its write-ahead log together */
    uint64_t max_age_ns;
};

/* Opens or creates RECORDING_FILE_NAME. The folder's fd stays the caller's. A damaged file
 * becomes RECORDING_DAMAGED_FILE_NAME, and one of a newer version is refused. */
int recording_writer_open(int folder_fd, struct recording_writer **writer, struct error *error);
/* Commits, and leaves one file that can be copied and opened read-only. */
void recording_writer_close(struct recording_writer *writer);
DEFINE_CLEANUP(struct recording_writer, recording_writer_close)

/* Later blocks and marks belong to this run. The JSON stays the caller's, here and below. */
void recording_writer_begin_run(struct recording_writer *writer, uint64_t time_ns,
                                json_t *description);
void recording_writer_mark(struct recording_writer *writer, uint64_t time_ns, const char *kind,
                           json_t *details);
/* Compresses and adds a block, and returns its id. `block->id` is ignored, and a `run` of 0 is the
 * current one. */
int64_t recording_writer_add(struct recording_writer *writer, const struct recording_block *block,
                             const struct buffer *bytes);
/* For blocks that a larger one replaces in the same commit. */
void recording_writer_remove(struct recording_writer *writer, int64_t id);
/* Reads what has been written, committed or not. It stays the writer's. The runs and marks that
 * it returns last until the next commit. */
struct recording *recording_writer_reader(struct recording_writer *writer);

/* Also drops the oldest blocks and marks that exceed the limits. */
int recording_writer_commit(struct recording_writer *writer, const struct recording_limits *limits,
                            struct error *error);
