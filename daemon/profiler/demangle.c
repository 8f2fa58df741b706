#include "profiler/demangle.h"

#include <setjmp.h>
#include <string.h>

/* Else the header declares a basename() that clashes with glibc's. */
#define HAVE_DECL_BASENAME 1
/* The Red Hat family has it at the top. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

struct output {
    jmp_buf overflow;
    size_t length;
    char text[4096];
};

/* Through back-references, a short mangled name can expand to gigabytes. */
static void append(const char *text, size_t length, void *userdata) {
    struct output *output = userdata;
    if (length > sizeof(output->text) - output->length)
        longjmp(output->overflow, 1);
    /* An empty name comes as NULL. */
    if (length > 0)
        memcpy(output->text + output->length, text, length);
    output->length += length;
}

char *demangle(const char *name) {
    struct output output;
    if (setjmp(output.overflow))
        return NULL;

    /* Rust's older names are also valid C++, with a hash at their end. */
    output.length = 0;
    if (rust_demangle_callback(name, DMGL_NO_OPTS, append, &output))
        return strndup(output.text, output.length);
    output.length = 0;
    if (cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append, &output))
        return strndup(output.text, output.length);
    return NULL;
}
