#include "plan/status.h"

#include "common/cleanup.h"
#include "common/text.h"
#include "event/uprobe.h"
#include "plan/trigger.h"

static void add_entry(struct section_status *section, struct status_entry entry, struct location at,
                      const struct failure *failure) {
    entry.failure.at = entry.runtime_failure.at = at;
    failure_copy(&entry.failure, failure);
    section->entries[section->n_entries++] = entry;
}

static void add_missing_file(struct section_status *section, const struct plan_event *event) {
    const char *path = event->event.file;
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        if (entry->is_of_missing_file && text_equal(entry->name, path))
            return;
    CLEANUP(failure_deinit) struct failure failure = {0};
    failure_set(&failure, FAILURE_NOT_FOUND, "no program is at that path any more");
    failure_add_remedy(&failure, "Processes that still run the old file go on being counted");
    add_entry(section, (struct status_entry){path, .is_of_missing_file = true}, event->at,
              &failure);
}

static void section_init(struct section_status *status, const struct plan_section *section) {
    const struct plan_subject *subject = &section->subject;
    size_t count = section->n_events + section->n_metrics + (subject->name != NULL) +
                   (section->cgroup_limit.reason);
    ARRAY_FOREACH (event, section->events, section->n_events)
        count += uprobe_lacks_file(&event->event);
    *status = (struct section_status){section, xcalloc(count, sizeof(struct status_entry))};

    ARRAY_FOREACH (event, section->events, section->n_events)
        add_entry(status,
                  (struct status_entry){event->event.name, event, event->cost.total,
                                        .is_operand = section->n_metrics > 0},
                  event->at, &event->event.failure);
    ARRAY_FOREACH (metric, section->metrics, section->n_metrics)
        add_entry(status,
                  (struct status_entry){metric->title, NULL, metric->cost.total, .metric = metric},
                  metric->at, &metric->failure);
    if (subject->name)
        add_entry(status, (struct status_entry){subject->name, NULL, subject->cost.total},
                  subject->at, &subject->failure);
    if (section->cgroup_limit.reason)
        add_entry(status, (struct status_entry){"cgroups"}, section->config->at,
                  &section->cgroup_limit);
    ARRAY_FOREACH (event, section->events, section->n_events)
        if (uprobe_lacks_file(&event->event))
            add_missing_file(status, event);
}

struct plan_status *plan_status_new(const struct plan *plan) {
    struct plan_status *status = xcalloc(1, sizeof(*status));
    *status = (struct plan_status){plan, xcalloc(plan->n_sections, sizeof(struct section_status)),
                                   plan->n_sections};
    for (size_t i = 0; i < plan->n_sections; i++)
        section_init(&status->sections[i], &plan->sections[i]);
    return status;
}

void plan_status_free(struct plan_status *status) {
    if (!status)
        return;
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        ARRAY_FOREACH (entry, section->entries, section->n_entries) {
            failure_deinit(&entry->failure);
            failure_deinit(&entry->runtime_failure);
        }
        free(section->entries);
    }
    free(status->sections);
    free(status);
}

const struct failure *status_entry_failure(const struct status_entry *entry) {
    if (entry->failure.reason)
        return &entry->failure;
    return entry->runtime_failure.reason ? &entry->runtime_failure : NULL;
}

static bool is_skipped(const struct section_status *section, const struct status_entry *entry) {
    enum failure_reason reason = entry->failure.reason;
    if (entry->repeats_failure || entry->is_operand)
        return true;
    if (reason == FAILURE_SERIES_LIMIT && plan_section_gives_way(section->section))
        return true;
    return (section->section->config->optional || section->section->is_for_other_hosts) &&
           !section->reports_for_preset &&
           (reason == FAILURE_NOT_FOUND || reason == FAILURE_UNSUPPORTED);
}

bool status_entry_is_skipped(const struct section_status *section,
                             const struct status_entry *entry) {
    if (entry->failure.reason != FAILURE_CGROUP_LIMIT)
        return is_skipped(section, entry);
    /* Cgroups that are left out do not matter to a section that counts nothing on this host. */
    ARRAY_FOREACH (other, section->entries, section->n_entries)
        if (other != entry && !is_skipped(section, other))
            return false;
    return true;
}

void section_status_fail(struct section_status *section, const struct failure *failure) {
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        if (!entry->failure.reason)
            failure_copy(&entry->failure, failure);
}

bool section_status_is_skipped(const struct section_status *section) {
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        if (!status_entry_is_skipped(section, entry))
            return false;
    return true;
}

bool section_status_is_shown(const struct section_status *section) {
    return !section->section->config->is_hidden && !section_status_is_skipped(section);
}

size_t section_status_count_series(const struct section_status *section) {
    size_t count = 0;
    bool counts_any = false;
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        if (!entry->failure.reason) {
            count += entry->n_series;
            counts_any = true;
        }
    return counts_any ? count + section->section->n_extra_series : 0;
}

struct status_totals plan_status_totals(const struct plan_status *status) {
    struct status_totals totals = {0};
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        if (section->section->config->is_hidden || plan_section_is_formula(section->section))
            continue;
        ARRAY_FOREACH (entry, section->entries, section->n_entries) {
            if (entry->is_operand)
                continue;
            totals.n_counting += !entry->failure.reason;
            totals.n_giving_way +=
                !entry->failure.reason && plan_section_gives_way(section->section);
            totals.n_failing += entry->failure.reason && !status_entry_is_skipped(section, entry);
            totals.n_lent += entry->failure.reason == FAILURE_LENT;
        }
    }
    return totals;
}

/* A formula takes its operand's reason, so that an optional formula is skipped along with it. An
 * operand that lacks some cgroups still serves for the others. */
static void inherit(struct failure *failure, const struct section_status *operand,
                    const struct status_entry *entry, const struct failure *cause) {
    if (!cause->reason || cause->reason == FAILURE_CGROUP_LIMIT || entry->is_of_missing_file ||
        failure->reason)
        return;
    AUTO_FREE char *what = xasprintf("%s of \"%s\"", entry->name, operand->section->config->name);
    failure_inherit(failure, what, cause);
}

static void check_operands(const struct plan_status *status, struct section_status *section) {
    const struct plan_formula *formula = &section->section->formula;
    ARRAY_FOREACH (index, formula->operands, formula->n_operands) {
        const struct section_status *operand = &status->sections[*index];
        bool is_all_skipped = section_status_is_skipped(operand);
        /* An optional list of events stands for those of them that this host has. */
        ARRAY_FOREACH (entry, operand->entries, operand->n_entries)
            if (is_all_skipped || !status_entry_is_skipped(operand, entry))
                inherit(&section->entries[0].failure, operand, entry, &entry->failure);
    }
}

/* A metric takes the first failure among its events. */
static void check_metrics(struct section_status *section, bool at_runtime) {
    ARRAY_FOREACH (entry, section->entries + section->section->n_events,
                   section->section->n_metrics) {
        struct failure *failure = at_runtime ? &entry->runtime_failure : &entry->failure;
        if (at_runtime)
            failure_deinit(failure);
        ARRAY_FOREACH (index, entry->metric->value.events, entry->metric->value.n_events) {
            const struct status_entry *event = &section->entries[*index];
            const struct failure *cause = at_runtime ? &event->runtime_failure : &event->failure;
            if (cause->reason && !failure->reason)
                failure_inherit(failure, event->name, cause);
        }
    }
}

void plan_status_check_input(const struct plan_status *status, const struct trigger_input *input,
                             bool at_runtime, struct failure *failure) {
    if (input->section == PLAN_NONE)
        return;
    const struct section_status *operand = &status->sections[input->section];
    bool is_all_skipped = section_status_is_skipped(operand);
    ARRAY_FOREACH (entry, operand->entries, operand->n_entries)
        if (input->metric ? entry->metric && text_equal(entry->metric->name, input->metric)
                          : is_all_skipped || !status_entry_is_skipped(operand, entry))
            inherit(failure, operand, entry,
                    at_runtime ? &entry->runtime_failure : &entry->failure);
}

/* Call it after the formulas and metrics have their failures, since triggers use those too. */
static void check_triggers(struct plan_status *status, bool at_runtime) {
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        const struct plan_trigger *trigger = section->section->trigger;
        if (!trigger)
            continue;
        struct status_entry *entry = &section->entries[0];
        struct failure *failure = at_runtime ? &entry->runtime_failure : &entry->failure;
        if (at_runtime)
            failure_deinit(failure);
        ARRAY_FOREACH (input, trigger->inputs, trigger->n_inputs)
            plan_status_check_input(status, input, at_runtime, failure);
    }
}

void plan_status_follow_operands(struct plan_status *status) {
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        check_metrics(section, true);
        const struct plan_formula *formula = &section->section->formula;
        if (formula->n_operands == 0)
            continue;
        struct failure *failure = &section->entries[0].runtime_failure;
        failure_deinit(failure);
        ARRAY_FOREACH (index, formula->operands, formula->n_operands) {
            const struct section_status *operand = &status->sections[*index];
            ARRAY_FOREACH (entry, operand->entries, operand->n_entries)
                inherit(failure, operand, entry, &entry->runtime_failure);
        }
    }
    check_triggers(status, true);
}

/* The section that best says why a preset gives nothing, or NULL if it gives something. */
static struct section_status *find_preset_failure(struct plan_status *status, const char *preset) {
    struct section_status *found = NULL;
    ARRAY_FOREACH (candidate, status->sections, status->n_sections) {
        const struct plan_section *section = candidate->section;
        if (!text_equal(section->config->preset, preset) || plan_section_is_formula(section))
            continue;
        if (!section_status_is_skipped(candidate))
            return NULL;
        if (!section->config->is_hidden &&
            (!found || (found->section->is_for_other_hosts && !section->is_for_other_hosts)))
            found = candidate;
    }
    return found;
}

/* Someone who asks for a preset by name must learn that it gives nothing. */
static void check_preset(struct plan_status *status, const char *preset) {
    struct section_status *section = find_preset_failure(status, preset);
    if (!section)
        return;
    section->reports_for_preset = true;
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        failure_add_remedy(&entry->failure,
                           "This host can count nothing of the preset \"%s\"; take it out of "
                           "`presets`",
                           preset);
}

void plan_status_finish(struct plan_status *status) {
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        check_operands(status, section);
        check_metrics(section, false);
    }
    check_triggers(status, false);

    size_t count;
    const struct config_preset *presets = config_presets(&count);
    ARRAY_FOREACH (preset, presets, count)
        if (!preset->is_default)
            check_preset(status, preset->name);
}
