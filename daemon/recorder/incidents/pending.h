/* The recorder's incidents, from a firing until its file is saved. Each has a NAME.pending file, so
 * that a later recorder saves what this one could not. A child process does the exports, and the
 * recorder goes on taking ticks meanwhile. */
#pragma once

#include "ipc/trigger-message.h"
#include "recorder/run-writer.h"

struct incidents;

/* Takes up the incidents that an earlier recorder has left. Both arguments must outlive it. */
struct incidents *incidents_new(const struct run_context *context,
                                const struct recorder_settings *settings);
void incidents_free(struct incidents *incidents);

/* What the rolling recording must leave free of max_size. */
uint64_t incidents_reserved_bytes(const struct incidents *incidents);
/* Adds a mark, for the next commit. A new recorder may be given the same firing again. */
void incidents_add_firing(struct incidents *incidents, const struct trigger_firing *firing,
                          struct run_writer *writer);
/* Call it after each try to commit. `committed_ns` is when that began, or 0 if it has failed. */
void incidents_follow_commit(struct incidents *incidents, struct run_writer *writer,
                             uint64_t committed_ns);
/* After the last commit: saves all that are pending, with as much of `after` as there is. */
void incidents_finish(struct incidents *incidents, struct run_writer *writer);
