#include "cli/command-table.h"

#include <stdio.h>

#include "cli/command.h"
#include "common/text.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"check", command_check, "validate the config, try it on this host, and print its cost"},
    {"doctor", command_doctor, "show what works on this host, what does not, and the remedy"},
    {"list", command_list, "show the events and presets that this host offers"},
    {"explain", command_explain, "show what an event would count, and where"},
    {"stat", command_stat, "count once, with the flags of perf stat"},
    {"trace", command_trace, "print single events and slow calls as they happen"},
    {"top", command_top, "show a running pmud live, in the terminal"},
    {"report", command_report, "print a recording's profile, trace or series, as perf report"},
    {"record", command_record, "record a command into a file, as perf record"},
    {"view", command_view, "serve the page over a recording, without privileges"},
    {"reload", command_reload, "make a running pmud read its config again, and wait for that"},
    {"copy-tracepoints", command_copy_tracepoints, "as root, make the copy that --tracefs reads"},
};

void command_print_help(void) {
    printf(
        "usage: pmud [-c FILE] [--listen ADDRESS]...\n"
        "       pmud COMMAND [ARGUMENT]...\n"
        "\n"
        "Counts perf events on every CPU, and serves them to Prometheus.\n"
        "\n"
        "  -c, --config FILE   default: /etc/pmud/pmud.ini if it exists, else a built-in one\n"
        "  --listen ADDRESS    in place of the config's; :9464, [::1]:9464 or unix:PATH\n"
        "  --tracefs DIR       take tracepoint ids and formats from DIR/events, or a copy in DIR\n"
        "  -h, --help\n"
        "  -V, --version\n"
        "\n"
        "Commands, each with a --help of its own:\n");
    ARRAY_FOREACH (command, commands, ARRAY_SIZE(commands))
        printf("  %-17s %s\n", command->name, command->summary);
    printf("\n"
           "SIGHUP reloads the config. SIGUSR1 lends the hardware counters to other tools, and\n"
           "SIGUSR2 takes them back.\n"
           "Exit status: 0 fine, 1 something is unavailable or failed, 2 wrong usage or config.\n");
}

int command_table_run(int argc, char **argv) {
    struct suggestion suggestion = {.word = argv[0]};
    ARRAY_FOREACH (command, commands, ARRAY_SIZE(commands)) {
        if (text_equal(argv[0], command->name)) {
            command_set_running(command->name);
            return command->run(argc, argv);
        }
        suggestion_offer(&suggestion, command->name);
    }
    if (text_equal(argv[0], "diff"))
        return command_usage_error("unknown command \"diff\"; write pmud report NEW --base OLD");
    return command_usage_error("unknown command \"%s\"%s", argv[0],
                               text_ends_with(argv[0], ".ini") ? "; a config goes after -c"
                                                               : suggestion.hint);
}
