#include "tests/fuzz/formats.h"

#include <jansson.h>

#include "common/text.h"
#include "expose/expose.h"
#include "expose/history-json.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    FAMILY_METRIC_FIELD = 4,
};

static bool take(const char **at, const char *token) {
    if (!text_starts_with(*at, token))
        return false;
    *at += strlen(token);
    return true;
}

static void take_name(const char **at, const char *allowed) {
    REQUIRE(strspn(*at, allowed) > 0 && !strspn(*at, DIGITS), "at %.80s", *at);
    *at += strspn(*at, allowed);
}

static void take_escaped(const char **at, bool escapes_quotes) {
    for (; **at && !(escapes_quotes && **at == '"'); ++*at)
        if (**at == '\\') {
            ++*at;
            REQUIRE(**at == '\\' || **at == 'n' || (escapes_quotes && **at == '"'));
        }
}

static void take_number(const char **at) {
    char *end;
    REQUIRE(!isnan(strtod(*at, &end)) && end > *at, "at %.80s", *at);
    *at = end;
}

static void require_sample(const char *line, bool is_openmetrics) {
    const char *at = line;
    take_name(&at, LETTERS DIGITS ":");
    if (take(&at, "{")) {
        do {
            take_name(&at, LETTERS DIGITS);
            REQUIRE(take(&at, "=\""), "in %s", line);
            take_escaped(&at, true);
            REQUIRE(take(&at, "\""), "in %s", line);
        } while (take(&at, ","));
        REQUIRE(take(&at, "}"), "in %s", line);
    }
    REQUIRE(take(&at, " "), "in %s", line);
    /* A histogram cannot do without its sum. */
    if (!strstr(line, "_sum") || !take(&at, "NaN"))
        take_number(&at);
    if (is_openmetrics && take(&at, " # {trace_id=\"")) {
        at += strspn(at, DIGITS "abcdef");
        REQUIRE(take(&at, "\"} "), "in %s", line);
        take_number(&at);
        REQUIRE(take(&at, " "), "in %s", line);
        take_number(&at);
    }
    REQUIRE(!*at, "in %s", line);
}

static void require_comment(const char *line, bool is_openmetrics) {
    const char *at = line + strlen("# HELP ");
    take_name(&at, LETTERS DIGITS ":");
    REQUIRE(take(&at, " "), "in %s", line);
    if (text_starts_with(line, "# HELP "))
        take_escaped(&at, is_openmetrics);
    else if (text_starts_with(line, "# UNIT ") && is_openmetrics)
        at += strspn(at, LETTERS DIGITS ":");
    else
        REQUIRE(text_starts_with(line, "# TYPE ") &&
                    (take(&at, "counter") || take(&at, "gauge") || take(&at, "histogram")),
                "in %s", line);
    REQUIRE(!*at, "in %s", line);
}

void require_utf8(struct input text) {
    json_t *string = json_stringn(text.size ? text.data : "", text.size);
    REQUIRE(string);
    json_decref(string);
}

size_t require_text(struct input body, bool is_openmetrics) {
    require_utf8(body);
    AUTO_FREE char *text = xstrndup(body.size ? body.data : "", body.size);
    REQUIRE(strlen(text) == body.size);
    if (is_openmetrics) {
        REQUIRE(text_ends_with(text, "# EOF\n"));
        text[body.size - strlen("# EOF\n")] = '\0';
    }

    size_t n_samples = 0;
    for (char *rest = text; *rest;) {
        const char *line = strsep(&rest, "\n");
        REQUIRE(rest, "no line end after %s", line);
        if (*line == '#') {
            require_comment(line, is_openmetrics);
        } else {
            require_sample(line, is_openmetrics);
            n_samples++;
        }
    }
    return n_samples;
}

static uint64_t take_varint(struct input *input) {
    for (uint64_t number = 0, shift = 0;; shift += 7) {
        REQUIRE(input->size > 0 && shift < 64);
        uint64_t byte = input_number(input, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

static struct input take_bytes(struct input *input, uint64_t size) {
    REQUIRE(size <= input->size);
    struct input taken = {input->data, size};
    *input = (struct input){input->data + size, input->size - size};
    return taken;
}

/* Returns the field's number. `content` is empty unless it has a length. */
static uint64_t take_field(struct input *message, struct input *content) {
    uint64_t tag = take_varint(message), wire = tag & 7;
    REQUIRE(tag >> 3 > 0 && wire <= WIRE_BYTES);
    uint64_t number = wire == WIRE_FIXED64 ? 8 : take_varint(message);
    *content = take_bytes(message, wire == WIRE_VARINT ? 0 : number);
    if (wire != WIRE_BYTES)
        content->size = 0;
    return tag >> 3;
}

size_t require_protobuf(struct input body) {
    size_t n_metrics = 0;
    while (body.size > 0)
        for (struct input family = take_bytes(&body, take_varint(&body)), metric; family.size;) {
            if (take_field(&family, &metric) != FAMILY_METRIC_FIELD) {
                require_utf8(metric);
                continue;
            }
            n_metrics++;
            /* Each field of a metric is a message: a label, or the value. */
            for (struct input member, ignored; metric.size > 0;)
                for (take_field(&metric, &member); member.size > 0;)
                    take_field(&member, &ignored);
        }
    return n_metrics;
}

void require_json(struct input body) {
    json_error_t error;
    json_t *document = json_loadb(body.data, body.size, JSON_DECODE_INT_AS_REAL, &error);
    REQUIRE(document, "%s in %.*s", error.text, (int)body.size, body.data);
    json_decref(document);
}

static void take_until(const char **at, const char *end) {
    const char *found = strstr(*at, end);
    REQUIRE(found, "no %s after %.80s", end, *at);
    *at = found + strlen(end);
}

static void take_characters(const char **at, char end) {
    for (; **at != end; ++*at) {
        REQUIRE(**at != '<' && ((unsigned char)**at >= ' ' || **at == '\n'), "at %.80s", *at);
        REQUIRE(!text_starts_with(*at, "\xef\xbf\xbe") && !text_starts_with(*at, "\xef\xbf\xbf"));
        REQUIRE(**at != '&' || (*at)[1 + strspn(*at + 1, LETTERS DIGITS "#")] == ';');
    }
}

/* Returns by how much it changes the depth. */
static int take_tag(const char **at) {
    bool is_closing = take(at, "/");
    take_name(at, LETTERS);
    while (take(at, " ") || take(at, "\n")) {
        take_name(at, LETTERS DIGITS "-:");
        REQUIRE(take(at, "=\""), "at %.80s", *at);
        take_characters(at, '"');
        ++*at;
    }
    bool is_empty = take(at, "/");
    REQUIRE(take(at, ">"), "at %.80s", *at);
    return is_closing ? -1 : !is_empty;
}

void require_markup(struct input body) {
    require_utf8(body);
    AUTO_FREE char *text = xstrndup(body.data, body.size);
    const char *at = text;
    if (take(&at, "<?"))
        take_until(&at, "?>");
    int depth = 0;
    do {
        take_characters(&at, '<');
        at++;
        if (take(&at, "![CDATA["))
            take_until(&at, "]]>");
        else
            depth += take_tag(&at);
    } while (depth > 0);
    REQUIRE(depth == 0 && !at[strspn(at, "\n")], "at %.80s", at);
}

static struct input encode(__typeof__(expose_text) *encoder, const struct snapshot *snapshot,
                           const bool *selected, struct buffer *out) {
    out->length = 0;
    encoder(snapshot, selected, out);
    return (struct input){buffer_text(out), out->length};
}

void require_encodings(const struct snapshot *snapshot, const bool *selected) {
    size_t n_series = 0, n_samples = 0;
    ARRAY_FOREACH (family, snapshot->families, snapshot->n_families)
        for (size_t i = family->first_series; i < family->first_series + family->n_series; i++) {
            uint32_t section = snapshot->series[i].section;
            if (isnan(snapshot->tick->values[i].value) ||
                (selected && section != SNAPSHOT_NONE && !selected[section]))
                continue;
            n_series++;
            size_t n_bounds = family->n_exact_bounds
                                  ? family->n_exact_bounds
                                  : (size_t)__builtin_popcountll(family->classic_bounds);
            n_samples += family->type == SNAPSHOT_HISTOGRAM ? 3 + n_bounds : 1;
        }

    CLEANUP(buffer_deinit) struct buffer out = {0};
    REQUIRE(require_text(encode(expose_text, snapshot, selected, &out), false) == n_samples);
    REQUIRE(require_text(encode(expose_openmetrics, snapshot, selected, &out), true) == n_samples);
    REQUIRE(require_protobuf(encode(expose_protobuf, snapshot, selected, &out)) == n_series);
    require_json(encode(expose_json, snapshot, selected, &out));

    AUTO_FREE struct history *history = selected ? NULL : snapshot_copy_history(snapshot);
    if (history) {
        out.length = 0;
        expose_history(snapshot, history, &(struct history_query){0}, &out);
        require_json((struct input){out.data, out.length});
    }
}
