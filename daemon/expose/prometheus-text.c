/* Prometheus text and OpenMetrics. They differ only in a family's comments and in the last line. */
#include <inttypes.h>

#include "common/units.h"
#include "expose/classic-buckets.h"
#include "expose/expose.h"
#include "expose/number.h"
#include "expose/openmetrics-names.h"

/* The samples of a histogram's series. */
enum histogram_part {
    PART_BUCKETS = 1,
    PART_SUM = 2,
    PART_COUNT = 4,
    ALL_PARTS = PART_BUCKETS | PART_SUM | PART_COUNT,
    WITH_EXEMPLAR = 8, /* only OpenMetrics has them */
};

/* Prints the comments that come before those samples of a family. */
typedef void describe_function(const struct snapshot *snapshot,
                               const struct snapshot_family *family, enum histogram_part parts,
                               struct buffer *out);

enum escapes {
    ESCAPE_NOTHING,
    ESCAPE_LINES,            /* backslash and newline */
    ESCAPE_LINES_AND_QUOTES, /* the double quote too */
};

/* Most strings are a few bytes long, where one loop beats a strcspn() and a memcpy(). */
static inline char *copy_string(char *end, const char *text, enum escapes escapes) {
    for (; *text; text++) {
        char byte = *text;
        if ((escapes >= ESCAPE_LINES && (byte == '\\' || byte == '\n')) ||
            (escapes == ESCAPE_LINES_AND_QUOTES && byte == '"')) {
            *end++ = '\\';
            if (byte == '\n')
                byte = 'n';
        }
        *end++ = byte;
    }
    return end;
}

static void add_string(struct buffer *out, const char *text, enum escapes escapes) {
    char *end = copy_string(buffer_reserve(out, 2 * strlen(text)), text, escapes);
    out->length = (size_t)(end - out->data);
}

static void add_comment(struct buffer *out, const char *start, const char *name, size_t name_length,
                        const char *text, enum escapes escapes) {
    if (!*text)
        return;
    buffer_add_text(out, start);
    buffer_add(out, name, name_length);
    buffer_add_char(out, ' ');
    add_string(out, text, escapes);
    buffer_add_char(out, '\n');
}

static void describe_for_text(const struct snapshot *snapshot, const struct snapshot_family *family,
                              enum histogram_part parts, struct buffer *out) {
    (void)parts;
    const char *name = snapshot_text(snapshot, family->name);
    size_t length = strlen(name);
    add_comment(out, "# HELP ", name, length, snapshot_text(snapshot, family->help), ESCAPE_LINES);
    add_comment(out, "# TYPE ", name, length, expose_type_name(family), ESCAPE_NOTHING);
}

static bool ends_in_unit(const char *name, size_t length, const char *unit) {
    size_t unit_length = strlen(unit);
    return length > unit_length && name[length - unit_length - 1] == '_' &&
           memcmp(name + length - unit_length, unit, unit_length) == 0;
}

static void describe_for_openmetrics(const struct snapshot *snapshot,
                                     const struct snapshot_family *family,
                                     enum histogram_part parts, struct buffer *out) {
    (void)parts;
    const char *name = snapshot_text(snapshot, family->name);
    const char *unit = snapshot_text(snapshot, family->unit);
    size_t length = strlen(name) - (family->type == SNAPSHOT_COUNTER ? strlen("_total") : 0);

    add_comment(out, "# HELP ", name, length, snapshot_text(snapshot, family->help),
                ESCAPE_LINES_AND_QUOTES);
    add_comment(out, "# TYPE ", name, length, expose_type_name(family), ESCAPE_NOTHING);
    /* A unit that the name does not end in would make parsers refuse the whole page. */
    if (ends_in_unit(name, length, unit))
        add_comment(out, "# UNIT ", name, length, unit, ESCAPE_NOTHING);
}

static const char *suffix_of(enum histogram_part part) {
    return part == PART_BUCKETS ? "_bucket"
           : part == PART_SUM   ? "_sum"
           : part == PART_COUNT ? "_count"
                                : "";
}

/* A family of type "unknown" has the name of its samples. */
void expose_openmetrics_comments(const struct snapshot *snapshot,
                                 const struct snapshot_family *family, const char *unknown_suffix,
                                 struct buffer *out) {
    if (!unknown_suffix) {
        describe_for_openmetrics(snapshot, family, ALL_PARTS, out);
        return;
    }
    AUTO_FREE char *name = xasprintf("%s%s", snapshot_text(snapshot, family->name), unknown_suffix);
    add_comment(out, "# HELP ", name, strlen(name), snapshot_text(snapshot, family->help),
                ESCAPE_LINES_AND_QUOTES);
    add_comment(out, "# TYPE ", name, strlen(name), "unknown", ESCAPE_NOTHING);
}

static void describe_as_unknown(const struct snapshot *snapshot,
                                const struct snapshot_family *family, enum histogram_part parts,
                                struct buffer *out) {
    expose_openmetrics_comments(snapshot, family, suffix_of(parts), out);
}

/* The state while one family is printed. */
struct family_printer {
    const struct snapshot *snapshot;
    const struct snapshot_family *family;
    struct buffer *out;
    /* Most lines differ from the previous one only in their last label, so they copy its prefix. */
    struct line_prefix {
        const char *suffix;
        const struct snapshot_label *labels;
        size_t n_labels, start, length;
    } prefix;
};

static void add_label(const struct family_printer *printer, const struct snapshot_label *label,
                      bool is_first) {
    const struct snapshot *snapshot = printer->snapshot;
    char *end = buffer_reserve(printer->out, 3 * snapshot->longest_string + sizeof(",=\"\""));
    *end++ = is_first ? '{' : ',';
    end = copy_string(end, snapshot_text(snapshot, label->name), ESCAPE_NOTHING);
    *end++ = '=';
    *end++ = '"';
    end = copy_string(end, snapshot_text(snapshot, label->value), ESCAPE_LINES_AND_QUOTES);
    *end++ = '"';
    printer->out->length = (size_t)(end - printer->out->data);
}

void expose_text_labels(const struct snapshot *snapshot, size_t series, struct buffer *out) {
    const struct snapshot_series *row = &snapshot->series[series];
    for (size_t i = 0; i < row->n_labels; i++)
        add_label(&(struct family_printer){.snapshot = snapshot, .out = out},
                  &snapshot->labels[row->first_label + i], i == 0);
}

static void add_stem(struct family_printer *printer, const char *suffix,
                     const struct snapshot_label *labels, size_t n_labels) {
    struct buffer *out = printer->out;
    const struct line_prefix *last = &printer->prefix;
    if (last->suffix == suffix && last->n_labels == n_labels &&
        memcmp(last->labels, labels, n_labels * sizeof(*labels)) == 0) {
        char *end = buffer_reserve(out, last->length);
        memcpy(end, out->data + last->start, last->length);
        out->length += last->length;
        return;
    }
    size_t start = out->length;
    buffer_add_text(out, snapshot_text(printer->snapshot, printer->family->name));
    buffer_add_text(out, suffix);
    for (size_t i = 0; i < n_labels; i++)
        add_label(printer, &labels[i], i == 0);
    printer->prefix = (struct line_prefix){suffix, labels, n_labels, start, out->length - start};
}

/* `bound` is the value of a last label "le", or NULL. */
static void add_sample(struct family_printer *printer, size_t index, const char *suffix,
                       const char *bound, double value) {
    const struct snapshot_series *series = &printer->snapshot->series[index];
    const struct snapshot_label *labels = &printer->snapshot->labels[series->first_label];
    size_t n_leading = bound || series->n_labels == 0 ? series->n_labels : series->n_labels - 1;
    struct buffer *out = printer->out;

    add_stem(printer, suffix, labels, n_leading);
    if (bound) {
        buffer_add_text(out, n_leading == 0 ? "{le=\"" : ",le=\"");
        buffer_add_text(out, bound);
        buffer_add_text(out, "\"}");
    } else if (series->n_labels > 0) {
        add_label(printer, &labels[n_leading], n_leading == 0);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ' ');
    number_print(out, value);
    buffer_add_char(out, '\n');
}

/* Appends it to the line before. */
static void add_exemplar(struct buffer *out, const struct snapshot_exemplar *exemplar) {
    out->length--;
    buffer_printf(out, " # {trace_id=\"%016" PRIx64 "\"} ", exemplar->trace_id);
    number_print(out, exemplar->value);
    buffer_printf(out, " %" PRIu64 ".%03" PRIu64 "\n", exemplar->realtime_ns / NS_PER_SECOND,
                  exemplar->realtime_ns % NS_PER_SECOND / NS_PER_MS);
}

static void add_histogram(struct family_printer *printer, size_t series, enum histogram_part parts,
                          const struct classic_buckets *buckets, char bounds[][NUMBER_SIZE]) {
    const struct snapshot_histogram *histogram =
        snapshot_histogram(printer->snapshot, printer->family, series);
    uint64_t counts[CLASSIC_MAX_BUCKETS];
    uint64_t count = classic_buckets_count(buckets, printer->family, histogram, counts);
    size_t exemplar_at =
        parts & WITH_EXEMPLAR ? classic_buckets_find_exemplar(buckets, histogram) : SIZE_MAX;
    for (size_t i = 0; parts & PART_BUCKETS && i <= buckets->count; i++) {
        bool is_last = i == buckets->count;
        add_sample(printer, series, "_bucket", is_last ? "+Inf" : bounds[i],
                   (double)(is_last ? count : counts[i]));
        if (i == exemplar_at)
            add_exemplar(printer->out, &histogram->exemplar);
    }
    if (parts & PART_SUM)
        add_sample(printer, series, "_sum", NULL, histogram->sum);
    if (parts & PART_COUNT)
        add_sample(printer, series, "_count", NULL, (double)count);
}

static void add_family(const struct snapshot *snapshot, const struct snapshot_family *family,
                       const bool *selected, describe_function *describe, enum histogram_part parts,
                       struct buffer *out) {
    struct family_printer printer = {snapshot, family, out};
    struct classic_buckets buckets;
    char bounds[CLASSIC_MAX_BUCKETS][NUMBER_SIZE];
    size_t n_shown = 0;

    if (family->type == SNAPSHOT_HISTOGRAM) {
        classic_buckets_init(&buckets, snapshot, family);
        for (size_t i = 0; i < buckets.count; i++)
            number_spell_bound(bounds[i], buckets.bounds[i]);
    }

    for (size_t i = family->first_series; i < family->first_series + family->n_series; i++) {
        if (!expose_shows_series(snapshot, selected, i))
            continue;
        if (n_shown++ == 0)
            describe(snapshot, family, parts, out);
        if (family->type == SNAPSHOT_HISTOGRAM)
            add_histogram(&printer, i, parts, &buckets, bounds);
        else
            add_sample(&printer, i, "", NULL, snapshot->tick->values[i].value);
    }
}

void expose_text(const struct snapshot *snapshot, const bool *selected, struct buffer *out) {
    for (size_t i = 0; i < snapshot->n_families; i++)
        add_family(snapshot, &snapshot->families[i], selected, describe_for_text, ALL_PARTS, out);
}

void expose_openmetrics(const struct snapshot *snapshot, const bool *selected, struct buffer *out) {
    AUTO_FREE bool *is_unknown = openmetrics_find_clashes(snapshot);
    for (size_t i = 0; i < snapshot->n_families; i++) {
        const struct snapshot_family *family = &snapshot->families[i];
        if (!is_unknown || !is_unknown[i])
            add_family(snapshot, family, selected, describe_for_openmetrics,
                       ALL_PARTS | WITH_EXEMPLAR, out);
        else if (family->type != SNAPSHOT_HISTOGRAM)
            add_family(snapshot, family, selected, describe_as_unknown, ALL_PARTS, out);
        else /* It becomes three families, whose samples may not be interleaved. */
            for (enum histogram_part part = PART_BUCKETS; part <= PART_COUNT; part *= 2)
                add_family(snapshot, family, selected, describe_as_unknown, part, out);
    }
    buffer_add_text(out, "# EOF\n");
}
