#include "event/resolver.h"

#include <string.h>

#include "common/text.h"
#include "event/cpu-busy.h"
#include "event/cpu-term.h"
#include "event/foreign-spelling.h"
#include "event/mediated-pmu.h"
#include "event/pmu-event.h"
#include "event/probe.h"
#include "event/sysfs-errata.h"
#include "event/tracepoint.h"
#include "kernel/bpf.h"

struct resolver {
    struct tracepoints tracepoints;
    struct host_pmus host;
    const struct running_uprobes *running_uprobes;
};

struct resolver *resolver_new(const struct kernel *kernel, struct resolver_options options) {
    struct resolver *resolver = xcalloc(1, sizeof(*resolver));
    resolver->tracepoints = (struct tracepoints){.kernel = kernel, .trust = options.trust};
    resolver->host = (struct host_pmus){kernel, options.event_tables, options.cpuid};
    resolver->running_uprobes = options.running_uprobes;
    return resolver;
}

void resolver_free(struct resolver *resolver) {
    if (!resolver)
        return;
    tracepoints_deinit(&resolver->tracepoints);
    host_pmus_deinit(&resolver->host);
    free(resolver);
}

const char *resolver_cpuid(struct resolver *resolver) {
    return host_pmus_cpuid(&resolver->host);
}

struct host_pmus *resolver_host_pmus(struct resolver *resolver) {
    return &resolver->host;
}

bool resolver_has_bpf(struct resolver *resolver) {
    const struct kernel *kernel = resolver->tracepoints.kernel;
    struct error ignored;
    return kernel->bpf->try_load && kernel->bpf->try_load(kernel) == 0 &&
           kernel->bpf->load_library(kernel, &ignored) == 0;
}

bool resolver_lacks_field(struct resolver *resolver, const char *tracepoint, const char *field) {
    return tracepoints_lack_field(&resolver->tracepoints, tracepoint, field);
}

char *resolver_list_fields(struct resolver *resolver, const char *tracepoint) {
    return tracepoints_list_fields(&resolver->tracepoints, tracepoint);
}

/* A core type with no online CPU counts nothing, so the plan just omits it. An uncore PMU goes on
 * working while no CPU can read it, so the sum of the other PMUs would be too low. */
static void check_cpus(struct event *event) {
    bool has_cpus = false;
    ARRAY_FOREACH (part, event->parts, event->n_parts) {
        bool is_empty = part->placement != EVENT_ON_EVERY_CPU && cpuset_count(&part->cpus) == 0;
        has_cpus |= !is_empty;
        if (is_empty && part->placement == EVENT_ON_SOCKETS) {
            failure_set(&event->failure, FAILURE_NO_CPU,
                        "the cpumask of %s is empty, so no CPU can read it", part->pmu);
            return;
        }
    }
    if (!has_cpus)
        failure_set(&event->failure, FAILURE_NO_CPU, "none of the CPUs of %s is online",
                    event->parts[0].pmu);
}

/* Ignoring the modifier would serve the whole count under a name such as "EVENT:u". */
static void check_modifiers(struct event *event, const struct modifiers *modifiers) {
    ARRAY_FOREACH (part, event->parts, event->n_parts)
        if ((part->placement == EVENT_ON_SOCKETS || text_equal(part->pmu, "msr")) &&
            modifiers_exclude(modifiers)) {
            failure_set(&event->failure, FAILURE_UNSUPPORTED,
                        "%s cannot tell what code causes an event", part->pmu);
            failure_add_remedy(&event->failure, "Remove the modifiers u, k, h, G, H and I");
            return;
        }
}

/* Tests the attr and not the name, because software/config=0/ is cpu-clock too. */
static void scale_clock(struct event *event) {
    struct event_part *part = &event->parts[0];
    if (event_is_clock(&part->attr)) {
        event->unit = EVENT_UNIT_SECONDS;
        part->scale = 1e-9;
    }
}

static void resolve_event(struct resolver *resolver, const struct event_spec *spec,
                          struct event_list *events) {
    struct event *event = event_list_add(events, spec->name);
    if (cpu_busy_resolve(spec, event))
        return;
    pmu_event_resolve(&resolver->host, spec, event);
    if (!event->failure.reason)
        cpu_term_apply(&resolver->host, &spec->terms, event);
    if (!event->failure.reason)
        sysfs_errata_apply(&resolver->host, spec, event);
    if (!event->failure.reason)
        check_cpus(event);
    if (!event->failure.reason)
        check_modifiers(event, &spec->modifiers);
    if (!event->failure.reason) {
        scale_clock(event);
        return;
    }
    struct event failed = {.name = TAKE(event->name)};
    failure_copy(&failed.failure, &event->failure);
    event_deinit(event);
    *event = failed;
}

/* Whether a tracepoint has that subsystem in any letter case, or nearly that name. */
static bool is_near_a_tracepoint(struct resolver *resolver, const char *name) {
    const struct strlist *all = tracepoints_all(&resolver->tracepoints);
    struct suggestion suggestion = {.word = name};
    ARRAY_FOREACH (other, all->items, all->count)
        if (strncasecmp(*other, name, strcspn(name, ":") + 1) == 0 ||
            suggestion_offer(&suggestion, *other))
            return true;
    return false;
}

static bool has_vendor_event(struct resolver *resolver, const char *head) {
    AUTO_FREE char *dotted = spelling_from_libpfm(head);
    CLEANUP(event_deinit) struct event event = {0};
    pmu_event_resolve(&resolver->host, &(struct event_spec){.text = dotted, .head = dotted},
                      &event);
    return event.n_parts > 0;
}

/* libpfm4's EVENT:UMASK has the form of a tracepoint. In lower case, only a name with an underscore
 * in its first half is looked up, which spares the event tables for a missing kvm:kvm_exit. */
static void explain_libpfm_spelling(struct resolver *resolver, const struct event_spec *spec,
                                    struct failure *failure) {
    const char *head = spec->head;
    bool has_capitals = spelling_is_libpfm(head);
    if ((failure->reason != FAILURE_NOT_FOUND && failure->needs != FAILURE_NEEDS_TRACEFS) ||
        text_is_glob(head) || (!has_capitals && head[strcspn(head, "_:")] != '_') ||
        (!has_capitals && failure->reason != FAILURE_NOT_FOUND) ||
        is_near_a_tracepoint(resolver, head))
        return;

    AUTO_FREE char *dotted = spelling_from_libpfm(head);
    const char *tail = spec->text + strlen(head);
    if (has_capitals || has_vendor_event(resolver, head)) {
        failure_set(failure, FAILURE_NOT_FOUND, "that is libpfm4's spelling of a CPU's event");
        failure_add_remedy(failure, "Write \"%s%s\", with a dot", dotted, tail);
        return;
    }
    failure_set(failure, FAILURE_NOT_FOUND,
                "this host has no tracepoints of the subsystem \"%.*s\"", (int)strcspn(head, ":"),
                head);
    failure_add_remedy(failure, "Load its module; or if it is a CPU's event, write \"%s%s\"",
                       dotted, tail);
}

/* bpftrace's k:FUNCTION has the form of a tracepoint too. */
static void explain_bpftrace_spelling(const struct event_spec *spec, struct failure *failure) {
    AUTO_FREE char *respelt = spelling_from_bpftrace_probe(spec->text);
    if (!respelt || failure->reason != FAILURE_NOT_FOUND)
        return;
    failure_set(failure, FAILURE_NOT_FOUND, "that is bpftrace's spelling");
    failure_add_remedy(failure, "Write \"%s\"", respelt);
}

static void resolve_tracepoints(struct resolver *resolver, const struct event_spec *spec,
                                const struct filter *filter, struct event_list *events) {
    size_t first = events->count;
    tracepoints_resolve(&resolver->tracepoints, spec->head, events);
    ARRAY_FOREACH (event, events->items + first, events->count - first) {
        explain_libpfm_spelling(resolver, spec, &event->failure);
        explain_bpftrace_spelling(spec, &event->failure);
        if (!event->failure.reason && filter && filter->count > 0)
            tracepoints_apply_filter(&resolver->tracepoints, filter, event);
        AUTO_FREE char *match = event->name;
        event->name = text_is_glob(spec->head)
                          ? xasprintf("%s%s", match, spec->name + strlen(spec->head))
                          : xstrdup(spec->name);
    }
}

void resolver_resolve(struct resolver *resolver, const struct event_spec *spec,
                      const struct filter *filter, struct event_list *events) {
    size_t first = events->count;
    switch (spec->form) {
    case EVENT_FORM_NAME:
    case EVENT_FORM_TERMS:
        resolve_event(resolver, spec, events);
        break;
    case EVENT_FORM_PROBE:
        probe_resolve(resolver->tracepoints.kernel, spec->head, resolver->running_uprobes,
                      event_list_add(events, spec->name));
        break;
    case EVENT_FORM_TRACEPOINT:
        resolve_tracepoints(resolver, spec, filter, events);
        break;
    }
    ARRAY_FOREACH (event, events->items + first, events->count - first) {
        ARRAY_FOREACH (part, event->parts, event->n_parts)
            modifiers_apply(&spec->modifiers, &part->attr);
        mediated_pmu_apply(&resolver->host, &spec->modifiers, event);
    }
}
