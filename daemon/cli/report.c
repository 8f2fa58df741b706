/* pmud report: prints a profile, a trace or the series of a recording. The file is not trusted, so
 * it is read without privileges, and within limits of time and memory. */
#include <signal.h>

#include "cli/command.h"
#include "cli/recording-path.h"
#include "cli/report/stacks.h"
#include "cli/report/summary.h"
#include "common/log.h"
#include "process/reader-limits.h"
#include "recorder/ticks/export.h"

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

static int set_range(struct report_source *source, const struct report_times *times,
                     struct error *error) {
    struct time_range whole = recording_range(source->recording);
    source->range = report_times_resolve(times, whole);
    if (source->range.from_ns < source->range.to_ns)
        return 0;
    AUTO_FREE char *range = report_format_range(whole);
    return error_set(error, -EINVAL, "the range must end after it begins; %s has %s", source->path,
                     range);
}

/* Only these formats have comments, so with any other the header goes to stderr. */
static FILE *stream_for_header(const struct report_options *options) {
    bool has_comments = options->format == REPORT_TOP || options->format == REPORT_TEXT ||
                        options->format == REPORT_DEFAULT_FORMAT;
    return has_comments || options->is_header_only ? stdout : stderr;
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
    if (report_is_of_series(options))
        return (options->format == REPORT_CSV ? series_export_csv : series_export_openmetrics)(
            source->recording, &(struct series_selection){source->range, &options->metrics}, stdout,
            error);

    CLEANUP(buffer_deinit) struct buffer body = {0};
    int result =
        report_encode_stacks(options, source, options->has_base ? base : NULL, &body, error);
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
    if (set_range(&source, &options->times, error) < 0 ||
        set_range(&base, &options->base_times, error) < 0)
        return -EINVAL;

    int result = print(options, &source, &base, error);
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
