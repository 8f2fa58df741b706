/* The collector process: its event loop, which runs the ticks and hands reloads and other
 * reconciles to the worker thread. */
#pragma once

#include "common/strlist.h"
#include "config/config.h"
#include "source/source.h"

/* For `pmud record`, which has no server. */
struct collector_once {
    int (*load_config)(void *userdata, struct config **config, struct error *error);
    /* It can refuse what has been opened. */
    int (*accept)(const struct plan_status *status, struct error *error);
    void (*ticked)(void *userdata);
    void *userdata;
    struct pid_list profiled; /* as in source.h */
};

struct collector_options {
    const char *config_path; /* or NULL */
    const struct strlist *listens;
    const struct kernel *kernel;
    const struct collector_once *once; /* NULL in the daemon */
};

/* Runs until SIGTERM or SIGINT. Logs the cause of any failure, and returns -EINVAL if the config
 * is at fault. */
int collector_run(const struct collector_options *options);
