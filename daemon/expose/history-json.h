/* Encodes the recent ticks as /history.json, which the web page draws. */
#pragma once

#include "common/buffer.h"
#include "ipc/snapshot-reader.h"

struct history_query {
    uint64_t first_tick;     /* earlier ones are left out */
    const char *cpus_of;     /* the one family whose CPUs are wanted, or NULL for all */
    bool shows_reload_error; /* it may quote any line of the config */
    bool has_recording;
};

/* `history` is from snapshot_copy_history(). */
void expose_history(const struct snapshot *snapshot, struct history *history,
                    const struct history_query *query, struct buffer *out);

/* The pieces that the history of a recorded range shares with the live one. */

/* Appends the members `profiles`, `traces`, `definitions` and `sections`, each after a comma. */
void expose_history_sections(const struct snapshot *snapshot, struct buffer *out);
/* Appends the members of a metric from `name` to `id`. */
void expose_history_chart_head(const struct snapshot *snapshot, const struct history_chart *chart,
                               struct buffer *out);
/* Appends a part's `labels`, cut to HISTORY_KEY_SIZE, and its `id` if they were cut. */
void expose_history_labels(const char *part_key, uint64_t id, struct buffer *out);
void expose_history_value(float value, struct buffer *out);
bool expose_history_reload_failed(const struct snapshot *snapshot);
