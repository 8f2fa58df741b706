#include "common/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/resource.h>

/* dlopen() sets no errno, but its message ends with the text of one. */
static int explain_failure(const char *soname, const char *cause, struct error *error) {
    struct rlimit limit;
    if (strstr(cause, strerror(ENOENT)))
        return error_set(error, -ELIBACC, "cannot load %s (%s); install it", soname, cause);
    if (strstr(cause, strerror(EMFILE)))
        return error_set(error, -EMFILE,
                         "cannot load %s (%s); raise `ulimit -n` or LimitNOFILE=", soname, cause);
    bool lacks_memory = strstr(cause, "map") || strstr(cause, "memory");
    if (lacks_memory && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return error_set(error, -ENOMEM,
                         "cannot load %s (%s), as RLIMIT_AS allows only %llu kB of address space; "
                         "raise `ulimit -v` or LimitAS=",
                         soname, cause, (unsigned long long)limit.rlim_cur / 1024);
    return error_set(error, -ELIBEXEC, "cannot load %s (%s)", soname, cause);
}

int library_load(const char *soname, const struct library_symbol *symbols, size_t n_symbols,
                 void **handle, struct error *error) {
    /* With lazy binding, each forked child would look the same symbols up again. */
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return explain_failure(soname, dlerror(), error);

    ARRAY_FOREACH (symbol, symbols, n_symbols) {
        void *address = dlsym(library, symbol->name);
        if (!address) {
            dlclose(library);
            return error_set(error, -ELIBBAD, "%s lacks %s; install a newer one", soname,
                             symbol->name);
        }
        memcpy(symbol->pointer, &address, sizeof(address));
    }
    if (handle)
        *handle = library;
    return 0;
}

bool library_is_missing(int code) {
    return code == -ELIBACC || code == -ELIBBAD;
}
