/* Many streams of bytes that are written in turns and then read one by one. What does not fit in
 * memory goes to an unnamed file in $TMPDIR. */
#pragma once

#include "common/buffer.h"
#include "common/cleanup.h"
#include "common/error.h"

struct spool;

struct spool *spool_new(size_t max_memory_bytes);
void spool_free(struct spool *spool);
DEFINE_CLEANUP(struct spool, spool_free)

/* Returns its number. */
size_t spool_add_stream(struct spool *spool);
/* Appends the bytes to a stream. They are read back within one piece. */
int spool_write(struct spool *spool, size_t stream, const struct buffer *bytes,
                struct error *error);
/* Replaces `bytes` with a stream's piece, counted from 0. Returns 1, or 0 if there is none. */
int spool_read(const struct spool *spool, size_t stream, size_t piece, struct buffer *bytes,
               struct error *error);
