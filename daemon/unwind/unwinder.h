/* Unwinds a user stack from the registers and the stack bytes that the kernel copied into a sample.
 * It stops where it does not know the caller, and never searches the stack for one. */
#pragma once

#include "ipc/profiler-message.h"
#include "unwind/table.h"

enum unwind_end {
    UNWIND_CUT,
    UNWIND_WHOLE,     /* it reaches the start of its thread */
    UNWIND_UNDECIDED, /* the kernel's callchain has ended, which does not say why */
};

/* Innermost first. */
struct unwound_stack {
    struct record_frame frames[PROFILING_MAX_FRAMES];
    size_t count;
    enum unwind_end end;
    enum profiling_cut cause; /* with UNWIND_CUT */
    /* Scratch memory: for each word of the copy that the record has, its place among the record's.
     */
    uint16_t places[PROFILING_MAX_STACK_BYTES / sizeof(uint64_t)];
};

/* Returns NULL if nothing is known of the code. JIT code is then taken to keep frame pointers. */
typedef const struct unwind_rule *unwind_rule_finder(const void *context, struct record_frame frame,
                                                     bool is_jit);

void unwind_stack(const struct record_user_stack *record, unwind_rule_finder *find_rule,
                  const void *context, struct unwound_stack *stack);
/* For want of any table, takes the kernel's callchain up to its first address that is not code. */
void unwind_by_callchain(const struct record_user_stack *record, struct unwound_stack *stack);
