/* Unwinding: the tables of an ELF file, and a stack that is unwound with them. */
#include <sys/mman.h>
#include <sys/param.h>

#include "tests/fuzz/fuzz.h"
#include "unwind/table-builder.h"
#include "unwind/unwinder.h"

enum {
    CODE_START = 0x10000,
    CODE_BYTES = 0x10000,
    STACK_START = 0x20000,
    N_WORDS = 64,
    N_CALLCHAIN = 4,
    MAX_STACKS = 200,
};

static const struct unwind_rule *find_rule(const void *table, struct record_frame frame,
                                           bool is_jit) {
    (void)is_jit;
    return unwind_table_find(table, frame.offset);
}

/* Random numbers would point nowhere, so each word points into the code or into the stack. */
static uint64_t some_address(const struct unwind_table *table, uint64_t random) {
    const struct unwind_row *rows = (const void *)table->rows.data;
    if (random & 1)
        return STACK_START + (random >> 1) % (N_WORDS + 8) * sizeof(uint64_t);
    return CODE_START + 1 + rows[(random >> 1) % (table->rows.length / sizeof(*rows))].offset;
}

static void unwind_some_stacks(const struct unwind_table *table, uint64_t random) {
    AUTO_FREE struct record_user_stack *record =
        xcalloc(1, sizeof(*record) + sizeof(struct record_region) +
                       (N_CALLCHAIN + N_WORDS) * sizeof(uint64_t) + N_WORDS * sizeof(uint16_t));
    *record =
        (struct record_user_stack){.n_regions = 1, .n_callchain = N_CALLCHAIN, .n_words = N_WORDS};
    record->regions[0] = (struct record_region){CODE_START, CODE_START + CODE_BYTES, {1}};
    for (unsigned i = 0; i < N_WORDS; i++)
        ((uint16_t *)record_user_stack_indexes(record))[i] = (uint16_t)(i + i / 8);
    for (unsigned i = 0; i < MAX_STACKS && table->rows.length >= sizeof(struct unwind_row); i++) {
        ARRAY_FOREACH (word, record->registers, USER_REGISTERS_COUNT)
            *word = some_address(table, random = hash_bytes(random, &i, sizeof(i)));
        ARRAY_FOREACH (word, (uint64_t *)(record->regions + 1), N_CALLCHAIN + N_WORDS)
            *word = some_address(table, random = hash_bytes(random, &i, sizeof(i)));

        struct unwound_stack stack = {0};
        unwind_stack(record, find_rule, table, &stack);
        REQUIRE(stack.count > 0 && stack.count <= PROFILING_MAX_FRAMES);
        ARRAY_FOREACH (frame, stack.frames + 1, stack.count - 1)
            REQUIRE(frame->file == 1 && frame->offset <= CODE_BYTES);
    }
}

/* The input is read as an ELF file, and as the table that a subverted child has saved. */
void fuzz_unwind(struct input input) {
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int saved_fd = memfd_create("saved", MFD_CLOEXEC);
    REQUIRE(pwrite(fd, input.data, input.size, 0) == (ssize_t)input.size);
    CLEANUP(unwind_table_deinit) struct unwind_table built = {0}, same = {0}, forged = {0};
    if (unwind_table_builder_load(NULL) >= 0)
        unwind_table_build(&built, &(struct unwind_source){fd, input.size % 2});

    const struct unwind_row *rows = (const void *)built.rows.data;
    for (size_t i = 1; i < built.rows.length / sizeof(*rows); i++)
        REQUIRE(rows[i - 1].offset < rows[i].offset && rows[i].offset <= input.size);
    REQUIRE(unwind_table_save(&built, saved_fd) && unwind_table_restore(&same, saved_fd));
    REQUIRE(unwind_table_equal(&built, &same));
    /* Only the restored table is searched by blocks. */
    ARRAY_FOREACH (row, rows, built.rows.length / sizeof(*rows))
        for (uint64_t offset = row->offset - !!row->offset; offset <= row->offset; offset++)
            REQUIRE(memcmp(unwind_table_find(&built, offset), unwind_table_find(&same, offset),
                           sizeof(struct unwind_rule)) == 0);
    unwind_some_stacks(&same, input.size);
    if (unwind_table_restore(&forged, fd))
        unwind_some_stacks(&forged, input.size);
}
