#include "cli/record/settings.h"

#include <ctype.h>

#include "common/text.h"
#include "common/units.h"
#include "config/listen.h"
#include "config/settings.h"
#include "event/syntax.h"

/* Up to 500, `unwind = auto` gives whole stacks without frame pointers. */
#define DEFAULT_FREQUENCY "499"
#define DEFAULT_INTERVAL "100ms"
#define MAX_BYTES (UINT64_C(1) << 40)
#define MAX_AGE_NS (3650 * NS_PER_DAY)

static void add_profile(struct config_settings *settings, const struct record_options *options,
                        const char *name) {
    config_settings_add_heading(settings, "profile", name);
    config_settings_add_key(settings, "unwind", options->unwind);
    config_settings_add_key(settings, "cpus", options->cpus);
    config_settings_add_key(settings, "cgroups", options->cgroups);
}

/* `spec` is NULL for the default event. A tracepoint or a probe is sampled at each hit. */
static void add_sampled_profile(struct config_settings *settings,
                                const struct record_options *options, const char *name,
                                const struct event_spec *spec) {
    bool has_hits = spec && (spec->form == EVENT_FORM_TRACEPOINT || spec->form == EVENT_FORM_PROBE);
    add_profile(settings, options, name);
    config_settings_add_key(settings, "event", spec ? spec->text : NULL);
    config_settings_add_key(settings, "period", options->period);
    config_settings_add_key(settings, "frequency",
                            options->frequency
                                ?: (options->period || has_hits ? NULL : DEFAULT_FREQUENCY));
}

/* "cpu" for the first that measures CPU time, and else such as "page_faults_samples". */
static char *name_profile(const struct event_spec *spec, const struct strlist *taken) {
    bool is_cpu_time = text_equal(spec->head, "cycles") || text_equal(spec->head, "cpu-cycles") ||
                       text_equal(spec->head, "cpu-clock") || text_equal(spec->head, "task-clock");
    char *name = is_cpu_time && !strlist_has(taken, "cpu")
                     ? xstrdup("cpu")
                     : xasprintf("%s%.60s_samples", isalpha((unsigned char)*spec->name) ? "" : "e",
                                 spec->name);
    size_t length = 0;
    for (const char *at = name; *at; at++)
        if (isalnum((unsigned char)*at))
            name[length++] = *at;
        else if (name[length - 1] != '_')
            name[length++] = '_';
    name[length] = '\0';
    return name;
}

static int add_events(struct config_settings *settings, const struct record_options *options,
                      struct error *error) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    ARRAY_FOREACH (list, options->events.items, options->events.count) {
        CLEANUP(event_specs_deinit) struct event_specs specs = {0};
        if (event_specs_parse(&specs, *list, &(size_t){0}, error) < 0) {
            error_prefix(error, "-e: ");
            return -EINVAL;
        }
        ARRAY_FOREACH (spec, specs.items, specs.count) {
            strlist_take(&names, name_profile(spec, &names));
            add_sampled_profile(settings, options, names.items[names.count - 1], spec);
        }
    }
    return 0;
}

static void add_default_counters(struct config_settings *settings) {
    size_t count;
    const struct config_preset *presets = config_presets(&count);
    CLEANUP(strlist_deinit) struct strlist names = {0};
    ARRAY_FOREACH (preset, presets, count)
        if (preset->is_default)
            strlist_add(&names, preset->name);
    AUTO_FREE char *list = strlist_join(&names, ", ");
    config_settings_add_heading(settings, "daemon", NULL);
    config_settings_add_key(settings, "interval", DEFAULT_INTERVAL);
    config_settings_add_key(settings, "presets", list);
}

int record_settings_load(const struct record_options *options, const char *folder,
                         struct config **config, struct error *error) {
    CLEANUP(config_settings_deinit) struct config_settings settings = {0};
    if (!options->config_path)
        add_default_counters(&settings);
    if (add_events(&settings, options, error) < 0)
        return -EINVAL;
    if (options->events.count == 0 && (options->wants_profile || !options->config_path))
        add_sampled_profile(&settings, options, "cpu", NULL);
    if (options->wants_off_cpu)
        add_profile(&settings, options, "offcpu");
    config_settings_add_heading(&settings, "recorder", NULL);

    *config = config_read_and_apply(options->config_path, settings.items, settings.count);
    if (!options->config_path)
        strlist_add(&(*config)->files, "<built-in>");
    /* These are not keys, since the user's [recorder] may have given those. */
    struct config_recorder *recorder = &(*config)->recorder;
    free(recorder->directory.path);
    recorder->directory = (struct config_file){xstrdup(folder)};
    recorder->is_temporary = true;
    recorder->max_bytes = MAX_BYTES;
    recorder->max_age_ns = MAX_AGE_NS;
    /* Nothing is served, so no socket is bound and no secret is read. */
    struct config_http *http = &(*config)->http;
    struct config_file *secrets[] = {&http->tls_cert, &http->tls_key, &http->tls_client_ca,
                                     &http->basic_auth, &http->bearer_token};
    listens_clear(http);
    ARRAY_FOREACH (file, secrets, ARRAY_SIZE(secrets))
        free(TAKE((*file)->path));
    return 0;
}
