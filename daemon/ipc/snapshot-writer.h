/* The collector's side of a snapshot: describe the layout, seal it, then publish tick after tick.
 */
#pragma once

#include <stddef.h>

#include "common/cleanup.h"
#include "common/labels.h"
#include "ipc/snapshot-format.h"

struct snapshot_writer;

/* The texts of a snapshot_perf_metric. NULL is the empty one. */
struct perf_metric_info {
    char *name, *parent, *unit;
    unsigned level;
};

struct snapshot_writer *snapshot_writer_new(void);
void snapshot_writer_free(struct snapshot_writer *writer);
DEFINE_CLEANUP(struct snapshot_writer, snapshot_writer_free)

/* Strings are copied, and may hold any bytes. Indexes count up from 0 in the order of the calls. */
void snapshot_writer_add_family(struct snapshot_writer *writer, const char *name, const char *help,
                                const char *unit, enum snapshot_type type);
void snapshot_writer_add_histogram_family(struct snapshot_writer *writer, const char *name,
                                          const char *help, const char *unit, int bucket_exponent,
                                          uint64_t classic_bounds);
/* For the last family, a histogram, before its series. An exact bound is in parts of the unit, of
 * which that has `resolution`. */
void snapshot_writer_refine_buckets(struct snapshot_writer *writer,
                                    const struct bucket_options *options, double resolution);
/* Adds a series to the last family. `labels` may be NULL. Returns the index of its value. */
uint32_t snapshot_writer_add_series(struct snapshot_writer *writer, uint32_t section,
                                    const struct label_set *labels);
/* Adds a spare series to the last family, with room for labels of about the size of `example`. Its
 * value must be NaN until it is filled in. Returns the index of its value. */
uint32_t snapshot_writer_add_spare_series(struct snapshot_writer *writer, uint32_t section,
                                          const struct label_set *example);
/* Gives the last series its `created_ns`. */
void snapshot_writer_mark_created(struct snapshot_writer *writer, uint64_t realtime_ns);
/* Marks the last series as no longer counted. */
void snapshot_writer_mark_stopped(struct snapshot_writer *writer);
void snapshot_writer_add_section(struct snapshot_writer *writer, const char *name,
                                 uint32_t up_series, uint32_t coverage_series);
/* Describes the last section. NULL stands for an empty text. */
void snapshot_writer_define_section(struct snapshot_writer *writer,
                                    char *const definition[DEFINITION_TEXTS]);
/* Adds a failure to the last section. */
void snapshot_writer_add_failure(struct snapshot_writer *writer, const char *event,
                                 const char *reason, const char *message);
void snapshot_writer_mark_usage(struct snapshot_writer *writer, enum usage_kind kind,
                                uint32_t series);
/* Copies the chart, and fills in its three strings. */
void snapshot_writer_add_chart(struct snapshot_writer *writer, const struct history_chart *chart,
                               const char *name, const char *help, const char *unit);
/* Says which of perf's metrics the last family, or the last chart, serves. */
void snapshot_writer_describe_family(struct snapshot_writer *writer,
                                     const struct perf_metric_info *metric);
void snapshot_writer_describe_chart(struct snapshot_writer *writer,
                                    const struct perf_metric_info *metric);
void snapshot_writer_shape_history(struct snapshot_writer *writer,
                                   const struct history_shape *shape);
/* For a recorder: asks for slots for the ticks of some seconds, as far as a limit on bytes allows.
 */
void snapshot_writer_keep_ticks(struct snapshot_writer *writer, uint64_t interval_ns);

/* Ends the layout and makes the memfd, which stays the writer's. */
int snapshot_writer_seal(struct snapshot_writer *writer);
int snapshot_writer_fd(const struct snapshot_writer *writer);
/* Fills in a spare series of a sealed snapshot. Returns false if its labels find no room. */
bool snapshot_writer_fill_series(struct snapshot_writer *writer, uint32_t index,
                                 const struct label_set *labels, uint64_t created_ns);
void snapshot_writer_set_stopped(struct snapshot_writer *writer, uint32_t index, bool is_stopped);
/* Updates the `n_series` of a sealed snapshot's chart. */
void snapshot_writer_count_chart_series(struct snapshot_writer *writer, size_t chart,
                                        uint32_t n_series);
/* Zeroed at first. Once the fd is shared, it may change only while a tick is being filled. */
struct history *snapshot_writer_history(struct snapshot_writer *writer);

/* The caller fills all of the tick between these two calls. Neither allocates. */
struct snapshot_tick *snapshot_writer_begin(struct snapshot_writer *writer);
void snapshot_writer_publish(struct snapshot_writer *writer);
