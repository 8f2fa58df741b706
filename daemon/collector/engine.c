#include "collector/engine.h"

#include <string.h>
#include <sys/param.h>

#include "collector/failure-log.h"
#include "common/log.h"
#include "common/text.h"
#include "common/units.h"
#include "kernel/host-watch.h"
#include "plan/cgroups.h"
#include "plan/planner.h"
#include "plan/section-ops.h"
#include "plan/uprobes.h"
#include "source/backends.h"

#define FIRST_RETRY_NS NS_PER_SECOND
#define LAST_RETRY_NS (300 * NS_PER_SECOND)
/* Less than a second, so that a tick that comes a little early still looks. */
#define WATCH_PERIOD_NS (900 * NS_PER_MS)
/* The least time between two reconciles that only follow cgroups. */
#define CGROUP_PAUSE_NS (100 * NS_PER_MS)
#define NEVER UINT64_MAX

static const struct backend *const backends[] = {BACKENDS(BACKEND_ADDRESS)};

struct engine {
    struct source_context context;
    const char *cpuid;
    void *sources[ARRAY_SIZE(backends)];
    struct store *store;
    struct section_handles *handles; /* for each section of the running plan */
    struct failure_log failure_log;

    struct config *config;
    struct plan *plan;
    struct plan_status *status;
    struct config *staged_config; /* NULL if the staged plan is for the running one */
    struct plan *staged_plan;
    struct plan_status *staged_status;
    struct diagnostics refusal; /* why the last engine_prepare() refused its config */

    struct host_watch watch;
    uint64_t watched_ns;
    bool has_cgroup_news;      /* that takes a new plan */
    bool has_changed;          /* something has begun or ceased to count since the last tick */
    bool only_follows_cgroups; /* the reconcile that is under way is only for cgroups */
    bool has_prepared;         /* that reconcile has called engine_prepare() */
    uint64_t begun_ns;
    uint64_t cgroups_due_ns;
    bool is_lending;
    bool has_news;    /* of the host or the config, since the last reconcile began */
    bool must_reopen; /* a source needs to open something again */
    uint64_t retry_at_ns;
    uint64_t retry_delay_ns;
    uint64_t configured_ns; /* when the last start or reload began */
};

static uint64_t monotonic_ns(const struct engine *engine) {
    return engine->context.kernel->now_ns(engine->context.kernel, CLOCK_MONOTONIC);
}

/* Whether the section's list of cgroups would be another in a new plan. */
static bool is_outdated_by(const struct plan_section *section, const struct cgroup *known) {
    if (section->follows_cgroups || section->is_for_other_hosts)
        return false;
    /* A container that has got its names may have ceased to match. */
    return (section->config->containers.count > 0 && known->container_id) ||
           cgroup_select(cgroups_selector(section->config), known, NULL);
}

static void follow_cgroup(void *context, const struct cgroup *known, uint64_t version) {
    struct engine *engine = context;
    const struct plan *plan = engine->plan;
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (backends[i]->follow_cgroup && !backends[i]->follow_cgroup(engine->sources[i], known))
            engine->has_cgroup_news = true;
    ARRAY_FOREACH (section, plan->sections, version > plan->cgroup_version ? plan->n_sections : 0)
        engine->has_cgroup_news = engine->has_cgroup_news || is_outdated_by(section, known);
}

static void poll_cgroups(void *context) {
    struct engine *engine = context;
    if (engine->plan)
        cgroup_index_poll(engine->context.cgroup_index, follow_cgroup, engine);
}

struct engine *engine_new(const struct engine_options *options) {
    struct engine *engine = xcalloc(1, sizeof(*engine));
    engine->context = (struct source_context){
        .kernel = options->kernel,
        .fd_budget = fd_budget_new(options->kernel),
        .is_trial = options->is_trial,
        .profiled = options->profiled,
        .cgroup_index = cgroup_index_new(options->kernel, !options->is_trial),
        .poll_cgroups = poll_cgroups,
        .engine = engine,
        .profiler_fd = -1,
    };
    engine->cpuid = options->cpuid;
    engine->store = store_new();
    engine->retry_at_ns = NEVER;
    host_watch_init(&engine->watch, options->kernel);
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        engine->sources[i] = backends[i]->create(&engine->context);
    return engine;
}

void engine_stop(struct engine *engine) {
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (engine->sources[i])
            backends[i]->destroy(TAKE(engine->sources[i]));
}

void engine_free(struct engine *engine) {
    if (!engine)
        return;
    engine_stop(engine);
    fd_budget_free(engine->context.fd_budget);
    section_handles_free(engine->handles, engine->plan ? engine->plan->n_sections : 0);
    store_free(engine->store);
    failure_log_deinit(&engine->failure_log);
    plan_status_free(engine->staged_status);
    plan_status_free(engine->status);
    plan_free(engine->staged_plan);
    plan_free(engine->plan);
    config_free(engine->staged_config);
    config_free(engine->config);
    host_watch_deinit(&engine->watch);
    cgroup_index_free(engine->context.cgroup_index);
    diagnostics_deinit(&engine->refusal);
    free(engine);
}

static void schedule_retry(struct engine *engine) {
    engine->retry_delay_ns = MIN(MAX(2 * engine->retry_delay_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
    engine->retry_at_ns = monotonic_ns(engine) + engine->retry_delay_ns;
}

static uint64_t host_due_ns(const struct engine *engine) {
    return engine->has_news || engine->must_reopen ? 0 : engine->retry_at_ns;
}

void engine_begin(struct engine *engine) {
    engine->begun_ns = monotonic_ns(engine);
    engine->only_follows_cgroups =
        engine->has_cgroup_news && host_due_ns(engine) > engine->begun_ns;
    engine->has_cgroup_news = engine->has_prepared = false;
    if (engine->has_news)
        engine->retry_delay_ns = 0;
    engine->has_news = engine->must_reopen = false;
    engine->context.is_lending = engine->is_lending;
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        backends[i]->begin(engine->sources[i]);
}

static void list_open_tracepoints(const struct plan_status *status, struct map *ids) {
    ARRAY_FOREACH (section, status->sections, status->n_sections)
        ARRAY_FOREACH (entry, section->entries, section->section->n_events) {
            const struct event *event = &entry->event->event;
            if (!entry->is_open || event->n_parts == 0 ||
                event->parts[0].attr.type != PERF_TYPE_TRACEPOINT)
                continue;
            /* "system:event", without any modifiers. */
            const char *name = event->name, *colon = strchrnul(name, ':');
            AUTO_FREE char *bare =
                xstrndup(name, (size_t)(strchrnul(colon + (*colon != '\0'), ':') - name));
            map_add(ids, bare, event->parts[0].attr.config);
        }
}

static void check_names(const struct plan_section *section, const struct event *event,
                        const struct kernel *kernel, struct failure *failure) {
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (backends[i]->check_names)
            backends[i]->check_names(section, event, kernel, failure);
}

static bool load_bpf_counters(void *context, struct failure *failure) {
    const struct engine *engine = context;
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (backends[i]->load_bpf_counters)
            return backends[i]->load_bpf_counters(engine->sources[i], failure);
    return false;
}

int engine_prepare(struct engine *engine, struct config *config, struct error *error) {
    /* Root copies the tracepoints' ids before each start or reload. The id of a dynamic event is
     * trusted only for the start or reload that the copy was made for. */
    struct tracepoint_trust trust = {.fresh_after_ns = config ? engine->configured_ns : NEVER};
    if (config)
        engine->configured_ns = monotonic_ns(engine);
    if (engine->plan && engine->context.kernel->tracefs)
        list_open_tracepoints(engine->status, &trust.open_ids);

    if (engine->plan && uprobes_have_failure(engine->status))
        while (fd_budget_close_next(engine->context.fd_budget))
            continue;

    engine->has_prepared = true;
    engine->staged_config = config;
    struct plan_request request = {
        .config = config ? config : engine->config,
        .kernel = engine->context.kernel,
        .reserved_families = store_reserved_families,
        .cpuid = engine->cpuid,
        .trust = &trust,
        .cgroup_index = engine->context.cgroup_index,
        .base = !config && engine->only_follows_cgroups ? engine->plan : NULL,
        .running = engine->status,
        .refusal = &engine->refusal,
        .load_bpf_counters = load_bpf_counters,
        .context = engine,
        .check_names = check_names,
    };
    diagnostics_deinit(&engine->refusal);
    int result = plan_new(&request, &engine->staged_plan, error);
    map_deinit(&trust.open_ids);
    if (result < 0)
        return result;

    engine->staged_status = plan_status_new(engine->staged_plan);
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        backends[i]->prepare(engine->sources[i], engine->staged_status);
    plan_status_finish(engine->staged_status);
    return 0;
}

void engine_log_error(struct engine *engine, const char *const *fields, const struct error *error) {
    if (engine && engine->refusal.count > 0)
        diagnostics_log(&engine->refusal, fields);
    else
        log_fields(LOG_ERR, fields, "%s", error->message);
    if (engine)
        diagnostics_deinit(&engine->refusal);
}

const struct plan_status *engine_prepared(const struct engine *engine) {
    return engine->staged_status;
}

const struct config *engine_prepared_config(const struct engine *engine) {
    return engine->staged_plan->config;
}

/* One config is sent to many kinds of host, and a module may yet bring an event that is missing. */
static bool only_lacks_events(const struct plan_status *status) {
    ARRAY_FOREACH (section, status->sections, status->n_sections)
        ARRAY_FOREACH (entry, section->entries, section->n_entries) {
            enum failure_reason reason = entry->failure.reason;
            if (reason && reason != FAILURE_NOT_FOUND && reason != FAILURE_UNSUPPORTED &&
                reason != FAILURE_OPERAND)
                return false;
        }
    return true;
}

int engine_require_events(const struct engine *engine, struct error *error) {
    const struct plan_status *status = engine->staged_status;
    struct status_totals totals = plan_status_totals(status);
    if (totals.n_counting + totals.n_lent > totals.n_giving_way ||
        (engine->plan && only_lacks_events(status)))
        return 0;
    CLEANUP(failure_log_deinit) struct failure_log log = {0};
    diagnostics_log(&status->plan->diagnostics, NULL);
    failure_log_update(&log, status);
    return error_set(error, -ENODEV, "none of the config's events can be counted on this host");
}

struct location engine_locate_file(const struct engine *engine, const char *path) {
    const struct plan_status *status = engine->staged_status;
    ARRAY_FOREACH (section, status->sections, status->n_sections)
        ARRAY_FOREACH (entry, section->entries, section->n_entries)
            if (entry->event && text_equal(entry->event->event.file, path))
                return entry->failure.at;
    return (struct location){0};
}

void engine_discard(struct engine *engine) {
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        backends[i]->discard(engine->sources[i]);
    plan_status_free(TAKE(engine->staged_status));
    plan_free(TAKE(engine->staged_plan));
    /* A reload may have taken the place of a plan that was due for a change of cgroups. */
    if ((engine->staged_config || !engine->has_prepared) && engine->plan &&
        engine->plan->cgroup_root)
        engine->has_cgroup_news = true;
    config_free(TAKE(engine->staged_config));
    /* The discarded reconcile may also have been due for a change of the host. */
    schedule_retry(engine);
}

static bool publish_failures(struct engine *engine) {
    plan_status_follow_operands(engine->status);
    section_handles_set_failures(engine->handles, engine->status);
    return failure_log_update(&engine->failure_log, engine->status);
}

static void read_sources(struct engine *engine, enum source_moment moment) {
    struct source_news news = {0};
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        backends[i]->read(engine->sources[i], moment, &news);
    engine->must_reopen = engine->must_reopen || news.reconcile;
    engine->has_changed = moment != SOURCE_TICK && (engine->has_changed || news.changed);
    if (news.failures)
        publish_failures(engine);
}

static bool is_worth_retrying(const struct plan_status *status) {
    ARRAY_FOREACH (section, status->sections, status->n_sections)
        ARRAY_FOREACH (entry, section->entries, section->n_entries) {
            enum failure_reason reason = entry->failure.reason;
            if (reason && reason != FAILURE_LENT && reason != FAILURE_SERIES_LIMIT &&
                reason != FAILURE_CGROUP_LIMIT && !section->section->config->is_hidden &&
                !status_entry_is_skipped(section, entry))
                return true;
        }
    return false;
}

/* One backend stops before the other starts, so that no hit counts twice. Those in between are
 * lost. */
static void report_changed_backends(const struct plan *old, const struct plan *plan,
                                    const struct section_handles *handles, uint64_t pause_ns) {
    CLEANUP(map_deinit) struct map by_name = {0};
    for (size_t i = 0; i < old->n_sections; i++)
        map_add(&by_name, old->sections[i].config->name, i);
    for (size_t i = 0, index; i < plan->n_sections; i++) {
        const struct plan_section *section = &plan->sections[i];
        if (handles[i].section && section->ops->backend &&
            map_get(&by_name, section->config->name, &index) &&
            (!plan_section_uses(&old->sections[index], section->ops->backend) ||
             old->sections[index].uses_bpf_counters != section->uses_bpf_counters))
            store_pause(handles[i].section, pause_ns);
    }
}

/* What has changed while the plan was made has been compared only with the plan before it. */
static bool may_miss_cgroups(const struct engine *engine) {
    const struct plan *plan = engine->plan;
    if (cgroup_index_state(engine->context.cgroup_index).version > plan->cgroup_version)
        ARRAY_FOREACH (section, plan->sections, plan->n_sections)
            if (config_section_has_cgroups(section->config) && !section->follows_cgroups)
                return true;
    return false;
}

bool engine_commit(struct engine *engine) {
    uint64_t handover_ns = monotonic_ns(engine);
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (backends[i]->stop_unwanted)
            backends[i]->stop_unwanted(engine->sources[i]);
    if (engine->plan)
        read_sources(engine, SOURCE_HANDOVER);
    /* A group that is still dead asks for another reconcile at the next read. */
    engine->must_reopen = false;

    struct plan *plan = TAKE(engine->staged_plan);
    struct plan_status *status = TAKE(engine->staged_status);
    store_begin(engine->store, plan->config->interval_ns, plan->config->window_ns,
                monotonic_ns(engine));
    struct section_handles *handles = section_handles_declare(status, engine->store);
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        backends[i]->commit(engine->sources[i], status, handles);
    uint64_t pause_ns = monotonic_ns(engine) - handover_ns;
    store_end(engine->store);
    if (engine->plan)
        report_changed_backends(engine->plan, plan, handles, pause_ns);

    section_handles_free(engine->handles, engine->plan ? engine->plan->n_sections : 0);
    plan_status_free(engine->status);
    plan_free(engine->plan);
    engine->handles = handles;
    engine->status = status;
    engine->plan = plan;
    cgroup_index_commit(engine->context.cgroup_index);
    engine->has_cgroup_news = engine->has_cgroup_news || may_miss_cgroups(engine);
    host_watch_expect_online(&engine->watch, &plan->topology.online);
    if (engine->staged_config) {
        diagnostics_log(&plan->diagnostics, NULL);
        config_free(engine->config);
        engine->config = TAKE(engine->staged_config);
        engine->retry_delay_ns = 0;
    }

    /* The more a reconcile costs, the less often one follows cgroups. */
    uint64_t now_ns = monotonic_ns(engine);
    engine->cgroups_due_ns =
        now_ns + MIN(MAX(CGROUP_PAUSE_NS, 4 * (now_ns - engine->begun_ns)), NS_PER_SECOND / 2);
    if (!is_worth_retrying(status))
        engine->retry_at_ns = NEVER;
    else if (engine->retry_delay_ns == 0 || engine->retry_at_ns == NEVER ||
             engine->retry_at_ns <= engine->begun_ns)
        schedule_retry(engine);
    return publish_failures(engine);
}

uint64_t engine_due_ns(const struct engine *engine) {
    return MIN(host_due_ns(engine), engine->has_cgroup_news ? engine->cgroups_due_ns : NEVER);
}

bool engine_wants_reconcile(const struct engine *engine) {
    return engine_due_ns(engine) <= monotonic_ns(engine);
}

int engine_news_fd(const struct engine *engine) {
    return cgroup_index_state(engine->context.cgroup_index).fd;
}

void engine_take_news(struct engine *engine) {
    poll_cgroups(engine);
}

void engine_connect_profiler(struct engine *engine, int fd) {
    int untaken = atomic_exchange(&engine->context.profiler_fd, fd);
    closep(&untaken);
}

void engine_lend(struct engine *engine, bool is_lending) {
    engine->has_news = engine->has_news || engine->is_lending != is_lending;
    engine->is_lending = is_lending;
}

/* Returns whether a device has come or gone. */
static bool watch_host(struct engine *engine, uint64_t now_ns) {
    if (now_ns < engine->watched_ns + WATCH_PERIOD_NS)
        return false;
    engine->watched_ns = now_ns;
    poll_cgroups(engine);
    if (cgroup_index_state(engine->context.cgroup_index).is_blind)
        engine->has_cgroup_news = true;
    struct host_changes news = host_watch_poll(&engine->watch);
    engine->has_news =
        engine->has_news || news.host || (engine->plan && uprobes_are_stale(engine->plan));
    return news.devices || news.host;
}

int engine_tick(struct engine *engine, struct store_moment moment) {
    const struct kernel *kernel = engine->context.kernel;
    moment.monotonic_ns = monotonic_ns(engine);
    moment.realtime_ns = kernel->now_ns(kernel, CLOCK_REALTIME);
    moment.n_source_fds = fd_budget_held(engine->context.fd_budget);

    read_sources(engine, SOURCE_TICK);
    watch_host(engine, moment.monotonic_ns);
    return store_tick(engine->store, &moment);
}

bool engine_poll(struct engine *engine) {
    bool devices = watch_host(engine, monotonic_ns(engine));
    read_sources(engine, devices ? SOURCE_POLL_ALL : SOURCE_POLL);
    return engine->has_changed;
}

const struct plan_status *engine_status(const struct engine *engine) {
    return engine->status;
}

const struct config *engine_config(const struct engine *engine) {
    return engine->config;
}

struct status_totals engine_totals(const struct engine *engine) {
    return plan_status_totals(engine->status);
}

void engine_log_summary(const struct engine *engine, const char *prefix) {
    const struct plan *plan = engine->plan;
    struct status_totals totals = engine_totals(engine);
    AUTO_FREE char *interval = format_duration(plan->config->interval_ns);
    unsigned n_cpus = cpuset_count(&plan->topology.online);
    log_info("%s%s: counting %zu of %zu events every %s; %u %s online", prefix,
             plan->config->files.items[0], totals.n_counting, totals.n_counting + totals.n_failing,
             interval, n_cpus, n_cpus == 1 ? "CPU is" : "CPUs are");
}

bool engine_wants_profiler(const struct engine *engine) {
    ARRAY_FOREACH (section, engine->plan->sections, engine->plan->n_sections)
        if (plan_section_needs_profiler(section))
            return true;
    return false;
}

struct store *engine_store(const struct engine *engine) {
    return engine->store;
}

struct fd_budget *engine_fd_budget(const struct engine *engine) {
    return engine->context.fd_budget;
}
