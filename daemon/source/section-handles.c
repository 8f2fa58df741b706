#include "source/section-handles.h"

#include "plan/labels.h"
#include "source/trigger-inputs.h"

enum {
    MAX_DEFINITION_LENGTH = 500
};

double section_handles_resolution(enum event_unit unit) {
    if (unit == EVENT_UNIT_SECONDS)
        return 1e9;
    return unit == EVENT_UNIT_JOULES ? 1e6 : 1;
}

static void add_family(struct section_handles *handles, const struct store_family_spec *spec) {
    struct store_family *family = store_declare_family(handles->section, spec);
    *ARRAY_APPEND(handles->families, handles->n_families) = family;
}

static void declare_families(struct section_handles *handles, const struct plan_section *section) {
    ARRAY_FOREACH (family, section->families, section->n_families)
        add_family(handles, &(struct store_family_spec){
                                .kind = family->bounds     ? STORE_HISTOGRAM
                                        : family->is_gauge ? STORE_GAUGE
                                                           : STORE_COUNTER,
                                .name = family->name,
                                .help = family->help,
                                .unit = event_unit_name(family->unit),
                                .peak_name = family->peak_name,
                                .resolution = section_handles_resolution(family->unit),
                                .max_series = family->max_series,
                                .bucket_exponent =
                                    family->unit == EVENT_UNIT_SECONDS ? STORE_TIME_EXPONENT : 0,
                                .classic_bounds = family->bounds,
                                .bucket_options = family->bucket_options,
                            });
}

static void add_operand(struct section_handles *handles, double resolution) {
    AUTO_FREE char *name = xasprintf("%zu", handles->n_families);
    add_family(handles, &(struct store_family_spec){
                            .kind = STORE_OPERAND, .name = name, .resolution = resolution});
}

static void declare_formula(struct section_handles *handles, const struct plan_section *section) {
    const struct plan_formula *formula = &section->formula;
    for (size_t i = 0; i < formula->n_operands; i++)
        add_operand(handles, 1);
    struct store_family_spec result = {STORE_DERIVED, section->families[0].name,
                                       section->families[0].help, "", .resolution = 1};
    store_declare_formula(store_declare_family(handles->section, &result), &formula->expression,
                          handles->families, handles->n_families, NULL);
}

static void declare_metric_formula(const struct section_handles *handles,
                                   const struct section_status *section,
                                   const struct plan_metric_formula *formula,
                                   const struct store_family_spec *result,
                                   const struct label_set *labels) {
    AUTO_FREE struct store_family **operands =
        xcalloc(formula->n_events, sizeof(struct store_family *));
    for (size_t i = 0; i < formula->n_events; i++)
        if (formula->events[i] != PLAN_NONE && !section->entries[formula->events[i]].failure.reason)
            operands[i] = handles->families[formula->events[i]];
    store_declare_formula(store_declare_family(handles->section, result), &formula->expression,
                          operands, formula->n_events, labels);
}

static void declare_metric(const struct section_handles *handles,
                           const struct section_status *section, const struct plan_metric *metric) {
    CLEANUP(label_set_deinit) struct label_set labels = {0};
    if (metric->pmu)
        label_set_add(&labels, "pmu", metric->pmu);
    struct store_family_spec value = {
        STORE_DERIVED,   metric->family_name,
        metric->help,    "",
        .resolution = 1, .metric = {metric->name, metric->parent, metric->unit, metric->level}};
    declare_metric_formula(handles, section, &metric->value, &value, &labels);
    if (metric->threshold.n_events == 0)
        return;

    static const struct store_family_spec threshold = {
        STORE_DERIVED,
        STORE_THRESHOLD_FAMILY,
        "1 if the metric is past the threshold in perf's table, else 0",
        "",
        .resolution = 1,
        .is_shared = true};
    label_set_add(&labels, "metric", metric->family_name);
    declare_metric_formula(handles, section, &metric->threshold, &threshold, &labels);
}

static void declare_metrics(struct section_handles *handles, const struct section_status *section) {
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        if (entry->is_operand)
            add_operand(handles, section_handles_resolution(entry->event->event.unit));
        else if (entry->metric && !entry->failure.reason)
            declare_metric(handles, section, entry->metric);
}

static void declare_cgroups(const struct section_handles *handles,
                            const struct plan_section *section) {
    static const char *const identities[] = {PLAN_CGROUP_LABEL, PLAN_CONTAINER_ID_LABEL, NULL};
    ARRAY_FOREACH (cgroup, section->cgroups.items, section->cgroups.count)
        store_declare_present_value(handles->section,
                                    cgroup->matches_cgroups ? cgroup->path : cgroup->container_id);
    if (config_section_has_cgroups(section->config))
        store_declare_expiring_labels(handles->section, identities);
    /* A formula has the labels of its operands. */
    if (section->config->containers.count > 0 || plan_section_is_formula(section))
        store_declare_late_labels(handles->section, plan_container_labels);
}

static uint64_t hash_list(uint64_t hash, const struct strlist *list) {
    ARRAY_FOREACH (item, list ? list->items : NULL, list->count)
        hash = hash_text(hash, *item);
    return hash + 1;
}

/* Hashes the settings that decide which label sets the section gives. A filter is not among them.
 */
static uint64_t hash_label_sets(const struct plan_section *section) {
    const struct config_section *config = section->config;
    AUTO_FREE char *cpus = cpuset_format(config_section_cpus(config));
    uint64_t hash = hash_text(config->per, config->per == CONFIG_PER_HOST ? "" : cpus);
    hash = hash_text(hash, section->has_event_label ? config->event.text : "");
    hash = hash_list(hash_list(hash, &config->cgroups), &config->containers);
    return hash_list(hash, section->keys.labels);
}

/* The page shows these and searches them at each tick, so a long list is cut. */
static void declare_list(struct store_section *handle, enum section_definition which,
                         const struct strlist *list) {
    AUTO_FREE char *whole = strlist_join(list, ", ");
    AUTO_FREE char *text = xstrndup(whole, MAX_DEFINITION_LENGTH);
    store_declare_definition(handle, which, text);
}

static void declare_definition(struct store_section *handle, const struct section_status *status) {
    const struct config_section *config = status->section->config;
    AUTO_FREE char *location =
        config->at.file ? xasprintf("%s:%u", config->at.file, config->at.line) : xstrdup("");
    store_declare_definition(handle, DEFINITION_LOCATION, location);

    CLEANUP(strlist_deinit) struct strlist events = {0};
    if (config->event.text)
        strlist_add(&events, config->event.text);
    else
        ARRAY_FOREACH (entry, status->entries, status->n_entries)
            strlist_add(&events, entry->name);
    declare_list(handle, DEFINITION_EVENTS, &events);
    declare_list(handle, DEFINITION_CGROUPS, &config->cgroups);
    declare_list(handle, DEFINITION_CONTAINERS, &config->containers);
}

struct section_handles *section_handles_declare(const struct plan_status *status,
                                                struct store *store) {
    struct section_handles *all = xcalloc(status->n_sections, sizeof(*all));
    store_declare_limit(store, status->plan->config->max_series);
    for (size_t i = 0; i < status->n_sections; i++) {
        const struct plan_section *section = status->sections[i].section;
        if (!section_status_is_shown(&status->sections[i])) {
            store_declare_unserved_section(store, section->config->name);
            continue;
        }
        all[i].section = store_declare_section(store, section->config->name, section->fingerprint);
        store_declare_label_fingerprint(all[i].section, hash_label_sets(section));
        declare_definition(all[i].section, &status->sections[i]);
        declare_cgroups(&all[i], section);
        if (section->n_metrics > 0)
            declare_metrics(&all[i], &status->sections[i]);
        else if (!plan_section_is_formula(section))
            declare_families(&all[i], section);
        else if (!section->trigger && !status->sections[i].entries[0].failure.reason)
            declare_formula(&all[i], section);
    }
    trigger_inputs_declare(status, all);
    return all;
}

void section_handles_free(struct section_handles *all, size_t count) {
    ARRAY_FOREACH (handles, all, count)
        free(handles->families);
    free(all);
}

static void set_failures(struct store_section *handle, const struct section_status *section) {
    AUTO_FREE struct store_failure *failures = NULL;
    size_t count = 0;
    ARRAY_FOREACH (entry, section->entries, section->n_entries) {
        const struct failure *failure = status_entry_failure(entry);
        if (failure && !status_entry_is_skipped(section, entry))
            *ARRAY_APPEND(failures, count) = (struct store_failure){
                entry->name, failure_word(failure->reason), failure->message};
    }
    store_set_failures(handle, failures, count);
}

void section_handles_set_failures(const struct section_handles *all,
                                  const struct plan_status *status) {
    for (size_t i = 0; i < status->n_sections; i++)
        if (all[i].section)
            set_failures(all[i].section, &status->sections[i]);
}
