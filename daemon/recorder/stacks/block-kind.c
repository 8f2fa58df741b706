/* The recorder is one more client of the profiler. A response that does not come in time goes into
 * the next commit. After a commit has failed, it catches up from what the profiler retains. */
#include "recorder/stacks/block-kind.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/monotonic.h"
#include "common/varint.h"
#include "ipc/profiler-client.h"
#include "profiler/batch/codec.h"
#include "recorder/stacks/merge.h"
#include "recorder/stacks/trim.h"

/* The longest that a commit waits for the profiler. */
#define WAIT_NS (500 * NS_PER_MS)
#define LAST_WAIT_NS (3 * NS_PER_SECOND)
/* A host that was slower than this to answer may not finish a merge before pmud has to end. */
#define PROMPT_NS NS_PER_SECOND
/* As `n_renamings`, it asks for no window a second time. */
#define NO_RENAMINGS UINT64_MAX

enum {
    MAX_REQUESTS = 1024,
    /* A merge holds up its commit, so it comes early once it has half a second of work. */
    MERGE_ITEMS = 1500000,
    MERGE_WINDOWS = 300 * NS_PER_SECOND / PROFILING_WINDOW_NS,
};

struct stack_recorder {
    bool has_resumed;
    /* The recording has this profiler's windows before `until`. */
    uint64_t profiler_id, until, n_renamings;
    int response_fd; /* of the request that is on its way, or negative */
    /* The most requests for one commit. It starts low after a commit has failed, so that a backlog
     * which the disk has no room for does not take the ticks with it each time. */
    unsigned max_requests;
    size_t n_new_windows, n_new_items; /* since the last merge */
    bool has_warned;
};

static void *new_state(void) {
    struct stack_recorder *recorder = xcalloc(1, sizeof(*recorder));
    recorder->n_renamings = NO_RENAMINGS;
    recorder->response_fd = -1;
    recorder->max_requests = 1;
    return recorder;
}

static void free_state(void *state) {
    struct stack_recorder *recorder = state;
    if (recorder)
        closep(&recorder->response_fd);
    free(recorder);
}

static void resume(struct stack_recorder *recorder, struct recording *recording) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    stack_blocks_list(recording, NULL, RECORDING_ANY_LEVEL, TIME_RANGE_ALL, &blocks);
    for (size_t i = blocks.count; i-- > 0 && recorder->until == 0;) {
        CLEANUP(batch_deinit) struct batch batch;
        if (stack_block_read(recording, &blocks.items[i], &batch)) {
            recorder->profiler_id = batch.header.profiler_id;
            recorder->until = batch.header.first_window + batch.n_windows;
        }
    }
    recorder->has_resumed = true;
}

/* The profiler parses files that any user may have written, so nothing from it is trusted. */
static bool read_body(int fd, struct buffer *body) {
    struct stat status;
    if (fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, &status) < 0 ||
        status.st_size > PROFILING_MAX_BODY_BYTES)
        return false;
    size_t length = (size_t)status.st_size;
    if (pread(fd, buffer_reserve(body, length), length, 0) != status.st_size)
        return false;
    body->length = length;
    return true;
}

static bool has_true_times(const struct batch *batch, const struct recorder_inputs *inputs) {
    uint64_t start_ns = batch->header.first_window * PROFILING_WINDOW_NS;
    return batch->header.start_ns == start_ns + inputs->realtime_offset_ns &&
           start_ns + batch->n_windows * PROFILING_WINDOW_NS <= monotonic_ns() + NS_PER_SECOND;
}

/* `replaced` has the names whose blocks have already made way for this response. */
static bool add_batch(struct stack_recorder *recorder, const struct recorder_inputs *inputs,
                      struct varint_reader *in, struct map *replaced,
                      struct recording_writer *writer) {
    AUTO_FREE char *section = varint_read_text(in);
    struct varint_reader record = varint_read_record(in);
    struct buffer bytes = {(char *)record.at, varint_bytes_left(&record)};
    CLEANUP(batch_deinit) struct batch batch = {0};
    if (!stack_section_name_is_valid(section) || bytes.length > RECORDING_MAX_BLOCK_BYTES ||
        !batch_decode(&bytes, &batch) || !has_true_times(&batch, inputs))
        return false;

    AUTO_FREE char *name = stack_block_name(batch_is_trace(&batch), section);
    if (batch.header.profiler_id == recorder->profiler_id &&
        batch.header.first_window < recorder->until && map_add(replaced, name, 0))
        stack_blocks_make_way(writer, name, &batch.header);
    struct recording_block block = {.kind = STACK_BLOCK_KIND,
                                    .name = name,
                                    .level = STACK_BLOCK_NEW,
                                    .range = batch_range(&batch)};
    (void)recording_writer_add(writer, &block, &bytes);
    recorder->n_new_items += batch_count_items(&batch);
    return true;
}

static void add_response(struct stack_recorder *recorder, const struct recorder_inputs *inputs,
                         const struct buffer *body, struct recording_writer *writer) {
    CLEANUP(map_deinit) struct map replaced = {0};
    struct varint_reader in = varint_reader_of(body);
    uint64_t profiler_id = varint_read_word(&in), n_renamings = varint_read(&in);
    while (varint_bytes_left(&in) > 0)
        if (!add_batch(recorder, inputs, &in, &replaced, writer) && !recorder->has_warned) {
            log_warning("some stacks are not recorded: they are too many, or are not valid");
            recorder->has_warned = true;
        }
    recorder->profiler_id = profiler_id;
    recorder->n_renamings = n_renamings;
}

/* The profiler answers once the windows before `awaited` are complete. */
static void ask(struct stack_recorder *recorder, const struct recorder_inputs *inputs,
                uint64_t awaited) {
    struct profiling_request request = {
        .range = {recorder->until, awaited},
        .realtime_offset_ns = inputs->realtime_offset_ns,
        .format = PROFILING_BATCHES,
        .profiler_id = recorder->profiler_id,
        .n_renamings = recorder->n_renamings,
    };
    recorder->response_fd = profiler_client_send(inputs->profiler_fd, &request);
}

/* Returns the number of windows that the profiler has left to give, or a negative error. */
static int64_t take_response(struct stack_recorder *recorder, const struct recorder_inputs *inputs,
                             uint64_t deadline_ns, struct recording_writer *writer) {
    uint64_t now_ns = monotonic_ns();
    int timeout_ms = (int)((MAX(deadline_ns, now_ns) - now_ns) / NS_PER_MS);
    struct profiling_response response;
    if (recorder->response_fd < 0)
        return -EPIPE;
    AUTO_CLOSE int fd = profiler_client_receive(recorder->response_fd, timeout_ms, &response);
    if (fd == -ETIMEDOUT)
        return fd;
    closep(&recorder->response_fd);
    CLEANUP(buffer_deinit) struct buffer body = {0};
    if (fd < 0 || response.outcome != PROFILING_OK || !read_body(fd, &body))
        return -EPIPE;
    add_response(recorder, inputs, &body, writer);
    recorder->until = response.range.until;
    recorder->n_new_windows += response.range.until - response.range.from;
    return (int64_t)MIN(response.n_windows, INT64_MAX);
}

static void catch_up(struct stack_recorder *recorder, const struct recorder_inputs *inputs,
                     struct recording_writer *writer) {
    uint64_t start_ns = monotonic_ns();
    uint64_t deadline_ns = start_ns + (inputs->is_last ? LAST_WAIT_NS : WAIT_NS);
    if (!recorder->has_resumed)
        resume(recorder, recording_writer_reader(writer));
    if (take_response(recorder, inputs, deadline_ns, writer) == -ETIMEDOUT)
        return;

    int64_t n_left = 1;
    unsigned max_requests = inputs->is_last ? MAX_REQUESTS : recorder->max_requests;
    recorder->max_requests = MIN(2 * recorder->max_requests, MAX_REQUESTS);
    for (unsigned i = 0; i < max_requests && n_left > 0 && monotonic_ns() < deadline_ns; i++) {
        ask(recorder, inputs, 0);
        n_left = take_response(recorder, inputs, deadline_ns, writer);
    }
    /* At the end, the window that has begun is waited for too. */
    uint64_t current = start_ns / PROFILING_WINDOW_NS;
    if (inputs->is_last && n_left == 0 && recorder->until <= current) {
        ask(recorder, inputs, current + 1);
        (void)take_response(recorder, inputs, deadline_ns, writer);
    }
}

static void write_stacks(void *state, const struct recorder_inputs *inputs,
                         struct recording_writer *writer) {
    struct stack_recorder *recorder = state;
    uint64_t start_ns = monotonic_ns();
    if (inputs->profiler_fd >= 0)
        catch_up(recorder, inputs, writer);
    bool is_due = recorder->n_new_windows >= MERGE_WINDOWS || recorder->n_new_items >= MERGE_ITEMS;
    if (inputs->is_last ? monotonic_ns() - start_ns < PROMPT_NS : is_due) {
        stack_blocks_merge(writer);
        malloc_trim(0);
        recorder->n_new_windows = recorder->n_new_items = 0;
    }
}

const struct block_kind stacks_block_kind = {
    .name = STACK_BLOCK_KIND,
    .new_state = new_state,
    .free_state = free_state,
    .write = write_stacks,
    .trim = stack_block_trim,
};
