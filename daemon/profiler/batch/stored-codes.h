/* The numbers in an encoded batch. Recordings hold them, so none may ever change. */
#pragma once

#include "ipc/profiler-message.h"

/* After the header, each of these is one record. The entries are stored as columns, since values
 * of one kind compress better together. */
enum stored_part {
    STORED_TEXTS,
    STORED_FRAMES,
    STORED_CALLS,
    STORED_CGROUPS,
    STORED_STACKS,
    STORED_WINDOWS,
    STORED_ENTRY_STACKS,
    STORED_ENTRY_THREADS,
    STORED_ENTRY_CPUS,
    STORED_ENTRY_COUNTS,
    STORED_ENTRY_WEIGHTS,
    STORED_ENTRY_OFFSETS,
    STORED_EVENT_IDS,
    STORED_EVENT_FIELDS,
    STORED_PARTS
};

enum {
    STORED_SHORT_WAITS = 1,
    STORED_NO_STACK = 2,
};

/* The index is what is stored. */
static const struct {
    enum trace_kind trace_kind;
    enum profiling_unit unit;
} stored_types[] = {
    {TRACE_NONE, PROFILING_COUNT},           {TRACE_NONE, PROFILING_NANOSECONDS},
    {TRACE_NONE, PROFILING_BLOCKED},         {TRACE_OF_HITS, PROFILING_COUNT},
    {TRACE_OF_SPANS, PROFILING_NANOSECONDS},
};

/* Here too. A cause that is not listed counts as PROFILING_CUT_OTHER. */
static const enum profiling_cut stored_cuts[] = {
    PROFILING_NOT_CUT,          PROFILING_CUT_OTHER,          PROFILING_CUT_STACK_SIZE,
    PROFILING_CUT_MISSING_PAGE, PROFILING_CUT_NO_TABLE,       PROFILING_CUT_NO_COPY,
    PROFILING_CUT_MAX_FRAMES,   PROFILING_CUT_FRAME_POINTERS,
};
