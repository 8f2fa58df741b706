#include "source/trigger-inputs.h"

#include "common/text.h"
#include "plan/trigger.h"
#include "store/trigger.h"

static struct store_trigger_input find_input(const struct plan_status *status,
                                             const struct section_handles *all,
                                             const struct trigger_input *input) {
    struct store_trigger_input found = {.operand = input->operand, .is_split = input->is_split};
    CLEANUP(failure_deinit) struct failure failure = {0};
    plan_status_check_input(status, input, false, &failure);
    if (input->section == PLAN_NONE || failure.reason)
        return found;

    const struct plan_section *section = status->sections[input->section].section;
    const char *family = !input->metric && section->n_families ? section->families[0].name : NULL;
    ARRAY_FOREACH (metric, section->metrics, section->n_metrics)
        if (text_equal(metric->name, input->metric))
            family = metric->family_name;
    if (family && all[input->section].section)
        found.family = store_find_family(all[input->section].section, family);
    return found;
}

static struct store_series *declare_count(struct store_section *section, const char *name) {
    static const struct store_family_spec spec = {
        STORE_COUNTER,   STORE_TRIGGER_FAMILY, "How often the trigger has fired", "",
        .resolution = 1, .is_shared = true};
    CLEANUP(label_set_deinit) struct label_set labels = {0};
    label_set_add(&labels, "trigger", name);
    return store_declare_series(store_declare_family(section, &spec), &labels);
}

void trigger_inputs_declare(const struct plan_status *status, const struct section_handles *all) {
    for (size_t i = 0; i < status->n_sections; i++) {
        const struct plan_section *section = status->sections[i].section;
        const struct plan_trigger *trigger = section->trigger;
        /* With a failure of its own it is not evaluated. With an operand's, the others still count.
         */
        if (!trigger || !all[i].section || section->subject.failure.reason)
            continue;
        AUTO_FREE struct store_trigger_input *inputs = xcalloc(trigger->n_inputs, sizeof(*inputs));
        for (size_t j = 0; j < trigger->n_inputs; j++)
            inputs[j] = find_input(status, all, &trigger->inputs[j]);

        const struct trigger_settings *settings = trigger->settings;
        store_declare_trigger(all[i].section,
                              &(struct store_trigger_spec){
                                  .condition = &trigger->condition,
                                  .n_fired = declare_count(all[i].section, section->config->name),
                                  .text = section->subject.name,
                                  .inputs = inputs,
                                  .n_inputs = trigger->n_inputs,
                                  .by = &settings->by,
                                  .for_ns = settings->for_ns,
                                  .before_ns = settings->before_ns,
                                  .after_ns = settings->after_ns,
                                  .cooldown_ns = settings->cooldown_ns,
                              });
    }
}
