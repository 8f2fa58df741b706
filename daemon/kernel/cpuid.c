#include "kernel/cpuid.h"

#include <stdio.h>

#include "common/cleanup.h"
#include "common/file.h"
#include "common/text.h"

/* Only the first CPU's paragraph is read: on a large host the whole file is slow to make. */
char *cpuinfo_read(const struct kernel *kernel, const char *key) {
    AUTO_FREE char *path = xasprintf("%s/cpuinfo", kernel->procfs);
    AUTO_FREE char *line = NULL;
    char *found = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    for (size_t size = 0; !found && getline(&line, &size, file) > 1;) {
        char *value = line;
        if (text_equal(text_trim(strsep(&value, ":")), key) && value)
            found = xstrdup(text_trim(value));
    }
    fclose(file);
    return found;
}

static unsigned long read_number(const struct kernel *kernel, const char *key) {
    AUTO_FREE char *text = cpuinfo_read(kernel, key);
    return text ? strtoul(text, NULL, 10) : 0;
}

static char *read_x86_model(const struct kernel *kernel) {
    AUTO_FREE char *vendor = cpuinfo_read(kernel, "vendor_id");
    if (!vendor)
        return xstrdup("");
    return xasprintf("%s-%lu-%lX-%lX", vendor, read_number(kernel, "cpu family"),
                     read_number(kernel, "model"), read_number(kernel, "stepping"));
}

char *cpuid_read(const struct kernel *kernel, unsigned cpu) {
    AUTO_FREE char *path =
        xasprintf("%s/devices/system/cpu/cpu%u/regs/identification/midr_el1", kernel->sysfs, cpu);
    char *midr;
    return file_read_text(AT_FDCWD, path, &midr) == 0 ? midr : read_x86_model(kernel);
}
