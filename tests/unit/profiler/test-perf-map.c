/* Perf maps that grow, are rewritten, and pass their limits. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/buffer.h"
#include "common/cleanup.h"
#include "profiler/perf-map.h"
#include "profiler/symbolizer.h"

#define NOW_NS (1000 * NS_PER_SECOND)

static const char *name_at(const struct perf_map *map, uint64_t address) {
    const char *name = perf_map_find(map, address);
    return name ? name : "none";
}

static void append(struct perf_map *map, int fd, const char *text) {
    cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    cr_assert(perf_map_update(map, fd, NOW_NS));
}

Test(perf_map, believes_the_latest_whole_line) {
    CLEANUP(perf_map_deinit) struct perf_map map = {0};
    AUTO_CLOSE int fd = memfd_create("map", 0);
    append(&map, fd, "110 10 old\n130 20 older\n0x100 0x40 new one\n-1 1 minus\n200 10 hal");
    cr_assert_str_eq(name_at(&map, 0x118), "new one");
    cr_assert_str_eq(name_at(&map, 0x13f), "new one");
    cr_assert_str_eq(name_at(&map, 0x140), "none");
    cr_assert_str_eq(name_at(&map, 0x200), "none");

    append(&map, fd, "f\n100 8 newest\n");
    cr_assert_str_eq(name_at(&map, 0x200), "half");
    cr_assert_str_eq(name_at(&map, 0x100), "newest");
    cr_assert_str_eq(name_at(&map, 0x118), "none");
}

Test(perf_map, one_line_replaces_any_number_of_others) {
    CLEANUP(perf_map_deinit) struct perf_map map = {0};
    AUTO_CLOSE int fd = memfd_create("map", 0);
    dprintf(fd, "1000 1000 first\n");
    for (unsigned i = 0; i < 100; i++)
        dprintf(fd, "%x 10 small\n", 0x1000 + 16 * i);
    append(&map, fd, "1000 1000 large\n");
    for (unsigned address = 0x1000; address < 0x2000; address++)
        cr_assert_str_eq(name_at(&map, address), "large");
    cr_assert_eq(map.oldest, map.newest);
}

Test(perf_map, a_rewritten_file_keeps_no_old_name) {
    static const char *const texts[] = {"300 10 c\n", "300 10 c\n400 10 d\n",
                                        "300 10 c\n400 10 d\n500 10 e\n"};
    ARRAY_FOREACH (text, &texts[0], ARRAY_SIZE(texts)) {
        CLEANUP(perf_map_deinit) struct perf_map map = {0};
        AUTO_CLOSE int fd = memfd_create("map", 0);
        append(&map, fd, "100 10 a\n200 10 b\n");
        cr_assert(ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0);
        append(&map, fd, *text);
        cr_assert_str_eq(name_at(&map, 0x100), "none");
        cr_assert_str_eq(name_at(&map, 0x300), "c");
    }
}

Test(perf_map, the_rest_of_a_long_line_is_no_line) {
    CLEANUP(perf_map_deinit) struct perf_map map = {0};
    AUTO_CLOSE int fd = memfd_create("map", 0);
    dprintf(fd, "100 10 old\n100 10 long%*s", (64 << 10) - (int)strlen("100 10 long"), "");
    append(&map, fd, "200 10 inside\n300 10 next\n");
    cr_assert_str_eq(name_at(&map, 0x100), "long");
    cr_assert_str_eq(name_at(&map, 0x200), "none");
    cr_assert_str_eq(name_at(&map, 0x300), "next");
}

Test(perf_map, a_huge_file_is_read_at_its_end_and_then_followed) {
    CLEANUP(perf_map_deinit) struct perf_map map = {0};
    AUTO_CLOSE int fd = memfd_create("map", 0);
    append(&map, fd, "100 10 maybe replaced\n");
    lseek(fd, (off_t)1 << 40, SEEK_SET);
    dprintf(fd, "\n200 10 last\n");
    cr_assert_not(perf_map_update(&map, fd, NOW_NS));
    cr_assert_str_eq(name_at(&map, 0x100), "none");
    cr_assert_str_eq(name_at(&map, 0x200), "last");

    uint64_t spent_bytes = map.spent_bytes;
    append(&map, fd, "200 10 later\n");
    cr_assert_str_eq(name_at(&map, 0x200), "later");
    cr_assert_lt(map.spent_bytes - spent_bytes, 100);
}

Test(perf_map, reading_is_limited_by_the_time_that_has_passed) {
    CLEANUP(perf_map_deinit)
    struct perf_map map = {.spent_bytes = PERF_MAP_MAX_BYTES, .updated_ns = NOW_NS};
    AUTO_CLOSE int fd = memfd_create("map", 0);
    dprintf(fd, "100 10 too soon\n");
    cr_assert_not(perf_map_update(&map, fd, NOW_NS));
    dprintf(fd, "200 10 in time\n");
    cr_assert(perf_map_update(&map, fd, NOW_NS + NS_PER_SECOND));
    cr_assert_str_eq(name_at(&map, 0x100), "none");
    cr_assert_str_eq(name_at(&map, 0x200), "in time");
}

static void add_map(struct symbolizer *symbolizer, uint32_t id, int fd) {
    AUTO_FREE struct record_file *record = xcalloc(1, sizeof(*record) + 1);
    *record = (struct record_file){.id = id, .kind = RECORD_FILE_JIT};
    symbolizer_add_file(symbolizer, record, (int[]){fd, -1, -1}, NULL);
}

static const char *function_at(struct symbolizer *symbolizer, uint32_t id, uint64_t address) {
    return symbolizer_resolve(symbolizer, (struct record_frame){id, address}).function;
}

Test(perf_map, large_maps_lose_their_oldest_names_and_small_ones_none) {
    enum {
        N_LINES = 15000,
        N_LARGE = 5,
    };
    CLEANUP(symbolizer_deinit) struct symbolizer symbolizer = {0};
    AUTO_CLOSE int small_fd = memfd_create("map", 0), large_fd = memfd_create("map", 0);
    dprintf(small_fd, "100 10 small\n");
    for (unsigned i = 1; i <= N_LINES; i++)
        dprintf(large_fd, "%x 1 %04000u\n", i, i);

    add_map(&symbolizer, 1, small_fd);
    for (uint32_t id = 10; id < 10 + N_LARGE; id++)
        add_map(&symbolizer, id, large_fd);
    add_map(&symbolizer, 2, small_fd);
    cr_assert_leq(symbolizer.perf_map_bytes, 256 << 20);
    cr_assert_str_eq(function_at(&symbolizer, 1, 0x100), "small");
    cr_assert_str_eq(function_at(&symbolizer, 2, 0x100), "small");
    unsigned n_cut = 0;
    for (uint32_t id = 10; id < 10 + N_LARGE; id++) {
        cr_assert_not_null(function_at(&symbolizer, id, N_LINES));
        n_cut += !function_at(&symbolizer, id, 1);
        symbolizer_remove_file(&symbolizer, id);
    }
    cr_assert_gt(n_cut, 0);
    cr_assert_lt(symbolizer.perf_map_bytes, 1000);
}
