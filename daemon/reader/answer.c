#include "reader/answer.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/beneath.h"
#include "common/monotonic.h"
#include "recorder/incidents/list.h"
#include "recorder/ticks/reader.h"

#define COMMIT_WAIT_NS (6 * NS_PER_SECOND)
#define COMMIT_POLL_NS (100 * NS_PER_MS)

int answer_refuse(struct answer *answer, enum reader_outcome outcome, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(answer->reply.message, sizeof(answer->reply.message), format, arguments);
    va_end(arguments);
    answer->reply.outcome = outcome;
    return -1;
}

/* With 16 digits, a Unix time keeps its microseconds. */
void answer_set_json(struct answer *answer, json_t *document) {
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(16));
    json_decref(document);
    if (!text)
        abort();
    buffer_printf(&answer->bytes, "%s\n", text);
}

int answer_open_incident(struct answer *answer) {
    const char *name = answer->request.incident;
    AUTO_FREE char *path = xasprintf(INCIDENTS_FOLDER "/%s" INCIDENT_SUFFIX, name);
    AUTO_CLOSE int path_fd =
        incident_name_is_valid(name) ? beneath_find(answer->location.folder_fd, path) : -ENOENT;
    int fd = path_fd < 0 ? path_fd : beneath_open_regular(path_fd);
    if (fd == -ENOENT)
        return answer_refuse(answer, READER_NOT_FOUND,
                             "no incident \"%.100s\" has a file; /incidents.json lists them", name);
    if (fd < 0)
        return answer_refuse(answer, READER_FAILED, "cannot open %s: %s", path, strerror(-fd));
    return fd;
}

int answer_open(struct answer *answer) {
    struct recording_location location = answer->location;
    AUTO_FREE char *name = xasprintf("%s" INCIDENT_SUFFIX, answer->request.incident);
    AUTO_CLOSE int incident_fd = -1;
    if (answer->request.incident[0]) {
        incident_fd = answer_open_incident(answer);
        if (incident_fd < 0)
            return -1;
        location = (struct recording_location){incident_fd, -1, name};
    }
    struct error error;
    recording_close(TAKE(answer->recording));
    if (recording_open(&location, &answer->recording, &error) < 0)
        return answer_refuse(answer, READER_FAILED, "%s: %s", location.name, error.message);
    return 0;
}

struct time_range answer_wanted_range(const struct answer *answer) {
    const struct reader_times *times = &answer->request.times;
    if (times->last_ns == 0)
        return times->range;
    uint64_t end_ns = recording_range(answer->recording).to_ns;
    return (struct time_range){end_ns - MIN(end_ns, times->last_ns), end_ns};
}

struct snapshot *answer_last_tick(const struct answer *answer) {
    CLEANUP(snapshot_freep) struct snapshot *last = NULL;
    AUTO_CLOSE int fd = recorded_snapshot_fd(answer->recording, INT64_MAX);
    return fd >= 0 && snapshot_open(fd, &last) >= 0 && snapshot_refresh(last) ? TAKE(last) : NULL;
}

bool answer_reaches(const struct answer *answer, const char *kind, uint64_t time_ns) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    recording_list(answer->recording, kind, NULL, RECORDING_ANY_LEVEL,
                   (struct time_range){time_ns, INT64_MAX}, &blocks);
    return blocks.count > 0;
}

int answer_await_commit(struct answer *answer, const char *kind, uint64_t time_ns) {
    uint64_t deadline_ns = monotonic_ns() + COMMIT_WAIT_NS;
    while (!answer_reaches(answer, kind, time_ns)) {
        if (monotonic_ns() >= deadline_ns) {
            (void)snprintf(answer->reply.missing, sizeof(answer->reply.missing),
                           "the %s at the end of the range, which the recorder has not written",
                           kind);
            return 0;
        }
        nanosleep(&(struct timespec){.tv_nsec = COMMIT_POLL_NS}, NULL);
        if (answer_open(answer) < 0)
            return -1;
    }
    return 0;
}
