/* The collector without its loop, threads and signals: config -> plan -> sources -> store.
 *
 * One reconcile serves start, reload, hotplug and retry. It is engine_begin(), engine_prepare() and
 * then engine_commit() or engine_discard(). Only engine_prepare() is slow. It, and the calls that
 * only look at what it has prepared, may run on another thread, beside engine_tick() and
 * engine_poll(). */
#pragma once

#include "source/source.h"

struct engine;

struct engine_options {
    const struct kernel *kernel;
    const char *cpuid;        /* NULL for this host's */
    bool is_trial;            /* as in source.h */
    struct pid_list profiled; /* likewise; it stays the caller's */
};

struct engine *engine_new(const struct engine_options *options);
/* Leaves its fds waiting to be closed, and takes no other call after it but engine_free(). */
void engine_stop(struct engine *engine);
void engine_free(struct engine *engine);
DEFINE_CLEANUP(struct engine, engine_free)

void engine_begin(struct engine *engine);
/* Takes over `config`, which may have errors; NULL means the running one. -EINVAL if the config is
 * at fault. */
int engine_prepare(struct engine *engine, struct config *config, struct error *error);
/* Logs why a start or a reload has failed: all errors of a config that engine_prepare() has just
 * refused, or else `error`. `engine` may be NULL. `fields` is as in log_fields(). */
void engine_log_error(struct engine *engine, const char *const *fields, const struct error *error);
/* What engine_commit() would put in place. */
const struct plan_status *engine_prepared(const struct engine *engine);
const struct config *engine_prepared_config(const struct engine *engine);
/* Fails, and logs why, if the prepared config could count nothing: a healthy but empty page would
 * hide that. A reload may still bring a config whose events this host merely lacks. */
int engine_require_events(const struct engine *engine, struct error *error);
/* The config line of the first prepared event that probes this file. Its file is NULL if none does.
 */
struct location engine_locate_file(const struct engine *engine, const char *path);
/* Logs a new config's warnings, each failure that is new, and each that has ended. Returns whether
 * there were any such failures. */
bool engine_commit(struct engine *engine);
void engine_discard(struct engine *engine);

/* Whether the host has changed, something has died, or a failure is due for another try. */
bool engine_wants_reconcile(const struct engine *engine);
/* From when on it will, on CLOCK_MONOTONIC, as far as is known now; or UINT64_MAX. */
uint64_t engine_due_ns(const struct engine *engine);
/* When this fd is readable, call engine_take_news(). It is -1 until a config has cgroups, and then
 * stays the same. */
int engine_news_fd(const struct engine *engine);
void engine_take_news(struct engine *engine);
void engine_lend(struct engine *engine, bool is_lending);
/* Takes over the socket to a new profiler. -1 withdraws one that is not in use yet. */
void engine_connect_profiler(struct engine *engine, int fd);

/* Reads the sources and publishes. `moment` need not hold the times. Returns as store_tick(). */
int engine_tick(struct engine *engine, struct store_moment moment);
/* Call it once a second between the ticks of a longer interval. Returns whether something has begun
 * or ceased to count, which is worth an early tick. */
bool engine_poll(struct engine *engine);

/* NULL before the first commit. */
const struct plan_status *engine_status(const struct engine *engine);
const struct config *engine_config(const struct engine *engine);
struct status_totals engine_totals(const struct engine *engine);
/* Logs how many events are counted, and how often. */
void engine_log_summary(const struct engine *engine, const char *prefix);
/* Whether the running config has a profile for this host. */
bool engine_wants_profiler(const struct engine *engine);
struct store *engine_store(const struct engine *engine);
struct fd_budget *engine_fd_budget(const struct engine *engine);
