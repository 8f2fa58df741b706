/* [trigger NAME]: a condition over other sections, which saves an incident when it holds. */
#include <string.h>

#include "common/text.h"
#include "common/units.h"
#include "config/located-value.h"
#include "config/section-keys.h"
#include "plan/section-ops.h"
#include "section/kinds.h"
#include "section/trigger-operands.h"

/* docs/configuration.md states these. */
#define DEFAULT_BEFORE_NS (300 * NS_PER_SECOND)
#define DEFAULT_AFTER_NS (30 * NS_PER_SECOND)
#define DEFAULT_COOLDOWN_NS (600 * NS_PER_SECOND)
#define MAX_DURATION_NS (NS_PER_SECOND * 3600 * 24 * 7)
#define MAX_CONDITION_BYTES 1000 /* as much as a trigger_firing holds */

static struct trigger_settings *settings_of(const struct config_section *section) {
    return section->settings;
}

static void deinit_settings(void *pointer) {
    struct trigger_settings *settings = pointer;
    config_text_deinit(&settings->condition);
    strlist_deinit(&settings->by);
}

static int set_condition(struct loader *loader, const struct config_text *value,
                         struct error *error) {
    if (strlen(value->text) > MAX_CONDITION_BYTES)
        return error_set(error, -E2BIG, "it is longer than the limit of %d bytes",
                         MAX_CONDITION_BYTES);
    config_text_append(&settings_of(&loader->section)->condition, value);
    return 0;
}

static uint64_t hash_condition(const struct config_section *section) {
    return key_hash_text(settings_of(section)->condition.text);
}

static int add_by(struct loader *loader, const char *item, struct location at,
                  struct error *error) {
    struct strlist *by = &settings_of(&loader->section)->by;
    (void)at;
    /* A breakdown's `by = task.comm` gives the label task_comm. */
    AUTO_FREE char *label = xstrdup(item);
    for (char *dot = label; (dot = strchr(dot, '.'));)
        *dot = '_';
    if (strlist_has(by, label))
        return error_set(error, -EINVAL, "\"%.100s\" is given twice", item);
    strlist_add(by, label);
    return 0;
}

static uint64_t hash_by(const struct config_section *section) {
    return key_hash_list(&settings_of(section)->by);
}

static int read_duration(const struct config_text *value, uint64_t *duration_ns,
                         struct error *error) {
    return key_read_duration(text_equal(value->text, "0") ? "0s" : value->text, 0, MAX_DURATION_NS,
                             duration_ns, error);
}

static int set_for(struct loader *loader, const struct config_text *value, struct error *error) {
    return read_duration(value, &settings_of(&loader->section)->for_ns, error);
}

static int set_before(struct loader *loader, const struct config_text *value, struct error *error) {
    return read_duration(value, &settings_of(&loader->section)->before_ns, error);
}

static int set_after(struct loader *loader, const struct config_text *value, struct error *error) {
    return read_duration(value, &settings_of(&loader->section)->after_ns, error);
}

static int set_cooldown(struct loader *loader, const struct config_text *value,
                        struct error *error) {
    return read_duration(value, &settings_of(&loader->section)->cooldown_ns, error);
}

static const struct config_key *const keys[] = {
    KEY("condition", VALUE_FILTER, hash_condition, set_condition, .required = true),
    KEY("by", VALUE_LIST, hash_by, .add = add_by),
    KEY("for", VALUE_WORD, key_not_in_fingerprint, set_for, .is_independent = true),
    KEY("before", VALUE_WORD, key_not_in_fingerprint, set_before, .is_independent = true),
    KEY("after", VALUE_WORD, key_not_in_fingerprint, set_after, .is_independent = true),
    KEY("cooldown", VALUE_WORD, key_not_in_fingerprint, set_cooldown, .is_independent = true),
    &key_optional,
    &key_when,
    NULL,
};

static int finish(struct loader *loader, struct error *error) {
    const struct config_section *section = &loader->section;
    struct trigger_settings *settings = settings_of(section);
    (void)error;
    if (!config_section_find_key(section, "before"))
        settings->before_ns = DEFAULT_BEFORE_NS;
    if (!config_section_find_key(section, "after"))
        settings->after_ns = DEFAULT_AFTER_NS;
    if (!config_section_find_key(section, "cooldown"))
        settings->cooldown_ns = DEFAULT_COOLDOWN_NS;
    return 0;
}

struct condition_parse {
    struct plan *plan;
    struct plan_section *section;
    struct plan_trigger *trigger;
};

static int look_up(void *context, const char *name, struct condition_operand operand,
                   struct error *error) {
    const struct condition_parse *parse = context;
    struct plan_trigger *trigger = parse->trigger;
    if (text_equal(name, TRIGGER_SECONDS) && operand.function == CONDITION_VALUE)
        return 0;
    struct trigger_input input = {.operand = operand};
    int result = trigger_operand_find(parse->plan, parse->section, name, &input, error);
    if (result < 0)
        return result;
    *ARRAY_APPEND(trigger->inputs, trigger->n_inputs) = input;
    return (int)trigger->n_inputs;
}

static void warn_of_recorder(struct plan *plan, const struct config_section *config) {
    const struct config_recorder *recorder = &plan->config->recorder;
    const struct trigger_settings *settings = settings_of(config);
    const struct location *before_at = config_section_find_key(config, "before");
    AUTO_FREE char *max_age = format_duration(recorder->max_age_ns);
    if (!recorder->is_on && !plan->config->has_unread_sections)
        diagnostics_add(
            &plan->diagnostics, SEVERITY_WARNING, config->at,
            "without a [recorder] section, \"%s\" only counts and logs its firings, and "
            "saves no incident",
            config->name);
    else if (recorder->is_on &&
             settings->before_ns + settings->for_ns + settings->after_ns > recorder->max_age_ns)
        diagnostics_add(
            &plan->diagnostics, SEVERITY_WARNING, before_at ? *before_at : config->at,
            "`before`, `for` and `after` add up to more than max_age (%s), so incidents "
            "will lack their start; shorten them, or raise max_age in [recorder]",
            max_age);
}

static int refer(struct plan *plan, struct plan_section *section, struct error *error) {
    const struct trigger_settings *settings = settings_of(section->config);
    if (!settings->condition.text)
        return -ECANCELED;
    struct location at = config_text_locate(&settings->condition, 0);
    AUTO_FREE char *line = text_join_lines(settings->condition.text);
    if (!section->is_for_other_hosts)
        plan_section_set_subject(section, line, at);
    if (!section->has_error)
        warn_of_recorder(plan, section->config);

    struct plan_trigger *trigger = xcalloc(1, sizeof(*trigger));
    trigger->settings = settings;
    section->trigger = section->spec = trigger;
    struct condition_parse parse = {plan, section, trigger};
    int result = condition_parse(&trigger->condition, line, look_up, &parse, error);
    if (result == 0 && trigger->n_inputs == 0)
        result = error_set(error, -EINVAL, "it names no section");
    if (result == 0 || result == -ECANCELED)
        return result;
    error_prefix(error, "condition: ");
    return error_locate(error, -EINVAL, at);
}

/* By now the formulas that it uses have their operands, and with them their labels. */
static int name(struct plan_section *section, struct error *error) {
    return trigger_operands_check(section, section->spec, error);
}

static void cost(const struct plan *plan, struct plan_section *section) {
    trigger_operands_check_units(plan, section);
    section->subject.cost.for_each_cgroup = !section->subject.failure.reason;
}

static void free_spec(void *spec) {
    struct plan_trigger *trigger = spec;
    expression_deinit(&trigger->condition);
    free(trigger->inputs);
    free(trigger);
}

static const struct section_ops *choose_ops(const struct config_section *section) {
    static const struct section_ops ops = {
        .why_no_operand = "is a trigger, which has no count",
        .refer = refer,
        .name = name,
        .cost = cost,
        .free_spec = free_spec,
    };
    (void)section;
    return &ops;
}

const struct section_kind trigger_kind = {
    .name = "trigger",
    .keys = keys,
    .default_per = CONFIG_PER_HOST,
    .settings_size = sizeof(struct trigger_settings),
    .deinit_settings = deinit_settings,
    .finish = finish,
    .choose_ops = choose_ops,
};
