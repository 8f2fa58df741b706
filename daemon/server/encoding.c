#include "server/encoding.h"

#include "common/text.h"
#include "expose/gzip.h"

bool *encoding_copy_selection(const struct encoding *encoding) {
    if (!encoding->selected)
        return NULL;
    return memcpy(xcalloc(encoding->n_sections, sizeof(bool)), encoding->selected,
                  encoding->n_sections * sizeof(bool));
}

struct encoding encoding_copy(const struct encoding *encoding) {
    struct encoding copy = *encoding;
    copy.selected = encoding_copy_selection(encoding);
    copy.history.cpus_of = encoding->history.cpus_of ? xstrdup(encoding->history.cpus_of) : NULL;
    return copy;
}

void encoding_free_copy(struct encoding *copy) {
    free((void *)copy->selected);
    free((void *)copy->history.cpus_of);
}

static bool selects_the_same(const struct encoding *a, const struct encoding *b) {
    if (!a->selected || !b->selected)
        return a->selected == b->selected;
    return a->sections_hash == b->sections_hash && a->n_sections == b->n_sections &&
           memcmp(a->selected, b->selected, a->n_sections * sizeof(bool)) == 0;
}

bool encoding_equal(const struct encoding *a, const struct encoding *b) {
    return a->format == b->format && a->coding == b->coding && selects_the_same(a, b) &&
           a->history.first_tick == b->history.first_tick &&
           a->history.shows_reload_error == b->history.shows_reload_error &&
           a->history.has_recording == b->history.has_recording &&
           text_equal(a->history.cpus_of, b->history.cpus_of);
}

static struct encoded encode_plain(const struct encoding *encoding,
                                   const struct snapshot *snapshot) {
    struct encoded plain = {0};
    if (encoding->format) {
        /* A typical line is 80 bytes, so the buffer seldom has to grow. */
        buffer_reserve(&plain.bytes, snapshot->n_series * 80);
        encoding->format->encode(snapshot, encoding->selected, &plain.bytes);
    } else {
        AUTO_FREE struct history *history = snapshot_copy_history(snapshot);
        if (history)
            expose_history(snapshot, history, &encoding->history, &plain.bytes);
        else
            plain.problem = "the collector is in the middle of a tick";
    }
    plain.plain_length = plain.bytes.length;
    return plain;
}

struct encoded encoding_run(const struct encoding *encoding, const struct snapshot *snapshot,
                            const struct body *other) {
    if (other) {
        struct encoded derived = {.plain_length = other->plain_length};
        if (encoding->coding == CODING_GZIP)
            gzip_compress(other->data, other->length, &derived.bytes);
        else
            gzip_expand(other->data, other->length, other->plain_length, &derived.bytes);
        return derived;
    }

    struct encoded plain = encode_plain(encoding, snapshot);
    if (plain.problem || encoding->coding != CODING_GZIP)
        return plain;
    struct encoded compressed = {.plain_length = plain.plain_length};
    gzip_compress(buffer_text(&plain.bytes), plain.plain_length, &compressed.bytes);
    buffer_deinit(&plain.bytes);
    return compressed;
}

struct body *encoding_make_body(const struct encoding *encoding, struct encoded *encoded,
                                struct body_pool *pool) {
    if (encoded->problem) {
        buffer_printf(&encoded->bytes, "%s\n", encoded->problem);
        struct body *line = body_new(pool, &encoded->bytes, "text/plain; charset=utf-8");
        line->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        return line;
    }

    const struct metrics_format *format = encoding->format;
    struct body *body =
        body_new(pool, &encoded->bytes, format ? format->content_type : "application/json");
    body->plain_length = encoded->plain_length;
    if (!format)
        response_add_header(body->response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    response_add_header(body->response, MHD_HTTP_HEADER_VARY,
                        format && !format->path ? "Accept, Accept-Encoding" : "Accept-Encoding");
    if (encoding->coding == CODING_GZIP)
        response_add_header(body->response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    return body;
}
