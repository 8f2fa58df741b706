/* The messages between the server and a reader, the child that answers one request from a
 * recording. Each sends one packet on a SOCK_SEQPACKET socket, and then the reader exits. */
#pragma once

#include <limits.h>

#include "common/time-range.h"
#include "ipc/profiler-message.h"

/* The server runs its own binary again with this as the only argument. */
#define READER_ARGUMENT "--reader"

enum {
    READER_SOCKET_FD = 3,
    READER_CPU_SECONDS = 30,
    READER_MAX_BODY_BYTES = 256 << 20,
    READER_MAX_POINTS = 4000,
    READER_MAX_PARTS = 5000,
};

enum reader_question {
    READER_CHECK,         /* whether the file opens. The body is a snapshot of its last tick. */
    READER_SUMMARY,       /* /recording.json */
    READER_HISTORY,       /* /history.json */
    READER_STACKS,        /* /profile/NAME and /trace/NAME */
    READER_EXPORT,        /* /recording */
    READER_INCIDENTS,     /* /incidents.json */
    READER_INCIDENT_FILE, /* /incidents/NAME.pmud */
    READER_QUESTIONS
};

struct reader_times {
    struct time_range range; /* an end that was not given is that of TIME_RANGE_ALL */
    struct time_range base;  /* zeroed unless a difference is wanted */
    uint64_t last_ns;        /* unless it is 0, the range is this much of the recording's end */
};

/* It comes with the fd of the file if `has_file`, and then that of the folder, if there is one. */
struct reader_request {
    uint32_t question;
    bool has_file;
    bool is_live;        /* this daemon's recorder is writing it */
    bool expects_stacks; /* a profile or a trace is running, however late its stacks are */
    bool wants_gzip;
    char name[NAME_MAX + 1];     /* of the file */
    char incident[NAME_MAX + 1]; /* to read in place of that file, or empty */
    struct reader_times times;

    /* For READER_HISTORY. */
    uint32_t n_points, n_parts;
    bool has_cpus_of;
    char cpus_of[512];
    char sections[4096]; /* each followed by a comma */

    /* For READER_STACKS. */
    struct profiling_request stacks;
    /* The Unix time from which the profiler retains them, or 0 if it has none. */
    uint64_t retained_from_ns;
};

enum reader_outcome {
    READER_FAILED,
    READER_BAD_REQUEST,
    READER_NOT_FOUND,
    READER_TOO_BIG,
    READER_NOTHING_OLDER, /* the range has nothing that the profiler does not retain */
    READER_OK,
};

/* With READER_OK, it comes with a memfd that holds the body, if there is one. */
struct reader_reply {
    uint32_t outcome;
    uint32_t is_gzip;
    char message[1024];      /* why there is no answer */
    char missing[1024];      /* what the answer lacks because of damage, or empty */
    struct time_range range; /* what the body covers */

    /* For READER_STACKS, as in struct recorded_response. */
    struct profiling_response stacks;
    uint64_t covered_ns;
};
