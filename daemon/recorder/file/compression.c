#include "recorder/file/compression.h"

#include <zstd.h>

#include "common/library.h"

enum {
    /* A smaller block is soon replaced by a large one, so its size matters little. */
    LARGE_BLOCK_BYTES = 16 << 10,
    SMALL_BLOCK_LEVEL = 1,
    LARGE_BLOCK_LEVEL = 10,
    /* Tables of 2^16 entries keep the working memory near 1 MB. */
    LARGE_BLOCK_TABLE_BITS = 16,
};

static struct {
    LIBRARY_POINTER(ZSTD_CCtx_setParameter);
    LIBRARY_POINTER(ZSTD_compress2);
    LIBRARY_POINTER(ZSTD_compressBound);
    LIBRARY_POINTER(ZSTD_createCCtx);
    LIBRARY_POINTER(ZSTD_createDCtx);
    LIBRARY_POINTER(ZSTD_decompressDCtx);
    LIBRARY_POINTER(ZSTD_freeCCtx);
    LIBRARY_POINTER(ZSTD_freeDCtx);
    LIBRARY_POINTER(ZSTD_getFrameContentSize);
    LIBRARY_POINTER(ZSTD_isError);
} zstd;

int compression_load_library(struct error *error) {
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(zstd, ZSTD_CCtx_setParameter),
        LIBRARY_SYMBOL(zstd, ZSTD_compress2),
        LIBRARY_SYMBOL(zstd, ZSTD_compressBound),
        LIBRARY_SYMBOL(zstd, ZSTD_createCCtx),
        LIBRARY_SYMBOL(zstd, ZSTD_createDCtx),
        LIBRARY_SYMBOL(zstd, ZSTD_decompressDCtx),
        LIBRARY_SYMBOL(zstd, ZSTD_freeCCtx),
        LIBRARY_SYMBOL(zstd, ZSTD_freeDCtx),
        LIBRARY_SYMBOL(zstd, ZSTD_getFrameContentSize),
        LIBRARY_SYMBOL(zstd, ZSTD_isError),
    };
    return library_load("libzstd.so.1", symbols, ARRAY_SIZE(symbols), NULL, error);
}

void compression_deinit(struct compression *compression) {
    if (compression->compressor)
        zstd.ZSTD_freeCCtx(compression->compressor);
    if (compression->decompressor)
        zstd.ZSTD_freeDCtx(compression->decompressor);
    *compression = (struct compression){0};
}

bool compression_pack(struct compression *compression, const struct buffer *bytes,
                      struct buffer *frame) {
    ZSTD_CCtx *context = compression->compressor ?: zstd.ZSTD_createCCtx();
    compression->compressor = context;
    if (!context)
        return false;
    bool is_large = bytes->length >= LARGE_BLOCK_BYTES;
    int table_bits = is_large ? LARGE_BLOCK_TABLE_BITS : 0;
    zstd.ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel,
                                is_large ? LARGE_BLOCK_LEVEL : SMALL_BLOCK_LEVEL);
    zstd.ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, table_bits);
    zstd.ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, table_bits);
    zstd.ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);

    size_t room = zstd.ZSTD_compressBound(bytes->length);
    frame->length = 0;
    size_t length = zstd.ZSTD_compress2(context, buffer_reserve(frame, room), room,
                                        bytes->data ?: "", bytes->length);
    if (zstd.ZSTD_isError(length))
        return false;
    frame->length = length;
    return true;
}

bool compression_unpack(struct compression *compression, const struct buffer *frame, size_t size,
                        struct buffer *bytes) {
    bytes->length = 0;
    if (zstd.ZSTD_getFrameContentSize(frame->data, frame->length) != size)
        return false;
    compression->decompressor = compression->decompressor ?: zstd.ZSTD_createDCtx();
    if (!compression->decompressor ||
        zstd.ZSTD_decompressDCtx(compression->decompressor, buffer_reserve(bytes, size), size,
                                 frame->data, frame->length) != size)
        return false;
    bytes->length = size;
    return true;
}
