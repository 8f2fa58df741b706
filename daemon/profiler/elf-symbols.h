/* Fills a symtab with the functions and PLT stubs of a program or library. A stripped one has its
 * names in a separate debug file, or else in .dynsym, .gnu_debugdata and .gopclntab. */
#pragma once

#include "profiler/elf-identity.h"
#include "profiler/reader-child.h"
#include "profiler/symtab.h"

struct mapped_elf {
    const char *path; /* as its process sees it */
    int fd;
    int folder_fd;       /* the folder that holds it, or -1 */
    int debug_folder_fd; /* /usr/lib/debug under the process's root, or -1 */
};

/* Symbols start at file offsets, not at addresses. A damaged file gives what can be read of it. */
void elf_symbols_read(const struct mapped_elf *mapped, struct symtab *symbols);
/* The same in a child process, with limits on its time and memory. A file that exceeds them then
 * loses only its own symbols, and the retained stacks survive. Returns false in that case. The
 * file's identity is read first, so it is known even then. `next` is as for reader_child_run(). */
bool elf_symbols_read_in_child(const struct mapped_elf *mapped, struct symtab *symbols,
                               struct elf_identity *identity, struct reader_step *next);
