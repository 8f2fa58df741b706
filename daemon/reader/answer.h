/* What the parts of the reader share while they answer its one request. */
#pragma once

#include "ipc/reader-message.h"
#include "ipc/snapshot-reader.h"
#include "recorder/file/recording.h"

struct answer {
    struct reader_request request;
    struct recording_location location;
    struct recording *recording; /* NULL until it is opened */

    struct reader_reply reply;
    /* The body is in one of these. */
    struct buffer bytes;
    int body_fd;
};

/* Sets the reply's outcome and message, and returns -1. */
int answer_refuse(struct answer *answer, enum reader_outcome outcome, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Makes the document the body, and releases it. */
void answer_set_json(struct answer *answer, json_t *document);

/* Returns the fd of the incident's file that the request names, or refuses. */
int answer_open_incident(struct answer *answer);
/* Opens the recording or the incident, or opens it again to see later commits. Or refuses. */
int answer_open(struct answer *answer);
/* The range that was asked for, with `last` counted back from the end of the recording. */
struct time_range answer_wanted_range(const struct answer *answer);
/* For the caller to free, or NULL if there is none. */
struct snapshot *answer_last_tick(const struct answer *answer);
/* The recorder commits every few seconds. This waits until it has written blocks of that kind up to
 * the time, and otherwise notes in the reply what is missing. Or refuses. */
int answer_await_commit(struct answer *answer, const char *kind, uint64_t time_ns);
/* Whether a block of that kind ends at or after the time. */
bool answer_reaches(const struct answer *answer, const char *kind, uint64_t time_ns);

/* These return -1 if they refuse. */
int answer_summary(struct answer *answer);
int answer_stacks(struct answer *answer);

/* Damage is found only by reading. This reads every block, unless the recording is large. */
void damage_search(struct recording *recording);
/* As the member "missing": [{from, to, what, cause}], with null for a time that is unknown. */
json_t *damage_as_json(const struct recording *recording);
/* Appends one line without its end, or nothing. */
void damage_describe(const struct recording *recording, struct buffer *line);

static inline json_t *json_unix_seconds(uint64_t time_ns) {
    return json_real((double)time_ns / 1e9);
}
