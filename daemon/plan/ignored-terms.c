#include "plan/ignored-terms.h"

#include "common/text.h"
#include "plan/sampling.h"
#include "plan/section-ops.h"

/* One item of a section's `event`. */
struct event_use {
    const struct plan_section *section;
    const struct event_spec *spec;
    const struct event_part *part; /* of its first event; NULL if this host has none */
    bool is_sampled;
    struct diagnostics *diagnostics;
};

static void warn(const struct event_use *use, const char *what, const char *why) {
    diagnostics_add(use->diagnostics, SEVERITY_WARNING,
                    config_text_locate(&use->section->config->event, use->spec->offset),
                    "in \"%.200s\", %.100s has no effect; %s", use->spec->text, what, why);
}

/* What to do about a term in a profile. NULL if the profile does what it asks for anyway. */
static char *advise_profile(const struct term *term) {
    const char *value = term->value ? term->value : "N";
    if (text_equal(term->name, "freq"))
        return xasprintf("remove it, and add the line \"frequency = %.20s\"", value);
    if (text_equal(term->name, "period"))
        return xasprintf("remove it, and add the line \"period = %.20s\"", value);
    if (text_equal(term->name, "call-graph") && text_equal(value, "fp"))
        return NULL;
    if (text_equal(term->name, "call-graph"))
        return xstrdup("remove it, and set the key \"unwind\" to auto, dwarf or fp");
    if (text_equal(term->name, "stack-size"))
        return xstrdup("remove it, and add a line such as \"stack_size = 16K\"");
    if (text_equal(term->name, "max-stack"))
        return xstrdup("remove it, and set the sysctl kernel.perf_event_max_stack");
    return xstrdup("a profile has no such setting, so remove it");
}

static char *advise_counter(const struct term *term) {
    static const char *const of_profiles[] = {"freq", "period", "call-graph"};
    if (text_equal(term->name, "percore"))
        return xstrdup("remove it, and add the line \"per = core\"");
    for (size_t i = 0; i < ARRAY_SIZE(of_profiles); i++)
        if (text_equal(term->name, of_profiles[i]))
            return xstrdup("a counter takes no samples, so remove it or use a [profile] section");
    return xstrdup("a counter has no such setting, so remove it");
}

static void check_terms(const struct event_use *use) {
    const struct terms *terms = &use->spec->terms;
    ARRAY_FOREACH (term, terms->items, terms->count) {
        AUTO_FREE char *advice = NULL;
        if (term->kind == TERM_IGNORED)
            advice = use->is_sampled ? advise_profile(term) : advise_counter(term);
        else if (term->kind == TERM_NAME && term != terms_find(terms, TERM_NAME))
            advice = xstrdup("the last name= is used, so remove it");
        AUTO_FREE char *typed =
            xasprintf("%s%s%s", term->name, term->value ? "=" : "", term->value ? term->value : "");
        if (advice)
            warn(use, typed, advice);
    }
}

static void check_modifiers(const struct event_use *use) {
    const struct modifiers *has = &use->spec->modifiers;
    bool is_software = use->part && use->part->is_software;
    bool is_of_clock = use->part && event_is_clock(&use->part->attr);
    bool is_precise = has->precision || has->most_precise;
    const struct {
        bool applies;
        const char *what, *why;
    } rules[] = {
        {is_precise && !use->is_sampled, has->precision ? "the modifier p" : "the modifier P",
         "a counter takes no samples, so remove it"},
        {is_precise && use->is_sampled && is_software,
         has->precision ? "the modifier p" : "the modifier P",
         "only hardware events have a precision, so remove it"},
        {has->sample_read, "the modifier S", "pmud reads no counts with samples, so remove it"},
        {has->bpf_counter, "the modifier b", "it only selects how perf stat reads, so remove it"},
        {is_of_clock && !use->is_sampled && (has->user || has->kernel || has->hypervisor) &&
             !(has->user && has->kernel),
         has->user     ? "the modifier u"
         : has->kernel ? "the modifier k"
                       : "the modifier h",
         "the kernel counts all of a clock's time, so remove it"},
        {is_software && has->guest != has->host, has->guest ? "the modifier G" : "the modifier H",
         "only hardware events can tell guests from the host, so remove it"},
        {is_software && has->not_idle && !use->is_sampled, "the modifier I",
         "the kernel counts software events and tracepoints while idle too, so remove it"},
        {is_software && has->not_idle && use->is_sampled && !is_of_clock, "the modifier I",
         "remove it, and add the line \"idle = no\""},
    };
    ARRAY_FOREACH (rule, rules, ARRAY_SIZE(rules))
        if (rule->applies)
            warn(use, rule->what, rule->why);
}

static const struct event_part *find_part(const struct plan_section *section,
                                          const struct event_spec *spec) {
    static const struct event_part tracepoint = {.attr.type = PERF_TYPE_TRACEPOINT,
                                                 .is_software = true};
    if (spec->form == EVENT_FORM_TRACEPOINT)
        return &tracepoint;
    ARRAY_FOREACH (item, section->events, section->n_events)
        if (item->event.n_parts > 0 && text_equal(item->event.name, spec->name))
            return &item->event.parts[0];
    return NULL;
}

void ignored_terms_warn(const struct plan_section *section, struct diagnostics *diagnostics) {
    CLEANUP(event_specs_deinit) struct event_specs specs = {0};
    if (resolve_parse_events(&section->config->event, &specs, NULL) < 0)
        return;
    ARRAY_FOREACH (spec, specs.items, specs.count) {
        struct event_use use = {section, spec, find_part(section, spec),
                                text_equal(section->ops->backend, BACKEND_SAMPLING), diagnostics};
        check_terms(&use);
        if (terms_find(&spec->terms, TERM_NAME) && !specs.is_plural && !use.is_sampled)
            diagnostics_add(diagnostics, SEVERITY_WARNING,
                            config_text_locate(&section->config->event, spec->offset),
                            "in \"%.200s\", name= does not show in the section's series, because a "
                            "single event has no label `event`; put the event in {braces} to get "
                            "one, or name the metric with `metric`",
                            spec->text);
        check_modifiers(&use);
    }
}
