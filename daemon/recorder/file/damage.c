/* The list of what could not be read. */
#include "common/text.h"
#include "recorder/file/internal.h"

enum {
    MAX_DAMAGE = 1000
};

static void widen(struct time_range *range, struct time_range other) {
    range->from_ns = other.from_ns < range->from_ns ? other.from_ns : range->from_ns;
    range->to_ns = other.to_ns > range->to_ns ? other.to_ns : range->to_ns;
}

void damage_add(struct recording *recording, struct time_range range, const char *what,
                const char *cause) {
    if (recording->n_damage > MAX_DAMAGE) {
        widen(&recording->damage[MAX_DAMAGE].range, range);
        return;
    }
    if (recording->n_damage == MAX_DAMAGE) {
        what = "more blocks";
        cause = "too many parts are damaged to list each";
    }
    ARRAY_FOREACH (known, recording->damage, recording->n_damage) {
        if (time_ranges_overlap(known->range, range) && text_equal(known->what, what) &&
            text_equal(known->cause, cause)) {
            widen(&known->range, range);
            return;
        }
    }
    *ARRAY_APPEND(recording->damage, recording->n_damage) =
        (struct recording_damage){range, text_valid_utf8(what), text_valid_utf8(cause)};
}

void damage_clear(struct recording *recording) {
    ARRAY_FOREACH (damage, recording->damage, recording->n_damage) {
        free(damage->what);
        free(damage->cause);
    }
    free(TAKE(recording->damage));
    recording->n_damage = 0;
}

void recording_report_damage(struct recording *recording, const struct recording_block *block,
                             const char *cause) {
    struct indexed_block *item = block_index_find(&recording->index, block->id);
    if (item && item->is_reported)
        return;
    if (item)
        item->is_reported = true;
    const char *name = block->name ?: "";
    AUTO_FREE char *what = xasprintf("%s%s%s", block->kind, *name ? " " : "", name);
    damage_add(recording, block->range, what, cause);
}

size_t recording_damage(const struct recording *recording, const struct recording_damage **damage) {
    *damage = recording->damage;
    return recording->n_damage;
}
