#include "cli/trace/sections.h"

#include <ctype.h>
#include <string.h>

#include "cli/trace/call-filter.h"
#include "common/log.h"
#include "common/text.h"
#include "config/listen.h"
#include "config/settings.h"
#include "event/filter.h"
#include "event/probe.h"
#include "event/return-event.h"
#include "event/syntax.h"
#include "section/trace-keys.h"

struct section_writer {
    const struct trace_options *options;
    const char *tasks; /* a filter, or NULL */
    struct config_settings settings;
    struct strlist names;
};

static void section_writer_deinit(struct section_writer *writer) {
    config_settings_deinit(&writer->settings);
    strlist_deinit(&writer->names);
}

/* Messages name the section, so it is called after its event. */
static void add_heading(struct section_writer *writer, const char *kind, const char *event) {
    const char *colon = strrchr(event, ':');
    AUTO_FREE char *stem = xasprintf("%.60s", colon && isalpha(colon[1]) ? colon + 1 : event);
    for (char *at = stem; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    strlist_take(&writer->names, xasprintf("trace%zu_%s_", writer->names.count + 1, stem));
    config_settings_add_heading(&writer->settings, kind,
                                writer->names.items[writer->names.count - 1]);
}

static void add_common_keys(struct section_writer *writer, const char *filter) {
    const struct trace_options *options = writer->options;
    AUTO_FREE char *both =
        filter && writer->tasks ? xasprintf("(%s) && (%s)", filter, writer->tasks) : NULL;
    config_settings_add_key(&writer->settings, "filter", both ?: filter ?: writer->tasks);
    config_settings_add_key(&writer->settings, "fields", options->fields);
    config_settings_add_key(&writer->settings, "cpus", options->cpus);
    config_settings_add_key(&writer->settings, "cgroups", options->cgroups);
    config_settings_add_key(&writer->settings, "stacks", options->has_stacks ? "yes" : "no");
    config_settings_add_key(&writer->settings, "max_rate",
                            options->max_rate
                                ?: options->has_stacks ? "1000"
                                                       : "10000");
}

/* A NULL `end` makes `start` a span. */
static void add_latency(struct section_writer *writer, const char *start, const char *end,
                        const char *filter) {
    add_heading(writer, "latency", start);
    config_settings_add_key(&writer->settings, end ? "start" : "span", start);
    config_settings_add_key(&writer->settings, "end", end);
    config_settings_add_key(&writer->settings, "trace_over", writer->options->duration ?: "0s");
    add_common_keys(writer, filter);
}

static int add_call(struct section_writer *writer, const char *start, const char *end,
                    const char *filter, struct error *error) {
    CLEANUP(call_filter_deinit) struct call_filter split = {0};
    if (filter &&
        call_filter_split(&split, filter, probe_is_spelt_by(start) ? "retval" : "ret", error) < 0)
        return -EINVAL;
    add_latency(writer, start, end, split.at_start);
    config_settings_add_key(&writer->settings, "end_filter", split.at_end);
    return 0;
}

static int add_event(struct section_writer *writer, const char *text, const char *filter,
                     struct error *error) {
    bool is_call = !strchr(text, ':');
    AUTO_FREE char *event = xasprintf("%s%s", is_call ? "syscalls:sys_enter_" : "", text);
    AUTO_FREE char *end = return_event_of(event);
    if (writer->options->duration && !end)
        return error_set(
            error, -EINVAL,
            "--duration times system calls, kprobes and uprobes, and \"%.80s\" is none "
            "of them; a [latency] with trace_over takes any start and end",
            text);
    if (text_equal(text, "connect") && !writer->options->fields)
        log_info("connect's address is not shown; for TCP, use -e sock:inet_sock_set_state "
                 "--filter 'newstate == \"TCP_SYN_SENT\"'");
    /* These two never return. */
    if (writer->options->duration ||
        (is_call && !text_equal(text, "exit") && !text_equal(text, "exit_group")))
        return add_call(writer, event, end, filter, error);
    add_heading(writer, "trace", event);
    config_settings_add_key(&writer->settings, "event", event);
    add_common_keys(writer, filter);
    return 0;
}

static int add_events(struct section_writer *writer, const struct trace_option_events *events,
                      struct error *error) {
    CLEANUP(event_specs_deinit) struct event_specs specs = {0};
    /* Alone, so that an error does not quote the tests of tasks that are added to it. */
    CLEANUP(filter_deinit) struct filter filter = {0};
    if (events->filter && filter_compile(&filter, events->filter, error) < 0)
        return -EINVAL;
    if (!events->list && writer->options->span) {
        add_latency(writer, writer->options->span, NULL, events->filter);
    } else if (!events->list) {
        return add_call(writer, "raw_syscalls:sys_enter", "raw_syscalls:sys_exit", events->filter,
                        error);
    } else if (event_specs_parse(&specs, events->list, &(size_t){0}, error) < 0) {
        error_prefix(error, "-e: ");
        return -EINVAL;
    }
    ARRAY_FOREACH (spec, specs.items, specs.count)
        if (add_event(writer, spec->text, events->filter, error) < 0)
            return -EINVAL;
    return 0;
}

/* Printing an event causes events, which must not be printed in turn. */
static char *filter_tasks(const struct trace_options *options, pid_t command, pid_t profiler) {
    if (options->pids)
        return xstrdup(options->pids);
    if (command > 0 && !options->is_system_wide)
        return xasprintf("task.pid == %d", command);
    return xasprintf("task.pid != %d && task.pid != %d", getpid(), profiler);
}

static int build(const struct trace_options *options, const char *tasks, struct config **config,
                 struct error *error) {
    CLEANUP(section_writer_deinit) struct section_writer writer = {options, tasks};
    ARRAY_FOREACH (events, options->events, options->n_events)
        if (add_events(&writer, events, error) < 0)
            return -EINVAL;
    return config_build(writer.settings.items, writer.settings.count, config, error);
}

static int hide_others(struct config *config, char *const *wanted, struct error *error) {
    CLEANUP(strlist_deinit) struct strlist traces = {0}, names = {0};
    for (char *const *name = wanted; *name; name++)
        strlist_add(&names, *name);
    ARRAY_FOREACH (section, config->sections, config->n_sections) {
        bool is_trace = trace_keys_are_in(section) && !section->is_hidden;
        if (is_trace)
            strlist_add(&traces, section->name);
        section->is_hidden = !is_trace || (names.count > 0 && !strlist_has(&names, section->name));
    }
    if (diagnostics_has_error(&config->diagnostics))
        return 0;
    if (traces.count == 0)
        return error_set(error, -EINVAL,
                         "%s has no [trace] section and no trace_over; name an event with -e",
                         config->files.items[0]);
    AUTO_FREE char *list = strlist_join(&traces, ", ");
    ARRAY_FOREACH (name, names.items, names.count)
        if (!strlist_has(&traces, *name))
            return error_set(error, -EINVAL, "%s has no trace \"%.100s\"; there is: %s",
                             config->files.items[0], *name, list);
    return 0;
}

int trace_sections_load(const struct trace_options *options, pid_t command, pid_t profiler,
                        struct config **config, struct error *error) {
    CLEANUP(config_freep) struct config *made = NULL;
    AUTO_FREE char *tasks = filter_tasks(options, command, profiler);
    int result = options->n_events > 0
                     ? build(options, tasks, &made, error)
                     : hide_others(made = config_read(options->config_path), options->names, error);
    if (result < 0)
        return result;
    /* Nothing is served, so there is no cause to warn of who could read it. */
    listens_clear(&made->http);
    *config = TAKE(made);
    return 0;
}
