/* The BPF calls of the real kernel, through libbpf, which is loaded when it is first needed. */
#include "kernel/bpf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/cleanup.h"
#include "common/library.h"
#include "common/text.h"
#include "kernel/bpf-features.h"

/* All are in libbpf 1.0. */
#define LIBBPF_FUNCTIONS(X)                                                                        \
    X(bpf_iter_create)                                                                             \
    X(bpf_link_create)                                                                             \
    X(bpf_map__fd)                                                                                 \
    X(bpf_map__reuse_fd)                                                                           \
    X(bpf_map__set_initial_value)                                                                  \
    X(bpf_map__set_key_size)                                                                       \
    X(bpf_map__set_map_flags)                                                                      \
    X(bpf_map__set_max_entries)                                                                    \
    X(bpf_map__set_type)                                                                           \
    X(bpf_map__set_value_size)                                                                     \
    X(bpf_map_delete_elem)                                                                         \
    X(bpf_map_get_next_key)                                                                        \
    X(bpf_map_lookup_and_delete_elem)                                                              \
    X(bpf_map_lookup_batch)                                                                        \
    X(bpf_map_lookup_elem)                                                                         \
    X(bpf_map_update_elem)                                                                         \
    X(bpf_obj_get_info_by_fd)                                                                      \
    X(bpf_object__close)                                                                           \
    X(bpf_object__find_map_by_name)                                                                \
    X(bpf_object__find_program_by_name)                                                            \
    X(bpf_object__load)                                                                            \
    X(bpf_object__next_program)                                                                    \
    X(bpf_object__open_mem)                                                                        \
    X(bpf_prog_test_run_opts)                                                                      \
    X(bpf_program__fd)                                                                             \
    X(bpf_program__set_autoload)                                                                   \
    X(bpf_raw_tracepoint_open)                                                                     \
    X(btf__base_btf)                                                                               \
    X(btf__find_by_name_kind)                                                                      \
    X(btf__free)                                                                                   \
    X(btf__load_vmlinux_btf)                                                                       \
    X(btf__name_by_offset)                                                                         \
    X(btf__parse_split)                                                                            \
    X(btf__type_by_id)                                                                             \
    X(btf__type_cnt)                                                                               \
    X(libbpf_num_possible_cpus)                                                                    \
    X(libbpf_set_print)

#define LIBBPF_POINTER(function) LIBRARY_POINTER(function);
static struct { LIBBPF_FUNCTIONS(LIBBPF_POINTER) } libbpf;

static PRINTF_LIKE(2, 0) int print(enum libbpf_print_level level, const char *format,
                                   va_list arguments) {
    return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

#define LIBBPF_ROW(function) LIBRARY_SYMBOL(libbpf, function),

/* The library stays loaded. It is silent unless PMUD_BPF_DEBUG is set. */
static int load_library(const struct kernel *kernel, struct error *error) {
    static const struct library_symbol symbols[] = {LIBBPF_FUNCTIONS(LIBBPF_ROW)};
    static bool is_loaded;
    (void)kernel;
    if (is_loaded)
        return 0;

    int result = library_load("libbpf.so.1", symbols, ARRAY_SIZE(symbols), NULL, error);
    if (result < 0)
        return result;
    libbpf.libbpf_set_print(getenv("PMUD_BPF_DEBUG") ? print : NULL);
    is_loaded = true;
    return 0;
}

static int count_possible_cpus(const struct kernel *kernel) {
    (void)kernel;
    return libbpf.libbpf_num_possible_cpus();
}

static void close_object(struct bpf_object **object) {
    if (*object)
        libbpf.bpf_object__close(*object);
}

static int configure(struct bpf_object *object, const struct bpf_load_request *request) {
    ARRAY_FOREACH (wanted, request->maps, request->n_maps) {
        struct bpf_map *map = libbpf.bpf_object__find_map_by_name(object, wanted->name);
        if (wanted->max_entries)
            libbpf.bpf_map__set_max_entries(map, (uint32_t)wanted->max_entries);
        if (wanted->key_size)
            libbpf.bpf_map__set_key_size(map, (uint32_t)wanted->key_size);
        if (wanted->value_size)
            libbpf.bpf_map__set_value_size(map, (uint32_t)wanted->value_size);
        if (wanted->type)
            libbpf.bpf_map__set_type(map, wanted->type);
        if (wanted->flags)
            libbpf.bpf_map__set_map_flags(map, wanted->flags);
        int result = wanted->shared_fd ? libbpf.bpf_map__reuse_fd(map, *wanted->shared_fd) : 0;
        if (result < 0)
            return result;
    }
    for (struct bpf_program *item = NULL; (item = libbpf.bpf_object__next_program(object, item));)
        libbpf.bpf_program__set_autoload(item, false);
    ARRAY_FOREACH (wanted, request->programs, request->n_programs)
        libbpf.bpf_program__set_autoload(
            libbpf.bpf_object__find_program_by_name(object, wanted->name), true);
    if (!request->constants)
        return 0;
    return libbpf.bpf_map__set_initial_value(libbpf.bpf_object__find_map_by_name(object, ".rodata"),
                                             request->constants, request->constants_size);
}

static int copy_fd(int fd, int *copy) {
    *copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return *copy < 0 ? -errno : 0;
}

/* The object holds much memory, so it is closed and only copies of its fds are kept. */
static int copy_fds(const struct bpf_object *object, const struct bpf_load_request *request) {
    int result = 0;
    ARRAY_FOREACH (map, request->maps, request->n_maps)
        if (result == 0 && map->fd)
            result =
                copy_fd(libbpf.bpf_map__fd(libbpf.bpf_object__find_map_by_name(object, map->name)),
                        map->fd);
    ARRAY_FOREACH (program, request->programs, request->n_programs)
        if (result == 0)
            result = copy_fd(libbpf.bpf_program__fd(
                                 libbpf.bpf_object__find_program_by_name(object, program->name)),
                             program->fd);
    return result;
}

static void for_each_fd(const struct bpf_load_request *request, void (*apply)(int *fd)) {
    ARRAY_FOREACH (map, request->maps, request->n_maps)
        if (map->fd)
            apply(map->fd);
    ARRAY_FOREACH (program, request->programs, request->n_programs)
        apply(program->fd);
}

static void clear_fd(int *fd) {
    *fd = -1;
}

static int load_object(const struct bpf_load_request *request) {
    for_each_fd(request, clear_fd);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "pmud");
    CLEANUP(close_object)
    struct bpf_object *object =
        libbpf.bpf_object__open_mem(request->image->bytes, request->image->size, &options);
    if (!object)
        return errno ? -errno : -EINVAL;
    int result = configure(object, request);
    if (result == 0)
        result = libbpf.bpf_object__load(object);
    if (result == 0)
        result = copy_fds(object, request);
    if (result < 0)
        for_each_fd(request, closep);
    return result;
}

static int load(const struct kernel *kernel, const struct bpf_load_request *request) {
    (void)kernel;
    int result = load_object(request);
    return result == -EPERM && bpf_features_raise_memlock() ? load_object(request) : result;
}

static int attach_raw_tracepoint(const struct kernel *kernel, int program_fd,
                                 const char *tracepoint) {
    (void)kernel;
    return libbpf.bpf_raw_tracepoint_open(tracepoint, program_fd);
}

static int attach_perf_event(const struct kernel *kernel, int program_fd, int event_fd) {
    (void)kernel;
    return ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 ? -errno : 0;
}

static int link_perf_event(const struct kernel *kernel, int program_fd, int event_fd,
                           uint64_t cookie) {
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    (void)kernel;
    return libbpf.bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
}

static int run_on_cpu(const struct kernel *kernel, int program_fd, unsigned cpu,
                      const uint64_t *arguments, size_t n_arguments) {
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
                .ctx_size_in = (uint32_t)(n_arguments * sizeof(*arguments)),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
    (void)kernel;
    return libbpf.bpf_prog_test_run_opts(program_fd, &options);
}

static int run_iterator(const struct kernel *kernel, int program_fd) {
    (void)kernel;
    AUTO_CLOSE int link_fd = libbpf.bpf_link_create(program_fd, 0, BPF_TRACE_ITER, NULL);
    AUTO_CLOSE int fd = link_fd < 0 ? link_fd : libbpf.bpf_iter_create(link_fd);
    if (fd < 0)
        return fd;
    /* The kernel pauses with EAGAIN after each million objects. */
    char unused;
    while (read(fd, &unused, 1) < 0)
        if (errno != EAGAIN && errno != EINTR)
            return -errno;
    return 0;
}

static uint64_t count_recursion_misses(const struct kernel *kernel, int program_fd) {
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);
    (void)kernel;
    memset(&info, 0, size);
    return libbpf.bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0 ? info.recursion_misses : 0;
}

static int map_array(const struct kernel *kernel, int fd, size_t size, void **memory) {
    (void)kernel;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return -errno;
    *memory = mapped;
    return 0;
}

static void unmap_array(const struct kernel *kernel, void *memory, size_t size) {
    (void)kernel;
    munmap(memory, size);
}

static int lookup(const struct kernel *kernel, int fd, const void *key, void *value) {
    (void)kernel;
    return libbpf.bpf_map_lookup_elem(fd, key, value);
}

static int update(const struct kernel *kernel, int fd, const void *key, const void *value) {
    (void)kernel;
    return libbpf.bpf_map_update_elem(fd, key, value, BPF_ANY);
}

static int remove_key(const struct kernel *kernel, int fd, const void *key) {
    (void)kernel;
    return libbpf.bpf_map_delete_elem(fd, key);
}

static int pop(const struct kernel *kernel, int fd, void *value) {
    (void)kernel;
    return libbpf.bpf_map_lookup_and_delete_elem(fd, NULL, value);
}

static int read_entries(const struct kernel *kernel, int fd, void *keys, void *values,
                        size_t capacity) {
    uint32_t count = (uint32_t)capacity, next_bucket;
    (void)kernel;
    int result = libbpf.bpf_map_lookup_batch(fd, NULL, &next_bucket, keys, values, &count, NULL);
    /* ENOENT says that there are no more. */
    return result < 0 && result != -ENOENT ? result : (int)count;
}

static int next_key(const struct kernel *kernel, int fd, const void *key, void *next) {
    (void)kernel;
    return libbpf.bpf_map_get_next_key(fd, key, next);
}

static struct kernel_types *open_types(const struct kernel *kernel) {
    (void)kernel;
    return (struct kernel_types *)libbpf.btf__load_vmlinux_btf();
}

static bool find_enumerator(const struct kernel_types *types, const char *name, uint64_t *value) {
    const struct btf *btf = (const struct btf *)types;
    for (uint32_t id = 1; id < libbpf.btf__type_cnt(btf); id++) {
        const struct btf_type *type = libbpf.btf__type_by_id(btf, id);
        if (!btf_is_enum(type))
            continue;
        ARRAY_FOREACH (item, btf_enum(type), btf_vlen(type))
            if (text_equal(libbpf.btf__name_by_offset(btf, item->name_off), name)) {
                *value = (uint64_t)(int64_t)item->val;
                return true;
            }
    }
    return false;
}

/* A kernel with a randomized layout wraps most members in a struct without a name. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool find_member_of(const struct btf *btf, uint32_t id, const char *name, uint64_t *offset) {
    const struct btf_type *type = libbpf.btf__type_by_id(btf, id);
    for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        uint64_t inner = 0;
        if (member->name_off ? text_equal(libbpf.btf__name_by_offset(btf, member->name_off), name)
                             : find_member_of(btf, member->type, name, &inner)) {
            *offset = btf_member_bit_offset(type, i) / 8 + inner;
            return true;
        }
    }
    return false;
}

static bool find_member(const struct kernel_types *types, const char *type, const char *member,
                        uint64_t *offset) {
    const struct btf *btf = (const struct btf *)types;
    int id = libbpf.btf__find_by_name_kind(btf, type, BTF_KIND_STRUCT);
    return id > 0 && find_member_of(btf, (uint32_t)id, member, offset);
}

static struct kernel_types *open_module_types(struct kernel_types *vmlinux, const char *path) {
    return (struct kernel_types *)libbpf.btf__parse_split(path, (struct btf *)vmlinux);
}

static uint32_t find_function(const struct kernel_types *types, const char *name) {
    const struct btf *btf = (const struct btf *)types, *base = libbpf.btf__base_btf(btf);
    for (uint32_t id = base ? libbpf.btf__type_cnt(base) : 1; id < libbpf.btf__type_cnt(btf);
         id++) {
        const struct btf_type *type = libbpf.btf__type_by_id(btf, id);
        if (btf_is_func(type) && text_equal(libbpf.btf__name_by_offset(btf, type->name_off), name))
            return id;
    }
    return 0;
}

static const struct btf_type *type_by_id(const struct kernel_types *types, uint32_t id) {
    return libbpf.btf__type_by_id((const struct btf *)types, id);
}

static const char *name_at(const struct kernel_types *types, uint32_t offset) {
    return libbpf.btf__name_by_offset((const struct btf *)types, offset);
}

static void close_types(struct kernel_types *types) {
    libbpf.btf__free((struct btf *)types);
}

const struct bpf_calls bpf_linux = {
    .try_load = bpf_features_try_load,
    .probe = bpf_features_probe,
    .load_library = load_library,
    .count_possible_cpus = count_possible_cpus,
    .load = load,
    .attach_raw_tracepoint = attach_raw_tracepoint,
    .attach_perf_event = attach_perf_event,
    .link_perf_event = link_perf_event,
    .run_on_cpu = run_on_cpu,
    .run_iterator = run_iterator,
    .count_recursion_misses = count_recursion_misses,
    .map_array = map_array,
    .unmap_array = unmap_array,
    .lookup = lookup,
    .update = update,
    .remove = remove_key,
    .pop = pop,
    .read_entries = read_entries,
    .next_key = next_key,
    .open_types = open_types,
    .find_enumerator = find_enumerator,
    .find_member = find_member,
    .open_module_types = open_module_types,
    .find_function = find_function,
    .type_by_id = type_by_id,
    .name_at = name_at,
    .close_types = close_types,
};
