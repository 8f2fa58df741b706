#include "reader/reader.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "common/text.h"
#include "expose/gzip.h"
#include "ipc/packet.h"
#include "process/reader-limits.h"
#include "reader/answer.h"
#include "recorder/block-kinds.h"
#include "recorder/file/export.h"
#include "recorder/incidents/list.h"
#include "recorder/overview/overview.h"
#include "recorder/stacks/block-kind.h"
#include "recorder/ticks/reader.h"
#include "recorder/ticks/writer.h"

/* A kind of block that was last written longer ago than this is not waited for, unless the server
 * expects more of it. */
#define RECENT_NS (10 * NS_PER_SECOND)

_Static_assert((int)READER_MAX_POINTS == (int)OVERVIEW_MAX_POINTS &&
                   (int)READER_MAX_PARTS == (int)OVERVIEW_MAX_PARTS,
               "the server checks the limits of an overview");

static int answer_check(struct answer *answer) {
    damage_search(answer->recording);
    answer->reply.range = recording_range(answer->recording);
    answer->body_fd = MAX(recorded_snapshot_fd(answer->recording, INT64_MAX), -1);
    return 0;
}

/* A section is known if the answer or the last tick has it. */
static int require_section(struct answer *answer, const char *name) {
    CLEANUP(snapshot_freep) struct snapshot *last = NULL;
    AUTO_FREE char *member = xasprintf("\"section\":\"%s\"", name);
    if (strstr(buffer_text(&answer->bytes), member) || !(last = answer_last_tick(answer)))
        return 0;
    struct suggestion suggestion = {.word = name};
    ARRAY_FOREACH (section, last->sections, last->n_sections) {
        if (text_equal(snapshot_text(last, section->name), name))
            return 0;
        suggestion_offer(&suggestion, snapshot_text(last, section->name));
    }
    return answer_refuse(answer, READER_BAD_REQUEST, "collect[]: no section \"%.200s\"%s", name,
                         suggestion.hint);
}

static int answer_history(struct answer *answer) {
    const struct reader_request *request = &answer->request;
    CLEANUP(strlist_deinit) struct strlist sections = {0};
    for (const char *name = request->sections, *end; (end = strchr(name, ',')); name = end + 1)
        strlist_take(&sections, xstrndup(name, (size_t)(end - name)));
    struct overview_query query = {
        .range = answer_wanted_range(answer),
        .n_points = request->n_points,
        .n_parts = request->n_parts,
        .sections = &sections,
        .cpus_of = request->has_cpus_of ? request->cpus_of : NULL,
        .recording_kind = request->is_live ? "rolling" : "file",
    };
    overview_answer(answer->recording, &query, &answer->bytes);
    ARRAY_FOREACH (name, sections.items, sections.count)
        if (require_section(answer, *name) < 0)
            return -1;
    return 0;
}

static int create_body_file(struct answer *answer) {
    answer->body_fd = memfd_create("pmud-answer", MFD_CLOEXEC);
    if (answer->body_fd < 0)
        return answer_refuse(answer, READER_FAILED, "cannot make a memfd: %s", strerror(errno));
    return 0;
}

static int await_recent_kinds(struct answer *answer, uint64_t end_ns) {
    const char *const kinds[] = {ticks_block_kind.name, stacks_block_kind.name};
    ARRAY_FOREACH (kind, kinds, ARRAY_SIZE(kinds)) {
        bool is_expected = (*kind == stacks_block_kind.name && answer->request.expects_stacks) ||
                           answer_reaches(answer, *kind, end_ns - MIN(end_ns, RECENT_NS));
        if (is_expected && !answer->reply.missing[0] &&
            answer_await_commit(answer, *kind, end_ns) < 0)
            return -1;
    }
    return 0;
}

static int answer_export(struct answer *answer) {
    struct time_range range = answer_wanted_range(answer);
    if (answer->request.is_live && await_recent_kinds(answer, range.to_ns) < 0)
        return -1;
    struct time_range recorded = recording_range(answer->recording);
    if (recorded.to_ns == 0)
        return answer_refuse(answer, READER_NOT_FOUND, "nothing has been recorded");
    if (!time_ranges_overlap(range, recorded))
        return answer_refuse(answer, READER_NOT_FOUND,
                             "nothing was recorded in that range; there is from=%.3f&to=%.3f",
                             (double)recorded.from_ns / 1e9, (double)recorded.to_ns / 1e9);
    if (create_body_file(answer) < 0)
        return -1;

    struct error error;
    struct recording_export request = {
        .range = range,
        .trim = block_kinds_trim,
        .description = recording_description(answer->recording),
        .max_bytes = READER_MAX_BODY_BYTES,
    };
    answer->reply.range =
        (struct time_range){MAX(range.from_ns, recorded.from_ns), MIN(range.to_ns, recorded.to_ns)};
    int result = recording_export_to_fd(answer->recording, &request, answer->body_fd, &error);
    if (result == -EFBIG)
        return answer_refuse(answer, READER_TOO_BIG,
                             "that range has more than %d MiB; ask for a shorter one",
                             READER_MAX_BODY_BYTES >> 20);
    return result < 0 ? answer_refuse(answer, READER_FAILED, "%s", error.message) : 0;
}

static int answer_incidents(struct answer *answer) {
    json_t *document;
    struct error error;
    if (incidents_list(answer->location.folder_fd, &document, &error) < 0)
        return answer_refuse(answer, READER_FAILED, "%s", error.message);
    answer_set_json(answer, document);
    return 0;
}

/* It is copied to memory, so that the server never waits for a disk. */
static int answer_incident_file(struct answer *answer) {
    AUTO_CLOSE int fd = answer_open_incident(answer);
    struct stat status;
    if (fd < 0 || create_body_file(answer) < 0)
        return -1;
    if (fstat(fd, &status) == 0 && status.st_size > READER_MAX_BODY_BYTES)
        return answer_refuse(
            answer, READER_TOO_BIG,
            "the file has more than %d MiB; copy it from the recorder's folder, or "
            "ask /recording for a range of it",
            READER_MAX_BODY_BYTES >> 20);
    ssize_t length;
    while ((length = sendfile(answer->body_fd, fd, NULL, READER_MAX_BODY_BYTES)) > 0)
        continue;
    if (length < 0)
        return answer_refuse(answer, READER_FAILED, "cannot read the file: %s", strerror(errno));
    return 0;
}

static int save_bytes(struct answer *answer) {
    struct buffer *bytes = &answer->bytes;
    if (answer->request.wants_gzip) {
        struct buffer compressed = {0};
        gzip_compress(buffer_text(bytes), bytes->length, &compressed);
        buffer_deinit(bytes);
        *bytes = compressed;
        answer->reply.is_gzip = true;
    }
    if (bytes->length > READER_MAX_BODY_BYTES)
        return answer_refuse(answer, READER_TOO_BIG, "the answer has more than %d MiB; narrow it",
                             READER_MAX_BODY_BYTES >> 20);
    if (create_body_file(answer) < 0)
        return -1;
    if (write(answer->body_fd, buffer_text(bytes), bytes->length) != (ssize_t)bytes->length)
        return answer_refuse(answer, READER_FAILED, "there is no memory for the answer");
    return 0;
}

static void note_damage(struct answer *answer) {
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_add_text(&line, answer->reply.missing);
    damage_describe(answer->recording, &line);
    (void)snprintf(answer->reply.missing, sizeof(answer->reply.missing), "%s", buffer_text(&line));
}

static const struct {
    int (*answer)(struct answer *answer);
    bool reads_recording;
    bool fills_bytes; /* instead of `body_fd` */
} questions[READER_QUESTIONS] = {
    [READER_CHECK] = {answer_check, true, false},
    [READER_SUMMARY] = {answer_summary, true, true},
    [READER_HISTORY] = {answer_history, true, true},
    [READER_STACKS] = {answer_stacks, true, true},
    [READER_EXPORT] = {answer_export, true, false},
    [READER_INCIDENTS] = {answer_incidents, false, true},
    [READER_INCIDENT_FILE] = {answer_incident_file, false, false},
};

static void answer_deinit(struct answer *answer) {
    recording_close(answer->recording);
    buffer_deinit(&answer->bytes);
    closep(&answer->body_fd);
}

int reader_main(void) {
    CLEANUP(answer_deinit) struct answer answer = {.body_fd = -1};
    CLEANUP(profiling_close_fds) int fds[PROFILING_MAX_FDS];
    struct reader_request *request = &answer.request;
    reader_limits_apply(READER_CPU_SECONDS);
    if (profiling_receive(READER_SOCKET_FD, request, sizeof(*request), fds) != sizeof(*request) ||
        request->question >= READER_QUESTIONS)
        return EXIT_FAILURE;
    if (!request->name[0])
        (void)snprintf(request->name, sizeof(request->name), RECORDING_FILE_NAME);
    answer.location = (struct recording_location){request->has_file ? fds[0] : -1,
                                                  fds[request->has_file], request->name};

    if ((!questions[request->question].reads_recording || answer_open(&answer) == 0) &&
        questions[request->question].answer(&answer) == 0 &&
        (!questions[request->question].fills_bytes || save_bytes(&answer) == 0))
        answer.reply.outcome = READER_OK;
    if (answer.recording)
        note_damage(&answer);
    bool has_body = answer.reply.outcome == READER_OK && answer.body_fd >= 0;
    return packet_send(READER_SOCKET_FD, &answer.reply, sizeof(answer.reply), &answer.body_fd,
                       has_body, 0) < 0
               ? EXIT_FAILURE
               : EXIT_SUCCESS;
}
