/* Takes the place of compression.c in a build without zstd. */
#include <errno.h>

#include "recorder/file/compression.h"

int compression_load_library(struct error *error) {
    return error_set(error, -ENOTSUP,
                     "recordings need zstd, and this pmud was built without it; install its "
                     "headers, and build with -Dzstd=enabled");
}

void compression_deinit(struct compression *compression) {
    (void)compression;
}

bool compression_pack(struct compression *compression, const struct buffer *bytes,
                      struct buffer *frame) {
    (void)compression, (void)bytes, (void)frame;
    return false;
}

bool compression_unpack(struct compression *compression, const struct buffer *frame, size_t size,
                        struct buffer *bytes) {
    (void)compression, (void)frame, (void)size, (void)bytes;
    return false;
}
