#include "plan/plan.h"

#include "common/text.h"
#include "plan/resolve-cache.h"
#include "plan/sampling.h"
#include "plan/section-ops.h"

void plan_event_drop_links(struct plan_event *event) {
    ARRAY_FOREACH (link, event->links, event->n_links)
        cpuset_deinit(&link->cpus);
    free(TAKE(event->links));
    event->n_links = 0;
}

static void section_deinit(struct plan_section *section) {
    ARRAY_FOREACH (event, section->events, section->n_events) {
        event_deinit(&event->event);
        plan_event_drop_links(event);
    }
    ARRAY_FOREACH (family, section->families, section->n_families) {
        free(family->name);
        free(family->help);
        free(family->peak_name);
    }
    ARRAY_FOREACH (metric, section->metrics, section->n_metrics)
        failure_deinit(&metric->failure);
    free(section->metrics);
    if (section->spec)
        section->ops->free_spec(section->spec);
    free(section->events);
    free(section->subject.name);
    failure_deinit(&section->subject.failure);
    expression_deinit(&section->formula.expression);
    free(section->formula.operands);
    free(section->filter);
    free(section->families);
    cgroup_list_deinit(&section->cgroups);
    failure_deinit(&section->cgroup_limit);
    free(section->warning);
}

void plan_free(struct plan *plan) {
    if (!plan)
        return;
    ARRAY_FOREACH (section, plan->sections, plan->n_sections)
        section_deinit(section);
    ARRAY_FOREACH (counter, plan->counters, plan->n_counters) {
        free(counter->key);
        cpuset_deinit(&counter->cpus);
    }
    free(plan->sections);
    free(plan->counters);
    map_deinit(&plan->counter_by_key);
    free(plan->cgroup_root);
    diagnostics_deinit(&plan->diagnostics);
    resolve_cache_unref(plan->resolve_cache);
    topology_deinit(&plan->topology);
    free(plan);
}

bool plan_section_uses(const struct plan_section *section, const char *backend) {
    return text_equal(section->ops->backend, backend) && !section->is_for_other_hosts &&
           (!section->config->is_hidden || section->is_operand);
}

bool plan_section_needs_profiler(const struct plan_section *section) {
    return plan_section_uses(section, BACKEND_SAMPLING) ||
           (section->trace && !section->config->is_hidden &&
            plan_section_uses(section, BACKEND_BPF));
}

const char *plan_section_backend(const struct plan_section *section) {
    return section->uses_bpf_counters ? BACKEND_BPF : section->ops->backend;
}

bool plan_section_gives_way(const struct plan_section *section) {
    return section->is_preset_addition && !section->is_operand;
}

bool plan_section_is_formula(const struct plan_section *section) {
    return section->formula.expression.n_steps > 0 || section->trigger;
}

struct cpuset plan_section_cpus(const struct plan *plan, const struct plan_section *section) {
    const struct cpuset *configured = config_section_cpus(section->config);
    struct cpuset cpus = {0};
    cpuset_add_all(&cpus, &plan->topology.online);
    if (cpuset_count(configured) > 0)
        cpuset_intersect(&cpus, configured);
    return cpus;
}

void plan_section_set_subject(struct plan_section *section, const char *name, struct location at) {
    section->subject = (struct plan_subject){text_join_lines(name), at};
}

void plan_section_restart(struct plan_section *section, const struct section_ops *ops) {
    struct plan_section fresh = {section->config, ops, .fingerprint = section->fingerprint,
                                 .has_error = section->has_error};
    section_deinit(section);
    *section = fresh;
}

void plan_section_warn(struct plan_section *section, char *text) {
    AUTO_FREE char *added = text;
    if (!added)
        return;
    AUTO_FREE char *earlier = section->warning;
    section->warning = earlier ? xasprintf("%s; also, %s", earlier, added) : TAKE(added);
}

void plan_section_fail(struct plan_section *section, const struct failure *failure) {
    ARRAY_FOREACH (event, section->events, section->n_events)
        if (!event->event.failure.reason)
            failure_copy(&event->event.failure, failure);
    ARRAY_FOREACH (metric, section->metrics, section->n_metrics)
        if (!metric->failure.reason)
            failure_copy(&metric->failure, failure);
    if (section->subject.name && !section->subject.failure.reason)
        failure_copy(&section->subject.failure, failure);
}
