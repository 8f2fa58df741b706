#include "profiler/elf-symbols.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "elf/debug-file.h"
#include "elf/gopclntab.h"
#include "elf/plt.h"
#include "ipc/profiler-message.h"
#include "profiler/debugdata.h"

enum {
    MAX_READER_SECONDS = 8,
    MAX_SEGMENTS = 32,
    MAX_DEBUGDATA_BYTES = 256 << 20,
};

struct symbol_reader {
    struct symtab *symbols;
    struct symtab ifuncs; /* by the addresses of their resolvers */
    bool is_vdso;
    /* They translate addresses to file offsets. Those of a debug file lack the offsets, so these
     * are always the program's. */
    Elf64_Phdr segments[MAX_SEGMENTS];
    size_t n_segments;
};

static bool find_offset(const struct symbol_reader *reader, uint64_t address, uint64_t *offset) {
    ARRAY_FOREACH (segment, reader->segments, reader->n_segments)
        if (address - segment->p_vaddr < segment->p_filesz) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return true;
        }
    return false;
}

static void add_function(struct symbol_reader *reader, const struct elf_function *function) {
    uint64_t offset;
    /* The vDSO's alias "clock_gettime" would look like the function in libc that calls it. */
    if (!find_offset(reader, function->address, &offset) ||
        (reader->is_vdso && !function->is_local && !text_starts_with(function->name, "__")))
        return;
    /* Drop the version, as in "memcpy@@GLIBC_2.14". */
    const char *name = function->name, *version = strstr(name, "@GLIB");
    AUTO_FREE char *bare = version ? xstrndup(name, strcspn(name, "@")) : NULL;
    symtab_add(reader->symbols, offset, function->size, bare ? bare : name);
    if (function->is_ifunc)
        symtab_add(&reader->ifuncs, function->address, 1, bare ? bare : name);
}

static void add_table(struct symbol_reader *reader, struct elf_file *file, uint32_t type) {
    CLEANUP(elf_symbol_table_deinit)
    struct elf_symbol_table table = elf_symbol_table_read(file, type);
    struct elf_function function;
    for (size_t cursor = 0; elf_symbol_table_next(&table, &cursor, &function);)
        /* .dynsym lists only some functions, so the next symbol does not tell where one ends. */
        if (function.size > 0 || type != SHT_DYNSYM)
            add_function(reader, &function);
}

/* Takes over the fd, which may be an error. */
static bool add_separate_file(struct symbol_reader *reader, int fd) {
    AUTO_CLOSE int owned_fd = fd;
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    if (!elf_file_load(&file, owned_fd, READER_CHILD_MAX_BYTES))
        return false;
    add_table(reader, &file, SHT_SYMTAB);
    return true;
}

static int open_debug_file(struct elf_file *program, const struct mapped_elf *mapped) {
    AUTO_CLOSE int host_fd = open(PROFILING_DEBUG_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct elf_debug_search search = {mapped->path, mapped->folder_fd, mapped->debug_folder_fd,
                                      host_fd};
    return elf_open_debug_file(program, &search);
}

static void add_go_functions(struct symbol_reader *reader, struct elf_file *program) {
    CLEANUP(gopclntab_deinit) struct gopclntab table = gopclntab_read(program);
    struct elf_function function;
    for (size_t cursor = 0; gopclntab_next(&table, &cursor, &function);)
        add_function(reader, &function);
}

static void add_plt_stub(void *context, const struct plt_stub *stub) {
    struct symbol_reader *reader = context;
    const struct symtab_entry *ifunc =
        stub->target ? NULL : symtab_find(&reader->ifuncs, stub->resolver);
    const char *target = ifunc ? reader->ifuncs.names.data + ifunc->name : stub->target;
    if (!target || !*target)
        return;
    AUTO_FREE char *name = xasprintf("%.*s" SYMTAB_PLT_SUFFIX, SYMTAB_MAX_NAME, target);
    add_function(reader, &(struct elf_function){name, stub->address, stub->size});
}

/* Without these, _init() would take the blame for the PLT behind it, since it has no size. */
static void add_section_ends(struct symbol_reader *reader, const struct elf_file *program) {
    Elf64_Shdr section;
    uint64_t offset;
    for (size_t i = 0; elf_file_section(program, i, &section); i++)
        if (section.sh_flags & SHF_EXECINSTR && find_offset(reader, section.sh_addr, &offset))
            symtab_add_boundary(reader->symbols, offset + section.sh_size);
}

void elf_symbols_read(const struct mapped_elf *mapped, struct symtab *symbols) {
    CLEANUP(elf_file_deinit) struct elf_file program = {0};
    if (!elf_file_load(&program, mapped->fd, READER_CHILD_MAX_BYTES))
        return;

    struct symbol_reader reader = {symbols,
                                   .is_vdso = text_equal(mapped->path, PROFILING_VDSO_PATH)};
    Elf64_Phdr segment;
    for (size_t i = 0; reader.n_segments < MAX_SEGMENTS && elf_file_segment(&program, i, &segment);
         i++)
        if (elf_segment_is_code(&segment))
            reader.segments[reader.n_segments++] = segment;

    Elf64_Shdr section;
    if (elf_file_find_section(&program, SHT_SYMTAB, &section)) {
        add_table(&reader, &program, SHT_SYMTAB);
    } else if (!add_separate_file(&reader, open_debug_file(&program, mapped))) {
        add_table(&reader, &program, SHT_DYNSYM);
        add_separate_file(&reader, debugdata_open(&program, MAX_DEBUGDATA_BYTES));
        add_go_functions(&reader, &program);
    }
    symtab_finish(&reader.ifuncs);
    plt_for_each_stub(&program, add_plt_stub, &reader);
    symtab_deinit(&reader.ifuncs);
    add_section_ends(&reader, &program);
    symtab_finish(symbols);
}

static void save_identity(int elf_fd, int identity_fd) {
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    if (!elf_file_load(&file, elf_fd, READER_CHILD_MAX_BYTES))
        return;
    struct elf_identity identity = elf_identity_read(&file);
    if (write(identity_fd, &identity, sizeof(identity)) < 0)
        _exit(EXIT_FAILURE);
}

struct symbols_request {
    const struct mapped_elf *mapped;
    int identity_fd;
};

static bool write_symbols(const void *context, int result_fd) {
    const struct symbols_request *request = context;
    CLEANUP(symtab_deinit) struct symtab symbols = {0};
    save_identity(request->mapped->fd, request->identity_fd);
    elf_symbols_read(request->mapped, &symbols);
    return symtab_save(&symbols, result_fd);
}

bool elf_symbols_read_in_child(const struct mapped_elf *mapped, struct symtab *symbols,
                               struct elf_identity *identity, struct reader_step *next) {
    AUTO_CLOSE int identity_fd = memfd_create("pmud-identity", MFD_CLOEXEC);
    if (identity_fd < 0)
        return false;
    struct symbols_request request = {mapped, identity_fd};
    AUTO_CLOSE int result_fd =
        reader_child_run(&(struct reader_step){write_symbols, &request, MAX_READER_SECONDS}, next);
    if (pread(identity_fd, identity, sizeof(*identity), 0) != sizeof(*identity))
        *identity = (struct elf_identity){0};
    identity->build_id[sizeof(identity->build_id) - 1] = '\0';
    return result_fd >= 0 && symtab_restore(symbols, result_fd);
}
