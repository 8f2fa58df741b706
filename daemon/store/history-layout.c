/* Decides which rows the history has, and copies them from one snapshot to the next. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/units.h"
#include "store/internal.h"

#define WANTED_SPAN_NS (300 * NS_PER_SECOND)

enum {
    MIN_TICKS = 300,
    MAX_TICKS = 1200,
    /* For the parts and buckets of all families together. */
    MAX_DETAIL_ROWS = 1024,
    /* The first per-CPU family keeps its CPU rows for the whole history. The others share this many
     * cells, and the web page accumulates more while it is open. */
    SHARED_CPU_CELLS = 16384,
    MIN_CPU_TICKS = 2,
};

void history_writer_deinit(struct history_writer *writer) {
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        free(chart->slots);
        free(chart->parts);
        idmap_deinit(&chart->part_numbers, NULL);
    }
    free(writer->charts);
    free(writer->sums);
    *writer = (struct history_writer){0};
}

static uint32_t wanted_ticks(const struct store *store) {
    return (uint32_t)MIN(MAX(WANTED_SPAN_NS / MAX(store->interval_ns, 1), MIN_TICKS), MAX_TICKS);
}

bool history_writer_is_stale(const struct history_writer *writer, const struct store *store) {
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts)
        if (chart->fingerprint != chart->family->section->fingerprint)
            return true;
    return writer->shape.length != wanted_ticks(store);
}

/* Returns the slot of the family's series number `index`, and adds its part if that is new. */
static const struct chart_slot *assign_slot(struct chart_writer *chart, uint32_t index) {
    const struct label_set labels = label_set_view(chart->family->series[index]->key);
    struct chart_slot *slot = &chart->slots[index];
    *slot = (struct chart_slot){SNAPSHOT_NONE, chart_cpu_of(&labels)};

    char key[HISTORY_KEY_SIZE];
    uint64_t id = chart_part_of(&labels, key, sizeof(key));
    if (id == 0)
        return slot;
    size_t number = (uintptr_t)idmap_get(&chart->part_numbers, id);
    if (number == 0) {
        *ARRAY_APPEND(chart->parts, chart->n_parts) = (struct chart_part){id, index};
        number = chart->n_parts;
        idmap_put(&chart->part_numbers, id, (void *)(uintptr_t)number);
    }
    slot->part = (uint32_t)number - 1;
    return slot;
}

static void assign_slots(struct chart_writer *chart) {
    const struct store_family *family = chart->family;
    uint32_t first_cpu = SNAPSHOT_NONE, end_cpu = 0;

    chart->slots = xcalloc(family->n_series + family->rows.n_spare, sizeof(*chart->slots));
    for (uint32_t i = 0; i < family->n_series; i++) {
        uint32_t cpu = assign_slot(chart, i)->cpu;
        if (cpu != SNAPSHOT_NONE) {
            first_cpu = MIN(first_cpu, cpu);
            end_cpu = MAX(end_cpu, cpu + 1);
        }
    }
    if (family->rows.n_spare == 0)
        idmap_deinit(&chart->part_numbers, NULL);
    chart->published.first_cpu = end_cpu > 0 ? first_cpu : 0;
    chart->n_cpus = end_cpu - chart->published.first_cpu;
}

static void add_chart(struct history_writer *writer, struct store_family *family,
                      uint32_t section) {
    struct chart_writer *chart = ARRAY_APPEND(writer->charts, writer->n_charts);
    chart->family = family;
    chart->fingerprint = family->section->fingerprint;
    uint64_t meaning = chart->fingerprint + (uint64_t)family->bucket_exponent;
    chart->published = (struct history_chart){
        .id = hash_text(hash_text(meaning, family->section->name), family->name),
        .type = family->kind == STORE_COUNTER     ? SNAPSHOT_COUNTER
                : family->kind == STORE_HISTOGRAM ? SNAPSHOT_HISTOGRAM
                                                  : SNAPSHOT_GAUGE,
        .section = section,
        .n_series = (uint32_t)family->n_series,
        .bucket_exponent = family->bucket_exponent,
    };
    assign_slots(chart);
}

static void add_rows(struct history_writer *writer, struct chart_writer *chart,
                     enum history_view view, uint32_t n_rows, uint32_t length) {
    chart->published.views[view] = (struct history_rows){writer->shape.n_cells, n_rows, length};
    writer->shape.n_cells += n_rows * length;
}

static void add_detail_rows(struct history_writer *writer) {
    uint32_t n_left = MAX_DETAIL_ROWS;
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        if (chart->published.type == SNAPSHOT_HISTOGRAM && n_left >= SNAPSHOT_BUCKETS) {
            add_rows(writer, chart, HISTORY_BY_BUCKET, SNAPSHOT_BUCKETS, writer->shape.length);
            n_left -= SNAPSHOT_BUCKETS;
        }
        /* A section whose last cgroup has gone keeps the rows of its former cgroups. */
        if ((chart->n_parts > 0 || chart->family->section->expiring_labels) &&
            n_left >= HISTORY_PARTS) {
            add_rows(writer, chart, HISTORY_BY_PART, HISTORY_PARTS, writer->shape.length);
            chart->published.first_part = writer->shape.n_parts;
            writer->shape.n_parts += (uint32_t)history_count_parts(&chart->published);
            n_left -= HISTORY_PARTS;
        }
    }
}

static void add_cpu_rows(struct history_writer *writer) {
    const struct chart_writer *first = NULL;
    size_t n_sharing = 0, n_left = SHARED_CPU_CELLS;
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        n_sharing += first ? chart->n_cpus : 0;
        first = !first && chart->n_cpus > 0 ? chart : first;
    }
    size_t length = MIN(MAX(n_left / MAX(n_sharing, 1), MIN_CPU_TICKS), writer->shape.length);
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        if (chart == first) {
            add_rows(writer, chart, HISTORY_BY_CPU, chart->n_cpus, writer->shape.length);
        } else if (chart->n_cpus * length <= n_left) {
            add_rows(writer, chart, HISTORY_BY_CPU, chart->n_cpus, (uint32_t)length);
            n_left -= chart->n_cpus * length;
        }
    }
}

void history_writer_lay_out(struct history_writer *writer, const struct store *store,
                            struct snapshot_writer *snapshot) {
    writer->shape.length = wanted_ticks(store);
    for (uint32_t i = 0; i < store->n_sections; i++)
        ARRAY_FOREACH (family, store->sections[i]->families, store->sections[i]->n_families)
            if ((*family)->kind != STORE_OPERAND && !(*family)->is_shared)
                add_chart(writer, *family, i);

    size_t n_sums = 0;
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        add_rows(writer, chart, HISTORY_TOTAL, 1, writer->shape.length);
        n_sums = MAX(n_sums, chart->n_parts + chart->family->rows.n_spare + chart->n_cpus);
    }
    writer->sums = xcalloc(n_sums, sizeof(*writer->sums));
    add_detail_rows(writer);
    add_cpu_rows(writer);

    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        snapshot_writer_add_chart(snapshot, &chart->published, chart->family->name,
                                  chart->family->help, chart->family->unit);
        snapshot_writer_describe_chart(snapshot, &chart->family->metric);
    }
    snapshot_writer_shape_history(snapshot, &writer->shape);
}

bool history_writer_extend(struct history_writer *writer, struct snapshot_writer *snapshot) {
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        struct history_chart *published = &chart->published;
        while (published->n_series < chart->family->n_series) {
            bool had_parts = chart->n_parts > 0;
            const struct chart_slot *slot = assign_slot(chart, published->n_series++);
            if ((slot->part != SNAPSHOT_NONE && !had_parts) ||
                (slot->cpu != SNAPSHOT_NONE && slot->cpu - published->first_cpu >= chart->n_cpus))
                return false;
            snapshot_writer_count_chart_series(snapshot, (size_t)(chart - writer->charts),
                                               published->n_series);
        }
    }
    return true;
}

static void inherit_rows(const struct history_writer *writer, const struct history_chart *chart,
                         const struct history_writer *previous, const struct history_chart *old,
                         enum history_view view) {
    const struct history_rows *to = &chart->views[view], *from = &old->views[view];
    uint64_t end = previous->history->n_ticks, n_kept = MIN(end, MIN(to->length, from->length));
    for (uint32_t row = 0; row < to->n_rows; row++) {
        uint32_t old_row = view == HISTORY_BY_CPU ? row + chart->first_cpu - old->first_cpu : row;
        if (old_row >= from->n_rows)
            continue;
        float *cells = history_row(writer->history, &writer->shape, to, row);
        const float *old_cells = history_row(previous->history, &previous->shape, from, old_row);
        if (to->length == from->length)
            memcpy(cells, old_cells, to->length * sizeof(*cells));
        else
            for (uint64_t tick = end - n_kept; tick < end; tick++)
                cells[tick % to->length] = old_cells[tick % from->length];
    }
}

static void inherit_chart(const struct history_writer *writer, const struct history_chart *chart,
                          const struct history_writer *previous, const struct history_chart *old) {
    for (enum history_view view = 0; view < HISTORY_VIEWS; view++)
        inherit_rows(writer, chart, previous, old, view);
    memcpy(history_parts(writer->history, &writer->shape) + chart->first_part,
           history_parts(previous->history, &previous->shape) + old->first_part,
           MIN(history_count_parts(chart), history_count_parts(old)) * sizeof(struct history_part));
}

void history_writer_inherit(struct history_writer *writer, struct snapshot_writer *snapshot,
                            const struct history_writer *previous) {
    struct history *history = writer->history = snapshot_writer_history(snapshot);
    float *cells = history_row(history, &writer->shape, &(struct history_rows){0}, 0);
    for (size_t i = 0; i < writer->shape.n_cells; i++)
        cells[i] = NAN;
    if (!previous->history)
        return;

    *history = *previous->history;
    uint64_t n_kept = MIN(history->n_ticks, MIN(writer->shape.length, previous->shape.length));
    for (uint64_t tick = history->n_ticks - n_kept; tick < history->n_ticks; tick++)
        history->realtimes_ns[tick % writer->shape.length] =
            previous->history->realtimes_ns[tick % previous->shape.length];

    /* The order of the charts seldom changes, so each search starts after the previous match. */
    size_t at = 0;
    ARRAY_FOREACH (chart, writer->charts, writer->n_charts) {
        for (size_t tries = 0; tries < previous->n_charts; tries++) {
            const struct history_chart *old =
                &previous->charts[at++ % previous->n_charts].published;
            if (old->id == chart->published.id) {
                inherit_chart(writer, &chart->published, previous, old);
                break;
            }
        }
    }
}
