#include "cli/report/options.h"

#include <stdio.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/recording-path.h"
#include "common/cpuset.h"
#include "common/text.h"
#include "ipc/reader-message.h"

static const char usage[] =
    "usage: pmud report [FILE] [--format FORMAT] [OPTION]...\n"
    "       pmud report [FILE] --base FILE [--format svg] [OPTION]...\n"
    "       pmud report FILE --incident [OPTION]...\n"
    "\n"
    "Prints a profile, a trace or the series of a recording. FILE is a .pmud file or a recorder's\n"
    "folder, and by default " RECORDING_DEFAULT_PATH ".\n"
    "\n"
    "  -i, --input FILE\n"
    "  --format FORMAT       of a profile: top, folded, svg, pprof or json; default: top\n"
    "                        of a trace: text, json, folded or svg; default: text\n"
    "                        of the series: counters, csv or openmetrics\n"
    "  --profile NAME        default: cpu, or else the first, or else the first trace\n"
    "  --trace NAME\n"
    "  -s, --sort KEYS       what a row is: comm, pid, tid, cgroup, dso, symbol and wait\n"
    "  --limit NUMBER        only the first rows, or the newest events\n"
    "  -n, --show-nr-samples add each row's number of samples\n"
    "  --header              first say what the file holds\n"
    "  --header-only\n"
    "\n"
    "  --from TIME           2026-03-01T14:05:00Z, Unix seconds, +30s after the file's start,\n"
    "  --to TIME             -5m before its end, or 50%\n"
    "  --time FROM,TO        both; also 10%-20%, or 10%/2 for the second tenth\n"
    "  --incident            the time in which the trigger's condition held, against that before\n"
    "  --base FILE           show what has changed against this file\n"
    "  --base-from TIME      the range of the base; without --base, it is in FILE\n"
    "  --base-to TIME\n"
    "  --children            compare time a second, with callees; this is the default\n"
    "  --no-children         compare only each row's own share, as perf diff does\n"
    "\n"
    "  -c, --comms LIST      only threads with these names, which may be globs\n"
    "  -p, --pid LIST\n"
    "  -t, --tid LIST\n"
    "  -C, --cpu LIST\n"
    "  -G, --cgroup GLOB\n"
    "  --namespace GLOB\n"
    "  --pod GLOB\n"
    "  --event GLOB          only these events of a trace\n"
    "  --field NAME=GLOB     up to 4 times\n"
    "  --min-duration TIME   such as 10ms\n"
    "  --max-duration TIME\n"
    "  --id ID\n"
    "  --metrics LIST        only the series of these metrics, which may be globs\n"
    "  --run NUMBER|all      default: all for csv, and the last for openmetrics\n"
    "\n"
    "  --timeout TIME        give up after this much CPU time; default: 30s, and 10m for series\n"
    "  --stdio               does nothing, as pmud report always works that way\n"
    "  -h, --help\n"
    "\n"
    "Exit status: 0 fine, 1 nothing to print, 2 wrong usage, 3 printed, but parts are damaged.\n";

enum {
    FORMAT = 256,
    PROFILE,
    TRACE,
    LIMIT,
    HEADER,
    HEADER_ONLY,
    FROM,
    TO,
    TIME,
    BASE,
    BASE_FROM,
    BASE_TO,
    NAMESPACE,
    POD,
    METRICS,
    TIMEOUT,
    IGNORED,
    INCIDENT,
    RUN,
    CHILDREN,
    NO_CHILDREN,
    /* These are only for traces. */
    EVENT,
    FIELD,
    MIN_DURATION,
    MAX_DURATION,
    ID,
};

enum {

    DEFAULT_SERIES_SECONDS = 600,
};

static const struct option known[] = {
    {"input", required_argument, NULL, 'i'},
    {"format", required_argument, NULL, FORMAT},
    {"profile", required_argument, NULL, PROFILE},
    {"trace", required_argument, NULL, TRACE},
    {"sort", required_argument, NULL, 's'},
    {"limit", required_argument, NULL, LIMIT},
    {"header", no_argument, NULL, HEADER},
    {"header-only", no_argument, NULL, HEADER_ONLY},
    {"from", required_argument, NULL, FROM},
    {"to", required_argument, NULL, TO},
    {"time", required_argument, NULL, TIME},
    {"base", required_argument, NULL, BASE},
    {"base-from", required_argument, NULL, BASE_FROM},
    {"base-to", required_argument, NULL, BASE_TO},
    {"comms", required_argument, NULL, 'c'},
    {"pid", required_argument, NULL, 'p'},
    {"tid", required_argument, NULL, 't'},
    {"cpu", required_argument, NULL, 'C'},
    {"cgroup", required_argument, NULL, 'G'},
    {"namespace", required_argument, NULL, NAMESPACE},
    {"pod", required_argument, NULL, POD},
    {"event", required_argument, NULL, EVENT},
    {"field", required_argument, NULL, FIELD},
    {"min-duration", required_argument, NULL, MIN_DURATION},
    {"max-duration", required_argument, NULL, MAX_DURATION},
    {"id", required_argument, NULL, ID},
    {"metrics", required_argument, NULL, METRICS},
    {"timeout", required_argument, NULL, TIMEOUT},
    {"stdio", no_argument, NULL, IGNORED},
    {"incident", no_argument, NULL, INCIDENT},
    {"run", required_argument, NULL, RUN},
    {"children", no_argument, NULL, CHILDREN},
    {"no-children", no_argument, NULL, NO_CHILDREN},
    {"show-nr-samples", no_argument, NULL, 'n'},
    {"call-graph", optional_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

void report_options_deinit(struct report_options *options) {
    strlist_deinit(&options->lists.comms);
    free(options->lists.pids);
    free(options->lists.tids);
    strlist_deinit(&options->metrics);
}

static int read_format(enum report_format *format, struct error *error) {
    static const char *const names[] = {"top",  "folded", "svg",         "pprof",   "json",
                                        "text", "csv",    "openmetrics", "counters"};
    for (*format = 0; *format < ARRAY_SIZE(names); ++*format)
        if (text_equal(optarg, names[*format]))
            return 0;
    return error_set(
        error, -EINVAL,
        "\"%.40s\" is none of top, folded, svg, pprof, json, text, counters, csv and openmetrics",
        optarg);
}

static int read_number(const char *text, uint32_t *number, struct error *error) {
    uint64_t value;
    if (parse_unsigned(text, &value) < 0 || value > UINT32_MAX)
        return error_set(error, -EINVAL, "\"%.40s\" is not a whole number", text);
    *number = (uint32_t)value;
    return 0;
}

static int read_list(struct strlist *list, struct error *error) {
    AUTO_FREE char *copy = xstrdup(optarg);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, ",");
        if (!*word)
            return error_set(error, -EINVAL, "the list has an empty item");
        strlist_add(list, word);
    }
    return 0;
}

static int read_ids(uint32_t **ids, size_t *count, struct error *error) {
    CLEANUP(strlist_deinit) struct strlist words = {0};
    int result = read_list(&words, error);
    for (size_t i = 0; i < words.count && result == 0; i++)
        result = read_number(words.items[i], ARRAY_APPEND(*ids, *count), error);
    return result;
}

static int read_cpus(struct profiling_request *request, struct error *error) {
    CLEANUP(cpuset_deinit) struct cpuset cpus = {0};
    if (cpuset_parse(&cpus, optarg, NULL) < 0 || cpuset_count(&cpus) == 0)
        return error_set(error, -EINVAL, "\"%.40s\" is not a list such as 3 or 0-3,8", optarg);
    request->has_cpus = true;
    CPUSET_FOREACH (cpu, &cpus)
        setbit(request->cpus, cpu);
    return 0;
}

static int read_text(char *text, size_t size, struct error *error) {
    if (*text)
        return error_set(error, -EINVAL, "it is given too often");
    return (size_t)snprintf(text, size, "%s", optarg) < size
               ? 0
               : error_set(error, -EINVAL, "the limit is %zu bytes", size - 1);
}

static int read_field(struct trace_query *query, struct error *error) {
    size_t index = 0;
    while (index + 1 < ARRAY_SIZE(query->fields) && query->fields[index][0])
        index++;
    if (!strchr(optarg, '=') || *optarg == '=')
        return error_set(error, -EINVAL, "write NAME=GLOB, as in --field fd=7");
    return read_text(query->fields[index], sizeof(query->fields[index]), error);
}

static int read_id(uint64_t *id, struct error *error) {
    AUTO_FREE char *hex = xasprintf("0x%s", optarg);
    return parse_unsigned(hex, id) < 0 || *id == 0
               ? error_set(error, -EINVAL, "\"%.40s\" is not the 16 hex digits of an id", optarg)
               : 0;
}

static int read_timeout(unsigned *seconds, struct error *error) {
    uint64_t timeout_ns;
    if (parse_duration(optarg, &timeout_ns, error) < 0)
        return -EINVAL;
    *seconds = (unsigned)MIN(timeout_ns / NS_PER_SECOND, INT32_MAX);
    return *seconds > 0 ? 0 : error_set(error, -EINVAL, "the least is 1s");
}

static int read_run(struct report_options *options, struct error *error) {
    options->run = 0;
    options->has_all_runs = text_equal(optarg, "all");
    if (!options->has_all_runs && (read_number(optarg, &options->run, error) < 0 || !options->run))
        return error_set(error, -EINVAL, "\"%.40s\" is neither a run's number nor all", optarg);
    return 0;
}

static int take_filter(struct report_options *options, int option, struct error *error) {
    struct profiling_request *request = &options->request;
    struct trace_query *query = &request->trace;
    switch (option) {
    case 's':
        return report_keys_parse(&options->keys, optarg, error);
    case 'n':
        options->shows_samples = true;
        return 0;
    case 'c':
        return read_list(&options->lists.comms, error);
    case 'p':
        return read_ids(&options->lists.pids, &options->lists.n_pids, error);
    case 't':
        return read_ids(&options->lists.tids, &options->lists.n_tids, error);
    case 'C':
        return read_cpus(request, error);
    case 'G':
        return read_text(request->cgroup, sizeof(request->cgroup), error);
    case NAMESPACE:
        return read_text(request->namespace, sizeof(request->namespace), error);
    case POD:
        return read_text(request->pod, sizeof(request->pod), error);
    case EVENT:
        return read_text(query->event, sizeof(query->event), error);
    case FIELD:
        return read_field(query, error);
    case MIN_DURATION:
        return parse_duration(optarg, &query->min_duration_ns, error);
    case MAX_DURATION:
        return parse_duration(optarg, &query->max_duration_ns, error);
    case ID:
        return read_id(&query->id, error);
    default:
        *(option == PROFILE ? &options->profile : &options->trace) = optarg;
        return 0;
    }
}

static int take_option(struct report_options *options, const struct option *option,
                       struct error *error) {
    options->has_base |= option->val >= BASE && option->val <= BASE_TO;
    switch (option->val) {
    case 'i':
    case BASE:
        *(option->val == BASE ? &options->base_path : &options->path) = optarg;
        return 0;
    case FORMAT:
        return read_format(&options->format, error);
    case HEADER:
    case HEADER_ONLY:
        *(option->val == HEADER ? &options->has_header : &options->is_header_only) = true;
        return 0;
    case FROM:
        return report_time_parse(&options->times.from, optarg, error);
    case TO:
        return report_time_parse(&options->times.to, optarg, error);
    case TIME:
        return report_times_parse(&options->times, optarg, error);
    case BASE_FROM:
        return report_time_parse(&options->base_times.from, optarg, error);
    case BASE_TO:
        return report_time_parse(&options->base_times.to, optarg, error);
    case METRICS:
        return read_list(&options->metrics, error);
    case TIMEOUT:
        return read_timeout(&options->cpu_seconds, error);
    case LIMIT:
        return read_number(optarg, &options->request.limit, error);
    case RUN:
        return read_run(options, error);
    case INCIDENT:
        options->wants_incident = true;
        return 0;
    case CHILDREN:
    case NO_CHILDREN:
        options->has_no_children = option->val == NO_CHILDREN;
        return 0;
    case 'g':
        return error_set(error, -EINVAL,
                         "the table has no call graph, but its column `total` includes callees; "
                         "--format folded and --format svg give the stacks");
    case IGNORED:
        return 0;
    default:
        options->stack_option = options->stack_option ?: option->name;
        if (option->val >= EVENT || option->val == TRACE)
            options->trace_option = options->trace_option ?: option->name;
        return take_filter(options, option->val, error);
    }
}

static int check_series_conflicts(const struct report_options *options) {
    bool is_export = report_is_export(options);
    if (report_is_of_series(options) && options->stack_option)
        return command_usage_error("--%s is not for the series; --metrics selects among those",
                                   options->stack_option);
    if (is_export && (options->has_base || options->request.limit > 0))
        return command_usage_error("--%s is not for csv and openmetrics; --metrics selects series",
                                   options->has_base ? "base" : "limit");
    if (!report_is_of_series(options) && options->metrics.count > 0)
        return command_usage_error("--metrics goes with --format counters, csv or openmetrics");
    if (!is_export && (options->run || options->has_all_runs))
        return command_usage_error("--run goes with --format csv or openmetrics");
    return REPORT_OPTIONS_PARSED;
}

static int check_conflicts(const struct report_options *options) {
    enum report_format format = options->format;
    const struct trace_query *query = &options->request.trace;
    bool is_table = format == REPORT_TOP || format == REPORT_DEFAULT_FORMAT;
    if (options->wants_incident && (options->times.from.kind || options->times.to.kind))
        return command_usage_error("--incident gives the range, so omit --from, --to and --time");
    if (options->shows_samples && (!is_table || options->trace_option))
        return command_usage_error("-n is for a profile's table");
    if (options->trace_option && (options->profile || options->has_base || options->keys.count ||
                                  format == REPORT_TOP || format == REPORT_PPROF))
        return command_usage_error("--%s is for a trace, but --profile, --sort, a base and the "
                                   "formats top and pprof are for a profile",
                                   options->trace_option);
    if (options->has_base && !is_table && format != REPORT_SVG && format != REPORT_COUNTERS)
        return command_usage_error("a base goes with --format top, svg or counters");
    if (format == REPORT_TEXT && (options->profile || options->keys.count))
        return command_usage_error("--format text is for a trace; a profile's table is top");
    if ((format == REPORT_FOLDED || format == REPORT_SVG || format == REPORT_PPROF) &&
        (options->keys.count > 0 || options->request.limit > 0))
        return command_usage_error("--sort and --limit are not for folded, svg and pprof");
    if (format == REPORT_JSON && options->keys.count > 0 &&
        report_keys_grouping(&options->keys) == PROFILE_BY_DEFAULT)
        return command_usage_error("with --format json, --sort is symbol, dso, pid, tid or wait");
    if (query->max_duration_ns && query->max_duration_ns < query->min_duration_ns)
        return command_usage_error("--max-duration is less than --min-duration");
    if (format == REPORT_PPROF && isatty(STDOUT_FILENO))
        return command_usage_error("pprof is not text; add \"> FILE.pb.gz\"");
    return REPORT_OPTIONS_PARSED;
}

int report_options_parse(struct report_options *options, int argc, char **argv) {
    options->format = REPORT_DEFAULT_FORMAT;
    for (int letter;
         (letter = command_next_option(argc, argv, ":i:s:c:p:t:C:G:ng::h", known)) != -1;) {
        if (letter == '?')
            return EXIT_USAGE;
        if (letter == 'h') {
            (void)fputs(usage, stdout);
            return 0;
        }
        const struct option *option = known;
        while (option->val != letter)
            option++;
        struct error error;
        if (take_option(options, option, &error) < 0)
            return command_usage_error("--%s: %s", option->name, error.message);
    }
    if (argc - optind + (options->path != NULL) > 1)
        return command_usage_error("give one file; to compare two, write NEW --base OLD");
    options->path = options->path ?: argv[optind] ?: RECORDING_DEFAULT_PATH;
    if (options->cpu_seconds == 0)
        options->cpu_seconds =
            report_is_of_series(options) ? DEFAULT_SERIES_SECONDS : READER_CPU_SECONDS;
    int result = check_series_conflicts(options);
    return result == REPORT_OPTIONS_PARSED ? check_conflicts(options) : result;
}
