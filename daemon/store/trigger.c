/* When a trigger fires. Its condition is evaluated once in each interval, for each group of series
 * that have the same values of `by`. An early tick, and one with late counts, is added to the next.
 * A tick allocates only when it meets a new group. */
#include "store/trigger.h"

#include <math.h>
#include <stdio.h>

#include "common/cleanup.h"
#include "common/idmap.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"
#include "store/trigger-sums.h"

struct trigger_group {
    struct label_set labels;
    uint64_t holds_since_ns; /* 0 unless the condition held at the last evaluation */
    bool has_fired;          /* and the condition has not been false since */
    bool is_ready;           /* it has held for long enough, and has not fired */
    double value;
    double *sums; /* of all inputs, one after the other */
};

struct store_trigger {
    bool declared;
    struct expression condition;
    struct store_trigger_input *inputs;
    size_t n_inputs, n_sums;
    double *variables;
    struct strlist by;
    uint64_t for_ns;
    struct store_series *n_fired;

    /* The sums of the inputs that are not split. Without `by`, it is the only group. */
    struct trigger_group whole;
    struct idmap groups; /* by a hash of their labels */
    uint64_t begun_ns;   /* where the sums start; 0 until a tick has passed */

    struct trigger_firing firing; /* the last; its time is 0 if there has been none */
    uint64_t held_until_ns;       /* 0 once the end of that firing has been reported */
    /* For store_take_firing(). One firing can end in the tick in which the next one happens. */
    struct trigger_firing ended;
    bool has_new_firing, has_new_end;
};

/* One pass over a trigger's groups. */
struct evaluation {
    struct store_trigger *trigger;
    uint64_t now_ns, interval_ns;
    bool is_unmeasured, has_fired_group;
    struct trigger_group *ready; /* that has held for longest, or NULL */
};

static void group_deinit(struct trigger_group *group) {
    label_set_deinit(&group->labels);
    free(group->sums);
}

static void group_free(void *group) {
    group_deinit(group);
    free(group);
}

static void drop_definition(struct store_trigger *trigger) {
    expression_deinit(&trigger->condition);
    strlist_deinit(&trigger->by);
    free(trigger->inputs);
    free(trigger->variables);
}

void trigger_free(struct store_trigger *trigger) {
    if (!trigger)
        return;
    drop_definition(trigger);
    group_deinit(&trigger->whole);
    idmap_deinit(&trigger->groups, group_free);
    free(trigger);
}

void trigger_sweep(struct store_section *section) {
    if (section->trigger && !section->trigger->declared)
        trigger_free(TAKE(section->trigger));
    else if (section->trigger)
        section->trigger->declared = false;
}

/* Calls `visit` for each group that the condition is evaluated for. It returns whether to keep it.
 */
static void visit_groups(struct store_trigger *trigger,
                         bool (*visit)(void *context, uint64_t key, void *group), void *context) {
    if (trigger->by.count > 0)
        idmap_sift(&trigger->groups, visit, context);
    else
        visit(context, 0, &trigger->whole);
}

static bool clear_sums(void *context, uint64_t key, void *value) {
    const struct store_trigger *trigger = context;
    struct trigger_group *group = value;
    (void)key;
    memset(group->sums, 0, trigger->n_sums * sizeof(double));
    return true;
}

static bool resize_sums(void *context, uint64_t key, void *value) {
    const struct store_trigger *trigger = context;
    struct trigger_group *group = value;
    group->sums = xreallocarray(group->sums, trigger->n_sums, sizeof(double));
    return clear_sums(context, key, value);
}

struct store_family *store_find_family(const struct store_section *section, const char *name) {
    ARRAY_FOREACH (family, section->families, section->n_families)
        if ((*family)->declared && text_equal((*family)->name, name))
            return *family;
    return NULL;
}

void store_declare_trigger(struct store_section *section, const struct store_trigger_spec *spec) {
    if (section->redefined)
        trigger_free(TAKE(section->trigger));
    if (!section->trigger)
        section->trigger = xcalloc(1, sizeof(*section->trigger));
    struct store_trigger *trigger = section->trigger;

    bool has_same_inputs = trigger->n_inputs == spec->n_inputs, is_split = false;
    struct store_trigger_input *inputs = xcalloc(spec->n_inputs, sizeof(*inputs));
    size_t n_sums = 0;
    for (size_t i = 0; i < spec->n_inputs; i++) {
        inputs[i] = spec->inputs[i];
        is_split |= inputs[i].is_split;
        n_sums += trigger_sums_length(&inputs[i]);
        has_same_inputs = has_same_inputs && inputs[i].family == trigger->inputs[i].family;
    }
    drop_definition(trigger);
    trigger->inputs = inputs;
    trigger->n_inputs = spec->n_inputs;
    trigger->variables = xcalloc(spec->n_inputs + 1, sizeof(double));
    expression_copy(&trigger->condition, spec->condition);
    ARRAY_FOREACH (name, spec->by->items, is_split ? spec->by->count : 0)
        strlist_add(&trigger->by, *name);
    if (!has_same_inputs || n_sums != trigger->n_sums) {
        trigger->n_sums = n_sums;
        trigger->begun_ns = 0;
        resize_sums(trigger, 0, &trigger->whole);
        idmap_sift(&trigger->groups, resize_sums, trigger);
    }

    struct trigger_firing *firing = &trigger->firing;
    (void)snprintf(firing->trigger, sizeof(firing->trigger), "%s", section->name);
    (void)snprintf(firing->condition, sizeof(firing->condition), "%s", spec->text);
    firing->before_ns = spec->before_ns;
    firing->after_ns = spec->after_ns;
    firing->cooldown_ns = spec->cooldown_ns;
    trigger->for_ns = spec->for_ns;
    trigger->n_fired = spec->n_fired;
    trigger->declared = true;
}

/* NULL for a container whose names are not known yet, if `by` needs them. */
static struct trigger_group *find_group(struct store_trigger *trigger,
                                        const struct store_series *series) {
    const struct label_set labels = label_set_view(series->key);
    struct label label;
    uint64_t hash = 0;
    ARRAY_FOREACH (name, trigger->by.items, trigger->by.count) {
        bool is_found = label_set_find(&labels, *name, &label);
        if (!is_found && series->is_pending)
            return NULL;
        hash =
            hash_bytes(is_found ? hash_bytes(hash, label.value, label.value_length) : hash, "", 1);
    }
    struct trigger_group *group = idmap_get(&trigger->groups, hash);
    if (group)
        return group;

    group = xcalloc(1, sizeof(*group));
    group->sums = xcalloc(trigger->n_sums, sizeof(double));
    ARRAY_FOREACH (name, trigger->by.items, trigger->by.count)
        if (label_set_find(&labels, *name, &label)) {
            AUTO_FREE char *value = xstrndup(label.value, label.value_length);
            label_set_add(&group->labels, *name, value);
        }
    idmap_put(&trigger->groups, hash, group);
    return group;
}

/* Returns whether some counts are late. */
static bool add_tick(struct store_trigger *trigger) {
    bool is_late = false;
    size_t offset = 0;
    ARRAY_FOREACH (input, trigger->inputs, trigger->n_inputs) {
        const struct store_family *family = input->family;
        ARRAY_FOREACH (item, family ? family->series : NULL, family->n_series) {
            struct store_series *series = *item;
            /* One that has ended since the last tick still has its last counts. */
            if (!series->declared ? series->increase == 0 : !series->served && series->lost)
                continue;
            struct trigger_group *group =
                input->is_split ? find_group(trigger, series) : &trigger->whole;
            if (group)
                is_late |= trigger_sums_add(group->sums + offset, series);
        }
        offset += trigger_sums_length(input);
    }
    return is_late;
}

/* Ticks are not exactly an interval apart, so this rounds to whole ticks. */
static bool has_passed(const struct evaluation *evaluation, uint64_t since_ns, uint64_t wait_ns) {
    uint64_t interval_ns = evaluation->interval_ns;
    return (evaluation->now_ns - since_ns + interval_ns / 2) / interval_ns * interval_ns >= wait_ns;
}

static bool evaluate_group(void *context, uint64_t key, void *value) {
    struct evaluation *evaluation = context;
    struct store_trigger *trigger = evaluation->trigger;
    struct trigger_group *group = value;
    bool is_unmeasured = false, has_series = group == &trigger->whole;
    (void)key;

    for (size_t i = 0, offset = 0; i < trigger->n_inputs; i++) {
        const struct store_trigger_input *input = &trigger->inputs[i];
        const double *sums = (input->is_split ? group : &trigger->whole)->sums + offset;
        has_series |= input->is_split && trigger_sums_have_series(sums);
        is_unmeasured |= trigger_sums_are_unmeasured(sums, input);
        trigger->variables[i + 1] = trigger_sums_value(sums, input, trigger->variables[0]);
        offset += trigger_sums_length(input);
    }
    if (!has_series) {
        group_free(group);
        return false;
    }

    double result = condition_evaluate(&trigger->condition, trigger->variables, &group->value);
    bool holds = result == 1, is_unknown = isnan(result) && is_unmeasured;
    if (!holds || !group->holds_since_ns)
        group->holds_since_ns = holds ? trigger->begun_ns : 0;
    group->has_fired = group->has_fired && (holds || is_unknown);
    group->is_ready = holds && !group->has_fired &&
                      has_passed(evaluation, group->holds_since_ns, trigger->for_ns);

    if (group->has_fired && holds && trigger->held_until_ns)
        trigger->held_until_ns = evaluation->now_ns;
    evaluation->has_fired_group |= group->has_fired;
    evaluation->is_unmeasured |= is_unknown;
    if (group->is_ready &&
        (!evaluation->ready || group->holds_since_ns < evaluation->ready->holds_since_ns))
        evaluation->ready = group;
    return true;
}

static bool mark_fired(void *context, uint64_t key, void *value) {
    struct trigger_group *group = value;
    (void)context;
    (void)key;
    group->has_fired |= group->is_ready;
    return true;
}

/* One firing stands for all groups that are ready. */
static void fire(struct store_trigger *trigger, const struct trigger_group *group,
                 const struct store_moment *moment) {
    struct trigger_firing *firing = &trigger->firing;
    (void)snprintf(firing->labels, sizeof(firing->labels), "%s", label_set_key(&group->labels));
    firing->is_first = !firing->time_ns;
    firing->value = group->value;
    firing->realtime_offset_ns = moment->realtime_ns - moment->monotonic_ns;
    firing->since_ns = group->holds_since_ns;
    firing->time_ns = trigger->held_until_ns = moment->monotonic_ns;
    trigger->has_new_firing = true;
    visit_groups(trigger, mark_fired, NULL);
    store_add(trigger->n_fired, 1);

    AUTO_FREE char *text = trigger_firing_describe(firing);
    AUTO_FREE char *field = xasprintf("PMUD_TRIGGER=%s", firing->trigger);
    log_fields(LOG_WARNING, (const char *const[]){field, NULL}, "%s", text);
}

/* Returns whether the condition could be evaluated, for all groups. */
static bool evaluate(struct store_trigger *trigger, const struct store_moment *moment,
                     uint64_t interval_ns) {
    struct evaluation evaluation = {trigger, moment->monotonic_ns, interval_ns};
    struct trigger_firing *firing = &trigger->firing;
    trigger->variables[0] = (double)(evaluation.now_ns - trigger->begun_ns) / NS_PER_SECOND;
    visit_groups(trigger, evaluate_group, &evaluation);

    if (trigger->held_until_ns && !evaluation.has_fired_group) {
        trigger->ended = *firing;
        trigger->ended.until_ns = trigger->held_until_ns;
        trigger->held_until_ns = 0;
        trigger->has_new_end = true;
    }
    if (evaluation.ready &&
        (!firing->time_ns || has_passed(&evaluation, firing->time_ns, firing->cooldown_ns)))
        fire(trigger, evaluation.ready, moment);
    return !evaluation.is_unmeasured;
}

void trigger_tick(struct store_section *section, const struct store_moment *moment) {
    struct store_trigger *trigger = section->trigger;
    const struct store *store = section->store;
    uint64_t now_ns = moment->monotonic_ns;
    uint64_t tick_ns = now_ns - (trigger->begun_ns ? store->split.ticked_ns : now_ns);

    /* In its first tick, the inputs may have counted for different times. */
    bool is_late = add_tick(trigger), is_first = !trigger->begun_ns;
    bool is_due = !is_first && !is_late && !store->split.is_early &&
                  now_ns - trigger->begun_ns >= store->interval_ns / 2;
    bool is_measured = is_due ? evaluate(trigger, moment, store->interval_ns) : !is_late;
    if (is_due || (is_first && !is_late)) {
        clear_sums(trigger, 0, &trigger->whole);
        idmap_sift(&trigger->groups, clear_sums, trigger);
        trigger->begun_ns = now_ns;
    }
    if (is_due || is_late) {
        section->running_ns += is_measured ? (double)tick_ns : 0;
        section->wanted_ns += (double)tick_ns;
    }
    store_measure(trigger->n_fired, trigger->n_fired->increase, tick_ns);
}

const struct trigger_firing *store_take_firing(struct store *store) {
    ARRAY_FOREACH (section, store->sections, store->n_sections) {
        struct store_trigger *trigger = (*section)->trigger;
        if (trigger && trigger->has_new_end) {
            trigger->has_new_end = false;
            return &trigger->ended;
        }
        if (trigger && trigger->has_new_firing) {
            trigger->has_new_firing = false;
            return &trigger->firing;
        }
    }
    return NULL;
}
