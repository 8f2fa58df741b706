#include "profiler/symbolizer.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/map.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "profiler/demangle.h"
#include "profiler/elf-symbols.h"
#include "profiler/kallsyms.h"
#include "profiler/perf-map.h"
#include "unwind/python-trampoline.h"

#define JIT_LIBRARY "[jit]"

enum {
    MAX_BYTES = 512 << 20,
    MAX_PERF_MAPS_BYTES = 256 << 20,
    /* Each takes time, so after this many the rest of a file's names stay mangled. */
    MAX_DEMANGLER_DEATHS = 8,
    MAX_DEMANGLED_BYTES = 16 << 20,
    /* An estimate of what the table and the allocator add to each demangled name. */
    DEMANGLED_OVERHEAD_BYTES = 64,
    MAX_KSYMBOLS = 4096,
};

struct symbolizer_file {
    struct symtab symbols;
    struct elf_identity identity;
    struct perf_map perf_map;
    bool is_perf_map, has_warned_of_limit;
    unsigned n_demangler_deaths;
    struct idmap demangled; /* by the offset of the name, or in a perf map by its hash */
    size_t demangled_bytes;
    char path[];
};

struct ksymbol {
    uint64_t address, size;
    char name[];
};

static void file_free(void *value) {
    struct symbolizer_file *file = value;
    symtab_deinit(&file->symbols);
    perf_map_deinit(&file->perf_map);
    idmap_deinit(&file->demangled, free);
    free(file);
}

void symbolizer_deinit(struct symbolizer *symbolizer) {
    idmap_deinit(&symbolizer->files, file_free);
    ARRAY_FOREACH (code, symbolizer->ksymbols, symbolizer->n_ksymbols)
        free(*code);
    free(symbolizer->ksymbols);
    demangler_child_deinit(&symbolizer->demangler);
}

static void forget_recent_frames(struct symbolizer *symbolizer) {
    memset(symbolizer->recent, 0, sizeof(symbolizer->recent));
}

void symbolizer_remove_file(struct symbolizer *symbolizer, uint64_t id) {
    struct symbolizer_file *file = idmap_remove(&symbolizer->files, id);
    if (!file)
        return;
    forget_recent_frames(symbolizer);
    symbolizer->bytes -= symtab_bytes(&file->symbols);
    symbolizer->perf_map_bytes -= file->perf_map.bytes;
    symbolizer->demangled_bytes -= file->demangled_bytes;
    file_free(file);
}

static bool forget_demangled(void *context, uint64_t id, void *value) {
    struct symbolizer_file *file = value;
    (void)context;
    (void)id;
    idmap_deinit(&file->demangled, free);
    file->demangled_bytes = 0;
    return true;
}

void symbolizer_trim(struct symbolizer *symbolizer) {
    if (symbolizer->demangled_bytes <= MAX_DEMANGLED_BYTES)
        return;
    forget_recent_frames(symbolizer);
    idmap_sift(&symbolizer->files, forget_demangled, NULL);
    symbolizer->demangled_bytes = 0;
}

static void read_elf(struct symbolizer_file *file, const int fds[PROFILING_MAX_FDS],
                     struct reader_step *next) {
    struct mapped_elf mapped = {file->path, fds[0], fds[1], fds[2]};
    if (!elf_symbols_read_in_child(&mapped, &file->symbols, &file->identity, next)) {
        AUTO_FREE char *path = text_printable(file->path);
        log_warning("cannot read the symbols of %s", path);
    }
}

static void warn_of_perf_map(struct symbolizer_file *file) {
    if (!file->has_warned_of_limit)
        log_warning("%s is too large or grows too fast, so profiles lack the names of its older "
                    "functions",
                    file->path);
    file->has_warned_of_limit = true;
}

static bool find_largest_perf_map(void *context, uint64_t id, void *value) {
    struct symbolizer_file **largest = context, *file = value;
    (void)id;
    if (file->perf_map.bytes > (*largest)->perf_map.bytes)
        *largest = file;
    return true;
}

/* When the maps together are over their budget, the largest gives way. */
static void update_perf_map(struct symbolizer *symbolizer, struct symbolizer_file *file, int fd) {
    symbolizer->perf_map_bytes -= file->perf_map.bytes;
    if (!perf_map_update(&file->perf_map, fd, monotonic_ns()))
        warn_of_perf_map(file);
    symbolizer->perf_map_bytes += file->perf_map.bytes;

    while (symbolizer->perf_map_bytes > MAX_PERF_MAPS_BYTES) {
        struct symbolizer_file *largest = file;
        idmap_sift(&symbolizer->files, find_largest_perf_map, &largest);
        symbolizer->perf_map_bytes -= largest->perf_map.bytes;
        perf_map_shrink(&largest->perf_map, largest->perf_map.bytes / 8 * 7);
        symbolizer->perf_map_bytes += largest->perf_map.bytes;
        warn_of_perf_map(largest);
    }
}

void symbolizer_add_file(struct symbolizer *symbolizer, const struct record_file *record,
                         const int fds[PROFILING_MAX_FDS], struct reader_step *next) {
    struct symbolizer_file *file = idmap_get(&symbolizer->files, record->id);
    if (file && file->is_perf_map && record->kind == RECORD_FILE_JIT) {
        update_perf_map(symbolizer, file, fds[0]);
        return;
    }
    file = xcalloc(1, sizeof(*file) + strlen(record->path) + 1);
    memcpy(file->path, record->path, strlen(record->path));
    symbolizer_remove_file(symbolizer, record->id);
    idmap_put(&symbolizer->files, record->id, file);

    if (record->kind == RECORD_FILE_KALLSYMS) {
        kallsyms_read(&file->symbols, fds[0]);
        if (file->symbols.items.length == 0)
            log_warning("profiles will not name the kernel's functions: /proc/kallsyms hides its "
                        "addresses. Grant CAP_SYSLOG, and keep kernel.kptr_restrict below 2");
    } else if (record->kind == RECORD_FILE_JIT) {
        file->is_perf_map = true;
        update_perf_map(symbolizer, file, fds[0]);
    } else if (fds[0] < 0) {
        return;
    } else if (symbolizer->bytes >= MAX_BYTES) {
        if (!symbolizer->has_warned_of_limit)
            log_warning("the symbols of running programs take over %d MiB, so some go unnamed",
                        MAX_BYTES >> 20);
        symbolizer->has_warned_of_limit = true;
    } else {
        read_elf(file, fds, next);
    }
    symbolizer->bytes += symtab_bytes(&file->symbols);
}

void symbolizer_update_ksymbol(struct symbolizer *symbolizer,
                               const struct record_kernel_code *record) {
    forget_recent_frames(symbolizer);
    const struct symbolizer_file *kernel = idmap_get(&symbolizer->files, PROFILING_KERNEL_FILE);
    struct symtab_entry *listed = kernel ? symtab_find(&kernel->symbols, record->address) : NULL;
    if (listed && listed->start == record->address)
        listed->size = 0;
    for (size_t i = symbolizer->n_ksymbols; i-- > 0;)
        if (symbolizer->ksymbols[i]->address == record->address) {
            free(symbolizer->ksymbols[i]);
            symbolizer->ksymbols[i] = symbolizer->ksymbols[--symbolizer->n_ksymbols];
        }
    if (record->size == 0 || symbolizer->n_ksymbols == MAX_KSYMBOLS)
        return;

    struct ksymbol *code = xcalloc(1, sizeof(*code) + strlen(record->name) + 1);
    *code = (struct ksymbol){record->address, record->size};
    memcpy(code->name, record->name, strlen(record->name));
    symbolizer->ksymbols =
        xreallocarray(symbolizer->ksymbols, symbolizer->n_ksymbols + 1, sizeof(struct ksymbol *));
    symbolizer->ksymbols[symbolizer->n_ksymbols++] = code;
}

static struct symbolized_frame resolve_in_kernel(const struct symbolizer *symbolizer,
                                                 const char *function, uint64_t address) {
    const char *module = function ? function + strlen(function) + 1 : "";
    if (function && !*module)
        return (struct symbolized_frame){function, "[kernel]", .is_kernel = true};
    ARRAY_FOREACH (code, symbolizer->ksymbols, symbolizer->n_ksymbols)
        if (address - (*code)->address < (*code)->size)
            return (struct symbolized_frame){
                (*code)->name, text_starts_with((*code)->name, "bpf_") ? "[bpf]" : "[kernel]",
                .is_kernel = true};
    return (struct symbolized_frame){function, function ? module : "[kernel]", .is_kernel = true};
}

static char *demangle_symbol(struct symbolizer *symbolizer, struct symbolizer_file *file,
                             const char *name) {
    const char *suffix = text_ends_with(name, SYMTAB_PLT_SUFFIX) ? SYMTAB_PLT_SUFFIX : "";
    AUTO_FREE char *mangled = xstrndup(name, strlen(name) - strlen(suffix)), *plain = NULL;
    if (file->n_demangler_deaths < MAX_DEMANGLER_DEATHS &&
        demangler_child_ask(&symbolizer->demangler, demangle, mangled, &plain) == -ECHILD &&
        file->n_demangler_deaths++ == 0) {
        AUTO_FREE char *path = text_printable(file->path);
        log_warning("a name in %s has crashed or stalled the demangler, and stays mangled", path);
    }
    return xasprintf("%s%s", plain ? plain : mangled, suffix);
}

static const char *demangled_name(struct symbolizer *symbolizer, struct symbolizer_file *file,
                                  const char *name) {
    if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return name;
    uint64_t key =
        file->is_perf_map ? hash_text(0, name) : (uint64_t)(name - file->symbols.names.data);
    char *known = idmap_get(&file->demangled, key);
    if (!known) {
        known = demangle_symbol(symbolizer, file, name);
        idmap_put(&file->demangled, key, known);
        size_t bytes = strlen(known) + DEMANGLED_OVERHEAD_BYTES;
        file->demangled_bytes += bytes;
        symbolizer->demangled_bytes += bytes;
    }
    return known;
}

static struct symbolized_frame resolve_in_perf_map(struct symbolizer *symbolizer,
                                                   struct record_frame frame, const char *library) {
    struct symbolizer_file *map = idmap_get(&symbolizer->files, perf_map_of_frame(frame));
    const char *name = map ? perf_map_find(&map->perf_map, frame.offset) : NULL;
    if (!name)
        return (struct symbolized_frame){.library = library, .unnamed_jit = frame};
    return (struct symbolized_frame){demangled_name(symbolizer, map, name), library};
}

unsigned symbolizer_count_map_versions(const struct symbolizer *symbolizer, uint64_t id) {
    const struct symbolizer_file *map = idmap_get(&symbolizer->files, id);
    return map ? map->perf_map.n_versions : 0;
}

const struct unwind_rule *symbolizer_find_jit_rule(const struct symbolizer *symbolizer,
                                                   struct record_frame frame) {
    const struct symbolizer_file *map = idmap_get(&symbolizer->files, perf_map_of_frame(frame));
    uint64_t size, offset;
    const char *name = map ? perf_map_locate(&map->perf_map, frame.offset, &size, &offset) : NULL;
    return name ? python_trampoline_rule(name, size, offset) : NULL;
}

static struct symbolized_frame look_up(struct symbolizer *symbolizer, struct record_frame frame) {
    if (frame.file == PROFILING_GUEST_KERNEL_FILE || frame.file == PROFILING_GUEST_USER_FILE)
        return (struct symbolized_frame){frame.file == PROFILING_GUEST_USER_FILE ? "[guest.user]"
                                                                                 : "[guest.kernel]",
                                         "[guest]", .is_guest = true};
    if (frame.file == PROFILING_UNKNOWN_FILE)
        return (struct symbolized_frame){0};
    struct symbolizer_file *file = idmap_get(&symbolizer->files, (uint32_t)frame.file);
    if (frame.file >> RECORD_FRAME_MAP_SHIFT)
        return resolve_in_perf_map(symbolizer, frame, file ? file->path : NULL);
    if (file && file->is_perf_map)
        return resolve_in_perf_map(symbolizer, frame, JIT_LIBRARY);
    const struct symtab_entry *symbol = file ? symtab_find(&file->symbols, frame.offset) : NULL;
    if (frame.file == PROFILING_KERNEL_FILE)
        return resolve_in_kernel(
            symbolizer, symbol ? file->symbols.names.data + symbol->name : NULL, frame.offset);
    if (!file)
        return (struct symbolized_frame){0};
    return (struct symbolized_frame){
        symbol ? demangled_name(symbolizer, file, file->symbols.names.data + symbol->name) : NULL,
        file->path, .build_id = file->identity.build_id,
        .position = elf_identity_locate(&file->identity, frame.offset),
        .code.function = {symbol ? (uint32_t)symbol->start : 0, symbol ? symbol->size : 0}};
}

struct symbolized_frame symbolizer_resolve(struct symbolizer *symbolizer,
                                           struct record_frame frame) {
    struct cached_frame *cached =
        &symbolizer->recent[record_frame_hash(frame) % ARRAY_SIZE(symbolizer->recent)];
    if (cached->names.id && record_frames_equal(cached->frame, frame))
        return cached->names;
    /* A perf map's names change while it stays. */
    const struct symbolizer_file *file = idmap_get(&symbolizer->files, frame.file);
    if (!file || file->is_perf_map)
        return look_up(symbolizer, frame);
    *cached = (struct cached_frame){frame, look_up(symbolizer, frame)};
    cached->names.id = ++symbolizer->last_frame_id;
    return cached->names;
}
