#include "recorder/ticks/export-samples.h"

#include <fnmatch.h>
#include <math.h>

#include "expose/number.h"

enum {
    FLUSH_BYTES = 64 << 10
};

const char *export_sample_suffix(enum sample_kind kind) {
    static const char *const suffixes[SAMPLE_KINDS] = {
        [SAMPLE_VALUE] = "",
        [SAMPLE_BUCKET] = "_bucket",
        [SAMPLE_SUM] = "_sum",
        [SAMPLE_COUNT] = "_count",
    };
    return suffixes[kind];
}

void export_add_bound(struct buffer *out, double bound) {
    char text[NUMBER_SIZE] = "+Inf";
    if (!isinf(bound))
        number_spell_bound(text, bound);
    buffer_add_text(out, text);
}

/* A histogram is also selected by the name of any of its samples. */
static bool matches(const char *glob, const char *name, bool is_histogram) {
    for (enum sample_kind kind = 0; kind < (is_histogram ? SAMPLE_KINDS : 1); kind++) {
        AUTO_FREE char *whole = xasprintf("%s%s", name, export_sample_suffix(kind));
        if (fnmatch(glob, whole, 0) == 0)
            return true;
    }
    return false;
}

bool *export_select_families(const struct series_selection *selection,
                             const struct snapshot *snapshot) {
    const struct strlist *globs = selection->metrics;
    bool *is_selected = xcalloc(snapshot->n_families, sizeof(bool));
    for (size_t i = 0; i < snapshot->n_families; i++) {
        const struct snapshot_family *family = &snapshot->families[i];
        is_selected[i] = !globs || globs->count == 0;
        for (size_t k = 0; !is_selected[i] && k < globs->count; k++)
            is_selected[i] = matches(globs->items[k], snapshot_text(snapshot, family->name),
                                     family->type == SNAPSHOT_HISTOGRAM);
    }
    return is_selected;
}

size_t export_samples(const struct snapshot *snapshot, const struct snapshot_family *family,
                      size_t series, struct export_sample samples[EXPORT_MAX_SAMPLES]) {
    if (family->type != SNAPSHOT_HISTOGRAM) {
        samples[0] = (struct export_sample){.value = snapshot->tick->values[series].value};
        return 1;
    }
    const struct snapshot_histogram *histogram = snapshot_histogram(snapshot, family, series);
    struct classic_buckets buckets;
    uint64_t counts[CLASSIC_MAX_BUCKETS];
    classic_buckets_init(&buckets, snapshot, family);
    double count = (double)classic_buckets_count(&buckets, family, histogram, counts);

    size_t n = 0;
    for (; n < buckets.count; n++)
        samples[n] = (struct export_sample){SAMPLE_BUCKET, buckets.bounds[n], (double)counts[n]};
    samples[n++] = (struct export_sample){SAMPLE_BUCKET, INFINITY, count};
    samples[n++] = (struct export_sample){.kind = SAMPLE_SUM, .value = histogram->sum};
    samples[n++] = (struct export_sample){.kind = SAMPLE_COUNT, .value = count};
    return n;
}

int export_flush(struct buffer *text, bool is_last, FILE *out, struct error *error) {
    size_t length = text->length;
    if (length < FLUSH_BYTES && !is_last)
        return 0;
    text->length = 0;
    if ((length > 0 && fwrite(text->data, 1, length, out) < length) || fflush(out) != 0)
        return error_set(error, -errno, "cannot write the series: %m");
    return 0;
}

int export_refuse_empty(bool has_ticks, struct error *error) {
    return error_set(error, -ENOENT, "%s",
                     has_ticks ? "no recorded metric has such a name"
                               : "the recording has no ticks in that time");
}
