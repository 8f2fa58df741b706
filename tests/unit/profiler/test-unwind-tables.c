/* Unwind tables of the host's libraries, and of generated files that are too large or too slow. */
#include <criterion/criterion.h>
#include <dlfcn.h>
#include <dwarf.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>

#include "common/cleanup.h"
#include "profiler/unwind-tables.h"
#include "unwind/cfi.h"

enum {
    CODE_OFFSET = 4096,
    STACK_START = 1 << 30,
    TOO_MANY_ROWS = UNWIND_TABLE_MAX_BYTES / sizeof(struct unwind_row),
    /* Four such tables fit in the whole budget, and five do not. */
    LARGE_ROWS = TOO_MANY_ROWS / 10 * 9,
};

static struct unwind_tables tables;

static void stop(void) {
    unwind_tables_deinit(&tables);
    cr_expect_eq(tables.bytes, 0);
}

TestSuite(unwind_tables, .fini = stop, .timeout = 240);

static void compare_with_libdw(const void *function_in_file) {
    Dl_info info;
    cr_assert(dladdr(function_in_file, &info));
    AUTO_CLOSE int fd = open(info.dli_fname, O_RDONLY | O_CLOEXEC);
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    cr_assert_eq(elf_file_open(&file, fd, UINT32_MAX), 0);
    elf_file_read_headers(&file);
    CLEANUP(cfi_deinit) struct cfi cfi;
    cfi_open(&cfi, &file, &file);

    size_t n_rows = 0, n_left_to_libdw = 0;
    ARRAY_FOREACH (range, (const struct cfi_range *)cfi.ranges.data,
                   cfi.ranges.length / sizeof(struct cfi_range)) {
        struct cfi_rows rows;
        cfi_rows_start(&rows, range);
        for (uint64_t at = range->start, end; at < range->start + range->size; at = end) {
            struct unwind_rule own, libdws;
            end = cfi_rows_find(&rows, at, &own);
            if (cfi_find_rule(range, at, &libdws) != end || memcmp(&own, &libdws, sizeof(own)) != 0)
                cr_assert_fail("%s differs at %#lx", info.dli_fname, (unsigned long)at);
            n_rows++;
            n_left_to_libdw += rows.program.rule.kind == UNWIND_NO_RULE;
        }
    }
    cr_expect(n_rows > 1000 && n_left_to_libdw < n_rows / 20, "%s: %zu of %zu", info.dli_fname,
              n_left_to_libdw, n_rows);
}

Test(unwind_tables, every_row_is_the_one_that_libdw_gives) {
    cr_assert_eq(libdw_load(NULL), 0);
    compare_with_libdw((const void *)gnu_get_libc_version);
    compare_with_libdw((const void *)libdw.dwarf_next_cfi);
    compare_with_libdw((const void *)criterion_initialize);
}

static void add_entry(struct buffer *section, uint32_t id, const void *body, size_t size) {
    const uint32_t head[] = {(uint32_t)(sizeof(id) + size), id};
    buffer_add(section, head, sizeof(head));
    buffer_add(section, body, size);
}

/* One function with a row for each byte. The first row has a frame of 16 bytes, with the return
 * address at its top. */
static struct buffer make_eh_frame(uint64_t n_rows, uint8_t first_instruction, uint8_t operand) {
    const uint8_t cie[] = {1,
                           0,
                           1,
                           0x78,
                           REGISTER_RETURN,
                           DW_CFA_def_cfa,
                           REGISTER_SP,
                           16,
                           DW_CFA_offset + REGISTER_RETURN,
                           1};
    CLEANUP(buffer_deinit) struct buffer fde = {0};
    buffer_add(&fde, (uint64_t[]){CODE_OFFSET, n_rows}, 2 * sizeof(uint64_t));
    buffer_add(&fde, (uint8_t[]){first_instruction, operand}, 2);
    for (size_t i = 1; i < n_rows; i++)
        buffer_add(&fde, (uint8_t[]){DW_CFA_advance_loc + 1, DW_CFA_def_cfa_offset, 16 << i % 2},
                   3);
    struct buffer section = {0};
    add_entry(&section, 0, cie, sizeof(cie));
    add_entry(&section, (uint32_t)(section.length + sizeof(uint32_t)), fde.data, fde.length);
    return section;
}

/* Its code is all zeros, or all prologues. libdw takes hours for the rows of a slow one. */
static void add_file(uint32_t id, uint64_t n_rows, bool is_slow, bool has_frame_pointers) {
    static const char names[] = "\0.eh_frame";
    CLEANUP(buffer_deinit) struct buffer file = {0};
    CLEANUP(buffer_deinit)
    struct buffer eh_frame = make_eh_frame(n_rows, is_slow ? DW_CFA_same_value : DW_CFA_nop, 0);
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Shdr sections[3];
    } head = {
        {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         ET_DYN,
         REGISTER_RETURN == REGISTER_PC ? EM_X86_64 : EM_AARCH64,
         EV_CURRENT,
         .e_phoff = sizeof(Elf64_Ehdr),
         .e_shoff = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
         .e_ehsize = sizeof(Elf64_Ehdr),
         sizeof(Elf64_Phdr),
         1,
         sizeof(Elf64_Shdr),
         3,
         1},
        {PT_LOAD, PF_X, CODE_OFFSET, CODE_OFFSET, .p_filesz = n_rows},
        {[1] = {0, SHT_STRTAB, .sh_offset = sizeof(head), sizeof(names)},
         [2] = {1, SHT_PROGBITS, .sh_offset = CODE_OFFSET + n_rows, eh_frame.length}},
    };
    buffer_add(&file, &head, sizeof(head));
    buffer_add(&file, names, sizeof(names));
    const char *prologue = head.header.e_machine == EM_X86_64 ? "\x55\x48\x89\xe5" : "\xfd\3\0\x91";
    while (file.length < CODE_OFFSET + n_rows)
        buffer_add(&file, has_frame_pointers ? prologue + file.length % 4 : "", 1);
    buffer_add(&file, eh_frame.data, eh_frame.length);

    /* The child closes the fds that the profiler's sockets would have. */
    AUTO_CLOSE int low_fd = memfd_create("generated", MFD_CLOEXEC);
    AUTO_CLOSE int fd = fcntl(low_fd, F_DUPFD_CLOEXEC, PROFILING_REQUESTS_FD + 1);
    cr_assert_eq(write(fd, file.data, file.length), (ssize_t)file.length);
    AUTO_FREE struct record_file *record = xcalloc(1, sizeof(*record) + 1);
    record->id = id;
    struct unwind_table_reading reading;
    if (unwind_tables_prepare(&tables, record, (int[]){fd, -1, -1}, &reading))
        unwind_tables_read(&tables, &reading);
    for (; !is_slow && tables.n_pending > 0; usleep(10000))
        unwind_tables_collect(&tables);
}

enum found_caller {
    NO_CALLER,
    BY_TABLE = 101,
    BY_FRAME_POINTER = 102,
};

/* Unwinds from the file's first byte. The table and the frame pointer lead to different callers. */
static enum found_caller find_caller(uint32_t id) {
    AUTO_FREE struct record_user_stack *record = xcalloc(1, 1024);
    *record = (struct record_user_stack){.n_regions = 1, .n_words = 4};
    ARRAY_FOREACH (value, record->registers, USER_REGISTERS_COUNT)
        *value = STACK_START + 16;
    record->registers[USER_REGISTERS_SP] = STACK_START;
    record->registers[USER_REGISTERS_SP + 1] = CODE_OFFSET;
    record->regions[0] = (struct record_region){1, CODE_OFFSET + 1, {id, 1}};
    memcpy(record->regions + 1, (uint64_t[]){0, BY_TABLE + 1, 0, BY_FRAME_POINTER + 1}, 32);
    memcpy((void *)record_user_stack_indexes(record), (uint16_t[]){0, 1, 2, 3}, 8);
    struct unwound_stack stack = {0};
    unwind_tables_unwind(&tables, &(struct symbolizer){0}, record, &stack);
    return stack.count > 1 ? (enum found_caller)stack.frames[1].offset : NO_CALLER;
}

static void skip_if_sanitized(void) {
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("with a sanitizer, millions of rows can take a reader all of its CPU time");
#endif
}

Test(unwind_tables, a_file_past_its_budget_has_no_rules) {
    skip_if_sanitized();
    add_file(1, TOO_MANY_ROWS, false, false);
    add_file(2, TOO_MANY_ROWS, false, true);
    add_file(3, 1000, false, true);
    cr_expect_eq(find_caller(1), NO_CALLER);
    cr_expect_eq(find_caller(2), NO_CALLER);
    cr_expect_eq(find_caller(3), BY_TABLE);
    cr_expect_lt(tables.bytes, 10000);
}

Test(unwind_tables, tables_past_the_whole_budget_are_left_out_unless_they_are_shared) {
    skip_if_sanitized();
    for (uint32_t id = 1; id <= 5; id++) {
        add_file(id, LARGE_ROWS - id, false, false);
        cr_expect_eq(find_caller(id), id <= 4 ? BY_TABLE : NO_CALLER);
    }
    add_file(6, LARGE_ROWS - 1, false, false);
    cr_expect_eq(find_caller(6), BY_TABLE);
    cr_expect_leq(tables.bytes, 128 << 20);

    unwind_tables_remove_file(&tables, 1);
    cr_expect_eq(find_caller(6), BY_TABLE);
    unwind_tables_remove_file(&tables, 6);
    add_file(5, LARGE_ROWS - 5, false, false);
    cr_expect_eq(find_caller(5), BY_TABLE);
}

Test(unwind_tables, the_rules_of_a_file_go_with_it) {
    add_file(1, 1000, false, false);
    cr_expect_eq(find_caller(1), BY_TABLE);
    unwind_tables_remove_file(&tables, 1);
    cr_expect_eq(find_caller(1), NO_CALLER);
}

/* Its prologues may be those of other functions than the sampled one. */
Test(unwind_tables, no_caller_is_guessed_while_a_table_is_read) {
    add_file(1, 1000000, true, true);
    add_file(2, 1000000, true, false);
    cr_expect_eq(tables.n_pending, 2);
    cr_expect_eq(find_caller(1), NO_CALLER);
    cr_expect_eq(find_caller(2), NO_CALLER);
}
