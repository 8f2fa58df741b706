/* The entry points of the subcommands, and the helpers that they share for options and errors. */
#pragma once

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>

#include "common/memory.h"
#include "process/exit-status.h"

/* Each takes the arguments from its own name on, and returns the exit status. */
int command_daemon(int argc, char **argv);
int command_check(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_copy_tracepoints(int argc, char **argv);
int command_stat(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_report(int argc, char **argv);
int command_top(int argc, char **argv);
int command_record(int argc, char **argv);
int command_view(int argc, char **argv);
int command_list(int argc, char **argv);
int command_explain(int argc, char **argv);

/* Like getopt_long(), but it reports a wrong option itself, with the nearest valid one, and then
 * returns '?'. `letters` must start with ':', after any '+'. */
int command_next_option(int argc, char **argv, const char *letters, const struct option *options);
/* Makes usage errors point to this subcommand's --help. */
void command_set_running(const char *name);
/* Reports wrong usage, and returns EXIT_USAGE. */
int command_usage_error(const char *format, ...) PRINTF_LIKE(1, 2);
bool command_is_folder(const char *path);
/* What --json prints. */
void command_print_json(const json_t *json);
