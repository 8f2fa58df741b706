/* Cached frames never outlive what they were made from. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/cleanup.h"
#include "profiler/stack-store.h"

#define ADDRESS UINT64_C(0xffffffffa0b1c2d0)

static void add_kallsyms(struct symbolizer *symbolizer, const char *name) {
    AUTO_CLOSE int fd = memfd_create("kallsyms", 0);
    dprintf(fd, "ffffffffa0b1c2d0 t %s\t[module]\n", name);
    lseek(fd, 0, SEEK_SET);
    AUTO_FREE struct record_file *record = xcalloc(1, sizeof(*record) + 1);
    *record = (struct record_file){.id = PROFILING_KERNEL_FILE, .kind = RECORD_FILE_KALLSYMS};
    symbolizer_add_file(symbolizer, record, (int[]){fd, -1, -1}, NULL);
}

static struct symbolized_frame resolve(struct symbolizer *symbolizer, uint64_t address) {
    return symbolizer_resolve(symbolizer, (struct record_frame){PROFILING_KERNEL_FILE, address});
}

Test(frame_caches, a_frame_follows_changes_of_its_file) {
    CLEANUP(symbolizer_deinit) struct symbolizer symbolizer = {0};
    cr_expect_null(resolve(&symbolizer, ADDRESS).function);
    add_kallsyms(&symbolizer, "first");
    struct symbolized_frame first = resolve(&symbolizer, ADDRESS);
    cr_expect_str_eq(first.function, "first");
    cr_expect_str_eq(first.library, "[module]");
    cr_expect_eq(resolve(&symbolizer, ADDRESS).id, first.id);
    /* This address takes the same slot. */
    cr_expect_null(resolve(&symbolizer, ADDRESS + (1 << 20)).function);
    cr_expect_str_eq(resolve(&symbolizer, ADDRESS).function, "first");

    add_kallsyms(&symbolizer, "second");
    cr_expect_str_eq(resolve(&symbolizer, ADDRESS).function, "second");
    cr_expect_neq(resolve(&symbolizer, ADDRESS).id, first.id);
    symbolizer_update_ksymbol(&symbolizer, &(struct record_kernel_code){.address = ADDRESS});
    cr_expect_null(resolve(&symbolizer, ADDRESS).function);
}

Test(frame_caches, a_caller_returns_after_its_stacks_have_expired) {
    struct stack_store store = {.profile = {.retain_ns = NS_PER_SECOND, .max_bytes = 1 << 20}};
    for (uint64_t window = 100; window < 400; window += 100) {
        const struct symbolized_frame frames[] = {{"leaf", "lib", .id = 1},
                                                  {"caller", "lib", .id = 2}};
        struct record_stack record = {
            .time_ns = window * PROFILING_WINDOW_NS, .count = 1, .weight = 1};
        struct profiling_range range = {window, window + 1};
        stack_store_add(&store, &record, frames, 2, PROFILING_NOT_CUT, "/");
        stack_store_add(&store, &record, frames, 2, PROFILING_NOT_CUT, "/");
        stack_store_complete(&store, range);

        CLEANUP(symbolized_profile_deinit) struct symbolized_profile table = {0};
        stack_store_export(&store, range, &(struct profiling_request){0}, &table);
        cr_assert(table.n_stacks == 1 && table.weight == 2);
        cr_expect_str_eq(profile_name(&table, table.frames[table.chains[1]].function), "caller");
    }
    stack_store_complete(&store, (struct profiling_range){1000, 1000});
    cr_expect_eq(stack_store_bytes(&store), 0);
    stack_store_deinit(&store);
}
