#include "recorder/ticks/spool.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct spool_piece {
    uint64_t offset;
    size_t length;
};

struct spool_stream {
    struct spool_piece *pieces; /* in the file */
    size_t n_pieces;
    struct buffer rest;
};

struct spool {
    struct spool_stream *streams;
    size_t n_streams;
    size_t n_bytes, max_bytes; /* in memory */
    const char *folder;
    FILE *file;
    uint64_t file_size;
};

struct spool *spool_new(size_t max_memory_bytes) {
    struct spool *spool = xcalloc(1, sizeof(*spool));
    const char *folder = getenv("TMPDIR");
    spool->max_bytes = max_memory_bytes;
    spool->folder = folder && *folder ? folder : "/var/tmp";
    return spool;
}

void spool_free(struct spool *spool) {
    if (!spool)
        return;
    ARRAY_FOREACH (stream, spool->streams, spool->n_streams) {
        free(stream->pieces);
        buffer_deinit(&stream->rest);
    }
    free(spool->streams);
    if (spool->file)
        (void)fclose(spool->file);
    free(spool);
}

size_t spool_add_stream(struct spool *spool) {
    *ARRAY_APPEND(spool->streams, spool->n_streams) = (struct spool_stream){0};
    return spool->n_streams - 1;
}

static bool open_file(struct spool *spool) {
    AUTO_FREE char *path = xasprintf("%s/pmud-XXXXXX", spool->folder);
    AUTO_CLOSE int fd = mkstemp(path);
    if (fd < 0 || unlink(path) < 0 || !(spool->file = fdopen(fd, "w")))
        return false;
    take_fd(&fd);
    return true;
}

static bool move_to_file(struct spool *spool) {
    if (!spool->file && !open_file(spool))
        return false;
    ARRAY_FOREACH (stream, spool->streams, spool->n_streams) {
        size_t length = stream->rest.length;
        if (length == 0)
            continue;
        if (fwrite(stream->rest.data, 1, length, spool->file) < length)
            return false;
        *ARRAY_APPEND(stream->pieces, stream->n_pieces) =
            (struct spool_piece){spool->file_size, length};
        spool->file_size += length;
        buffer_deinit(&stream->rest);
    }
    spool->n_bytes = 0;
    return fflush(spool->file) == 0;
}

int spool_write(struct spool *spool, size_t stream, const struct buffer *bytes,
                struct error *error) {
    buffer_add(&spool->streams[stream].rest, bytes->data, bytes->length);
    spool->n_bytes += bytes->length;
    if (spool->n_bytes > spool->max_bytes && !move_to_file(spool))
        return error_set(error, -errno,
                         "cannot write a temporary file in %s: %m; set TMPDIR to another folder",
                         spool->folder);
    return 0;
}

int spool_read(const struct spool *spool, size_t stream, size_t piece, struct buffer *bytes,
               struct error *error) {
    const struct spool_stream *from = &spool->streams[stream];
    bytes->length = 0;
    if (piece >= from->n_pieces) {
        buffer_add(bytes, from->rest.data, from->rest.length);
        return piece == from->n_pieces;
    }
    size_t length = from->pieces[piece].length;
    if (pread(fileno(spool->file), buffer_reserve(bytes, length), length,
              (off_t)from->pieces[piece].offset) != (ssize_t)length)
        return error_set(error, -EIO, "cannot read a temporary file in %s", spool->folder);
    bytes->length = length;
    return 1;
}
