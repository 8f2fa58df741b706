#include "section/trigger-operands.h"

#include <strings.h>

#include "common/text.h"
#include "plan/aggregation.h"
#include "plan/labels.h"
#include "plan/placement.h"
#include "plan/section-ops.h"
#include "section/kinds.h"

static bool is_histogram(const struct plan_section *section) {
    return section->config->kind == &histogram_kind || section->config->kind == &latency_kind;
}

/* Of the sections of one name, the one that is served on this host comes first. */
static const struct plan_section *find_section(const struct plan *plan, const char *name) {
    const struct plan_section *found = NULL;
    int best = -1;
    ARRAY_FOREACH (section, plan->sections, plan->n_sections) {
        int rank = 2 * !section->config->is_hidden + !section->is_for_other_hosts;
        if (rank > best && text_equal(section->config->name, name)) {
            found = section;
            best = rank;
        }
    }
    return found;
}

static bool find_metric(const struct plan *plan, const char *name, struct trigger_input *input) {
    ARRAY_FOREACH (section, plan->sections, plan->n_sections)
        ARRAY_FOREACH (metric, section->metrics,
                       section->config->is_hidden ? 0 : section->n_metrics)
            if (strcasecmp(metric->name, name) == 0) {
                input->section = (size_t)(section - plan->sections);
                input->metric = metric->name;
                return true;
            }
    return false;
}

/* One config is sent to many kinds of host, whose tables have different metrics. */
static bool has_metrics_section(const struct plan *plan) {
    ARRAY_FOREACH (section, plan->sections, plan->n_sections)
        if (section->config->kind == &metrics_kind)
            return true;
    return false;
}

static void suggest_name(const struct plan *plan, const struct plan_section *owner,
                         struct suggestion *suggestion) {
    suggestion_offer(suggestion, TRIGGER_SECONDS);
    ARRAY_FOREACH (section, plan->sections, plan->n_sections) {
        if (section->config->kind != owner->config->kind && !section->config->is_hidden)
            suggestion_offer(suggestion, section->config->name);
        ARRAY_FOREACH (metric, section->metrics, section->n_metrics)
            suggestion_offer(suggestion, metric->name);
    }
}

/* A preset with a section of that name, or NULL. */
static const char *find_preset(const char *name) {
    AUTO_FREE char *heading_end = xasprintf(" %s]\n", name);
    size_t count;
    const struct config_preset *presets = config_presets(&count);
    ARRAY_FOREACH (preset, presets, count)
        if (strstr(preset->text, heading_end))
            return preset->name;
    return NULL;
}

static int refuse_name(const struct plan *plan, struct plan_section *owner, const char *name,
                       struct trigger_input *input, struct error *error) {
    if (plan->config->has_unread_sections || strlist_has(&plan->config->unread_names, name))
        return -ECANCELED;
    if (text_equal(name, "s") || text_equal(name, "sec"))
        return error_set(error, -EINVAL,
                         "there is no section \"%s\"; a rate is written NAME / seconds > 5000",
                         name);
    bool may_be_metric = has_metrics_section(plan) && input->operand.function == CONDITION_VALUE;
    const char *preset = may_be_metric ? NULL : find_preset(name);
    if (preset)
        return error_set(error, -EINVAL,
                         "there is no section \"%s\"; add \"%s\" to `presets` in [daemon]", name,
                         preset);
    struct suggestion suggestion = {.word = name};
    suggest_name(plan, owner, &suggestion);
    if (!may_be_metric)
        return error_set(error, -EINVAL, "there is no section \"%.100s\"%s", name,
                         suggestion.hint[0]
                             ? suggestion.hint
                             : "; a condition names sections, as `pmud check` lists them");
    input->section = PLAN_NONE;
    if (!owner->subject.failure.reason)
        failure_set(
            &owner->subject.failure, FAILURE_NOT_FOUND,
            "there is no section \"%.100s\", and no [metrics] section gives it on this host%s",
            name, suggestion.hint);
    return 0;
}

static int check_section(const struct plan_section *owner, const struct plan_section *section,
                         const char *name, struct error *error) {
    const struct section_kind *kind = section->config->kind;
    if (section == owner)
        return error_set(error, -EINVAL, "\"%s\" is the trigger's own name; rename the trigger",
                         name);
    if (kind == &metrics_kind)
        return error_set(error, -EINVAL, "\"%s\" is a [metrics] section; name one of its metrics",
                         name);
    if (kind == owner->config->kind || kind == &profile_kind)
        return error_set(error, -EINVAL, "\"%s\" %s", name, section->ops->why_no_operand);
    if (section->config->is_hidden)
        return error_set(error, -EINVAL,
                         "\"%s\" is hidden, and a condition uses only what is served", name);
    return 0;
}

int trigger_operand_find(const struct plan *plan, struct plan_section *owner, const char *name,
                         struct trigger_input *input, struct error *error) {
    const struct plan_section *section = find_section(plan, name);
    bool is_value = input->operand.function == CONDITION_VALUE;
    if ((!section || section == owner || section->config->kind == &metrics_kind) && is_value &&
        find_metric(plan, name, input))
        return 0;
    if (!section)
        return refuse_name(plan, owner, name, input, error);
    if (check_section(owner, section, name, error) < 0)
        return -EINVAL;
    if (is_value && is_histogram(section))
        return error_set(error, -EINVAL,
                         "\"%s\" is a histogram; write quantile(%s, 0.99), count(%s) or sum(%s)",
                         name, name, name, name);
    if (!is_value && !is_histogram(section))
        return error_set(error, -EINVAL,
                         "\"%s\" is no latency or histogram; its name alone gives its value", name);
    input->section = (size_t)(section - plan->sections);
    return 0;
}

static void add_once(struct strlist *names, const char *name) {
    if (!strlist_has(names, name))
        strlist_add(names, name);
}

static void add_scope_labels(struct strlist *names, enum config_per per) {
    CLEANUP(label_set_deinit) struct label_set labels = {0};
    struct label label;
    plan_add_labels(&labels, NULL, NULL, per, 0);
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label);) {
        AUTO_FREE char *name = xstrndup(label.name, label.name_length);
        add_once(names, name);
    }
}

static void add_cgroup_labels(struct strlist *names, const struct config_section *config) {
    if (config->cgroups.count > 0) {
        add_once(names, PLAN_CGROUP_LABEL);
        add_once(names, "unit");
    }
    for (size_t i = 0; config->containers.count > 0 && plan_container_labels[i]; i++)
        add_once(names, plan_container_labels[i]);
    if (config_section_has_cgroups(config))
        add_once(names, PLAN_CONTAINER_ID_LABEL);
}

static void add_counter_labels(struct strlist *names, const struct plan_section *section) {
    /* The settings of every kind that counts start with these. */
    const struct aggregation_settings *settings = section->config->settings;
    enum config_per per = section->config->per;
    ARRAY_FOREACH (event, section->events, section->n_events)
        ARRAY_FOREACH (part, event->event.parts, event->event.n_parts)
            per = placement_widen(part, per);
    add_scope_labels(names, per);
    if (section->has_event_label)
        add_once(names, "event");
    ARRAY_FOREACH (label, settings->labels.items, settings->labels.count)
        add_once(names, *label);
}

static const struct plan_metric *metric_of(const struct plan_section *section, const char *name) {
    ARRAY_FOREACH (metric, section->metrics, section->n_metrics)
        if (text_equal(metric->name, name))
            return metric;
    return NULL;
}

static void list_labels(const struct plan_section *sections, const struct trigger_input *input,
                        struct strlist *names) {
    const struct plan_section *section = &sections[input->section];
    const struct plan_metric *metric = metric_of(section, input->metric);
    const struct plan_formula *formula = &section->formula;
    add_cgroup_labels(names,
                      (formula->n_operands ? &sections[formula->operands[0]] : section)->config);
    if (metric && metric->pmu)
        add_once(names, "pmu");
    if (metric || section->config->kind == &derived_kind)
        add_scope_labels(names, metric ? metric->per : formula->per);
    else
        add_counter_labels(names, section);
}

/* What a host's CPU decides is a failure on that host, and no error of the config. */
static void check_sum(struct plan_section *owner, const struct plan_section *section,
                      const struct trigger_input *input) {
    const struct strlist *by = &owner->trigger->settings->by;
    const struct plan_metric *metric = metric_of(section, input->metric);
    struct failure *failure = &owner->subject.failure;
    const char *label = metric && metric->pmu && !strlist_has(by, "pmu") ? "pmu"
                        : metric && metric->per == CONFIG_PER_SOCKET && !strlist_has(by, "socket")
                            ? "socket"
                            : NULL;
    if (label && !metric->failure.reason) {
        failure_set(failure, FAILURE_OPERAND, "%s has a value for each %s, and those have no sum",
                    metric->name, label);
        failure_add_remedy(failure, "Add `by = %s`", label);
    }
    const struct event *first = NULL;
    ARRAY_FOREACH (event, section->events, metric ? 0 : section->n_events) {
        if (event->event.n_parts == 0)
            continue;
        if (first && (first->unit != event->event.unit || first->is_gauge != event->event.is_gauge))
            failure_set(failure, FAILURE_OPERAND,
                        "\"%s\" has events of different units, which have no sum",
                        section->config->name);
        first = &event->event;
    }
}

static bool may_lack_labels(const struct plan_section *section, const struct trigger_input *input) {
    const struct plan_metric *metric = metric_of(section, input->metric);
    ARRAY_FOREACH (event, section->events, metric ? 0 : section->n_events)
        if (event->event.failure.reason)
            return true;
    return section->has_error || section->is_for_other_hosts || (metric && metric->failure.reason);
}

static int refuse_label(const struct plan_section *owner, const char *label, const char *operand,
                        const struct strlist *known, struct error *error) {
    AUTO_FREE char *list = strlist_join(known, ", ");
    AUTO_FREE char *subject = operand ? xasprintf("\"%s\"", operand) : xstrdup("the condition");
    return error_at(error, *config_section_find_key(owner->config, "by"),
                    "by: %s has no label \"%.100s\"; it has %s", subject, label,
                    known->count ? list : "none");
}

/* A CPU that is not hybrid has no `pmu`, and the same config must work there. */
static const char *find_missing(const struct strlist *by, const struct strlist *labels) {
    ARRAY_FOREACH (label, by->items, by->count)
        if (!strlist_has(labels, *label) && !text_equal(*label, "pmu"))
            return *label;
    return NULL;
}

int trigger_operands_check(struct plan_section *owner, struct plan_trigger *trigger,
                           struct error *error) {
    const struct config *config = owner->config->config;
    const struct plan_section *sections = owner - (owner->config - config->sections);
    const struct strlist *by = &trigger->settings->by;
    CLEANUP(strlist_deinit) struct strlist all_labels = {0};
    bool is_uncertain = false;

    ARRAY_FOREACH (input, trigger->inputs, trigger->n_inputs) {
        const struct plan_section *section =
            input->section == PLAN_NONE ? NULL : &sections[input->section];
        if (section)
            owner->fingerprint = hash_text(owner->fingerprint + section->fingerprint, "");
        if (!section || may_lack_labels(section, input)) {
            is_uncertain = true;
            if (!section || section->has_error)
                continue;
        }
        CLEANUP(strlist_deinit) struct strlist labels = {0};
        list_labels(sections, input, &labels);
        check_sum(owner, section, input);
        ARRAY_FOREACH (label, labels.items, labels.count) {
            add_once(&all_labels, *label);
            input->is_split |= strlist_has(by, *label);
        }
        const char *missing = find_missing(by, &labels);
        if (input->is_split && missing && !may_lack_labels(section, input))
            return refuse_label(owner, missing, section->config->name, &labels, error);
    }
    const char *missing = find_missing(by, &all_labels);
    return missing && !is_uncertain ? refuse_label(owner, missing, NULL, &all_labels, error) : 0;
}

/* A formula has no unit that could be checked. */
static bool is_count(const struct plan *plan, const struct trigger_input *input) {
    if (input->operand.function == CONDITION_COUNT)
        return true;
    if (input->section == PLAN_NONE || input->metric)
        return false;
    const struct plan_section *section = &plan->sections[input->section];
    ARRAY_FOREACH (family, section->families, section->n_families)
        if (family->unit == EVENT_UNIT_SECONDS)
            return false;
    return section->n_families > 0 && section->config->kind != &derived_kind;
}

void trigger_operands_check_units(const struct plan *plan, struct plan_section *owner) {
    const struct plan_trigger *trigger = owner->trigger;
    if (!trigger || owner->has_error || owner->warning)
        return;
    AUTO_FREE bool *are_counts = xcalloc(trigger->n_inputs + 1, sizeof(bool));
    for (size_t i = 0; i < trigger->n_inputs; i++)
        are_counts[i + 1] = is_count(plan, &trigger->inputs[i]);
    if (condition_compares_count_with_time(&trigger->condition, are_counts))
        owner->warning = xstrdup("the condition compares a count with a time: 5m is 300 seconds, "
                                 "and five million is 5e6");
}
