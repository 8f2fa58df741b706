#include "cli/record/options.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/recording-path.h"
#include "common/text.h"
#include "common/units.h"

static const char usage[] =
    "usage: pmud record [OPTION]... [[--] COMMAND]\n"
    "\n"
    "Records a command into a file, for pmud report and pmud view. Without a command, it\n"
    "records until Ctrl-C. Profiles have the command and its children; counters and traces\n"
    "always have the whole host.\n"
    "\n"
    "  -o, --output FILE     default: " RECORDING_DEFAULT_PATH "; a previous one becomes FILE.old\n"
    "  -e, --event LIST      the events to sample; default: cycles, or else cpu-clock\n"
    "  -F, --freq HZ         samples per second; default: 499\n"
    "  --count NUMBER        instead, one sample for so many events\n"
    "  -g                    stacks, which are always recorded\n"
    "  --call-graph METHOD   dwarf or fp; default: dwarf up to 500 Hz, and else fp\n"
    "  --off-cpu             also record where threads block\n"
    "  -a, --all-cpus        profile the whole host, though there is a command\n"
    "  -p, --pid LIST        profile these processes, until they or the command end\n"
    "  -C, --cpu LIST        profile only on these CPUs\n"
    "  -G, --cgroup LIST     profile only in these cgroups\n"
    "  -c, --config FILE     record this, in place of the default counters and a CPU profile\n"
    "  -q, --quiet           print no closing line\n"
    "  --tracefs DIR\n"
    "  -h, --help\n";

enum {
    COUNT = 256,
    CALL_GRAPH,
    OFF_CPU,
    TRACEFS,
};

void record_options_deinit(struct record_options *options) {
    strlist_deinit(&options->events);
    free(options->pids.items);
}

static int add_pids(struct pid_list *pids, const char *list) {
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        uint64_t pid;
        if (parse_unsigned(word, &pid) < 0 || pid == 0 || pid > INT_MAX)
            return command_usage_error("-p takes ids between commas, not \"%.80s\"", word);
        *ARRAY_APPEND(pids->items, pids->count) = (pid_t)pid;
    }
    return RECORD_OPTIONS_PARSED;
}

static int take_profile_option(struct record_options *options, int option) {
    options->wants_profile = true;
    switch (option) {
    case 'e':
        strlist_add(&options->events, optarg);
        break;
    case 'F':
        options->frequency = optarg;
        break;
    case COUNT:
        options->period = optarg;
        break;
    case CALL_GRAPH:
        options->unwind = optarg;
        break;
    case 'C':
        options->cpus = optarg;
        break;
    case 'G':
        options->cgroups = optarg;
        break;
    default:
        return EXIT_USAGE;
    }
    return RECORD_OPTIONS_PARSED;
}

static int take_option(struct record_options *options, int option) {
    switch (option) {
    case 'o':
        options->output = optarg;
        break;
    case 'c':
        options->config_path = optarg;
        break;
    case TRACEFS:
        options->tracefs = optarg;
        break;
    case OFF_CPU:
        options->wants_off_cpu = true;
        break;
    case 'g':
        break;
    case 'a':
        options->is_system_wide = true;
        break;
    case 'q':
        options->is_quiet = true;
        break;
    case 'p':
        return add_pids(&options->pids, optarg);
    case 'h':
        (void)fputs(usage, stdout);
        return 0;
    default:
        return take_profile_option(options, option);
    }
    return RECORD_OPTIONS_PARSED;
}

static const char *find_conflict(const struct record_options *options) {
    uint64_t number;
    if (options->pids.count > 0 && options->is_system_wide)
        return "-p and -a exclude each other";
    if (options->frequency && options->period)
        return "-F and --count exclude each other";
    if (options->config_path && parse_unsigned(options->config_path, &number) == 0 &&
        access(options->config_path, F_OK) < 0)
        return "-c names a config; perf's -c is --count here";
    if (!*options->output || text_equal(options->output, "-"))
        return "-o needs a file: a recording cannot be written to a pipe";
    return NULL;
}

int record_options_parse(struct record_options *options, int argc, char **argv) {
    static const struct option table[] = {
        {"output", required_argument, NULL, 'o'},
        {"event", required_argument, NULL, 'e'},
        {"freq", required_argument, NULL, 'F'},
        {"count", required_argument, NULL, COUNT},
        {"call-graph", required_argument, NULL, CALL_GRAPH},
        {"off-cpu", no_argument, NULL, OFF_CPU},
        {"all-cpus", no_argument, NULL, 'a'},
        {"pid", required_argument, NULL, 'p'},
        {"cpu", required_argument, NULL, 'C'},
        {"cgroup", required_argument, NULL, 'G'},
        {"config", required_argument, NULL, 'c'},
        {"quiet", no_argument, NULL, 'q'},
        {"tracefs", required_argument, NULL, TRACEFS},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    options->output = RECORDING_DEFAULT_PATH;
    for (int option;
         (option = command_next_option(argc, argv, "+:o:e:F:gap:C:G:c:qh", table)) != -1;) {
        int result = take_option(options, option);
        if (result != RECORD_OPTIONS_PARSED)
            return result;
    }
    options->command = optind < argc ? argv + optind : NULL;
    const char *conflict = find_conflict(options);
    return conflict ? command_usage_error("%s", conflict) : RECORD_OPTIONS_PARSED;
}
