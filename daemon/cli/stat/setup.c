#include "cli/stat/setup.h"

#include <ctype.h>
#include <inttypes.h>

#include "cli/stat/each-cgroup.h"
#include "cli/stat/metric-names.h"
#include "common/buffer.h"
#include "common/log.h"
#include "common/text.h"
#include "config/settings.h"
#include "plan/planner.h"
#include "store/store.h"

enum {
    MAX_STEM_BYTES = 60
};

static int refuse_options_without_key(const struct stat_request *request, struct error *error) {
    const struct {
        bool is_given;
        const char *name;
    } options[] = {
        {request->n_tasks > 0, request->tasks_are_threads ? "-t" : "-p"},
        {request->no_inherit, "-i"},
        {request->n_runs != 1, "-r"},
        {request->interval_count > 0, "--interval-count"},
        {request->separator, "-x"},
        {request->as_json, "-j"},
        {request->output, "-o"},
        {request->log_fd > 0, "--log-fd"},
        {request->no_defaults, "-n"},
        {request->all_user, "--all-user"},
        {request->all_kernel, "--all-kernel"},
        {request->delay_ms > 0, "-D"},
        {request->timeout_ms > 0, "--timeout"},
        {request->has_summary, "--summary"},
        {request->aggregation == AGGREGATE_BY_THREAD, "--per-thread"},
        {request->metric_only, "--metric-only"},
        {request->no_merge, "--no-merge"},
    };
    ARRAY_FOREACH (option, options, ARRAY_SIZE(options))
        if (option->is_given)
            return error_set(error, -EINVAL,
                             "--print-config: %s has no form in a config; leave it out",
                             option->name);
    if (!request_is_system_wide(request))
        return error_set(error, -EINVAL,
                         "--print-config: a config counts the whole host, and has no key for "
                         "counting a command; add -a or -C");
    return 0;
}

static char *take_free_name(const char *stem, struct map *taken) {
    char *name = xstrdup(stem);
    for (unsigned number = 2; !map_add(taken, name, 0); number++) {
        free(name);
        name = xasprintf("%s_%u", stem, number);
    }
    return name;
}

/* A name that a preset also has would take the place of the preset's section. */
static char *section_name(const struct stat_item *item, bool beside_presets, struct map *taken) {
    CLEANUP(buffer_deinit) struct buffer stem = {0};
    if (beside_presets || !isalpha((unsigned char)*item->first_name))
        buffer_add_text(&stem, "stat_");
    for (const char *at = item->first_name; *at && stem.length < MAX_STEM_BYTES; at++)
        if (isalnum((unsigned char)*at))
            buffer_add_char(&stem, (char)tolower((unsigned char)*at));
        else if (!text_ends_with(buffer_text(&stem), "_"))
            buffer_add_char(&stem, '_');
    stem.length -= text_ends_with(buffer_text(&stem), "_");
    return take_free_name(buffer_text(&stem), taken);
}

static const char *per_of(const struct stat_request *request) {
    if (aggregation_counts_cpus(request->aggregation))
        return aggregation_option(request->aggregation) + strlen("--per-");
    return request->aggregation == AGGREGATE_BY_CPU ? "cpu" : "host";
}

/* pmud stat makes its own sums of a counter, so it tells the plan only if it wants single CPUs. */
static const char *counter_per_of(const struct stat_request *request) {
    bool is_summed_here = !request->prints_config && aggregation_counts_cpus(request->aggregation);
    return is_summed_here ? "host" : per_of(request);
}

static void add_metric_keys(struct config_settings *list, const struct stat_request *request,
                            const struct strlist *metrics, const char *cgroups) {
    AUTO_FREE char *names = strlist_join(metrics, ", ");
    config_settings_add_key(list, "names", names);
    config_settings_add_key(list, "cgroups", cgroups);
    config_settings_add_key(list, "per", per_of(request));
    config_settings_add_key(list, "grouped", request->metric_no_group ? "no" : NULL);
    config_settings_add_key(list, "thresholds",
                            request->metric_no_threshold || !request->prints_config ? "no" : NULL);
}

/* `event_tables` is only for a config that is printed, since config_build() takes no paths. */
static void list_settings(struct config_settings *list, const struct stat_request *request,
                          const struct stat_metric_names *chosen, const struct strlist *each_cgroup,
                          const char *event_tables) {
    bool for_daemon = request->prints_config;
    AUTO_FREE char *cgroups = each_cgroup->count > 0 ? each_cgroup_patterns(each_cgroup) : NULL;
    CLEANUP(map_deinit) struct map names = {0};
    AUTO_FREE char *presets = strlist_join(&chosen->presets, ", ");
    AUTO_FREE char *interval = xasprintf("%" PRIu64 "ms", request->interval_ms);

    if (request->cpus || *presets || request->interval_ms || event_tables)
        config_settings_add_heading(list, "daemon", "");
    config_settings_add_key(list, "event_tables", event_tables);
    config_settings_add_key(list, "interval", for_daemon && request->interval_ms ? interval : NULL);
    config_settings_add_key(list, "cpus", request->cpus);
    config_settings_add_key(list, "presets", *presets ? presets : NULL);

    ARRAY_FOREACH (item, request->items, request->n_items) {
        AUTO_FREE char *name = section_name(item, *presets, &names);
        config_settings_add_heading(list, "counter", name);
        config_settings_add_key(list, "event", item->events);
        config_settings_add_key(list, "filter", item->filter);
        /* A filter could make the plan choose BPF, which only the daemon has. */
        config_settings_add_key(list, "backend", item->filter && !for_daemon ? BACKEND_PERF : NULL);
        config_settings_add_key(list, "cgroups", cgroups ? cgroups : item->cgroup);
        config_settings_add_key(list, "per", counter_per_of(request));
        config_settings_add_key(list, "optional", item->origin == ITEM_NAMED ? NULL : "yes");
    }
    if (chosen->metrics.count > 0) {
        AUTO_FREE char *name = take_free_name("perf", &names);
        config_settings_add_heading(list, "metrics", name);
        add_metric_keys(list, request, &chosen->metrics, cgroups);
    }
}

static char *format_ini(const struct config_settings *list) {
    struct buffer text = {0};
    ARRAY_FOREACH (setting, list->items, list->count)
        if (setting->key)
            buffer_printf(&text, "%s = %s\n", setting->key, setting->value);
        else
            buffer_printf(&text, "%s[%s%s%s]\n", text.length ? "\n" : "", setting->kind,
                          *setting->name ? " " : "", setting->name);
    return buffer_take(&text);
}

/* In a file, " ;" or " #" would start a comment, and the rest of the value would be lost. */
static int check_read_back(const char *option, const char *given, const char *parsed,
                           struct error *error) {
    if (!given || !strpbrk(given, ";#") || text_equal(given, parsed))
        return 0;
    return error_set(error, -EINVAL, "%s: \"%.200s\" has a ; or # outside quotes", option, given);
}

static int check_ini(const struct stat_request *request, const char *ini, struct error *error) {
    CLEANUP(config_freep) struct config *config = NULL;
    if (config_parse("--print-config", ini, &config, error) < 0 ||
        check_read_back("--event-tables", request->event_tables, config->event_tables, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < request->n_items; i++) {
        const struct stat_item *item = &request->items[i];
        const struct config_section *section = &config->sections[i];
        const char *cgroup = section->cgroups.count ? section->cgroups.items[0] : NULL;
        if (check_read_back("-e", item->events, section->event.text, error) < 0 ||
            check_read_back("--filter", item->filter, section->filter.text, error) < 0 ||
            check_read_back("-G", item->cgroup, cgroup, error) < 0)
            return -EINVAL;
    }
    return 0;
}

/* A name must mean here what it would mean to this host's daemon. A broken config only gets a
 * warning, since the user may be trying an event in order to mend it. */
static char *read_daemon_event_tables(void) {
    CLEANUP(config_freep) struct config *daemon = config_read(NULL);
    struct error error;
    if (diagnostics_first_error(&daemon->diagnostics, &error) < 0) {
        log_warning("%s", error.message);
        log_warning("warning: pmud stat goes on with %s; \"pmud check\" lists the config's errors",
                    daemon->event_tables ? "that config's event_tables"
                                         : "the installed event tables");
    }
    return TAKE(daemon->event_tables);
}

int stat_setup_init(struct stat_setup *setup, const struct stat_request *request,
                    const struct kernel *kernel, struct error *error) {
    bool for_daemon = request->prints_config;
    int result = request->each_cgroup
                     ? each_cgroup_list(request->each_cgroup, kernel, &setup->each_cgroup, error)
                     : 0;
    if (result < 0)
        return result;
    AUTO_FREE char *event_tables =
        request->event_tables ? xstrdup(request->event_tables) : read_daemon_event_tables();
    CLEANUP(stat_metric_names_deinit) struct stat_metric_names names = {0};
    result = stat_metric_names_init(&names, request, kernel, event_tables, error);
    if (result < 0)
        return result;
    CLEANUP(config_settings_deinit) struct config_settings settings = {0};
    list_settings(&settings, request, &names, &setup->each_cgroup, NULL);
    if ((for_daemon && refuse_options_without_key(request, error) < 0) ||
        config_build(settings.items, settings.count, &setup->config, error) < 0)
        return -EINVAL;
    setup->config->event_tables = TAKE(event_tables);

    struct plan_request plan_request = {
        .config = setup->config,
        .kernel = kernel,
        .counts_threads = !request_is_system_wide(request) || request_attaches(request),
    };
    if (for_daemon) {
        plan_request.reserved_families = store_reserved_families;
        CLEANUP(config_settings_deinit) struct config_settings printed = {0};
        list_settings(&printed, request, &names, &setup->each_cgroup, request->event_tables);
        setup->ini = format_ini(&printed);
        if (check_ini(request, setup->ini, error) < 0)
            return -EINVAL;
    } else {
        setup->config->max_series = setup->config->max_cgroups = UINT32_MAX;
    }
    result = plan_new(&plan_request, &setup->plan, error);
    if (result < 0)
        return result;
    setup->status = plan_status_new(setup->plan);
    return stat_metric_names_check(setup->plan, error);
}

void stat_setup_deinit(struct stat_setup *setup) {
    plan_status_free(setup->status);
    plan_free(setup->plan);
    config_free(setup->config);
    strlist_deinit(&setup->each_cgroup);
    free(setup->ini);
    *setup = (struct stat_setup){0};
}
