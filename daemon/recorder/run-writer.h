/* Turns ticks and marks into the runs of the rolling recording. It drives the kinds of block,
 * starts a new run when the real-time clock jumps, accounts for the ticks that were lost, and keeps
 * the status up to date. Nothing here fails: a failure costs ticks, and is logged and counted. */
#pragma once

#include "ipc/recorder-message.h"
#include "recorder/block-kind.h"

/* All of it stays the caller's, who may change it between calls. */
struct run_context {
    int folder_fd;
    int profiler_fd; /* or -1 */
    struct recording_limits limits;
    struct recorder_status *status;
};

struct run_writer;

/* Opens the recording, or else tries again after each commit. */
struct run_writer *run_writer_new(const struct run_context *context, uint64_t n_unwanted_ticks);
/* Closes the recording. What has not been committed is lost. */
void run_writer_free(struct run_writer *writer);

/* The number of the tick that should come next. */
uint64_t run_writer_next_tick(const struct run_writer *writer);
/* Records `snapshot->tick`. Those between the last one and this one count as lost. */
void run_writer_add_tick(struct run_writer *writer, const struct snapshot *snapshot,
                         uint64_t number, bool is_new_layout);
/* Takes over `details`, an object with a line of "text". It outlasts commits that fail. */
void run_writer_mark(struct run_writer *writer, uint64_t monotonic_ns, const char *kind,
                     json_t *details);
/* Notes that the next commit holds all that comes of the collector's events up to this one. */
void run_writer_note_event(struct run_writer *writer, uint64_t number);
/* Returns whether it succeeded. */
bool run_writer_commit(struct run_writer *writer, bool is_last);

/* CLOCK_REALTIME less CLOCK_MONOTONIC, in the current run. */
uint64_t run_writer_realtime_offset_ns(const struct run_writer *writer);
/* NULL while the recording cannot be opened. It is valid until the next commit. */
struct recording *run_writer_reader(const struct run_writer *writer);
