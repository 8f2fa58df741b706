#include "unwind/unwinder.h"

#include <sys/param.h>

#include "common/memory.h"

/* A frame pointer points to the caller's frame pointer, which is followed by the return address. */
enum {
    WORD_BYTES = 8,
    FRAME_RECORD_BYTES = 16,
};

#if defined(__aarch64__)
#define HAS_LINK_REGISTER true
#else
#define HAS_LINK_REGISTER false
#endif

struct registers {
    uint64_t values[N_REGISTERS];
    uint64_t known; /* a bit for each */
};

struct unwinder {
    const struct record_user_stack *record;
    const struct unwound_stack *stack;
    uint64_t stack_start; /* the address of the copy */
    struct registers registers;
    bool is_interrupted; /* the pc is where a sample or a signal arrived, and no return address */
    /* Past the end of the copy, the index of the pc in the kernel's callchain. Until then 0. */
    size_t chain_index;
};

enum {
    MIN_STACK_SIZE = 1024
};

static bool is_known(const struct registers *registers, unsigned number) {
    return number < N_REGISTERS && registers->known >> number & 1;
}

static void set_register(struct registers *registers, unsigned number, uint64_t value) {
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static struct registers sampled_registers(const struct record_user_stack *record) {
    struct registers registers = {.known = 0};
    for (unsigned i = 0; i < USER_REGISTERS_COUNT; i++) {
#if defined(__x86_64__)
        static const uint8_t numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
        set_register(&registers, numbers[i], record->registers[i]);
#else
        set_register(&registers, i, record->registers[i]);
#endif
    }
    return registers;
}

static bool read_word(const struct unwinder *unwinder, uint64_t address, uint64_t *word) {
    const struct record_user_stack *record = unwinder->record;
    const uint16_t *indexes = record_user_stack_indexes(record);
    uint64_t offset = address - unwinder->stack_start, wanted = offset / WORD_BYTES;
    if (offset % WORD_BYTES != 0 || wanted >= ARRAY_SIZE(unwinder->stack->places))
        return false;
    /* The place of a word that the record lacks is left over from another stack. */
    size_t at = unwinder->stack->places[wanted];
    if (at >= record->n_words || indexes[at] != wanted)
        return false;
    *word = record_user_stack_words(record)[at];
    return true;
}

static bool evaluate(const struct unwinder *unwinder, struct unwind_value value, uint64_t *result) {
    if (value.kind == UNWIND_UNKNOWN || !is_known(&unwinder->registers, value.base))
        return false;
    *result = unwinder->registers.values[value.base] + (uint64_t)value.offset;
    return value.kind == UNWIND_SUM || read_word(unwinder, *result, result);
}

/* Compilers do not note that an epilogue has popped a register. Its slot then lies below the stack
 * pointer, and the register has the caller's value again. */
static bool is_popped(const struct unwinder *unwinder, struct unwind_value value) {
    const uint64_t *values = unwinder->registers.values;
    return unwinder->is_interrupted && value.kind == UNWIND_MEMORY && value.base == REGISTER_CFA &&
           values[REGISTER_CFA] + (uint64_t)value.offset < values[REGISTER_SP];
}

static void restore(const struct unwinder *unwinder, struct unwind_value value, unsigned number,
                    struct registers *caller) {
    uint64_t result;
    if ((number == REGISTER_FP || number == REGISTER_BASE) && is_popped(unwinder, value))
        value = (struct unwind_value){UNWIND_SUM, (uint16_t)number};
    if (evaluate(unwinder, value, &result))
        set_register(caller, number, result);
}

/* Whether the function's frame pointer points to its own frame record. On arm64 the CFA is usually
 * given by the stack pointer even so, and the prologue saves the record before it points to it. */
static bool has_frame_record(const struct unwinder *unwinder, const struct unwind_rule *rule) {
    if (rule->kind != UNWIND_CALL)
        return rule->kind == UNWIND_FRAME_POINTER || rule->kind == UNWIND_GO;
    if (rule->fp.kind != UNWIND_MEMORY || rule->fp.base != REGISTER_CFA ||
        rule->pc.kind != UNWIND_MEMORY || rule->pc.base != REGISTER_CFA ||
        rule->pc.offset != (int64_t)rule->fp.offset + WORD_BYTES || rule->cfa.kind != UNWIND_SUM)
        return false;
    if (rule->cfa.base == REGISTER_FP)
        return rule->cfa.offset == -(int64_t)rule->fp.offset;
    const struct registers *registers = &unwinder->registers;
    if (is_known(registers, REGISTER_CFA))
        return registers->values[REGISTER_FP] ==
               registers->values[REGISTER_CFA] + (uint64_t)rule->fp.offset;
    return HAS_LINK_REGISTER && !unwinder->is_interrupted;
}

static bool step_by_rule(struct unwinder *unwinder, const struct unwind_rule *rule) {
    struct registers *own = &unwinder->registers, caller = {.known = 0};
    uint64_t cfa;
    if (!evaluate(unwinder, rule->cfa, &cfa))
        return false;
    if (rule->plt_push_end && own->values[REGISTER_PC] % 16 >= rule->plt_push_end)
        cfa += WORD_BYTES;
    set_register(own, REGISTER_CFA, cfa + (uint64_t)rule->cfa_addend);

    restore(unwinder, rule->link, REGISTER_RETURN, &caller);
    restore(unwinder, rule->pc, REGISTER_PC, &caller);
    restore(unwinder, rule->sp, REGISTER_SP, &caller);
    restore(unwinder, rule->fp, REGISTER_FP, &caller);
    restore(unwinder, rule->base, REGISTER_BASE, &caller);
    if (!is_known(&caller, REGISTER_PC) || !is_known(&caller, REGISTER_SP))
        return false;
    /* A caller's frame lies higher, except that a signal handler may have a stack of its own. */
    if (rule->kind == UNWIND_CALL && is_known(own, REGISTER_SP) &&
        caller.values[REGISTER_SP] < own->values[REGISTER_SP] + !unwinder->is_interrupted)
        return false;
    *own = caller;
    return true;
}

/* The kernel has followed the frame pointers too, and it could read the whole stack. Returns the
 * index in its callchain of the return address in this frame record, which is outside the copy. It
 * is 0 if the kernel did not come by that record. */
static size_t find_in_callchain(const struct unwinder *unwinder, uint64_t frame_record) {
    const uint64_t *chain = record_user_stack_callchain(unwinder->record);
    uint64_t fp = sampled_registers(unwinder->record).values[REGISTER_FP], pc;
    for (size_t i = 1; i < unwinder->record->n_callchain; i++) {
        if (fp == frame_record)
            return i;
        if (!read_word(unwinder, fp + WORD_BYTES, &pc) || strip_return_address(pc) != chain[i] ||
            !read_word(unwinder, fp, &fp))
            break;
    }
    return 0;
}

static bool step_by_callchain(struct unwinder *unwinder, size_t index) {
    if (index == 0 || index >= unwinder->record->n_callchain)
        return false;
    unwinder->chain_index = index;
    unwinder->registers.known = 0;
    set_register(&unwinder->registers, REGISTER_PC,
                 record_user_stack_callchain(unwinder->record)[index]);
    return true;
}

static bool step_by_frame_pointer(struct unwinder *unwinder, const struct unwind_rule *rule) {
    struct registers *registers = &unwinder->registers;
    uint64_t fp = registers->values[REGISTER_FP], caller_fp, pc;
    if (unwinder->chain_index > 0)
        return step_by_callchain(unwinder, unwinder->chain_index + 1);
    if (!is_known(registers, REGISTER_FP) ||
        (rule->kind != UNWIND_GO && fp < registers->values[REGISTER_SP]))
        return false;
    if (!read_word(unwinder, fp, &caller_fp) || !read_word(unwinder, fp + WORD_BYTES, &pc))
        return step_by_callchain(unwinder, find_in_callchain(unwinder, fp));

    registers->known = 0;
    set_register(registers, REGISTER_PC, pc);
    set_register(registers, REGISTER_FP, caller_fp);
    set_register(registers, REGISTER_SP, fp + FRAME_RECORD_BYTES);
    /* On arm64 the record may lie anywhere in its frame, so that value is only a lower bound. */
    if (HAS_LINK_REGISTER)
        registers->known &= ~(UINT64_C(1) << REGISTER_SP);
    return true;
}

/* Whether a Go function was interrupted while the frame pointer was its caller's. */
static bool lacks_go_frame_record(const struct unwinder *unwinder, const struct unwind_rule *rule) {
    uint64_t cfa;
    return rule->kind == UNWIND_GO && unwinder->is_interrupted &&
           evaluate(unwinder, rule->cfa, &cfa) && is_known(&unwinder->registers, REGISTER_FP) &&
           unwinder->registers.values[REGISTER_FP] >= cfa;
}

static bool step_to_caller(struct unwinder *unwinder, const struct unwind_rule *rule) {
    if (lacks_go_frame_record(unwinder, rule))
        return step_by_rule(unwinder, rule);
    bool has_values = rule->kind == UNWIND_CALL || rule->kind == UNWIND_SIGNAL;
    return (has_values && step_by_rule(unwinder, rule)) ||
           (has_frame_record(unwinder, rule) && step_by_frame_pointer(unwinder, rule));
}

static bool step(struct unwinder *unwinder, const struct unwind_rule *rule) {
    if (!step_to_caller(unwinder, rule))
        return false;
    uint64_t *pc = &unwinder->registers.values[REGISTER_PC];
    *pc = strip_return_address(*pc);
    unwinder->is_interrupted = rule->kind == UNWIND_SIGNAL;
    return true;
}

/* What the stack is if it ends with this frame. */
static enum unwind_end end_at(const struct unwinder *unwinder, const struct unwind_rule *rule) {
    const struct registers *registers = &unwinder->registers;
    if (rule->kind == UNWIND_OUTERMOST)
        return UNWIND_WHOLE;
    if (rule->kind != UNWIND_GO || unwinder->is_interrupted)
        return UNWIND_CUT;
    if (unwinder->chain_index > 0)
        return UNWIND_UNDECIDED;
    return is_known(registers, REGISTER_FP) && registers->values[REGISTER_FP] == 0 ? UNWIND_WHOLE
                                                                                   : UNWIND_CUT;
}

/* Why the word at that address was not read. */
static enum profiling_cut cause_at(const struct unwinder *unwinder, uint64_t address) {
    const struct record_user_stack *record = unwinder->record;
    uint64_t offset = address - unwinder->stack_start;
    uint64_t page = address / PROFILING_PAGE_BYTES - unwinder->stack_start / PROFILING_PAGE_BYTES;
    if (offset >= PROFILING_MAX_STACK_REACH)
        return PROFILING_CUT_OTHER;
    if (record->missing_pages >> MIN(page, 31) & 1)
        return PROFILING_CUT_MISSING_PAGE;
    /* No `stack_size` is so small, so the copy was dropped or shortened in a flood. */
    if (record->n_copied_bytes < MIN_STACK_SIZE && record->missing_pages == 0)
        return PROFILING_CUT_NO_COPY;
    return offset >= record->n_copied_bytes ? PROFILING_CUT_STACK_SIZE : PROFILING_CUT_OTHER;
}

/* Why step() has failed. */
static enum profiling_cut find_cause(const struct unwinder *unwinder,
                                     const struct unwind_rule *rule) {
    const struct registers *registers = &unwinder->registers;
    bool has_values = rule->kind == UNWIND_CALL || rule->kind == UNWIND_SIGNAL;
    if (rule->kind == UNWIND_NO_RULE)
        return PROFILING_CUT_NO_TABLE;
    if (unwinder->chain_index > 0)
        return has_frame_record(unwinder, rule)
                   ? PROFILING_CUT_FRAME_POINTERS
                   : cause_at(unwinder, unwinder->stack_start + unwinder->record->n_copied_bytes);
    if (!has_values)
        return PROFILING_CUT_FRAME_POINTERS;
    if (rule->pc.kind != UNWIND_MEMORY || !is_known(registers, rule->pc.base))
        return PROFILING_CUT_OTHER;
    return cause_at(unwinder, registers->values[rule->pc.base] + (uint64_t)rule->pc.offset);
}

/* Returns NULL if the address is not code. Only a first frame is then added, as unknown. */
static const struct record_region *add_frame(const struct record_user_stack *record,
                                             uint64_t address, struct unwound_stack *stack) {
    ARRAY_FOREACH (region, record->regions, record->n_regions)
        if (address >= region->start && address < region->end) {
            struct record_frame *frame = &stack->frames[stack->count++];
            *frame = region->first;
            frame->offset += address - region->start;
            return region;
        }
    if (stack->count == 0)
        stack->frames[stack->count++] = (struct record_frame){PROFILING_UNKNOWN_FILE};
    return NULL;
}

void unwind_stack(const struct record_user_stack *record, unwind_rule_finder *find_rule,
                  const void *context, struct unwound_stack *stack) {
    static const struct unwind_rule of_jit = {UNWIND_FRAME_POINTER};
    struct unwinder unwinder = {record, stack, .registers = sampled_registers(record),
                                .is_interrupted = true};
    unwinder.stack_start = unwinder.registers.values[REGISTER_SP];
    stack->count = 0;
    stack->end = UNWIND_CUT;
    stack->cause = PROFILING_CUT_OTHER;
    const uint16_t *indexes = record_user_stack_indexes(record);
    for (uint32_t i = 0; i < record->n_words && indexes[i] < ARRAY_SIZE(stack->places); i++)
        stack->places[indexes[i]] = (uint16_t)i;

    while (stack->count < PROFILING_MAX_FRAMES) {
        /* A return address can lie past the end of the calling function, so 1 is subtracted. */
        uint64_t address = unwinder.registers.values[REGISTER_PC] - !unwinder.is_interrupted;
        const struct record_region *region = add_frame(record, address, stack);
        if (!region)
            return;
        struct record_frame *frame = &stack->frames[stack->count - 1];
        const struct unwind_rule *rule = find_rule(context, *frame, region->is_jit);
        if (!rule && !region->is_jit) {
            stack->cause = PROFILING_CUT_NO_TABLE;
            return;
        }
        rule = rule ? rule : &of_jit;
        /* Nothing has called the code that a signal handler returns to. */
        if (rule->kind == UNWIND_SIGNAL && !unwinder.is_interrupted)
            frame->offset++;
        enum unwind_end end = end_at(&unwinder, rule);
        if (end == UNWIND_WHOLE || !step(&unwinder, rule)) {
            stack->end = end;
            stack->cause = end == UNWIND_CUT ? find_cause(&unwinder, rule) : PROFILING_NOT_CUT;
            return;
        }
    }
    stack->cause = PROFILING_CUT_MAX_FRAMES;
}

void unwind_by_callchain(const struct record_user_stack *record, struct unwound_stack *stack) {
    const uint64_t *chain = record_user_stack_callchain(record);
    stack->count = 0;
    stack->end = UNWIND_UNDECIDED;
    for (size_t i = 0; i < record->n_callchain && i < PROFILING_MAX_FRAMES; i++)
        if (!add_frame(record, chain[i] - (i > 0), stack))
            return;
}
