#include "source/sampling/session-open.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "common/idmap.h"
#include "common/log.h"
#include "common/text.h"
#include "kernel/guest-exclusion.h"
#include "plan/sampling.h"
#include "source/nonzero-events.h"
#include "source/open-error.h"
#include "source/sampling/host-namespaces.h"
#include "source/sampling/stack-copies.h"
#include "source/sampling/trace-rings.h"

enum {
    /* In Hz. It is not 100, so that sampling does not run in lockstep with periodic work. */
    DEFAULT_FREQUENCY = 99,
    MAX_PRECISION = 3,
};

/* The state while one profile is being opened. */
struct profile_builder {
    const struct source_context *context;
    struct sampling_session *session;
    const struct plan *plan;
    const struct plan_section *section;
    const struct plan_sampling *spec;
    struct status_entry *entry;
    const struct event *event; /* NULL for off-CPU time */
    struct session_profile *profile;
    const struct session_profile *running; /* its namesake so far, or an empty one */
    struct cpuset cpus;
    bool has_failed_to_map;
};

static bool measures_cpu_time(const struct perf_event_attr *attr) {
    return event_is_clock(attr) ||
           (attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES);
}

static struct perf_event_attr sampling_attr(const struct profile_builder *builder,
                                            const struct event_part *part) {
    const struct sampling_settings *config = builder->spec->settings;
    struct perf_event_attr attr = event_part_attr(part);
    bool is_tracepoint_or_probe = part->is_software && attr.type != PERF_TYPE_SOFTWARE;

    attr.freq = config->frequency || (!config->period && !is_tracepoint_or_probe);
    if (attr.freq)
        attr.sample_freq = config->frequency ? config->frequency : DEFAULT_FREQUENCY;
    else
        attr.sample_period = config->period ? config->period : 1;
    /* With PERF_SAMPLE_PERIOD, a software event ignores a fixed period and samples every hit. */
    attr.sample_type = PERF_SAMPLE_CALLCHAIN |
                       (attr.freq || attr.sample_period == 1 ? PERF_SAMPLE_PERIOD : 0) |
                       (builder->session->cgroup_root ? PERF_SAMPLE_CGROUP : 0);
    attr.exclude_callchain_kernel = attr.exclude_kernel;
    attr.exclude_idle |= event_is_clock(&attr) && builder->profile->skips_idle;
    if (!part->is_software)
        attr.precise_ip =
            builder->spec->wants_most_precision ? MAX_PRECISION : builder->spec->precision;
    /* The callchain starts where the interrupt arrived. Only this field has the precise address. */
    if (attr.precise_ip)
        attr.sample_type |= PERF_SAMPLE_IP;
    if (!builder->profile->lacks_memory_for_stacks)
        stack_copies_configure(&attr, config);
    return attr;
}

static bool is_unsupported(int code) {
    return code == -ENOENT || code == -EOPNOTSUPP || code == -EINVAL || code == -ENODEV;
}

static void explain_open_error(struct failure *failure, int code, const struct event_part *part,
                               const struct perf_event_attr *attr, const struct kernel *kernel) {
    AUTO_FREE char *path = xasprintf("%s/sys/kernel/perf_event_max_sample_rate", kernel->procfs);
    uint64_t limit;
    if (code == SAMPLING_MMAP_FAILED) {
        sampling_event_explain_mmap(failure);
    } else if (code == -EINVAL && attr->freq && file_read_unsigned(AT_FDCWD, path, &limit) == 0 &&
               attr->sample_freq > limit) {
        failure_set(failure, FAILURE_DISABLED, "kernel.perf_event_max_sample_rate is %" PRIu64,
                    limit);
        failure_add_remedy(failure, "Lower `frequency`");
    } else if (is_unsupported(code) && code != -ENOENT && attr->precise_ip) {
        failure_set(failure, FAILURE_UNSUPPORTED, "the %s PMU cannot sample it that precisely",
                    part->pmu);
        failure_add_remedy(failure, "Use :P, or fewer of :p");
    } else {
        open_error_explain(failure, code, part, kernel);
    }
}

static void open_part(struct profile_builder *builder, const struct event_part *part) {
    struct session_profile *profile = builder->profile;
    const struct source_context *context = builder->context;
    struct sampling_event_request request = {
        .attr = sampling_attr(builder, part),
        .filter = part->filter,
        .identity = hash_text(profile->record.id, part->probe ? part->probe->site : ""),
    };
    request.ring_bytes = stack_copies_ring_bytes(&request.attr, cpuset_count(&builder->cpus));
    profile->record.copies_stacks = request.attr.sample_stack_user > 0;
    profile->record.period = request.attr.freq ? 0 : request.attr.sample_period;
    if (request.attr.freq && event_is_clock(&request.attr))
        profile->record.period = NS_PER_SECOND / request.attr.sample_freq;

    CPUSET_FOREACH (cpu, &builder->cpus) {
        if (part->placement == EVENT_ON_SOME_CPUS && !cpuset_has(&part->cpus, cpu))
            continue;
        request.cpu = cpu;
        int result =
            sampling_events_add(&profile->events, &builder->running->events, request, context);
        while (is_unsupported(result) && builder->spec->wants_most_precision &&
               request.attr.precise_ip > 0) {
            request.attr.precise_ip--;
            result =
                sampling_events_add(&profile->events, &builder->running->events, request, context);
        }
        if (result < 0) {
            builder->has_failed_to_map = result == SAMPLING_MMAP_FAILED;
            explain_open_error(&builder->entry->failure, result, part, &request.attr,
                               context->kernel);
            return;
        }
    }
}

static void describe_profile(struct profile_builder *builder) {
    const struct config_section *config = builder->section->config;
    const struct event *event = builder->event;
    struct record_profile *record = &builder->profile->record;

    AUTO_FREE char *name_and_event = xasprintf("%s %s", config->name, builder->entry->name);
    *record = (struct record_profile){
        .id = hash_text(builder->section->fingerprint, name_and_event),
        .unit = PROFILING_BLOCKED,
        .retain_ns = builder->spec->settings->retain_ns,
        .max_bytes = builder->spec->settings->max_bytes,
        .since_ns = UINT64_MAX,
        .annotates = builder->spec->settings->annotates,
    };
    (void)snprintf(record->source_dirs, sizeof(record->source_dirs), "%s",
                   builder->spec->settings->source_dirs);
    if (event)
        record->unit = event->unit == EVENT_UNIT_SECONDS ? PROFILING_NANOSECONDS : PROFILING_COUNT;
    (void)snprintf(record->name, sizeof(record->name), "%s", config->name);
    (void)snprintf(record->event, sizeof(record->event), "%s", builder->entry->name);
    builder->profile->skips_idle =
        builder->spec->settings->has_idle
            ? !builder->spec->settings->idle
            : event && event->n_parts > 0 && measures_cpu_time(&event->parts[0].attr);
}

static void open_parts(struct profile_builder *builder) {
    const struct event *event = builder->event;
    struct failure *failure = &builder->entry->failure;
    ARRAY_FOREACH (part, event->parts, event->n_parts) {
        if (!failure->reason && part->placement == EVENT_ON_SOCKETS)
            failure_set(failure, FAILURE_UNSUPPORTED,
                        "it counts for a whole socket, and has no stacks");
        if (!failure->reason)
            open_part(builder, part);
    }
}

/* Rings without copied stacks are smaller, and may fit within the limit on locked memory. */
static void fall_back_to_frame_pointers(struct profile_builder *builder) {
    sampling_events_deinit(&builder->profile->events, builder->session->fd_budget, true);
    failure_deinit(&builder->entry->failure);
    builder->profile->lacks_memory_for_stacks = true;
    open_parts(builder);
    if (!builder->entry->failure.reason && !builder->running->lacks_memory_for_stacks)
        log_warning("[profile %s] unwinds only by frame pointers: ring buffers for copied stacks "
                    "cannot be locked in memory. Grant CAP_IPC_LOCK, or raise `ulimit -l`",
                    builder->profile->record.name);
}

static void open_event(struct profile_builder *builder) {
    const struct event *event = builder->event;
    struct failure *failure = &builder->entry->failure;
    describe_profile(builder);
    open_parts(builder);
    if (builder->has_failed_to_map && builder->profile->record.copies_stacks &&
        builder->spec->settings->unwind == SAMPLING_UNWIND_AUTO)
        fall_back_to_frame_pointers(builder);
    if (failure->reason)
        return;
    if (builder->profile->events.count == 0)
        failure_set(failure, FAILURE_NO_CPU,
                    "none of the CPUs that it would be sampled on is online");
    else if (builder->context->is_lending && !event->parts[0].is_software)
        failure_set_lent(failure);
}

static void fall_back_to_cpu_clock(struct profile_builder *builder) {
    static const struct event_part part = {
        .pmu = (char *)"software",
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK},
        .is_software = true,
    };
    static const struct event cpu_clock = {.name = (char *)"cpu-clock",
                                           .unit = EVENT_UNIT_SECONDS,
                                           .parts = (struct event_part *)&part,
                                           .n_parts = 1};
    sampling_events_deinit(&builder->profile->events, builder->session->fd_budget, true);
    builder->event = &cpu_clock;
    builder->entry->name = cpu_clock.name;
    failure_deinit(&builder->entry->failure);
    builder->profile->has_fallen_back = true;
}

/* A profile that has fallen back to cpu-clock keeps it after a reload, because weights in cycles
 * and in nanoseconds cannot be added up. */
static void open_sampling(struct profile_builder *builder) {
    bool may_fall_back = builder->spec->settings->has_default_event;
    const struct failure *failure = &builder->entry->failure;
    if (may_fall_back && (builder->running->has_fallen_back || builder->running->must_fall_back))
        fall_back_to_cpu_clock(builder);
    open_event(builder);
    if (may_fall_back && !builder->profile->has_fallen_back &&
        (failure->reason == FAILURE_UNSUPPORTED || failure->reason == FAILURE_NOT_FOUND)) {
        fall_back_to_cpu_clock(builder);
        open_event(builder);
    }
    builder->profile->has_just_fallen_back = may_fall_back && builder->running->must_fall_back;
    builder->profile->may_fall_back = may_fall_back && !builder->profile->has_fallen_back;
    if (!failure->reason && !builder->event->parts[0].is_software) {
        const struct perf_event_attr *attr = &builder->event->parts[0].attr;
        builder->profile->samples_hardware = true;
        builder->profile->must_count =
            !attr->exclude_kernel && !attr->exclude_idle && !attr->exclude_host &&
            event_certainty_of(builder->section, builder->event) == EVENT_OCCURS_IN_ANY_CODE;
    }
}

static void attach_stats(struct profile_builder *builder) {
    struct session_profile *profile = builder->profile;
    const struct session_profile *running = builder->running;
    const struct sampling_settings *config = builder->spec->settings;
    bool is_same = running->stats && running->record.id == profile->record.id;

    profile->stats = is_same ? running->stats : xcalloc(1, sizeof(struct profile_stats));
    profile->stats->n_references++;
    if (!config->is_off_cpu || builder->entry->failure.reason)
        return;
    profile->offcpu =
        is_same && running->offcpu
            ? offcpu_ref(running->offcpu)
            : offcpu_new(builder->context, profile->record.name, config,
                         config_section_cpus(builder->section->config), &builder->entry->failure);
    if (!profile->offcpu)
        return;
    builder->entry->kernel_bytes = offcpu_map_bytes(profile->offcpu);
    builder->entry->ring_bytes = offcpu_ring_bytes(profile->offcpu);
    profile->record.copies_stacks = builder->entry->ring_bytes > 0;
}

static const struct session_profile *find_running(const struct sampling_session *running,
                                                  const char *name) {
    static const struct session_profile none;
    ARRAY_FOREACH (profile, running->profiles, running->n_profiles)
        if (text_equal(profile->record.name, name))
            return profile;
    return &none;
}

/* A sample cannot wait for its container's names. Until they come, only `*` is sure to match. */
static void copy_cgroups(struct session_profile *profile, const struct plan_section *section) {
    const struct config_section *config = section->config;
    profile->has_containers = config->containers.count > 0;
    ARRAY_FOREACH (pattern, config->cgroups.items, config->cgroups.count)
        strlist_add(&profile->cgroups, *pattern);
    ARRAY_FOREACH (cgroup, section->cgroups.items, section->cgroups.count)
        if (cgroup->container ||
            (cgroup->matches_containers && strlist_has(&config->containers, "*")))
            map_add(&profile->containers, cgroup->path, 0);
}

static bool must_exclude_guests(const struct profile_builder *builder) {
    const struct sampling_events *events = &builder->profile->events;
    if (!builder->event || events->count == 0 || builder->event->parts[0].is_software)
        return false;
    return events->items[0]->was_refused_guests || (builder->event->parts[0].attr.exclude_guest &&
                                                    kvm_has_mediated_pmu(builder->context->kernel));
}

static size_t count_ring_bytes(const struct sampling_events *events) {
    size_t bytes = 0;
    ARRAY_FOREACH (event, events->items, events->count)
        bytes += (*event)->ring.size + (size_t)getpagesize();
    return bytes;
}

static void open_profile(struct profile_builder *builder, const struct failure *sideband_failure) {
    const struct config_section *config = builder->section->config;
    struct failure *failure = &builder->entry->failure;

    builder->cpus = plan_section_cpus(builder->plan, builder->section);
    copy_cgroups(builder->profile, builder->section);

    if (!failure->reason && sideband_failure->reason)
        failure_copy(failure, sideband_failure);
    if (builder->event)
        open_sampling(builder);
    else
        describe_profile(builder);
    if (!failure->reason)
        host_namespaces_require(builder->context->kernel, failure);
    if (!failure->reason && config_section_has_cgroups(config) && !builder->session->cgroup_root) {
        failure_set(failure, FAILURE_UNSUPPORTED,
                    "`cgroups` needs the perf_event controller in a cgroup v2 hierarchy");
        failure_add_remedy(failure, "Boot with systemd.unified_cgroup_hierarchy=1");
    }
    if (!failure->reason && builder->spec->settings->unwind == SAMPLING_UNWIND_DWARF &&
        !stack_copies_are_supported()) {
        failure_set(failure, FAILURE_UNSUPPORTED, "this build of pmud has no DWARF unwinding");
        failure_add_remedy(failure, "Build it with -Dlibdw=enabled, for x86-64 or arm64");
    }
    attach_stats(builder);

    builder->entry->is_open = builder->profile->is_open = !failure->reason;
    if (failure->reason)
        sampling_events_deinit(&builder->profile->events, builder->session->fd_budget, true);
    builder->entry->excludes_guests = must_exclude_guests(builder);
    cpuset_deinit(&builder->cpus);
}

static void open_sideband(struct sampling_session *session, const struct plan *plan,
                          const struct sampling_session *running,
                          const struct source_context *context, struct failure *failure) {
    static const struct event_part dummy = {
        .pmu = (char *)"software",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .mmap = true,
                 .mmap2 = true,
                 .comm = true,
                 .comm_exec = true,
                 .task = true,
                 .ksymbol = true,
                 .cgroup = true},
        .is_software = true,
    };
    CPUSET_FOREACH (cpu, &plan->topology.online) {
        struct sampling_event_request request = {dummy.attr, .cpu = cpu,
                                                 .ring_bytes = PERF_RING_BYTES};
        int result = sampling_events_add(&session->sideband, &running->sideband, request, context);
        session->has_new_sideband = session->has_new_sideband || result > 0;
        if (result < 0) {
            explain_open_error(failure, result, &dummy, &dummy.attr, context->kernel);
            return;
        }
    }
}

struct sampling_session *sampling_session_open(struct plan_status *status,
                                               const struct sampling_session *running,
                                               const struct source_context *context) {
    static const struct sampling_session none;
    const struct plan *plan = status->plan;
    bool is_wanted = false, is_open = false;
    ARRAY_FOREACH (section, plan->sections, plan->n_sections)
        is_wanted = is_wanted || plan_section_needs_profiler(section);
    if (!is_wanted)
        return NULL;

    struct sampling_session *session = xcalloc(1, sizeof(*session));
    CLEANUP(failure_deinit) struct failure failure = {0};
    running = running ? running : &none;
    session->fd_budget = context->fd_budget;
    if (!cgroup_perf_is_on_v1(context->kernel))
        cgroup_find_root(context->kernel, &session->cgroup_root, &(struct error){0});
    open_sideband(session, plan, running, context, &failure);

    ARRAY_FOREACH (section, plan->sections, plan->n_sections) {
        if (!plan_section_needs_profiler(section))
            continue;
        struct session_profile *profile = ARRAY_APPEND(session->profiles, session->n_profiles);
        profile->section = (size_t)(section - plan->sections);
        struct section_status *outcome = &status->sections[profile->section];
        const struct session_profile *before = find_running(running, section->config->name);
        if (section->trace)
            trace_rings_open(profile, before, plan, outcome, &failure, context);
        else
            open_profile(
                &(struct profile_builder){
                    context, session, plan, section, section->spec, outcome->entries,
                    section->events ? &section->events[0].event : NULL, profile, before},
                &failure);
        if (profile->is_open)
            outcome->entries[0].ring_bytes += count_ring_bytes(&profile->events);
        is_open = is_open || profile->is_open;
    }
    if (!is_open)
        sampling_events_deinit(&session->sideband, session->fd_budget, true);
    status->sideband_ring_bytes = count_ring_bytes(&session->sideband);
    return sampling_session_ref(session);
}
