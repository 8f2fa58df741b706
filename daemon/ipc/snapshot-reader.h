/* The server's side of a snapshot. snapshot_open() validates every index and offset, so other code
 * can follow them without checks. Do not read the labels of a series whose value is NaN: it may be
 * a spare one, which the collector is filling in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/cleanup.h"
#include "ipc/snapshot-format.h"

struct snapshot {
    const struct snapshot_section *sections;
    const struct snapshot_failure *failures;
    const struct snapshot_family *families;
    const struct snapshot_series *series;
    const struct snapshot_label *labels;
    const struct history_chart *charts;
    const double *exact_bounds;
    const char *strings;
    size_t n_checked_bytes; /* of the strings */
    bool is_malformed;      /* in what was added after it was opened */
    size_t longest_string;
    size_t n_sections;
    size_t n_families;
    size_t n_series;
    size_t n_histogram_words;
    size_t n_charts;

    /* A private copy, which changes only in the calls below. */
    struct snapshot_tick *tick;
    uint64_t tick_number; /* 0 until a tick has been copied */

    const struct snapshot_header *header;
    size_t size;
};

/* Maps and checks a snapshot; -EBADMSG if it is malformed. The fd stays the caller's. */
int snapshot_open(int fd, struct snapshot **snapshot);
void snapshot_free(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot, snapshot_free)

/* Copies the newest tick. Returns whether it differs from the one that was copied before. */
bool snapshot_refresh(struct snapshot *snapshot);
/* Copies the tick of this number, which must be finished. Returns false if a later one has taken
 * its slot. */
bool snapshot_copy_tick(struct snapshot *snapshot, uint64_t number);
/* A copy for the caller to free, or NULL if the collector stays in the middle of a tick. */
struct history *snapshot_copy_history(const struct snapshot *snapshot);
/* Adds the server's own usage to the process_* values, once after each refresh. */
void snapshot_add_usage(struct snapshot *snapshot, const struct usage *usage);

static inline const struct snapshot_histogram *
snapshot_histogram(const struct snapshot *snapshot, const struct snapshot_family *family,
                   size_t series) {
    return (const void *)(snapshot_histogram_area(snapshot->tick, snapshot->n_series) +
                          family->first_histogram_word +
                          (series - family->first_series) *
                              snapshot_histogram_words(family->schema, family->n_exact_bounds));
}

static inline const char *snapshot_text(const struct snapshot *snapshot, uint32_t offset) {
    return snapshot->strings + offset;
}
