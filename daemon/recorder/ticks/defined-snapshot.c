/* The snapshot is written and opened as a live one is, so snapshot_open() checks all that is not
 * checked here. */
#include "recorder/ticks/defined-snapshot.h"

#include <sys/param.h>

#include "common/cpuset.h"
#include "common/map.h"
#include "common/strlist.h"
#include "common/units.h"
#include "expose/expose.h"
#include "recorder/ticks/definitions.h"

enum {
    MAX_LABELS = 256,     /* of a series */
    MAX_ITEMS = 1 << 17,  /* of each list in a layout */
    MAX_FIELDS = 1 << 24, /* of all series */
};

struct builder {
    const struct series_catalog *catalog;
    struct snapshot_writer *writer;
    /* By number. The first is a family's first series, and a series' next one; 0 ends the list. */
    uint32_t *next;
    uint32_t *rows; /* a series' index in the snapshot plus 1, or 0 */
    size_t n_series, n_fields, n_sections;
    struct map series_counts; /* by the family's name */
    struct history_shape shape;
    struct strlist texts; /* of the record that is being read */
};

static void builder_deinit(struct builder *builder) {
    snapshot_writer_free(builder->writer);
    free(builder->next);
    free(builder->rows);
    map_deinit(&builder->series_counts);
    strlist_deinit(&builder->texts);
}

static char *read_text(struct builder *builder, struct varint_reader *in) {
    char *text = varint_read_text(in);
    strlist_take(&builder->texts, text);
    return text;
}

/* Returns whether the record was whole. */
static bool end_record(struct builder *builder, const struct varint_reader *in) {
    strlist_deinit(&builder->texts);
    return !in->has_failed;
}

struct description {
    char *name, *help, *unit;
    enum snapshot_type type; /* SNAPSHOT_TYPES for one of a later release */
    struct perf_metric_info metric;
    int bucket_exponent;
};

static struct description read_description(struct builder *builder, struct varint_reader *in) {
    struct description description = {0};
    description.name = read_text(builder, in);
    description.help = read_text(builder, in);
    description.unit = read_text(builder, in);
    const char *type = read_text(builder, in);
    while (description.type < SNAPSHOT_TYPES &&
           strcmp(type, expose_type_name(&(struct snapshot_family){.type = description.type})) != 0)
        description.type++;
    description.metric.name = read_text(builder, in);
    description.metric.parent = read_text(builder, in);
    description.metric.unit = read_text(builder, in);
    description.metric.level = (unsigned)varint_read_below(in, UINT8_MAX);
    description.bucket_exponent =
        (int)zigzag_decode(varint_read_below(in, 2 * SNAPSHOT_MAX_EXPONENT + 1));
    return description;
}

static bool add_series(struct builder *builder, uint32_t number, size_t n_fields) {
    struct varint_reader in = catalog_find(builder->catalog, number, DEFINES_SERIES);
    varint_read(&in);
    uint64_t section = varint_read(&in), created_ns = varint_read(&in);
    /* It is of another layout. */
    if (section > builder->n_sections)
        return true;

    CLEANUP(label_set_deinit) struct label_set labels = {0};
    for (size_t n = varint_read_below(&in, MAX_LABELS); n > 0; n--) {
        AUTO_FREE char *name = varint_read_text(&in);
        AUTO_FREE char *value = varint_read_text(&in);
        label_set_add(&labels, name, value);
    }
    snapshot_writer_add_series(builder->writer, section ? (uint32_t)section - 1 : SNAPSHOT_NONE,
                               &labels);
    snapshot_writer_mark_created(builder->writer, created_ns);
    builder->n_series++;
    builder->rows[number] = (uint32_t)builder->n_series;
    builder->n_fields += n_fields;
    return !in.has_failed && builder->n_fields <= MAX_FIELDS;
}

/* Bounds are whole numbers, or else whole nanoseconds. Returns how many of those make the unit. */
static double read_exact_bounds(struct varint_reader *in, struct bucket_options *options) {
    double bounds[BUCKETS_MAX_EXACT], resolution = 1;
    for (size_t i = 0; i < options->n_exact; i++) {
        bounds[i] = double_from_bits(varint_read_word(in));
        if (bounds[i] != floor(bounds[i]))
            resolution = NS_PER_SECOND;
    }
    for (size_t i = 0; i < options->n_exact; i++) {
        double parts = rint(bounds[i] * resolution);
        options->exact[i] = parts > 0 && parts < 0x1p64 ? (uint64_t)parts : UINT64_MAX;
    }
    return resolution;
}

static bool add_family(struct builder *builder, uint64_t number) {
    struct varint_reader in = catalog_find(builder->catalog, number, DEFINES_FAMILY);
    struct description about = read_description(builder, &in);
    struct snapshot_family family = {.type = about.type, .classic_bounds = varint_read(&in)};
    if (about.type == SNAPSHOT_TYPES)
        return end_record(builder, &in);
    family.schema = (uint32_t)varint_read_below(&in, BUCKETS_MAX_SCHEMA + 1);
    family.n_exact_bounds = (uint32_t)varint_read_below(&in, BUCKETS_MAX_EXACT + 1);
    struct bucket_options options = {family.schema, family.n_exact_bounds};
    double resolution = read_exact_bounds(&in, &options);
    if (in.has_failed)
        return false;

    if (about.type == SNAPSHOT_HISTOGRAM) {
        snapshot_writer_add_histogram_family(builder->writer, about.name, about.help, about.unit,
                                             about.bucket_exponent, family.classic_bounds);
        snapshot_writer_refine_buckets(builder->writer, &options, resolution);
    } else {
        snapshot_writer_add_family(builder->writer, about.name, about.help, about.unit, about.type);
    }
    snapshot_writer_describe_family(builder->writer, &about.metric);
    size_t first = builder->n_series;
    for (uint32_t series = builder->next[number]; series != 0; series = builder->next[series])
        if (!add_series(builder, series, count_fields(&family)))
            return false;
    return map_add(&builder->series_counts, about.name, builder->n_series - first) &&
           end_record(builder, &in);
}

static uint32_t read_row(const struct builder *builder, struct varint_reader *in) {
    return builder->rows[varint_read_below(in, builder->catalog->n_definitions + 1)] - 1;
}

static bool add_section(struct builder *builder, struct varint_reader in) {
    const char *name = read_text(builder, &in);
    char *definition[DEFINITION_TEXTS] = {0};
    ARRAY_FOREACH (text, recorded_section_texts, ARRAY_SIZE(recorded_section_texts))
        definition[*text] = read_text(builder, &in);
    uint32_t up = read_row(builder, &in), coverage = read_row(builder, &in);
    snapshot_writer_add_section(builder->writer, name, up, coverage);
    snapshot_writer_define_section(builder->writer, definition);
    for (size_t n = varint_read_below(&in, MAX_ITEMS); n > 0 && !in.has_failed; n--) {
        const char *event = read_text(builder, &in), *reason = read_text(builder, &in);
        snapshot_writer_add_failure(builder->writer, event, reason, read_text(builder, &in));
    }
    return end_record(builder, &in);
}

/* All rows of all charts share their cells, which stay unused. */
static bool add_chart(struct builder *builder, struct varint_reader in) {
    struct description about = read_description(builder, &in);
    if (about.type == SNAPSHOT_TYPES)
        return end_record(builder, &in);
    size_t n_series = 0;
    map_get(&builder->series_counts, about.name, &n_series);
    struct history_chart chart = {.type = about.type,
                                  .n_series = (uint32_t)n_series,
                                  .bucket_exponent = about.bucket_exponent,
                                  .views[HISTORY_TOTAL] = {.n_rows = 1, .length = 1}};
    chart.id = varint_read_word(&in);
    chart.section = (uint32_t)varint_read_below(&in, builder->n_sections);
    chart.first_cpu = (uint32_t)varint_read_below(&in, CPUSET_LIMIT);
    ARRAY_FOREACH (view, recorded_views, ARRAY_SIZE(recorded_views)) {
        uint32_t n_rows = (uint32_t)varint_read_below(&in, CPUSET_LIMIT + 1);
        chart.views[*view] = (struct history_rows){.n_rows = n_rows, .length = 1};
        builder->shape.n_cells = MAX(builder->shape.n_cells, n_rows);
    }
    builder->shape.n_parts = MAX(builder->shape.n_parts, (uint32_t)history_count_parts(&chart));
    snapshot_writer_add_chart(builder->writer, &chart, about.name, about.help, about.unit);
    snapshot_writer_describe_chart(builder->writer, &about.metric);
    return end_record(builder, &in);
}

static void list_series_by_family(struct builder *builder, const bool *is_wanted) {
    const struct series_catalog *catalog = builder->catalog;
    for (uint32_t number = (uint32_t)catalog->n_definitions; number > 0; number--) {
        if (!is_wanted[number])
            continue;
        struct varint_reader in = catalog_find(catalog, number, DEFINES_SERIES);
        uint64_t family = varint_read(&in);
        if (catalog_find(catalog, family, DEFINES_FAMILY).has_failed)
            continue;
        builder->next[number] = builder->next[family];
        builder->next[family] = number;
    }
}

static bool add_layout(struct builder *builder, struct varint_reader in) {
    struct varint_reader families = in;
    for (size_t n = varint_read_below(&in, MAX_ITEMS); n > 0; n--)
        varint_read(&in);
    builder->n_sections = varint_read_below(&in, MAX_ITEMS);

    bool is_good = !in.has_failed;
    for (size_t n = varint_read(&families); is_good && n > 0; n--)
        is_good = add_family(builder, varint_read(&families));
    for (size_t n = builder->n_sections; is_good && n > 0; n--)
        is_good = add_section(builder, varint_read_record(&in));
    for (size_t n = varint_read_below(&in, MAX_ITEMS); is_good && n > 0; n--)
        is_good = add_chart(builder, varint_read_record(&in));
    snapshot_writer_shape_history(builder->writer, &builder->shape);
    return is_good && !in.has_failed;
}

void defined_snapshot_deinit(struct defined_snapshot *defined) {
    snapshot_free(defined->snapshot);
    snapshot_writer_free(defined->writer);
    free(defined->rows);
    *defined = (struct defined_snapshot){0};
}

int defined_snapshot_init(struct defined_snapshot *defined, const struct series_catalog *catalog,
                          uint64_t layout_number, const bool *is_wanted) {
    CLEANUP(builder_deinit)
    struct builder builder = {
        .catalog = catalog,
        .writer = snapshot_writer_new(),
        .next = xcalloc(catalog->n_definitions + 1, sizeof(uint32_t)),
        .rows = xcalloc(catalog->n_definitions + 1, sizeof(uint32_t)),
        .shape = {.length = 1, .n_cells = 1},
    };
    list_series_by_family(&builder, is_wanted);
    if (!add_layout(&builder, catalog_find(catalog, layout_number, DEFINES_LAYOUT)))
        return -EBADMSG;

    struct snapshot *snapshot = NULL;
    int result = snapshot_writer_seal(builder.writer);
    if (result >= 0)
        result = snapshot_open(snapshot_writer_fd(builder.writer), &snapshot);
    if (result >= 0)
        *defined = (struct defined_snapshot){TAKE(builder.writer), snapshot, TAKE(builder.rows)};
    return result;
}
