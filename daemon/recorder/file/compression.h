/* A block's contents as one zstd frame with a checksum. */
#pragma once

#include <stdbool.h>

#include "common/buffer.h"
#include "common/error.h"

/* zstd's working memory, which is kept between calls. A zeroed struct is ready. */
struct compression {
    void *compressor, *decompressor;
};

/* It must have succeeded before the other functions are called. */
int compression_load_library(struct error *error);
void compression_deinit(struct compression *compression);
/* Both replace what their last argument held. */
bool compression_pack(struct compression *compression, const struct buffer *bytes,
                      struct buffer *frame);
/* Fails unless the frame is intact and holds exactly `size` bytes. */
bool compression_unpack(struct compression *compression, const struct buffer *frame, size_t size,
                        struct buffer *bytes);
