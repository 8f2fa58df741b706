/* The messages to and from the profiler, the process that symbolizes stacks and retains them.
 *
 *     collector --records---> profiler <--requests--- server
 *               <-retention--          --responses-->
 *
 * The collector takes no requests: it gets only numbers, which become metrics. Times are on
 * CLOCK_MONOTONIC, and window N starts at N * PROFILING_WINDOW_NS. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/units.h"
#include "ipc/trace-message.h"
#include "ipc/user-registers.h"

/* The collector runs its own binary again with this as the only argument. */
#define PROFILER_ARGUMENT "--profiler"
/* The server finds out which profiles exist from this family's series. */
#define PROFILING_INFO_FAMILY "pmud_profile_info"
#define PROFILING_DEBUG_FOLDER "/usr/lib/debug"
#define PROFILING_VDSO_PATH "[vdso]"
#define PROFILING_WINDOW_NS (250 * NS_PER_MS)

enum {
    /* Where the profiler finds its two SOCK_SEQPACKET sockets. */
    PROFILING_RECORDS_FD = 3,
    PROFILING_REQUESTS_FD = 4,

    PROFILING_MAX_PACKET = 64 << 10,
    PROFILING_MAX_FDS = 3,
    PROFILING_MAX_PROFILES = 32, /* with the traces */
    PROFILING_MAX_FRAMES = 256,
    PROFILING_MAX_REGIONS = 128,
    PROFILING_MAX_STACK_BYTES = 56 << 10,
    PROFILING_PAGE_BYTES = 4096, /* the smallest */
    /* How far above the stack pointer a saved frame pointer may point. */
    PROFILING_MAX_STACK_REACH = 8 << 20,
    PROFILING_MAX_REQUESTS = 64,
    PROFILING_MAX_BODY_BYTES = 256 << 20,
    PROFILING_NAME_SIZE = 128,
    PROFILING_SYMBOL_SIZE = 1025,
    PROFILING_SOURCE_DIRS_SIZE = 1024,
    PROFILING_COMM_SIZE = 16,
    PROFILING_MAX_CPUS = 8192,
    /* The file id of kernel frames, whose offsets are addresses. */
    PROFILING_KERNEL_FILE = 0,
};

#define PROFILING_UNKNOWN_FILE UINT64_MAX
/* The file ids of the one frame that a sample in a KVM guest has. */
#define PROFILING_GUEST_KERNEL_FILE (UINT64_MAX - 1)
#define PROFILING_GUEST_USER_FILE (UINT64_MAX - 2)

/* A packet is a sequence of records, each a multiple of 8 bytes long. Any fds that come with it
 * belong to its last record. */
enum record_kind {
    RECORD_MARK,
    RECORD_FILE,
    RECORD_FORGET,
    RECORD_KERNEL_CODE,
    RECORD_USER_STACK,
    RECORD_STACK,
    RECORD_LOSS,
    RECORD_POD,
    RECORD_TRACE,
    RECORD_KINDS
};

struct record_header {
    uint32_t kind;
    uint32_t size;
};

enum profiling_unit {
    PROFILING_COUNT,
    PROFILING_NANOSECONDS,
    PROFILING_BLOCKED, /* sent in nanoseconds, and served in microseconds */
};

struct record_profile {
    uint64_t id; /* changes when the profile's definition does */
    char name[PROFILING_NAME_SIZE];
    char event[PROFILING_NAME_SIZE];
    uint64_t unit;
    uint64_t period;
    uint64_t retain_ns;
    uint64_t max_bytes;
    uint64_t copies_stacks; /* so the files that follow need their unwind tables read */
    uint64_t since_ns;      /* when sampling last began; UINT64_MAX while there is none */
    uint64_t trace_kind;    /* enum trace_kind */
    uint64_t annotates;
    union {
        char source_dirs[PROFILING_SOURCE_DIRS_SIZE]; /* each followed by a newline */
        struct trace_names trace_names;
    };
};

_Static_assert((PROFILING_MAX_PROFILES + 1) * sizeof(struct record_profile) <= PROFILING_MAX_PACKET,
               "a mark fits in a packet");

/* Lists the current profiles, and says that all stacks of the windows [from, until) were sent. */
struct record_mark {
    struct record_header header;
    uint64_t from, until;
    struct record_profile profiles[];
};

enum record_file_kind {
    /* Its fds are the file, its folder, and /usr/lib/debug under its process's root, if found. */
    RECORD_FILE_ELF,
    /* A perf map. It is sent again when it has changed, and its path serves only for messages. */
    RECORD_FILE_JIT,
    RECORD_FILE_KALLSYMS,
};

/* Announces a file that frames will refer to, and replaces any with the same id. Without an fd,
 * only its path is known. */
struct record_file {
    struct record_header header;
    uint32_t id;
    uint32_t kind;
    char path[];
};

struct record_forget {
    struct record_header header;
    uint64_t id;
};

/* From PERF_RECORD_KSYMBOL: code that the kernel generated, such as a BPF program. A size of 0
 * means that it was unloaded. */
struct record_kernel_code {
    struct record_header header;
    uint64_t address, size;
    char name[];
};

/* Code in a file that is not ELF, such as a JIT compiler's memfd, can only be named by a perf map.
 * Its frame has that map's id in the upper half of `file`, and an address as its offset. */
#define RECORD_FRAME_MAP_SHIFT 32

struct record_frame {
    uint64_t file;
    uint64_t offset;
};

/* An executable mapping. */
struct record_region {
    uint64_t start, end;
    struct record_frame first; /* what `start` is as a frame */
    uint64_t is_jit;
};

/* Why a stack lacks its outer frames. */
enum profiling_cut {
    PROFILING_NOT_CUT,
    PROFILING_CUT_STACK_SIZE,   /* the caller lies beyond the bytes that were asked for */
    PROFILING_CUT_MISSING_PAGE, /* a page that is not in memory has kept it from being copied */
    PROFILING_CUT_NO_TABLE,
    PROFILING_CUT_NO_COPY,
    PROFILING_CUT_MAX_FRAMES,
    PROFILING_CUT_FRAME_POINTERS, /* the kernel's callchain ends in no entry point */
    PROFILING_CUT_OTHER,
    PROFILING_CUT_CAUSES
};

/* A thread's registers and the top of its stack. Unwinding them gives the outer frames of the
 * RECORD_STACK that comes next. The regions are followed by the user part of the kernel's
 * callchain, by the words of the stack that unwinding can need, and by the ascending indexes of
 * those, counted from the stack pointer. The words and the registers can hold any secret of the
 * program, so whoever has used them erases them. */
struct record_user_stack {
    struct record_header header;
    uint16_t n_regions, n_callchain;
    uint32_t n_words;
    uint32_t n_copied_bytes; /* of which those words were chosen */
    uint32_t missing_pages;  /* as in struct user_stack */
    uint64_t registers[USER_REGISTERS_COUNT];
    struct record_region regions[];
};

static inline const uint64_t *record_user_stack_callchain(const struct record_user_stack *record) {
    return (const uint64_t *)(record->regions + record->n_regions);
}

static inline const uint64_t *record_user_stack_words(const struct record_user_stack *record) {
    return record_user_stack_callchain(record) + record->n_callchain;
}

static inline const uint16_t *record_user_stack_indexes(const struct record_user_stack *record) {
    return (const uint16_t *)(record_user_stack_words(record) + record->n_words);
}

/* The frames, innermost first, are followed by the path of the cgroup. */
struct record_stack {
    struct record_header header;
    uint64_t profile;
    uint64_t time_ns;
    uint64_t count, weight;
    uint64_t container; /* the id of its cgroup, if a RECORD_POD may name that; else 0 */
    uint32_t tid;
    uint16_t cpu;       /* 0 for off-CPU time */
    uint8_t is_short;   /* it has no frames, and stands for waits below `min_duration` */
    uint8_t lacks_copy; /* an off-CPU stack that has only its innermost user frame */
    uint32_t pid;
    uint16_t n_frames;
    uint8_t is_span; /* the weight is the time before `time_ns`, and may reach into other windows */
    uint8_t is_cut;  /* frames are known to be missing */
    char comm[PROFILING_COMM_SIZE];
    struct record_frame frames[];
};

/* Makes the RECORD_STACK that comes next an event of a trace. */
struct record_trace {
    struct record_header header;
    struct trace_details details;
    uint64_t n_text_bytes;
    char texts[]; /* the event's name with a NUL, and then the fields; see enum trace_field_type */
};

struct record_loss {
    struct record_header header;
    uint64_t profile;
    uint64_t time_ns;
    uint64_t count;
};

/* Names the pod of the stacks that were sent with this `container`. */
struct record_pod {
    struct record_header header;
    uint64_t cgroup_id;
    char names[]; /* the namespace and the pod, each ending with a NUL */
};

/* What a profile retains. After each mark, the profiler sends one packet with one of these for each
 * profile. */
struct profiling_retention {
    uint64_t profile;
    uint64_t bytes;
    uint64_t retained_ns;
    /* Since the last packet: samples lost for lack of memory, and those with a cut stack. */
    uint64_t n_lost, n_truncated;
    uint64_t n_frames, n_unnamed_frames;
};

enum profiling_format {
    PROFILING_PPROF,
    PROFILING_FOLDED,
    PROFILING_SVG,
    PROFILING_TOP,
    PROFILING_JSON,
    PROFILING_ANNOTATE,
    /* Only for traces. */
    PROFILING_TEXT,
    PROFILING_JSON_LINES,
    /* Only for the recorder: all that is retained from `range.from` on (profiler/batch/dump.h). */
    PROFILING_BATCHES,
    PROFILING_FORMATS
};

/* The program that a pprof profile is adapted to. */
enum pprof_client {
    PPROF_FOR_PPROF, /* which is to name the frames that pmud could not */
    PPROF_FOR_PARCA,
    PPROF_FOR_PYROSCOPE,
    PPROF_FOR_ANY,
};

/* What the rows of the formats "top" and "json" stand for. */
enum profile_grouping {
    PROFILE_BY_SYMBOL,
    PROFILE_BY_LIBRARY,
    PROFILE_BY_PROCESS,
    PROFILE_BY_WAIT, /* the process, and its struct wait_site */
    PROFILE_BY_LINE,
    PROFILE_BY_THREAD,
    /* Only in a request: by wait for "top" of an off-CPU profile, and otherwise by symbol. */
    PROFILE_BY_DEFAULT,
};

/* The windows [from, until). */
struct profiling_range {
    uint64_t from, until;
};

/* A request for a profile. It comes with the fd of a socket for the response. */
struct profiling_request {
    char name[PROFILING_NAME_SIZE];
    struct profiling_range range;
    struct profiling_range base; /* empty unless a difference is wanted */
    uint64_t realtime_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
    uint32_t format;
    uint32_t grouping; /* enum profile_grouping */
    uint32_t client;   /* enum pprof_client */
    uint32_t limit;
    uint32_t has_pid, pid;
    uint32_t has_tid, tid;
    uint32_t has_cpus;
    uint8_t cpus[PROFILING_MAX_CPUS / 8]; /* a bit for each, as for setbit() */
    char comm[64];                        /* globs; empty for all */
    char cgroup[512];
    char namespace[256], pod[256];
    struct trace_query trace;
    uint32_t wants_lines;               /* and inlined functions */
    char symbol[PROFILING_SYMBOL_SIZE]; /* to annotate */
    /* With PROFILING_BATCHES: where the batches that the recorder has are from. */
    uint64_t profiler_id, n_renamings;
};

enum profiling_outcome {
    PROFILING_OK,
    PROFILING_NO_PROFILE,
    PROFILING_NO_RANGE,
    PROFILING_NO_BASE,
    PROFILING_TOO_BIG,      /* the body would be over PROFILING_MAX_BODY_BYTES */
    PROFILING_NO_CPUS,      /* an off-CPU profile was filtered by CPU */
    PROFILING_NO_WAITS,     /* another profile was grouped by wait */
    PROFILING_NO_PODS,      /* it was filtered by pod or namespace, and no stack has those */
    PROFILING_NO_DURATIONS, /* a trace of hits was filtered by duration */
    PROFILING_NO_EVENT,     /* no event of the trace has that id */
    PROFILING_NO_SUCH_NAME, /* the trace has no such field or event */
    PROFILING_NO_ANNOTATE,  /* its section lacks `annotate = yes` */
    PROFILING_NO_SYMBOL,    /* no stack has the function to annotate in a file that was kept */
    PROFILING_NEEDS_FILES,  /* a recording was asked for lines or an annotation */
};

/* With PROFILING_OK, it comes with a memfd that holds the body. */
struct profiling_response {
    uint64_t outcome;
    /* The windows that the body covers. After an error, the windows that are retained. */
    struct profiling_range range;
    uint64_t n_windows; /* of that range, in which the profile was being sampled */
    uint64_t n_lost;
    uint64_t left_out_us; /* the off-CPU time of the waits below `min_duration` */
    /* With PROFILING_NO_SYMBOL, a function that the symbol is inlined in, or empty. */
    char inlined_in[256];
    char explanation[1280]; /* with PROFILING_NO_SUCH_NAME and PROFILING_NEEDS_FILES */
};

/* Returns the size, -EAGAIN or -EPIPE, and never blocks. The fds that did not come are -1. */
ssize_t profiling_receive(int socket_fd, void *bytes, size_t size, int fds[PROFILING_MAX_FDS]);
void profiling_close_fds(int (*fds)[PROFILING_MAX_FDS]);

/* Ends each of the request's strings with a NUL. */
void profiling_request_terminate(struct profiling_request *request);
/* Whether its format gives the build ids of files, and the offsets of frames without a name. */
bool profiling_request_shows_positions(const struct profiling_request *request);
/* Whether it is for lines or an annotation. */
bool profiling_request_reads_files(const struct profiling_request *request);

/* The unit's name in the output formats. */
const char *profiling_unit_name(uint64_t unit);
/* Whether a glob, as in the key `cgroups`, matches the cgroup or one of its ancestors. */
bool profiling_cgroup_matches(const char *pattern, const char *path);
