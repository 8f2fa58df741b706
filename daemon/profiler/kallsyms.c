#include "profiler/kallsyms.h"

#include <ctype.h>

#include "common/text.h"

/* The kernel has some 100,000 symbols, and strtoull() would take a third of the time for them. */
static uint64_t take_address(char **line) {
    uint64_t address = 0;
    const char *digit = *line;
    for (; isxdigit(*digit); digit++)
        address = address << 4 | ((*digit & 0xfU) + (*digit > '9') * 9U);
    *line += digit - *line;
    return address;
}

/* "ADDRESS t NAME", and then a tab and "[MODULE]". */
static void parse_line(struct symtab *symbols, char *line) {
    uint64_t start = take_address(&line);
    if (start == 0 || strnlen(line, 4) < 4 || !strchr("tTwW", line[1]))
        return;
    char *name = line + 3, *module = strchr(name, '\t');
    if (module)
        *module++ = '\0';
    /* This is padding before a function. */
    if (*name == '_' && text_starts_with(name, "__pfx_"))
        return;
    /* The ends of the kernel's code are not functions. */
    bool is_end = *name == '_' && (text_equal(name, "_etext") || text_equal(name, "_einittext"));
    symtab_add(symbols, start, is_end, name);
    buffer_add(&symbols->names, module ? module : "", module ? strlen(module) + 1 : 1);
}

void kallsyms_read(struct symtab *symbols, int fd) {
    symtab_read_lines(symbols, fd, parse_line);
}
