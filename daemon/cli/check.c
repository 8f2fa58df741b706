/* pmud check: a start that stops short of counting and listening. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/doctor/recorder.h"
#include "collector/credentials.h"
#include "collector/engine.h"
#include "common/log.h"
#include "common/text.h"
#include "config/http-keys.h"
#include "plan/section-ops.h"

static const char usage[] =
    "usage: pmud check [-c FILE] [--tracefs DIR]\n"
    "\n"
    "Validates the config, tries its events on this host, and prints the open files, the most\n"
    "series and the most kernel memory that it can cost. It lists all errors and warnings,\n"
    "with file and line.\n"
    "Exits with 2 if the config is wrong on every host, and with 1 if this host cannot count\n"
    "some of it, use a file that [http] names, or record. A warning does not change the exit\n"
    "status.\n";

/* Each of perf's metrics has a family of its own, and can fail alone. */
static bool is_served(const struct section_status *status, const struct plan_family *family) {
    ARRAY_FOREACH (entry, status->entries, status->n_entries)
        if (entry->metric && !entry->failure.reason &&
            text_equal(entry->metric->family_name, family->name))
            return true;
    return status->section->n_metrics == 0;
}

static void print_section(const struct section_status *status, int width) {
    const struct plan_section *section = status->section;
    size_t n_events = 0, n_failing = 0;
    ARRAY_FOREACH (entry, status->entries, status->n_entries)
        if (!status_entry_is_skipped(status, entry)) {
            n_events++;
            n_failing += entry->failure.reason != FAILURE_NONE;
        }

    const char *state = n_failing == n_events ? "failed" : "degraded";
    printf("%-*s  %-8s  %6zu  %6zu ", width, section->config->name, n_failing ? state : "ok",
           n_events - n_failing, section_status_count_series(status));
    ARRAY_FOREACH (family, section->families, n_failing < n_events ? section->n_families : 0) {
        if (!is_served(status, family))
            continue;
        printf(" %s", family->name);
        if (family->peak_name)
            printf(" %s", family->peak_name);
    }
    putchar('\n');
}

/* These have lines of their own, so that the table's columns stay where scripts expect them. */
static void print_backends(const struct plan_status *status) {
    CLEANUP(strlist_deinit) struct strlist backends = {0};
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        const char *backend = plan_section_backend(section->section);
        if (backend && section_status_is_shown(section) && !strlist_has(&backends, backend))
            strlist_add(&backends, backend);
    }
    ARRAY_FOREACH (backend, backends.items, backends.count) {
        printf("\nbackend %s:", *backend);
        ARRAY_FOREACH (section, status->sections, status->n_sections)
            if (section_status_is_shown(section) &&
                text_equal(plan_section_backend(section->section), *backend))
                printf(" %s", section->section->config->name);
    }
}

/* `optional` also hides a mistyped name, and a metric that the user expects of this host. */
static void print_skipped(const struct plan_status *status) {
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        const struct config_section *config = section->section->config;
        if (config->preset || !config->optional || section->section->is_for_other_hosts)
            continue;
        ARRAY_FOREACH (entry, section->entries, section->n_entries) {
            if (!entry->failure.reason || entry->is_operand || entry->repeats_failure ||
                !status_entry_is_skipped(section, entry))
                continue;
            AUTO_FREE char *line = xasprintf("skipped in %s: %s: %s", config->name, entry->name,
                                             entry->failure.message);
            AUTO_FREE char *printable = text_printable(line);
            printf("\n%s", printable);
        }
    }
}

static size_t count_bytes(const struct section_status *section, bool of_rings) {
    size_t bytes = 0;
    ARRAY_FOREACH (entry, section->entries, section->n_entries)
        bytes += of_rings ? entry->ring_bytes : entry->kernel_bytes;
    return bytes;
}

static void print_bytes(size_t bytes, const char *owner) {
    if (bytes > 0)
        printf("%9.1f MiB  %s\n", (double)bytes / (1 << 20), owner);
}

/* Sections without BPF or ring buffers take no kernel memory that grows with their settings. */
static void print_kernel_memory(const struct plan_status *status, bool of_rings) {
    size_t sideband_bytes = of_rings ? status->sideband_ring_bytes : 0, total = sideband_bytes;
    ARRAY_FOREACH (section, status->sections, status->n_sections)
        total += count_bytes(section, of_rings);
    if (total == 0)
        return;
    puts(of_rings ? "\nkernel memory for ring buffers:" : "\nkernel memory for BPF, at most:");
    ARRAY_FOREACH (section, status->sections, status->n_sections)
        print_bytes(count_bytes(section, of_rings), section->section->config->name);
    print_bytes(sideband_bytes, "forks, execs and mappings");
    print_bytes(total, "in all");
}

/* Returns whether everything can be counted. */
static bool print_cost(const struct engine *engine) {
    const struct plan_status *status = engine_status(engine);
    int width = (int)strlen("section");
    bool is_whole = true;
    size_t n_series = 0;

    ARRAY_FOREACH (section, status->sections, status->n_sections)
        if (section_status_is_shown(section))
            width = MAX(width, (int)strlen(section->section->config->name));
    printf("%-*s  state     events  series  metrics\n", width, "section");
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        if (!section_status_is_shown(section))
            continue;
        print_section(section, width);
        n_series += section_status_count_series(section);
        ARRAY_FOREACH (entry, section->entries, section->n_entries)
            is_whole =
                is_whole && (!entry->failure.reason || status_entry_is_skipped(section, entry));
    }

    print_kernel_memory(status, false);
    print_kernel_memory(status, true);
    print_backends(status);
    print_skipped(status);

    struct fd_budget *fd_budget = engine_fd_budget(engine);
    struct status_totals totals = engine_totals(engine);
    size_t n_at_start = store_count_series(engine_store(engine));
    printf("\n%s: %zu of %zu events can be counted, with %zu fds and %s%zu series\n",
           engine_config(engine)->files.items[0], totals.n_counting,
           totals.n_counting + totals.n_failing,
           fd_budget_held(fd_budget) - fd_budget_waiting(fd_budget),
           n_at_start < n_series ? "up to " : "", n_series);
    if (n_at_start < n_series)
        printf("%zu series exist from the start. The others appear with new values of `by`, or "
               "when hits are dropped\n",
               n_at_start);
    return is_whole && totals.n_counting > totals.n_giving_way;
}

static void warn_of_strings(const struct engine *engine) {
    const struct plan_status *status = engine_status(engine);
    CLEANUP(diagnostics_deinit)
    struct diagnostics diagnostics = {.files = &engine_config(engine)->files};
    ARRAY_FOREACH (section, status->sections, status->n_sections) {
        bool has_strings = false;
        ARRAY_FOREACH (entry, section->entries, section->n_entries)
            has_strings |= entry->has_users_strings;
        if (has_strings)
            http_keys_warn_if_unauthenticated(
                &engine_config(engine)->http, section->section->config->at,
                "the strings and paths in this section's labels", &diagnostics);
    }
    diagnostics_log(&diagnostics, NULL);
}

/* Returns false if the config has a [recorder] that cannot work here. */
static bool print_recorder(const struct config *config) {
    CLEANUP(diagnostics_deinit) struct diagnostics warnings = {.files = &config->files};
    AUTO_FREE char *description = NULL;
    struct error error;
    if (!config->recorder.is_on)
        return true;
    int result = recorder_check(config, &description, &warnings, &error);
    diagnostics_log(&warnings, NULL);
    if (result < 0)
        log_error("%s", error.message);
    else
        printf("the recorder keeps %s\n", description);
    return result >= 0;
}

static int check(const char *path, const struct kernel *kernel) {
    CLEANUP(config_freep) struct config *config = config_read(path);
    struct error error, file_error;
    bool lacks_file = !diagnostics_has_error(&config->diagnostics) &&
                      credentials_check(&config->http, &file_error) < 0;

    CLEANUP(engine_freep)
    struct engine *engine = engine_new(&(struct engine_options){kernel, .is_trial = true});
    engine_begin(engine);
    int result = engine_prepare(engine, TAKE(config), &error);
    if (result < 0)
        engine_log_error(engine, NULL, &error);
    else
        engine_commit(engine);
    if (lacks_file)
        log_error("%s", file_error.message);
    if (result < 0)
        return result == -EINVAL ? EXIT_USAGE : EXIT_UNAVAILABLE;
    warn_of_strings(engine);
    bool can_count = print_cost(engine);
    bool can_record = print_recorder(engine_config(engine));
    return can_count && can_record && !lacks_file ? 0 : EXIT_UNAVAILABLE;
}

int command_check(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"tracefs", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct kernel kernel = kernel_linux;
    const char *path = NULL;

    for (int option; (option = command_next_option(argc, argv, ":c:h", options)) != -1;)
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 't':
            kernel.tracefs = optarg;
            break;
        case 'h':
            (void)fputs(usage, stdout);
            return 0;
        default:
            return EXIT_USAGE;
        }
    if (optind < argc)
        return command_usage_error("unexpected \"%s\"; a config goes after -c", argv[optind]);
    return check(path, &kernel);
}
