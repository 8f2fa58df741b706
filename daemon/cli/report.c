/* pmud report: prints a profile, a trace or the series of a recording. The file is not trusted, so
 * it is read without privileges, and within limits of time and memory. */
#include <signal.h>

#include "cli/command.h"
#include "cli/recording-path.h"
#include "cli/report/incident.h"
#include "cli/report/series.h"
#include "cli/report/stacks.h"
#include "cli/report/summary.h"
#include "common/log.h"
#include "common/units.h"
#include "process/reader-limits.h"
#include "recorder/stacks/answer.h"

enum {
    EXIT_DAMAGED = 3 /* it has printed what could be read */
};

static void give_up(int signal_number) {
    static const char of_time[] =
        "pmud: giving up at the limit of CPU time; narrow the range, or raise --timeout\n";
    static const char of_memory[] = "pmud: giving up; narrow the range with --from and --to\n";
    bool is_late = signal_number == SIGPROF;
    (void)!write(STDERR_FILENO, is_late ? of_time : of_memory,
                 (is_late ? sizeof(of_time) : sizeof(of_memory)) - 1);
    _exit(EXIT_UNAVAILABLE);
}

/* An allocation that fails says so, and aborts. */
static void limit_resources(unsigned cpu_seconds) {
    (void)signal(SIGPROF, give_up);
    (void)signal(SIGABRT, give_up);
    reader_limits_apply(cpu_seconds);
}

static void report_source_deinit(struct report_source *source) {
    recording_closep(&source->recording);
}

static int open_source(struct report_source *source, const struct recording_path *path,
                       struct error *error) {
    if (recording_open(&path->location, &source->recording, error) == 0)
        return 0;
    error_prefix(error, "%s: ", source->path);
    return -EIO;
}

/* A range that only touches the file's start has neither a tick nor a profile's window. */
static bool ends_at_start(const struct report_source *source) {
    return source->range.to_ns < recording_range(source->recording).from_ns + 50 * NS_PER_MS;
}

static int set_range(struct report_source *source, const struct report_times *times,
                     struct error *error) {
    struct time_range whole = recording_range(source->recording);
    source->range = report_times_resolve(times, whole);
    bool is_empty = ends_at_start(source);
    if (source->range.from_ns < source->range.to_ns && !(source->is_base && is_empty))
        return 0;
    AUTO_FREE char *range = report_format_range(whole);
    if (source->is_base && is_empty)
        return error_set(error, -ENOENT,
                         "the base's range is empty, since it ends by the time %s begins; that has "
                         "%.1f s, from %s",
                         source->path, (double)(whole.to_ns - whole.from_ns) / 1e9, range);
    return error_set(error, -EINVAL, "the %srange must end after it begins; %s has %s",
                     source->is_base ? "base's " : "", source->path, range);
}

/* Only these formats have comments, so with any other the header goes to stderr. */
static FILE *stream_for_header(const struct report_options *options) {
    bool has_comments = options->format == REPORT_TOP || options->format == REPORT_TEXT ||
                        options->format == REPORT_COUNTERS ||
                        options->format == REPORT_DEFAULT_FORMAT;
    return has_comments || options->is_header_only ? stdout : stderr;
}

static bool has_stacks(const struct report_source *source) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(source->recording, false, TIME_RANGE_ALL, &names);
    recorded_stacks_list(source->recording, true, TIME_RANGE_ALL, &names);
    return names.count > 0;
}

/* An incident is compared with the time before it, if the file has that and the format can. */
static bool wants_base(const struct report_options *options, const struct report_source *base) {
    enum report_format format = options->format;
    return options->has_base || (options->wants_incident && !ends_at_start(base) &&
                                 (format == REPORT_DEFAULT_FORMAT || format == REPORT_TOP ||
                                  format == REPORT_SVG || format == REPORT_COUNTERS));
}

static void mention_incident(const struct report_options *options,
                             const struct report_source *source) {
    AUTO_FREE char *incident = report_incident_describe(source);
    if (!incident || stream_for_header(options) != stdout)
        return;
    printf("# incident: %s\n", incident);
    if (!options->wants_incident)
        printf("# --incident shows how big it was, and what changed against the time before\n");
}

static int print(const struct report_options *options, const struct report_source *source,
                 const struct report_source *base, struct error *error) {
    if (options->has_header || options->is_header_only) {
        if (options->base_path)
            report_print_summary(base, stream_for_header(options));
        report_print_summary(source, stream_for_header(options));
    }
    if (options->is_header_only)
        return 0;
    mention_incident(options, source);
    base = wants_base(options, base) ? base : NULL;
    if (report_is_of_series(options))
        return report_print_series(options, source, base, error);
    if (options->wants_incident && options->format == REPORT_DEFAULT_FORMAT) {
        int result = report_print_series(options, source, base, error);
        if (result < 0 || (!has_stacks(source) && !options->stack_option))
            return result;
        printf("\n");
    }

    CLEANUP(buffer_deinit) struct buffer body = {0};
    (void)fflush(stdout);
    int result = report_encode_stacks(options, source, base, &body, error);
    if (result == 0)
        (void)fwrite(buffer_text(&body), 1, body.length, stdout);
    return result;
}

static int read_and_print(const struct report_options *options, const struct recording_path *path,
                          const struct recording_path *base_path, bool *is_damaged,
                          struct error *error) {
    CLEANUP(report_source_deinit) struct report_source source = {options->path};
    CLEANUP(report_source_deinit) struct report_source other = {options->base_path};
    if (open_source(&source, path, error) < 0 ||
        (options->base_path && open_source(&other, base_path, error) < 0))
        return -EIO;
    struct report_source base = options->base_path ? other : source;
    base.is_base = options->has_base;
    int result = set_range(&source, &options->times, error);
    result = result ?: set_range(&base, &options->base_times, error);
    if (result == 0 && options->wants_incident)
        result = report_incident_range(&source, &source.range, error);
    if (result < 0)
        return result;
    if (options->wants_incident && !options->base_path && !options->base_times.to.kind)
        base.range.to_ns = source.range.from_ns;
    base.is_base = true;

    result = print(options, &source, &base, error);
    (void)fflush(stdout);
    *is_damaged = report_warn_of_damage(&source);
    if (options->base_path)
        *is_damaged |= report_warn_of_damage(&other);
    return result;
}

static int report(const struct report_options *options, bool *is_damaged, struct error *error) {
    CLEANUP(recording_path_close) struct recording_path path = RECORDING_PATH_NONE;
    CLEANUP(recording_path_close) struct recording_path base = RECORDING_PATH_NONE;
    if (recording_path_open(options->path, &path, error) < 0 ||
        (options->base_path && recording_path_open(options->base_path, &base, error) < 0) ||
        recording_path_drop_privileges(path.location.folder_fd >= 0 ? &path : &base, error) < 0)
        return -EIO;
    limit_resources(options->cpu_seconds);
    return read_and_print(options, &path, &base, is_damaged, error);
}

int command_report(int argc, char **argv) {
    CLEANUP(report_options_deinit) struct report_options options = {0};
    int result = report_options_parse(&options, argc, argv);
    if (result != REPORT_OPTIONS_PARSED)
        return result;

    struct error error;
    bool is_damaged = false;
    result = report(&options, &is_damaged, &error);
    if (result == -EINVAL)
        return command_usage_error("%s", error.message);
    if (result < 0) {
        log_error("%s", error.message);
        return EXIT_UNAVAILABLE;
    }
    return is_damaged && !ferror(stdout) ? EXIT_DAMAGED : 0;
}
