#include "section/aggregation-ops.h"

#include <string.h>

#include "common/buffer.h"
#include "common/map.h"
#include "common/text.h"
#include "config/http-keys.h"
#include "event/generic-event.h"
#include "event/return-event.h"
#include "event/typed-filter.h"
#include "plan/aggregation.h"
#include "plan/families.h"
#include "plan/placement.h"

static void free_spec(void *spec) {
    struct plan_aggregation *aggregation = spec;
    filter_deinit(&aggregation->filter);
    filter_deinit(&aggregation->end_filter);
    cpuset_deinit(&aggregation->cpus);
    free(aggregation->ends);
    free(aggregation);
}

static int check_comparison(const struct filter_test *test, struct error *error) {
    const char *refused = test->kind == FILTER_CPUS ? "CPUS{}" : test->suffix;
    if (refused)
        return error_set(error, -EINVAL,
                         "%s works only in a filter that the kernel evaluates, and BPF evaluates "
                         "this one. " AGGREGATION_USE_PERF,
                         refused);
    if (test->kind != FILTER_STRING)
        return 0;
    if (strpbrk(test->comparison, "<>&"))
        return error_set(error, -EINVAL, "a string takes == or != or ~, and not %s",
                         test->comparison);
    if (strlen(test->value) > AGGREGATION_MAX_STRING_BYTES)
        return error_set(
            error, -EINVAL,
            "in BPF, a string in a filter can have at most %d bytes. " AGGREGATION_USE_PERF,
            AGGREGATION_MAX_STRING_BYTES);
    return 0;
}

static int read_filter(struct filter *filter, const struct config_text *text, struct error *error) {
    if (!text->text)
        return 0;
    int result = filter_compile(filter, text->text, error);
    if (result == 0 && filter->count > AGGREGATION_MAX_COMPARISONS)
        result =
            error_set(error, -EINVAL,
                      "in BPF, a filter can have at most %d comparisons. " AGGREGATION_USE_PERF,
                      AGGREGATION_MAX_COMPARISONS);
    for (size_t i = 0; result == 0 && i < filter->count; i++)
        result = check_comparison(&filter->tests[i], error);
    return result < 0 ? error_locate(error, -EINVAL, config_text_locate(text, 0)) : 0;
}

/* Whether it is a counter that perf could count too, by its keys. */
static bool only_counts_hits(const struct aggregation_settings *settings) {
    return !settings->bounds && !settings->span && !settings->value && settings->by.count == 0 &&
           !settings->trace.is_on;
}

static bool asks_for_cgroup_label(const struct aggregation_settings *settings) {
    ARRAY_FOREACH (field, settings->by.items, settings->by.count)
        if (aggregation_is_cgroup_label(*field))
            return true;
    return false;
}

/* Software events have no fields of their own, so only a counter can use them. */
static bool takes_software_events(const struct aggregation_settings *settings) {
    return !settings->bounds && (settings->by.count > 0 || aggregation_is_task_io(settings->value));
}

static bool find_software_event(const struct event_spec *spec, struct generic_event *event) {
    return spec->form != EVENT_FORM_TRACEPOINT && generic_event_find(spec->head, event) &&
           event->type == PERF_TYPE_SOFTWARE;
}

static bool is_clock(const struct event_spec *spec) {
    struct generic_event event;
    return find_software_event(spec, &event) &&
           event_is_clock(&(struct perf_event_attr){.type = event.type, .config = event.config});
}

/* NULL unless `by` names something that other keys give. */
static const char *remedy_for_by(const struct aggregation_settings *settings) {
    if (asks_for_cgroup_label(settings))
        return AGGREGATION_USE_CGROUPS;
    return strlist_has(&settings->by, AGGREGATION_CULPRIT) ? AGGREGATION_USE_RUNQUEUE : NULL;
}

static int check_software_spec(const struct aggregation_settings *settings,
                               const struct event_spec *spec, struct error *error) {
    const char *remedy = remedy_for_by(settings), *tail = spec->text + strlen(spec->head);
    const struct modifiers *modifiers = &spec->modifiers;
    if (remedy)
        return error_set(error, -EINVAL, "\"%s\" has no such field as `by` names. %s", spec->text,
                         remedy);
    if (settings->value && !aggregation_is_task_io(settings->value))
        return error_set(error, -EINVAL, "\"%s\" has no field \"%s\" for `sum` to add up%s",
                         spec->text, settings->value,
                         is_clock(spec) ? ", but only " AGGREGATION_READ_BYTES
                                          " and " AGGREGATION_WRITE_BYTES
                                        : ". Remove `sum`");
    if (is_clock(spec) && (*tail || modifiers_exclude(modifiers)))
        return error_set(error, -EINVAL,
                         "with `by`, a clock counts all of a task's time, and takes no modifier or "
                         "term; write \"%s\"",
                         spec->head);
    if (tail[strspn(tail, ":uk")] || modifiers->guest || modifiers->host || modifiers->not_idle ||
        modifiers->pinned || modifiers->exclusive)
        return error_set(
            error, -EINVAL,
            "with `by`, a software event takes only the modifiers u and k; write \"%s\"",
            spec->head);
    return 0;
}

static int refuse_spec(const struct aggregation_settings *settings, const struct event_spec *spec,
                       struct error *error) {
    const char *remedy = remedy_for_by(settings);
    if (only_counts_hits(settings))
        return error_set(error, -EINVAL,
                         "\"backend = bpf\" takes tracepoints, kprobes and uprobes, and \"%s\" is "
                         "none of them. Remove `backend`",
                         spec->text);
    if (settings->trace.is_on && !settings->is_latency)
        return error_set(
            error, -EINVAL,
            "a [trace] takes tracepoints and probes, and \"%s\" is none of them. Sample "
            "it in a [profile]",
            spec->text);
    if (!takes_software_events(settings))
        return error_set(error, -EINVAL,
                         "`sum`, [histogram] and [latency] take tracepoints, kprobes and uprobes, "
                         "and \"%s\" is none of them%s%s",
                         spec->text, remedy ? ". " : "", remedy ? remedy : "");

    struct suggestion suggestion = {.word = spec->head};
    struct generic_event event;
    for (size_t cursor = 0; generic_event_next(&cursor, &event);)
        if (event.type == PERF_TYPE_SOFTWARE)
            suggestion_offer(&suggestion, event.name);
    if (!remedy && !*suggestion.hint)
        remedy =
            "A hardware counter does not tell who caused each event. Count it by `cgroups`, or "
            "sample it in a [profile]";
    return error_set(error, -EINVAL,
                     "`by` takes tracepoints, probes and software events, and \"%s\" is none of "
                     "them%s%s",
                     spec->text, remedy ? ". " : "", remedy ? remedy : suggestion.hint);
}

static int check_spec(const struct aggregation_settings *settings, const struct event_spec *spec,
                      struct error *error) {
    struct generic_event event;
    if (aggregation_is_task_io(settings->value) && (settings->bounds || !is_clock(spec)))
        return error_set(error, -EINVAL, "%s works only in a [counter] with \"event = task-clock\"",
                         settings->value);
    if (takes_software_events(settings) && find_software_event(spec, &event))
        return check_software_spec(settings, spec, error);
    if ((spec->form != EVENT_FORM_TRACEPOINT && spec->form != EVENT_FORM_PROBE) ||
        text_starts_with(spec->head, "mem:"))
        return refuse_spec(settings, spec, error);
    if (!text_equal(spec->text, spec->head) || !text_equal(spec->name, spec->head))
        return error_set(error, -EINVAL,
                         "modifiers work only on a plain counter that perf counts; write \"%s\"",
                         spec->head);
    return 0;
}

bool aggregation_takes(const struct config_section *config) {
    CLEANUP(event_specs_deinit) struct event_specs specs = {0};
    CLEANUP(filter_deinit) struct filter filter = {0};
    struct error ignored;
    bool takes = resolve_parse_events(&config->event, &specs, &ignored) == 0 &&
                 read_filter(&filter, &config->filter, &ignored) == 0;
    ARRAY_FOREACH (spec, specs.items, specs.count)
        takes = takes && check_spec(config->settings, spec, &ignored) == 0;
    return takes;
}

/* Only a tracepoint has a format in tracefs, from which the resolver would learn this. */
static void warn_by_common_fields(struct plan_section *section, const struct filter *filter) {
    CLEANUP(event_format_deinit) struct event_format format = {0};
    CLEANUP(typed_filter_deinit) struct typed_filter typed = {0};
    CLEANUP(failure_deinit) struct failure ignored = {0};
    event_format_add_common(&format);
    typed_filter_init(&typed, filter, &(struct filter_subject){"", &format}, &ignored);
    if (!section->warning)
        section->warning = TAKE(typed.warning);
}

static int check_pairable(const struct config_text *text, const struct event_specs *specs,
                          struct error *error) {
    CLEANUP(map_deinit) struct map seen = {0};
    ARRAY_FOREACH (spec, specs->items, specs->count) {
        struct location at = config_text_locate(text, spec->offset);
        if (spec->form == EVENT_FORM_TRACEPOINT && text_is_glob(spec->head))
            return error_at(error, at, "`start` and `end` pair up in order, so they take no glob");
        if (!map_add(&seen, spec->text, 0))
            return error_at(error, at, "\"%s\" stands twice in the list", spec->text);
    }
    return 0;
}

static int add_events(struct plan_section *section, const struct config_text *text,
                      const struct filter *filter, const struct resolve_context *context,
                      struct error *error) {
    const struct aggregation_settings *settings = section->config->settings;
    CLEANUP(event_specs_deinit) struct event_specs specs = {0};
    if (resolve_parse_events(text, &specs, error) < 0)
        return -EINVAL;
    if (settings->is_latency && check_pairable(text, &specs, error) < 0)
        return -EINVAL;
    ARRAY_FOREACH (spec, specs.items, specs.count) {
        if (check_spec(settings, spec, error) < 0)
            return error_locate(error, -EINVAL, config_text_locate(text, spec->offset));
        if (is_clock(spec) != is_clock(specs.items))
            return error_at(error, config_text_locate(text, spec->offset),
                            "with `by`, a clock cannot be listed with events that count hits; "
                            "split the section");
    }

    section->has_event_label |= specs.is_plural;
    resolve_add_events(section, context, text, &specs, filter);
    if (specs.count > 0 && specs.items[0].form != EVENT_FORM_TRACEPOINT)
        warn_by_common_fields(section, filter);
    return 0;
}

/* A start that is paired with the return from another would measure from one call to the next. */
static int check_order(const struct plan_section *section, size_t n_starts,
                       const struct event_specs *ends, struct error *error) {
    const struct aggregation_settings *settings = section->config->settings;
    for (size_t i = 0; i < n_starts; i++) {
        const char *start = section->events[i].event.name;
        AUTO_FREE char *own_end = return_event_of(start);
        for (size_t j = 0; j < n_starts; j++)
            if (j != i && text_equal(ends->items[j].text, own_end))
                return error_at(error, config_text_locate(&settings->end, ends->items[j].offset),
                                "`start` and `end` pair up in order, so \"%s\" would end \"%s\", "
                                "and not \"%s\"; put both lists in the same order",
                                own_end, section->events[j].event.name, start);
    }
    return 0;
}

/* Call it once the starts are the section's only events. */
static int add_ends(struct plan_section *section, const struct resolve_context *context,
                    struct error *error) {
    struct plan_aggregation *aggregation = section->spec;
    const struct config_text *text = &aggregation->settings->end;
    size_t n_starts = section->n_events;
    CLEANUP(event_specs_deinit) struct event_specs specs = {0};
    CLEANUP(map_deinit) struct map indexes = {0};
    if (add_events(section, text, &aggregation->end_filter, context, error) < 0 ||
        resolve_parse_events(text, &specs, error) < 0)
        return -EINVAL;
    if (specs.count != n_starts)
        return error_at(error, config_text_locate(text, 0),
                        "`start` has %zu event%s and `end` has %zu, but they pair up in order",
                        n_starts, n_starts == 1 ? "" : "s", specs.count);
    if (check_order(section, n_starts, &specs, error) < 0)
        return -EINVAL;

    for (size_t i = 0; i < section->n_events; i++)
        map_add(&indexes, section->events[i].event.name, i);
    aggregation->ends = xcalloc(n_starts, sizeof(*aggregation->ends));
    aggregation->n_starts = n_starts;
    for (size_t i = 0; i < n_starts; i++)
        if (!map_get(&indexes, specs.items[i].text, &aggregation->ends[i]))
            return error_at(error, config_text_locate(text, specs.items[i].offset),
                            "\"%s\" is not one event", specs.items[i].text);
    return 0;
}

static enum event_unit unit_of(const struct aggregation_settings *settings) {
    if (settings->unit_ns)
        return EVENT_UNIT_SECONDS;
    return settings->is_bytes ? EVENT_UNIT_BYTES : EVENT_UNIT_NONE;
}

static bool counts_cpu_time(const struct aggregation_settings *settings,
                            const struct event *event) {
    return !settings->value && event->n_parts > 0 && event_is_clock(&event->parts[0].attr);
}

static void limit_events(struct plan_section *section) {
    if (section->n_events <= AGGREGATION_MAX_EVENTS)
        return;
    CLEANUP(failure_deinit) struct failure failure = {0};
    failure_set(&failure, FAILURE_SERIES_LIMIT,
                "each of its %zu events would take a BPF program, and the limit is %d",
                section->n_events, AGGREGATION_MAX_EVENTS);
    failure_add_remedy(
        &failure, "Narrow it; for system calls, use raw_syscalls:sys_enter with \"by = syscall\"");
    if (only_counts_hits(section->config->settings))
        failure_add_remedy(&failure, "Or use \"backend = perf\"");
    plan_section_fail(section, &failure);
}

/* perf adds up the nanoseconds of sched:sched_stat_*, where BPF would count the hits. */
static void refuse_weighted(struct event *event) {
    if (event->unit == EVENT_UNIT_NONE || event->failure.reason)
        return;
    failure_set(&event->failure, FAILURE_ERROR,
                "perf counts its time, and BPF would count its hits");
    failure_add_remedy(&event->failure, "Use \"backend = perf\", or name the field in `sum`, with "
                                        "\"unit = nanoseconds\"");
}

static int resolve(struct plan_section *section, const struct resolve_context *context,
                   struct error *error) {
    const struct config_section *config = section->config;
    const struct aggregation_settings *settings = config->settings;
    struct plan_aggregation *aggregation = section->spec = xcalloc(1, sizeof(*aggregation));
    aggregation->settings = settings;
    section->trace = settings->trace.is_on ? &settings->trace : NULL;
    if (section->trace)
        http_keys_warn_if_unauthenticated(&config->config->http, config->at, "traces",
                                          context->diagnostics);
    if (read_filter(&aggregation->filter, &config->filter, error) < 0 ||
        read_filter(&aggregation->end_filter, &settings->end_filter, error) < 0)
        return -EINVAL;
    if (config->filter.text)
        section->filter = text_join_lines(config->filter.text);

    if (settings->span) {
        plan_section_set_subject(section, settings->span, config->at);
        warn_by_common_fields(section, &aggregation->filter);
    } else if (add_events(section, &config->event, &aggregation->filter, context, error) < 0) {
        return -EINVAL;
    }
    if (settings->end.text && add_ends(section, context, error) < 0)
        return -EINVAL;
    ARRAY_FOREACH (event, section->events, section->n_events) {
        if (only_counts_hits(settings))
            refuse_weighted(&event->event);
        if (!counts_cpu_time(settings, &event->event))
            event->event.unit = unit_of(settings);
    }
    limit_events(section);
    return 0;
}

static char *default_help(const struct plan_section *section) {
    const struct plan_aggregation *aggregation = section->spec;
    const struct aggregation_settings *settings = aggregation->settings;
    const char *event = settings->span             ? settings->span
                        : section->has_event_label ? "each event"
                                                   : section->events[0].event.name;
    struct buffer help = {0};

    if (settings->span)
        buffer_printf(&help, "Time in the span %s", event);
    else if (settings->is_latency && section->has_event_label)
        buffer_add_text(&help, "Time from each event to its end");
    else if (settings->is_latency)
        buffer_printf(&help, "Time from %s to %s", event,
                      aggregation_end_of(section, &section->events[0].event)->name);
    else if (settings->value)
        buffer_printf(&help, "%s of %s at %s", settings->bounds ? "Distribution" : "Sum",
                      settings->value, event);
    else if (section->n_events > 0 && counts_cpu_time(settings, &section->events[0].event))
        buffer_add_text(&help, "Time that tasks ran");
    else
        buffer_printf(&help, "Hits of %s", event);
    if (section->filter)
        buffer_printf(&help, " where %s", section->filter);
    return buffer_take(&help);
}

static int name(struct plan_section *section, struct error *error) {
    const struct config_section *config = section->config;
    const struct aggregation_settings *settings = config->settings;
    /* Without one, the help is the same as with perf. */
    AUTO_FREE char *help = only_counts_hits(settings) ? NULL : default_help(section);
    struct family_options options = {help, settings->has_peak, settings->bounds,
                                     &settings->bucket_options};

    if (settings->span)
        families_add(section, unit_of(settings), false, &options);
    if (families_add_for_events(section, &options, error) < 0)
        return -EINVAL;
    if (section->n_families == 0)
        return 0;

    AUTO_FREE char *stem = families_stem(config, EVENT_UNIT_NONE);
    *ARRAY_APPEND(section->families, section->n_families) = (struct plan_family){
        .name = xasprintf("%s_dropped_total", stem),
        .help = xasprintf("Hits that the section %s could not count as asked", config->name),
    };
    return 0;
}

/* A BPF program runs on all CPUs, and itself leaves out the hits on the others. */
static void place(const struct plan *plan, struct plan_section *section) {
    struct plan_aggregation *aggregation = section->spec;
    aggregation->cpus = plan_section_cpus(plan, section);
    aggregation->n_scopes = placement_count_scopes(plan, &aggregation->cpus, section->config->per);
    if (aggregation->n_scopes > 0)
        return;
    CLEANUP(failure_deinit) struct failure failure = {0};
    placement_explain_no_cpu(plan, &failure);
    plan_section_fail(section, &failure);
}

static void cost(const struct plan *plan, struct plan_section *section) {
    const struct plan_aggregation *aggregation = section->spec;
    const struct aggregation_settings *settings = aggregation->settings;
    (void)plan;
    /* A histogram has +Inf, _sum and _count beside its buckets. */
    size_t n_exact = settings->bucket_options.n_exact;
    section->keys.cost =
        settings->bounds ? (n_exact ? n_exact : (size_t)__builtin_popcountll(settings->bounds)) + 3
                         : 1U + settings->has_peak;
    section->keys.labels = &settings->labels;
    section->keys.count = settings->max_keys * aggregation->n_scopes;

    /* Each scope has one set of series that takes no key: __other__, or all hits without `by`. */
    size_t n_series = aggregation->n_scopes * section->keys.cost;
    bool has_series = settings->span && !section->subject.failure.reason;
    if (has_series)
        section->subject.cost.for_each_cgroup = n_series;
    ARRAY_FOREACH (event, section->events,
                   aggregation->ends ? aggregation->n_starts : section->n_events)
        if (!event->event.failure.reason) {
            event->cost.for_each_cgroup = n_series;
            has_series = true;
        }
    section->n_extra_series = has_series ? AGGREGATION_DROP_REASONS : 0;
}

const struct section_ops *aggregation_choose_ops(const struct config_section *section) {
#define SHARED_OPS                                                                                 \
    .backend = BACKEND_BPF, .evaluates_filter = true, .resolve = resolve, .name = name,            \
    .place = place, .cost = cost, .free_spec = free_spec
    static const struct section_ops counter_ops = {SHARED_OPS};
    static const struct section_ops histogram_ops = {
        SHARED_OPS,
        .why_no_operand =
            "is a histogram, and a formula takes only counters. Work it out in PromQL",
    };
    const struct aggregation_settings *settings = section->settings;
    return settings->bounds ? &histogram_ops : &counter_ops;
}
