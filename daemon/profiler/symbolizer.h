/* Turns a frame (a file id and an offset) into the names of its function and library. It holds the
 * symbols of each file that the collector has announced. A zeroed struct is empty. */
#pragma once

#include <stdbool.h>

#include "common/idmap.h"
#include "ipc/profiler-message.h"
#include "profiler/demangler-child.h"
#include "profiler/formats/symbolized-profile.h"
#include "profiler/reader-child.h"
#include "unwind/rule.h"

/* The strings are valid until the symbolizer next changes. Each may be NULL. */
struct symbolized_frame {
    const char *function;
    const char *library;
    /* The frame itself, if it is in JIT code that its perf map does not name. Otherwise zeroed. */
    struct record_frame unnamed_jit;
    /* Only a frame in an ELF file has these. */
    const char *build_id;
    struct code_position position;

    bool is_kernel;
    bool is_guest;           /* it stands for all the code of a KVM guest's kernel or user space */
    struct code_origin code; /* its `file` is left to the caller */
    uint64_t id;             /* frames with the same id are equal, unless that is 0 */
};

static inline uint64_t record_frame_hash(struct record_frame frame) {
    return frame.file ^ frame.offset;
}

static inline bool record_frames_equal(struct record_frame a, struct record_frame b) {
    return a.file == b.file && a.offset == b.offset;
}

struct cached_frame {
    struct record_frame frame;
    struct symbolized_frame names; /* its id is 0 in a free slot */
};

struct symbolizer {
    struct idmap files;
    struct ksymbol **ksymbols; /* code that the kernel generated after kallsyms was read */
    size_t n_ksymbols;
    size_t bytes;
    size_t perf_map_bytes;
    size_t demangled_bytes;
    struct demangler_child demangler;
    bool has_warned_of_limit;
    /* Most frames of a stack are return addresses that the last stacks had too. */
    struct cached_frame recent[512];
    uint64_t last_frame_id;
};

/* For a frame in JIT code, the file id of its perf map. */
static inline uint64_t perf_map_of_frame(struct record_frame frame) {
    return frame.file >> RECORD_FRAME_MAP_SHIFT ? frame.file >> RECORD_FRAME_MAP_SHIFT : frame.file;
}

void symbolizer_deinit(struct symbolizer *symbolizer);
/* If a child reads its symbols, that goes on with `next`, as in reader_child_run(). */
void symbolizer_add_file(struct symbolizer *symbolizer, const struct record_file *record,
                         const int fds[PROFILING_MAX_FDS], struct reader_step *next);
void symbolizer_remove_file(struct symbolizer *symbolizer, uint64_t id);
void symbolizer_update_ksymbol(struct symbolizer *symbolizer,
                               const struct record_kernel_code *record);
/* Empties the cache of demangled names if it is over its budget. That invalidates the strings of
 * resolved frames, so call it between stacks. */
void symbolizer_trim(struct symbolizer *symbolizer);
struct symbolized_frame symbolizer_resolve(struct symbolizer *symbolizer,
                                           struct record_frame frame);
/* How often a perf map has been written from its start. */
unsigned symbolizer_count_map_versions(const struct symbolizer *symbolizer, uint64_t id);
/* For a frame in JIT code, the rule that its line in the perf map implies, or NULL. */
const struct unwind_rule *symbolizer_find_jit_rule(const struct symbolizer *symbolizer,
                                                   struct record_frame frame);
