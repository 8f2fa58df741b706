/* Numbers and texts as the blocks of a recording hold them. A varint has 7 bits a byte, the lowest
 * first, and the top bit set in all bytes but the last. A signed one is zigzag-coded first. A word
 * is 8 bytes, little-endian. A text or a record is its length, as a varint, and then its bytes. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

enum {
    VARINT_MAX_BYTES = 10
};

static inline uint64_t zigzag_encode(int64_t number) {
    return ((uint64_t)number << 1) ^ -((uint64_t)number >> 63);
}

static inline int64_t zigzag_decode(uint64_t number) {
    return (int64_t)((number >> 1) ^ -(number & 1));
}

static inline uint64_t double_to_bits(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof(bits));
    return bits;
}

static inline double double_from_bits(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof(number));
    return number;
}

static inline void varint_add(struct buffer *out, uint64_t number) {
    char *start = buffer_reserve(out, VARINT_MAX_BYTES), *at = start;
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    out->length += (size_t)(at - start);
}

static inline void varint_add_signed(struct buffer *out, int64_t number) {
    varint_add(out, zigzag_encode(number));
}

static inline void varint_add_word(struct buffer *out, uint64_t word) {
    word = htole64(word);
    buffer_add(out, &word, sizeof(word));
}

static inline void varint_add_record(struct buffer *out, const void *bytes, size_t length) {
    varint_add(out, length);
    buffer_add(out, bytes, length);
}

static inline void varint_add_text(struct buffer *out, const char *text) {
    varint_add_record(out, text, strlen(text));
}

/* Reads bytes that are not trusted. After the first failure, every read gives 0 or nothing, so a
 * caller can check `has_failed` once, at the end. */
struct varint_reader {
    const uint8_t *at, *end;
    bool has_failed;
};

static inline struct varint_reader varint_reader_of(const struct buffer *bytes) {
    const uint8_t *start = (const uint8_t *)(bytes->data ? bytes->data : "");
    return (struct varint_reader){start, start + bytes->length, false};
}

static inline size_t varint_bytes_left(const struct varint_reader *in) {
    return (size_t)(in->end - in->at);
}

/* Returns 0. */
static inline uint64_t varint_fail(struct varint_reader *in) {
    in->at = in->end;
    in->has_failed = true;
    return 0;
}

static inline uint64_t varint_read(struct varint_reader *in) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return varint_fail(in);
}

static inline int64_t varint_read_signed(struct varint_reader *in) {
    return zigzag_decode(varint_read(in));
}

/* Fails unless the number is below `limit`, as an index must be. */
static inline uint64_t varint_read_below(struct varint_reader *in, uint64_t limit) {
    uint64_t number = varint_read(in);
    return number < limit ? number : varint_fail(in);
}

/* The number of the items that follow, each of a byte or more. Fails if they cannot fit. */
static inline size_t varint_read_count(struct varint_reader *in) {
    uint64_t count = varint_read(in);
    return (size_t)(count <= varint_bytes_left(in) ? count : varint_fail(in));
}

static inline uint64_t varint_read_word(struct varint_reader *in) {
    uint64_t word;
    if (varint_bytes_left(in) < sizeof(word))
        return varint_fail(in);
    memcpy(&word, in->at, sizeof(word));
    in->at += sizeof(word);
    return le64toh(word);
}

/* A reader of the record's bytes. Its later failures are its own: `in` does not learn of them. */
static inline struct varint_reader varint_read_record(struct varint_reader *in) {
    size_t length = varint_read_count(in);
    in->at += length;
    return (struct varint_reader){in->at - length, in->at, in->has_failed};
}

/* A copy for the caller to free, up to the first NUL. It need not be valid UTF-8. */
static inline char *varint_read_text(struct varint_reader *in) {
    struct varint_reader text = varint_read_record(in);
    return xstrndup((const char *)text.at, varint_bytes_left(&text));
}
