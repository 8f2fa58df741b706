#include "recorder/run-writer.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "common/log.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "recorder/block-kinds.h"
#include "recorder/run-description.h"

/* NTP slews both clocks alike, so their difference changes only by a step. A smaller change may
 * come from a pause between reading the one and the other. */
#define CLOCK_JUMP_NS (500 * NS_PER_MS)

enum {
    MAX_PENDING_MARKS = 1000,
    RUSAGE_BLOCK_BYTES = 512,
};

struct pending_mark {
    uint64_t monotonic_ns;
    char *kind;
    json_t *details;
};

struct run_writer {
    const struct run_context *context;
    struct recording_writer *file; /* NULL if it could not be opened */
    struct error error;            /* why the last try to open or commit failed */
    char *logged_error;            /* NULL while all is well */
    const char *loss_cause;
    void **states; /* for each of block_kinds, or NULL */
    bool needs_layout;

    bool has_run;
    bool knows_offset;
    uint64_t realtime_offset_ns;
    uint64_t last_realtime_ns, last_monotonic_ns; /* of the last tick, or 0 */

    /* Since the last commit. */
    struct pending_mark *marks;
    size_t n_marks;
    json_t *losses; /* [TIME, DETAILS] for each; see note_loss() */
    uint64_t n_added_ticks;
    uint64_t seen_tick;                 /* the last one, whether it could be added or not */
    uint64_t added_tick, added_tick_ns; /* the last one that is or will be in the recording */
    uint64_t event;
    long n_written_blocks;
};

static void drop_states(struct run_writer *writer) {
    for (size_t i = 0; writer->states && block_kinds[i]; i++)
        block_kinds[i]->free_state(writer->states[i]);
    free(TAKE(writer->states));
}

static void drop_marks(struct run_writer *writer, size_t count) {
    ARRAY_FOREACH (mark, writer->marks, count) {
        free(mark->kind);
        json_decref(mark->details);
    }
    writer->n_marks -= count;
    if (writer->n_marks > 0)
        memmove(writer->marks, writer->marks + count, writer->n_marks * sizeof(*writer->marks));
    else
        free(TAKE(writer->marks));
}

static struct time_range recorded_range(struct run_writer *writer, uint64_t *last_run_end_ns) {
    const struct recording_run *runs;
    size_t n_runs = recording_runs(recording_writer_reader(writer->file), &runs);
    struct time_range range = {n_runs > 0 ? UINT64_MAX : 0, 0};
    int64_t last_id = 0;
    ARRAY_FOREACH (run, runs, n_runs) {
        range.from_ns = MIN(range.from_ns, run->range.from_ns);
        range.to_ns = MAX(range.to_ns, run->range.to_ns);
        if (last_run_end_ns && run->id > last_id) {
            last_id = run->id;
            *last_run_end_ns = run->range.to_ns;
        }
    }
    return range;
}

static void note_committed(struct recorder_status *status) {
    status->committed_event = status->committing_event;
    status->committed_tick_ns = status->committing_tick_ns;
    status->committed_tick = status->committing_tick;
    status->counted_tick = MAX(status->counted_tick, status->committed_tick);
}

/* A predecessor that was killed while it waited for the disk may yet have committed. */
static void settle_last_commit(struct run_writer *writer) {
    struct recorder_status *status = writer->context->status;
    uint64_t end_ns = 0;
    if (!writer->file || status->committing_tick <= status->counted_tick)
        return;
    recorded_range(writer, &end_ns);
    if (end_ns >= status->committing_realtime_ns)
        note_committed(status);
}

static void open_file(struct run_writer *writer) {
    if (recording_writer_open(writer->context->folder_fd, &writer->file, &writer->error) < 0)
        writer->file = NULL;
}

struct run_writer *run_writer_new(const struct run_context *context, uint64_t n_unwanted_ticks) {
    struct run_writer *writer = xcalloc(1, sizeof(*writer));
    struct recorder_status *status = context->status;
    writer->context = context;
    writer->losses = json_array();
    writer->loss_cause = "the recorder was not running";
    open_file(writer);
    settle_last_commit(writer);
    if (status->committed_tick < n_unwanted_ticks) {
        status->committed_tick = status->counted_tick = n_unwanted_ticks;
        status->committed_tick_ns = 0;
    }
    writer->seen_tick = status->counted_tick;
    writer->added_tick = status->committed_tick;
    writer->added_tick_ns = status->committed_tick_ns;
    writer->event = status->committed_event;
    return writer;
}

void run_writer_free(struct run_writer *writer) {
    if (!writer)
        return;
    drop_states(writer);
    drop_marks(writer, writer->n_marks);
    if (writer->file)
        recording_writer_close(writer->file);
    json_decref(writer->losses);
    free(writer->logged_error);
    free(writer);
}

uint64_t run_writer_next_tick(const struct run_writer *writer) {
    return writer->seen_tick + 1;
}

uint64_t run_writer_realtime_offset_ns(const struct run_writer *writer) {
    return writer->realtime_offset_ns;
}

struct recording *run_writer_reader(const struct run_writer *writer) {
    return writer->file ? recording_writer_reader(writer->file) : NULL;
}

void run_writer_mark(struct run_writer *writer, uint64_t monotonic_ns, const char *kind,
                     json_t *details) {
    if (writer->n_marks == MAX_PENDING_MARKS)
        drop_marks(writer, 1);
    *ARRAY_APPEND(writer->marks, writer->n_marks) =
        (struct pending_mark){monotonic_ns, xstrdup(kind), details};
}

void run_writer_note_event(struct run_writer *writer, uint64_t number) {
    writer->event = number;
}

/* Makes sure that there is a run, which includes this time. Returns false without a file. */
static bool prepare_run(struct run_writer *writer, uint64_t monotonic_ns) {
    if (!writer->file)
        return false;
    if (!writer->has_run) {
        ARRAY_FOREACH (mark, writer->marks, writer->n_marks)
            monotonic_ns = MIN(monotonic_ns, mark->monotonic_ns);
        json_auto_t *description = run_description_new();
        recording_writer_begin_run(writer->file, monotonic_ns + writer->realtime_offset_ns,
                                   description);
        writer->has_run = true;
    }
    if (!writer->states) {
        size_t count = 0;
        for (; block_kinds[count];)
            count++;
        writer->states = xcalloc(count, sizeof(*writer->states));
        for (size_t i = 0; i < count; i++)
            writer->states[i] = block_kinds[i]->new_state();
        writer->needs_layout = true;
    }
    return true;
}

/* The times of a run's ticks always ascend. */
static void follow_clock(struct run_writer *writer, const struct snapshot_tick *tick) {
    uint64_t offset_ns = tick->realtime_ns - tick->monotonic_ns;
    int64_t jump_ns = (int64_t)(offset_ns - writer->realtime_offset_ns);
    bool has_jumped = writer->knows_offset && ((uint64_t)imaxabs(jump_ns) > CLOCK_JUMP_NS ||
                                               tick->realtime_ns <= writer->last_realtime_ns);
    if (has_jumped) {
        run_writer_commit(writer, true);
        drop_states(writer);
        writer->has_run = false;
        if (writer->last_realtime_ns)
            jump_ns = (int64_t)(offset_ns - (writer->last_realtime_ns - writer->last_monotonic_ns));
        double seconds = (double)jump_ns / NS_PER_SECOND;
        json_t *text = json_sprintf(jump_ns < 0 ? "the clock was set back by %.3f s"
                                                : "the clock was set forward, or the host was "
                                                  "suspended, by %.3f s",
                                    fabs(seconds));
        log_info("%s; the recording goes on in a new run", json_string_value(text));
        run_writer_mark(writer, tick->monotonic_ns, "clock",
                        json_pack("{so sf}", "text", text, "seconds", seconds));
    }
    if (has_jumped || !writer->knows_offset)
        writer->realtime_offset_ns = offset_ns;
    writer->knows_offset = true;
    writer->last_realtime_ns = tick->realtime_ns;
    writer->last_monotonic_ns = tick->monotonic_ns;
}

/* The loss is marked only once the tick that ends it has been committed. Until then it may grow. */
static void note_loss(struct run_writer *writer, const struct snapshot_tick *tick, uint64_t count) {
    AUTO_FREE char *cause =
        text_valid_utf8(writer->logged_error ? writer->logged_error : writer->loss_cause);
    json_auto_t *details = json_pack("{so sI ss}", "text",
                                     json_sprintf("%" PRIu64 " %s lost: %s", count,
                                                  count == 1 ? "tick was" : "ticks were", cause),
                                     "ticks", (json_int_t)count, "cause", cause);
    if (writer->added_tick_ns)
        json_object_set_new(
            details, "seconds",
            json_real((double)(tick->monotonic_ns - writer->added_tick_ns) / NS_PER_SECOND));
    json_array_append_new(writer->losses,
                          json_pack("[IO]", (json_int_t)tick->realtime_ns, details));
    if (!writer->logged_error)
        log_warning("the recording has a gap, since %s",
                    json_string_value(json_object_get(details, "text")));
}

static bool is_any_kind_full(const struct run_writer *writer) {
    for (size_t i = 0; writer->states && block_kinds[i]; i++)
        if (block_kinds[i]->is_full && block_kinds[i]->is_full(writer->states[i]))
            return true;
    return false;
}

void run_writer_add_tick(struct run_writer *writer, const struct snapshot *snapshot,
                         uint64_t number, bool is_new_layout) {
    const struct snapshot_tick *tick = snapshot->tick;
    if (is_any_kind_full(writer))
        run_writer_commit(writer, false);
    follow_clock(writer, tick);
    writer->seen_tick = number;
    if (!prepare_run(writer, tick->monotonic_ns))
        return;

    uint64_t n_lost = number - writer->added_tick - 1;
    if (n_lost > 0)
        note_loss(writer, tick, n_lost);
    for (size_t i = 0; block_kinds[i]; i++)
        if (block_kinds[i]->add_tick)
            block_kinds[i]->add_tick(writer->states[i], snapshot,
                                     is_new_layout || writer->needs_layout, n_lost > 0);
    writer->needs_layout = false;
    writer->loss_cause = "the recorder was held up, as by a slow disk";
    writer->added_tick = number;
    writer->added_tick_ns = tick->monotonic_ns;
    writer->n_added_ticks++;
}

static int write_and_commit(struct run_writer *writer, bool is_last) {
    const struct run_context *context = writer->context;
    if (!writer->knows_offset) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        writer->realtime_offset_ns = timespec_ns(now) - monotonic_ns();
        writer->knows_offset = true;
    }
    if (!prepare_run(writer, monotonic_ns()))
        return -EIO;

    struct recorder_inputs inputs = {context->profiler_fd, writer->realtime_offset_ns, is_last};
    for (size_t i = 0; block_kinds[i]; i++)
        block_kinds[i]->write(writer->states[i], &inputs, writer->file);
    ARRAY_FOREACH (mark, writer->marks, writer->n_marks)
        recording_writer_mark(writer->file, mark->monotonic_ns + writer->realtime_offset_ns,
                              mark->kind, mark->details);
    drop_marks(writer, writer->n_marks);

    struct recorder_status *status = context->status;
    status->committing_realtime_ns = writer->last_realtime_ns;
    status->committing_event = writer->event;
    status->committing_tick_ns = writer->added_tick_ns;
    status->committing_tick = writer->added_tick;
    return recording_writer_commit(writer->file, &context->limits, &writer->error);
}

/* If their commit fails, the marks wait for the next. */
static void mark_losses(struct run_writer *writer) {
    for (size_t i = 0; i < json_array_size(writer->losses); i++) {
        const json_t *loss = json_array_get(writer->losses, i);
        recording_writer_mark(writer->file, (uint64_t)json_integer_value(json_array_get(loss, 0)),
                              "loss", json_array_get(loss, 1));
    }
    if (json_array_size(writer->losses) > 0 &&
        recording_writer_commit(writer->file, &writer->context->limits, &writer->error) < 0)
        drop_states(writer);
}

static void handle_success(struct run_writer *writer) {
    struct recorder_status *status = writer->context->status;
    note_committed(status);
    mark_losses(writer);
    if (writer->logged_error)
        log_info("the recorder is recording again");
    free(TAKE(writer->logged_error));

    struct time_range range = recorded_range(writer, NULL);
    uint64_t retained_ms = (range.to_ns - range.from_ns) / NS_PER_MS;
    status->metrics[RECORDER_RETAINED_SECONDS] = (double)retained_ms / 1000;
    status->metrics[RECORDER_SIZE_BYTES] =
        (double)recording_bytes(recording_writer_reader(writer->file));
}

static void handle_failure(struct run_writer *writer) {
    struct recorder_status *status = writer->context->status;
    recorder_status_add(status, RECORDER_FAILED_COMMITS, 1);
    if (!text_equal(writer->logged_error, writer->error.message)) {
        log_error("the recorder cannot record: %s; counting goes on, and it keeps trying",
                  writer->error.message);
        free(writer->logged_error);
        writer->logged_error = xstrdup(writer->error.message);
    }
    drop_states(writer);
    writer->added_tick = status->committed_tick;
    writer->added_tick_ns = status->committed_tick_ns;
    writer->n_added_ticks = 0;
}

static void count_written_bytes(struct run_writer *writer) {
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) < 0)
        return;
    recorder_status_add(writer->context->status, RECORDER_WRITTEN_BYTES,
                        (double)(usage.ru_oublock - writer->n_written_blocks) * RUSAGE_BLOCK_BYTES);
    writer->n_written_blocks = usage.ru_oublock;
}

bool run_writer_commit(struct run_writer *writer, bool is_last) {
    struct recorder_status *status = writer->context->status;
    uint64_t n_ticks = writer->seen_tick - status->counted_tick;
    bool is_committed = write_and_commit(writer, is_last) >= 0;
    if (is_committed)
        handle_success(writer);
    else
        handle_failure(writer);
    recorder_status_add(status, RECORDER_LOST_TICKS, (double)(n_ticks - writer->n_added_ticks));
    status->counted_tick = writer->seen_tick;
    writer->n_added_ticks = 0;
    json_array_clear(writer->losses);
    count_written_bytes(writer);
    status->metrics[RECORDER_UP] = is_committed;

    if (!writer->file)
        open_file(writer);
    status->active_ns = monotonic_ns();
    return is_committed;
}
