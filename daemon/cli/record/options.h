/* The command line of pmud record. */
#pragma once

#include "common/strlist.h"
#include "source/source.h"

struct record_options {
    const char *config_path, *tracefs;
    const char *output;
    struct strlist events; /* each is the list of one -e */
    const char *frequency, *period, *unwind, *cpus, *cgroups;
    bool wants_off_cpu;
    bool wants_profile; /* an option has described one */
    bool is_system_wide, is_quiet;
    struct pid_list pids;
    char **command; /* or NULL */
};

enum {
    RECORD_OPTIONS_PARSED = -1
};

/* Returns RECORD_OPTIONS_PARSED, or the status to exit with. */
int record_options_parse(struct record_options *options, int argc, char **argv);
void record_options_deinit(struct record_options *options);
