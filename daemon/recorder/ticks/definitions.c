#include "recorder/ticks/definitions.h"

#include "expose/expose.h"

static void add_text(struct buffer *out, const struct snapshot *snapshot, uint32_t offset) {
    varint_add_text(out, snapshot_text(snapshot, offset));
}

/* Appends `record` with its length, and empties it. */
static void add_record(struct buffer *out, struct buffer *record) {
    varint_add_record(out, record->data, record->length);
    record->length = 0;
}

/* What a family and a chart have in common. */
static void add_description(struct buffer *out, const struct snapshot *snapshot,
                            const struct snapshot_family *family) {
    add_text(out, snapshot, family->name);
    add_text(out, snapshot, family->help);
    add_text(out, snapshot, family->unit);
    varint_add_text(out, expose_type_name(family));
    add_text(out, snapshot, family->metric.name);
    add_text(out, snapshot, family->metric.parent);
    add_text(out, snapshot, family->metric.unit);
    varint_add(out, family->metric.level);
    varint_add_signed(out, family->bucket_exponent);
}

void define_family(struct buffer *out, const struct snapshot *snapshot,
                   const struct snapshot_family *family) {
    add_description(out, snapshot, family);
    varint_add(out, family->classic_bounds);
    varint_add(out, family->schema);
    varint_add(out, family->n_exact_bounds);
    for (size_t i = 0; i < family->n_exact_bounds; i++)
        varint_add_word(out, double_to_bits(snapshot->exact_bounds[family->first_exact_bound + i]));
}

void define_series(struct buffer *out, const struct snapshot *snapshot, size_t series,
                   uint32_t family_number) {
    const struct snapshot_series *row = &snapshot->series[series];
    varint_add(out, family_number);
    varint_add(out, row->section == SNAPSHOT_NONE ? 0 : row->section + 1);
    varint_add(out, row->created_ns);
    varint_add(out, row->n_labels);
    ARRAY_FOREACH (label, snapshot->labels + row->first_label, row->n_labels) {
        add_text(out, snapshot, label->name);
        add_text(out, snapshot, label->value);
    }
}

static void add_section(struct buffer *out, const struct snapshot *snapshot,
                        const struct snapshot_section *section, const uint32_t *series_numbers) {
    add_text(out, snapshot, section->name);
    ARRAY_FOREACH (text, recorded_section_texts, ARRAY_SIZE(recorded_section_texts))
        add_text(out, snapshot, section->definition[*text]);
    varint_add(out, series_numbers[section->up_series]);
    varint_add(out, series_numbers[section->coverage_series]);
    varint_add(out, section->n_failures);
    ARRAY_FOREACH (failure, snapshot->failures + section->first_failure, section->n_failures) {
        add_text(out, snapshot, failure->event);
        add_text(out, snapshot, failure->reason);
        add_text(out, snapshot, failure->message);
    }
}

static void add_chart(struct buffer *out, const struct snapshot *snapshot,
                      const struct history_chart *chart) {
    add_description(out, snapshot,
                    &(struct snapshot_family){.name = chart->name,
                                              .help = chart->help,
                                              .unit = chart->unit,
                                              .type = chart->type,
                                              .metric = chart->metric,
                                              .bucket_exponent = chart->bucket_exponent});
    varint_add_word(out, chart->id);
    varint_add(out, chart->section);
    varint_add(out, chart->first_cpu);
    ARRAY_FOREACH (view, recorded_views, ARRAY_SIZE(recorded_views))
        varint_add(out, chart->views[*view].n_rows);
}

void define_layout(struct buffer *out, const struct snapshot *snapshot,
                   const uint32_t *family_numbers, const uint32_t *series_numbers) {
    CLEANUP(buffer_deinit) struct buffer record = {0};
    varint_add(out, snapshot->n_families);
    for (size_t i = 0; i < snapshot->n_families; i++)
        varint_add(out, family_numbers[i]);
    varint_add(out, snapshot->n_sections);
    ARRAY_FOREACH (section, snapshot->sections, snapshot->n_sections) {
        add_section(&record, snapshot, section, series_numbers);
        add_record(out, &record);
    }
    varint_add(out, snapshot->n_charts);
    ARRAY_FOREACH (chart, snapshot->charts, snapshot->n_charts) {
        add_chart(&record, snapshot, chart);
        add_record(out, &record);
    }
}
