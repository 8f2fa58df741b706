/* Declaring sections and families, and the order of the steps in a tick. */
#include <math.h>

#include "common/strlist.h"
#include "common/text.h"
#include "store/internal.h"

struct store *store_new(void) {
    struct store *store = xcalloc(1, sizeof(*store));
    health_init(&store->health);
    saved_totals_init(&store->saved);
    store->layout_is_stale = true;
    return store;
}

static void clear_failures(struct store_section *section) {
    ARRAY_FOREACH (failure, section->failures, section->n_failures) {
        free((char *)failure->event);
        free((char *)failure->reason);
        free((char *)failure->message);
    }
    free(TAKE(section->failures));
    section->n_failures = 0;
}

static void release_family(struct store_family *family) {
    formula_drop_all(family);
    family_free(family);
}

static void section_free(struct store_section *section) {
    ARRAY_FOREACH (family, section->families, section->n_families)
        release_family(*family);
    free(section->families);
    trigger_free(section->trigger);
    clear_failures(section);
    ARRAY_FOREACH (text, section->definition, DEFINITION_TEXTS)
        free(*text);
    free(section->name);
    free(section);
}

void store_free(struct store *store) {
    if (!store)
        return;
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        section_free(*section);
    free(store->sections);
    layout_deinit(&store->layout);
    saved_totals_deinit(&store->saved);
    health_deinit(&store->health);
    free(store);
}

static void clear_windows(struct store_section *section) {
    window_clear(&section->running);
    window_clear(&section->wanted);
    ARRAY_FOREACH (family, section->families, section->n_families)
        measure_clear_windows(*family);
}

static void undeclare(struct store_section *section) {
    section->declared = false;
    section->relabelled = false;
    section->expiring_labels = section->late_labels = NULL;
    ARRAY_FOREACH (family, section->families, section->n_families) {
        (*family)->declared = false;
        formula_drop_all(*family);
        ARRAY_FOREACH (series, (*family)->series, (*family)->n_series) {
            (*series)->declared = false;
            (*series)->n_handles = 0;
        }
    }
}

void store_begin(struct store *store, uint64_t interval_ns, uint64_t window_ns, uint64_t now_ns) {
    bool same_clock = interval_ns == store->interval_ns && window_ns == store->window_ns;
    if (!same_clock)
        store->clock = window_clock_make(interval_ns, window_ns);
    store->interval_ns = interval_ns;
    store->window_ns = window_ns;
    store->declared_ns = now_ns;
    store->is_within_limits = false;

    store->previous = TAKE(store->sections);
    store->n_previous = store->n_sections;
    store->n_sections = 0;
    for (size_t i = 0; i < store->n_previous; i++) {
        map_add(&store->previous_by_name, store->previous[i]->name, i);
        undeclare(store->previous[i]);
        if (!same_clock)
            clear_windows(store->previous[i]);
    }
}

struct store_section *store_declare_section(struct store *store, const char *name,
                                            uint64_t fingerprint) {
    size_t index = SIZE_MAX;
    struct store_section *section;
    if (map_get(&store->previous_by_name, name, &index)) {
        section = store->previous[index];
        section->redefined = section->fingerprint != fingerprint;
    } else {
        section = xcalloc(1, sizeof(*section));
        section->store = store;
        section->name = xstrdup(name);
        section->redefined = true;
    }
    if (section->redefined) {
        clear_windows(section);
        section->running_ns = section->wanted_ns = 0;
    }
    if (index != store->n_sections)
        store->layout_is_stale = true;
    section->fingerprint = fingerprint;
    section->declared = true;
    map_add(&store->configured_names, name, 0);
    *ARRAY_APPEND(store->sections, store->n_sections) = section;
    return section;
}

void store_declare_label_fingerprint(struct store_section *section, uint64_t fingerprint) {
    section->relabelled = section->label_fingerprint != fingerprint;
    section->label_fingerprint = fingerprint;
}

void store_declare_unserved_section(struct store *store, const char *name) {
    map_add(&store->configured_names, name, 0);
}

uint64_t store_interval_ns(const struct store_section *section) {
    return section->store->interval_ns;
}

void store_declare_expiring_labels(struct store_section *section, const char *const *labels) {
    section->expiring_labels = labels;
}

void store_declare_present_value(struct store_section *section, const char *value) {
    AUTO_FREE char *served = text_valid_utf8(value);
    map_add(&section->present_values, served, 0);
}

static void set_text(struct store *store, char **text, const char *value) {
    if (text_equal(*text, value))
        return;
    free(*text);
    *text = value ? xstrdup(value) : NULL;
    store->layout_is_stale = true;
}

static struct store_family *find_family(const struct store_section *section, enum store_kind kind,
                                        const char *name) {
    ARRAY_FOREACH (family, section->families, section->n_families)
        if ((*family)->kind == kind && text_equal((*family)->name, name))
            return *family;
    return NULL;
}

struct store_family *store_declare_family(struct store_section *section,
                                          const struct store_family_spec *spec) {
    struct store_family *family = find_family(section, spec->kind, spec->name);
    if (!family) {
        family = family_new(section, spec->kind, spec->name);
        *ARRAY_APPEND(section->families, section->n_families) = family;
    } else if (family->resolution != spec->resolution) {
        ARRAY_FOREACH (series, family->series, family->n_series)
            (*series)->total = ceil((*series)->total * spec->resolution / family->resolution);
    }
    set_text(section->store, &family->help, spec->help);
    set_text(section->store, &family->unit, spec->unit);
    set_text(section->store, &family->peak_name, spec->peak_name);
    set_text(section->store, &family->metric.name, spec->metric.name);
    set_text(section->store, &family->metric.parent, spec->metric.parent);
    set_text(section->store, &family->metric.unit, spec->metric.unit);
    section->store->layout_is_stale |= family->metric.level != spec->metric.level;
    family->metric.level = spec->metric.level;
    family->resolution = spec->resolution;
    family->is_shared = spec->is_shared;
    family->max_series = spec->max_series;
    if (spec->kind == STORE_HISTOGRAM)
        histogram_declare(family, spec);
    family->declared = true;
    return family;
}

/* The names that no other family may have. As in OpenMetrics, a "_total" makes no difference. */
static void list_names(const struct store_family *family, struct strlist *names) {
    static const char *const suffixes[] = {"", "_bucket", "_sum", "_count"};
    for (size_t i = 0; i < (family->kind == STORE_HISTOGRAM ? ARRAY_SIZE(suffixes) : 1); i++) {
        AUTO_FREE char *name = xasprintf("%s%s", family->name, suffixes[i]);
        if (text_ends_with(name, "_total"))
            name[strlen(name) - strlen("_total")] = '\0';
        strlist_add(names, name);
    }
    if (family->peak_name)
        strlist_add(names, family->peak_name);
}

static void add_declared_names(const struct store_section *section, struct map *taken) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    ARRAY_FOREACH (family, section->families, section->n_families)
        if ((*family)->declared)
            list_names(*family, &names);
    ARRAY_FOREACH (name, names.items, names.count)
        map_add(taken, *name, 0);
}

/* The plan keeps the names of declared families apart, but knows nothing of one that only stays. */
static bool name_is_taken(const struct map *taken, const struct store_family *orphan) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    if (!orphan->is_shared)
        list_names(orphan, &names);
    ARRAY_FOREACH (name, names.items, names.count)
        if (map_get(taken, *name, NULL))
            return true;
    return false;
}

static void sweep_section(struct store_section *section, const struct map *taken_names) {
    bool has_declared_family = false;
    trigger_sweep(section);
    ARRAY_FOREACH (family, section->families, section->n_families) {
        formula_bind(*family);
        has_declared_family = has_declared_family || (*family)->declared;
    }

    size_t n_kept = 0;
    ARRAY_FOREACH (family, section->families, section->n_families) {
        /* An edit may have put another family in its place, as with another unit. A section that
         * has no family at all has only failed. */
        bool is_replaced = !(*family)->declared && ((section->redefined && has_declared_family) ||
                                                    name_is_taken(taken_names, *family));
        family_sweep(*family, !section->relabelled && !is_replaced);
        if ((*family)->declared || (*family)->n_series > 0) {
            section->families[n_kept++] = *family;
        } else {
            release_family(*family);
            section->store->layout_is_stale = true;
        }
    }
    section->n_families = n_kept;
    map_deinit(&section->present_values);
}

void store_end(struct store *store) {
    ARRAY_FOREACH (section, store->previous, store->n_previous)
        if (!(*section)->declared) {
            if (map_get(&store->configured_names, (*section)->name, NULL))
                ARRAY_FOREACH (family, (*section)->families, (*section)->n_families)
                    family_sweep(*family, false);
            section_free(*section);
            store->layout_is_stale = true;
        }
    free(TAKE(store->previous));
    store->n_previous = 0;
    map_deinit(&store->previous_by_name);

    CLEANUP(map_deinit) struct map taken_names = {0};
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        add_declared_names(*section, &taken_names);
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        sweep_section(*section, &taken_names);
    saved_totals_keep_sections(&store->saved, &store->configured_names);
    map_deinit(&store->configured_names);
}

void store_declare_definition(struct store_section *section, enum section_definition which,
                              const char *text) {
    if (text_equal(section->definition[which], text))
        return;
    free(section->definition[which]);
    section->definition[which] = xstrdup(text);
    section->store->layout_is_stale = true;
}

void store_set_failures(struct store_section *section, const struct store_failure *failures,
                        size_t n_failures) {
    bool same = n_failures == section->n_failures;
    for (size_t i = 0; same && i < n_failures; i++)
        same = text_equal(failures[i].event, section->failures[i].event) &&
               text_equal(failures[i].reason, section->failures[i].reason) &&
               text_equal(failures[i].message, section->failures[i].message);
    if (same)
        return;

    clear_failures(section);
    ARRAY_FOREACH (failure, failures, n_failures)
        *ARRAY_APPEND(section->failures, section->n_failures) = (struct store_failure){
            xstrdup(failure->event), xstrdup(failure->reason), xstrdup(failure->message)};
    section->store->layout_is_stale = true;
}

void store_cover(struct store_section *section, uint64_t running_ns, uint64_t wanted_ns) {
    section->running_ns += (double)running_ns;
    section->wanted_ns += (double)wanted_ns;
}

void store_uncover(struct store_section *section, uint64_t lost_ns) {
    section->running_ns -= (double)lost_ns;
}

void store_pause(struct store_section *section, uint64_t pause_ns) {
    section->pause_ns = pause_ns;
    section->paused_at_ns = section->store->declared_ns;
}

/* Regular ticks lie on multiples of the interval. */
static void split_advance(struct interval_split *split, uint64_t interval_ns, uint64_t now_ns) {
    split->ticked_ns = split->now_ns;
    if (!split->is_early)
        split->begun_ns = split->ticked_ns;
    split->now_ns = now_ns;
    split->is_early = now_ns / interval_ns == split->ticked_ns / interval_ns;
}

int store_tick(struct store *store, const struct store_moment *moment) {
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        ARRAY_FOREACH (family, (*section)->families, (*section)->n_families)
            formula_follow(*family);
    window_clock_advance(&store->clock, moment->monotonic_ns);
    split_advance(&store->split, store->interval_ns, moment->monotonic_ns);
    limits_apply(store);
    ARRAY_FOREACH (section, store->sections, store->n_sections)
        if ((*section)->trigger)
            trigger_tick(*section, moment);
    ARRAY_FOREACH (section, store->sections, store->n_sections) {
        ARRAY_FOREACH (family, (*section)->families, (*section)->n_families)
            if ((*family)->kind == STORE_DERIVED)
                formula_tick(*family, moment->monotonic_ns);
        ARRAY_FOREACH (family, (*section)->families, (*section)->n_families) {
            family_expire(*family, moment->monotonic_ns);
            measure_tick(*family);
        }
    }
    health_tick(store, moment);
    return publish_tick(store, moment);
}
