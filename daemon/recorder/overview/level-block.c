#include "recorder/overview/level-block.h"

#include <sys/param.h>

#include "common/cpuset.h"
#include "common/varint.h"
#include "recorder/overview/parts.h"

enum {
    /* A number's code is a float without its lowest bits, which leaves about four digits. */
    DROPPED_BITS = 11,
    INFINITE_CODE = 0x7f800000 >> DROPPED_BITS,

    CHART_HAS_PARTS = 1,
    CHART_HAS_CPUS = 2,

    CELL_IS_MEASURED = 1,
    CELL_HAS_TIMES = 2,
    CELL_HAS_MEAN = 4,
    CELL_HAS_MAX = 8,
    CELL_HAS_MIN = 16,
    CELL_MIN_IS_ZERO = 32,
    CELL_FLAGS_END = 64,
};

#define MAX_HITS (INT64_C(1) << 53)

/* Codes have the order of their numbers, so close numbers have a small difference. A bucket's hits
 * are their own code. */
static int64_t code_of(double number, enum row_kind kind) {
    if (kind == ROW_BUCKET)
        return (int64_t)fmin(number, (double)(MAX_HITS - 1));
    float magnitude = (float)fabs(number);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof(bits));
    int64_t code = MIN((bits + (1U << (DROPPED_BITS - 1))) >> DROPPED_BITS, INFINITE_CODE - 1);
    return number < 0 ? -code : code;
}

static double number_of(int64_t code, enum row_kind kind) {
    if (kind == ROW_BUCKET)
        return (double)code;
    uint32_t bits = (uint32_t)llabs(code) << DROPPED_BITS;
    float magnitude;
    memcpy(&magnitude, &bits, sizeof(magnitude));
    return code < 0 ? -magnitude : magnitude;
}

/* `usual_ns` is the measured time that goes without saying. */
static void encode_cell(const struct overview_cell *cell, enum row_kind kind, uint64_t usual_ns,
                        int64_t *last_mean, struct buffer *out) {
    if (cell->measured_ns == 0) {
        varint_add(out, 0);
        return;
    }
    bool is_bucket = kind == ROW_BUCKET;
    int64_t mean = code_of(is_bucket ? cell->sum : cell->sum / (double)cell->measured_ns, kind);
    int64_t max = code_of(cell->max, kind), min = code_of(cell->min, kind);
    bool has_times = !is_bucket && (cell->measured_ns != usual_ns || cell->alone_ns > 0);
    unsigned flags = CELL_IS_MEASURED | (has_times ? CELL_HAS_TIMES : 0) |
                     (mean != 0 ? CELL_HAS_MEAN : 0) | (max != mean ? CELL_HAS_MAX : 0);
    if (min != mean)
        flags |= min == 0 ? CELL_MIN_IS_ZERO : CELL_HAS_MIN;

    varint_add(out, flags);
    if (has_times) {
        varint_add(out, cell->measured_ns);
        varint_add(out, cell->alone_ns);
    }
    if (flags & CELL_HAS_MEAN) {
        varint_add_signed(out, mean - *last_mean);
        *last_mean = mean;
    }
    if (flags & CELL_HAS_MAX)
        varint_add_signed(out, max - mean);
    if (flags & CELL_HAS_MIN)
        varint_add_signed(out, mean - min);
}

static void encode_labels(const char *key, struct buffer *out) {
    const struct label_set labels = label_set_view(key);
    struct label label;
    size_t count = 0;
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label);)
        count++;
    varint_add(out, count);
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label);) {
        varint_add_record(out, label.name, label.name_length);
        varint_add_record(out, label.value, label.value_length);
    }
}

/* A counter's or histogram's part is served as 0 while only the total is measured. A cell that says
 * so itself mostly needs no times, which are much of a short-lived part's bytes. */
static struct overview_cell cell_to_encode(const struct overview_chart *chart,
                                           const struct overview_row *row, size_t point) {
    struct overview_cell cell = row->cells[point];
    if (row->kind != ROW_PART || chart->type == SNAPSHOT_GAUGE || cell.measured_ns == 0 ||
        !chart->total->cells)
        return cell;
    uint64_t served_ns = chart->total->cells[point].measured_ns + cell.alone_ns;
    if (served_ns > cell.measured_ns) {
        cell.measured_ns = served_ns;
        cell.min = fminf(cell.min, 0);
    }
    return cell;
}

static void encode_row(const struct overview *overview, const struct overview_chart *chart,
                       const struct overview_row *row, struct buffer *out) {
    varint_add(out, row->kind);
    if (row->kind == ROW_PART)
        encode_labels(row->key, out);
    else
        varint_add(out, row->id);
    int64_t last_mean = 0;
    for (size_t i = 0; i < overview->grid.n_points; i++) {
        struct overview_cell cell = cell_to_encode(chart, row, i);
        if (overview->points[i].duration_ns > 0)
            encode_cell(&cell, row->kind, overview->points[i].duration_ns, &last_mean, out);
    }
}

struct sorted_row {
    const struct overview_row *row;
    const char *last_label; /* a part's key from its last label on */
    uint64_t index;
};

static struct sorted_row sorted_row_of(const struct overview_chart *chart, size_t index) {
    const struct overview_row *row = chart->rows[index];
    struct sorted_row sorted = {row, "", index};
    const struct label_set labels = label_set_view(row->kind == ROW_PART ? row->key : "");
    struct label label;
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label);)
        sorted.last_label = label.name;
    return sorted;
}

/* Parts compress better beside their like, such as the processes with one comm. */
static int compare_rows(const void *a, const void *b) {
    const struct sorted_row *x = a, *y = b;
    return strcmp(x->last_label, y->last_label) ?: array_compare_numbers(&x->index, &y->index);
}

static void encode_chart(const struct overview *overview, const struct overview_chart *chart,
                         struct buffer *out) {
    CLEANUP(buffer_deinit) struct buffer record = {0}, rows = {0};
    varint_add_word(out, chart->id);
    overview_print_json(chart->head, 0, &record);
    varint_add_record(out, record.data, record.length);
    varint_add(out, chart->n_series);
    varint_add_signed(out, chart->bucket_exponent);
    varint_add(out,
               (chart->has_parts ? CHART_HAS_PARTS : 0) | (chart->has_cpus ? CHART_HAS_CPUS : 0));
    AUTO_FREE struct sorted_row *sorted = xcalloc(chart->n_rows, sizeof(*sorted));
    for (size_t i = 0; i < chart->n_rows; i++)
        sorted[i] = sorted_row_of(chart, i);
    qsort(sorted, chart->n_rows, sizeof(*sorted), compare_rows);
    ARRAY_FOREACH (item, sorted, chart->n_rows) {
        const struct overview_row *row = item->row;
        struct overview_cell whole = overview_row_whole(overview, row);
        if (!row->cells || (row->kind == ROW_PART && !overview_keeps_part(chart, &whole)))
            continue;
        record.length = 0;
        encode_row(overview, chart, row, &record);
        varint_add_record(&rows, record.data, record.length);
    }
    varint_add_record(out, rows.data, rows.length);
}

void level_block_encode(const struct overview *overview, struct buffer *out) {
    CLEANUP(buffer_deinit) struct buffer record = {0}, charts = {0};
    uint64_t last_ns = 0;
    ARRAY_FOREACH (point, overview->points, overview->grid.n_points) {
        if (point->duration_ns == 0)
            continue;
        uint64_t span_ns = point->end_ns - point->start_ns;
        varint_add_signed(&record, (int64_t)(point->start_ns - last_ns));
        varint_add(&record, span_ns);
        varint_add_signed(&record, (int64_t)(span_ns - point->duration_ns));
        last_ns = point->end_ns;
    }
    varint_add_record(out, record.data, record.length);

    record.length = 0;
    buffer_add_char(&record, '{');
    overview_description_print(&overview->description, &record);
    buffer_add_char(&record, '}');
    varint_add_record(out, record.data, record.length);

    ARRAY_FOREACH (chart, overview->charts, overview->n_charts) {
        if (!(*chart)->has_ticks)
            continue;
        record.length = 0;
        encode_chart(overview, *chart, &record);
        varint_add_record(&charts, record.data, record.length);
    }
    varint_add_record(out, charts.data, charts.length);
}

/* A block is decoded twice: first without an overview, only to check it. */
struct level_decoder {
    struct overview *overview;
    struct time_range range;
    size_t n_points;
    uint64_t durations_ns[LEVEL_BLOCK_MAX_POINTS];
    ptrdiff_t indexes[LEVEL_BLOCK_MAX_POINTS]; /* in the overview's grid */
};

static bool decode_points(struct level_decoder *decoder, struct varint_reader in) {
    struct overview_point point = {0};
    for (decoder->n_points = 0; varint_bytes_left(&in) > 0; decoder->n_points++) {
        point.start_ns = point.end_ns + (uint64_t)varint_read_signed(&in);
        point.end_ns = point.start_ns + varint_read(&in);
        point.duration_ns = point.end_ns - point.start_ns - (uint64_t)varint_read_signed(&in);
        if (decoder->n_points == LEVEL_BLOCK_MAX_POINTS || point.duration_ns == 0 ||
            point.start_ns > point.end_ns || !time_range_contains(decoder->range, point.end_ns))
            return false;
        decoder->durations_ns[decoder->n_points] = point.duration_ns;
        decoder->indexes[decoder->n_points] =
            decoder->overview ? overview_add_point(decoder->overview, &point) : -1;
    }
    return !in.has_failed;
}

static int64_t read_code(struct varint_reader *in, enum row_kind kind, int64_t base, int sign) {
    int64_t code = base + sign * zigzag_decode(varint_read_below(in, 4 * MAX_HITS));
    return llabs(code) < (kind == ROW_BUCKET ? MAX_HITS : INFINITE_CODE) ? code
                                                                         : (int64_t)varint_fail(in);
}

static struct overview_cell decode_cell(struct varint_reader *in, enum row_kind kind,
                                        uint64_t usual_ns, int64_t *last_mean) {
    uint64_t flags = varint_read_below(in, CELL_FLAGS_END);
    struct overview_cell cell = {.measured_ns = flags & CELL_IS_MEASURED ? usual_ns : 0};
    if (flags & CELL_HAS_TIMES) {
        cell.measured_ns = varint_read(in);
        cell.alone_ns = varint_read_below(in, cell.measured_ns + 1);
    }
    int64_t mean = 0;
    if (flags & CELL_HAS_MEAN)
        mean = *last_mean = read_code(in, kind, *last_mean, 1);
    cell.max = (float)number_of(flags & CELL_HAS_MAX ? read_code(in, kind, mean, 1) : mean, kind);
    cell.min = (float)number_of(flags & CELL_HAS_MIN ? read_code(in, kind, mean, -1) : mean, kind);
    if (flags & CELL_MIN_IS_ZERO)
        cell.min = 0;
    cell.sum = number_of(mean, kind) * (kind == ROW_BUCKET ? 1 : (double)cell.measured_ns);
    return cell;
}

static struct overview_row *decode_part(struct level_decoder *decoder, struct overview_chart *chart,
                                        struct varint_reader *in) {
    CLEANUP(label_set_deinit) struct label_set labels = {0};
    for (size_t count = varint_read_count(in); count > 0; count--) {
        AUTO_FREE char *name = varint_read_text(in);
        AUTO_FREE char *value = varint_read_text(in);
        if (chart)
            label_set_add(&labels, name, value);
    }
    char unused[1];
    uint64_t id = chart_part_of(&labels, unused, sizeof(unused));
    return id ? overview_row_of(decoder->overview, chart, ROW_PART, id, label_set_key(&labels))
              : NULL;
}

/* `chart` is NULL while the block is checked. */
static bool decode_row(struct level_decoder *decoder, struct overview_chart *chart,
                       struct varint_reader in) {
    static const uint64_t id_limits[ROW_KINDS] = {[ROW_TOTAL] = 1,
                                                  [ROW_CPU] = CPUSET_LIMIT,
                                                  [ROW_BUCKET] = SNAPSHOT_BUCKETS,
                                                  [ROW_BUCKETS_MEASURED] = 1};
    uint64_t kind = varint_read(&in);
    struct overview_row *row = NULL;
    if (kind >= ROW_KINDS)
        return true;
    if (kind == ROW_PART) {
        row = decode_part(decoder, chart, &in);
    } else {
        uint64_t id = varint_read_below(&in, id_limits[kind]);
        row = chart ? overview_row_of(decoder->overview, chart, kind, id, NULL) : NULL;
    }
    int64_t last_mean = 0;
    for (size_t i = 0; (row || !chart) && i < decoder->n_points && !in.has_failed; i++) {
        struct overview_cell cell = decode_cell(&in, kind, decoder->durations_ns[i], &last_mean);
        if (row && cell.measured_ns > 0 && decoder->indexes[i] >= 0)
            overview_add_cell(decoder->overview, row, (size_t)decoder->indexes[i], &cell);
    }
    return !in.has_failed;
}

static bool decode_chart(struct level_decoder *decoder, struct varint_reader in) {
    struct overview *overview = decoder->overview;
    uint64_t id = varint_read_word(&in);
    struct varint_reader head = varint_read_record(&in);
    uint64_t n_series = varint_read_below(&in, UINT32_MAX);
    int64_t exponent = zigzag_decode(varint_read_below(&in, 2 * SNAPSHOT_MAX_EXPONENT + 1));
    uint64_t flags = varint_read(&in);
    struct varint_reader rows = varint_read_record(&in);

    struct overview_chart *chart = NULL;
    if (overview) {
        chart = idmap_get(&overview->charts_by_id, id);
        if (!chart)
            chart =
                overview_add_chart(overview, id, (const char *)head.at, varint_bytes_left(&head));
        if (!chart || !chart->is_wanted)
            return true;
        chart->n_series = (uint32_t)n_series;
        chart->bucket_exponent = (int32_t)exponent;
        chart->has_ticks = true;
        chart->has_parts |= (flags & CHART_HAS_PARTS) != 0;
        chart->has_cpus |= (flags & CHART_HAS_CPUS) != 0;
    }
    while (varint_bytes_left(&rows) > 0)
        if (!decode_row(decoder, chart, varint_read_record(&rows)))
            return false;
    return !rows.has_failed;
}

static bool decode_block(struct level_decoder *decoder, const struct buffer *bytes) {
    struct varint_reader in = varint_reader_of(bytes);
    if (!decode_points(decoder, varint_read_record(&in)))
        return false;
    struct varint_reader text = varint_read_record(&in), charts = varint_read_record(&in);
    if (decoder->overview)
        overview_description_add_json(&decoder->overview->description, (const char *)text.at,
                                      varint_bytes_left(&text));
    while (varint_bytes_left(&charts) > 0)
        if (!decode_chart(decoder, varint_read_record(&charts)))
            return false;
    return !charts.has_failed;
}

bool level_block_add(struct overview *overview, struct recording *recording,
                     const struct recording_block *block) {
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    struct level_decoder decoder = {.range = block->range};
    if (!recording_read(recording, block, &bytes))
        return false;
    if (!decode_block(&decoder, &bytes)) {
        recording_report_damage(recording, block, "its contents are malformed");
        return false;
    }
    overview_make_room(overview);
    decoder.overview = overview;
    return decode_block(&decoder, &bytes);
}
