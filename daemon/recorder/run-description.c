#include "recorder/run-description.h"

#include <sys/utsname.h>

#include "build-info.h"
#include "common/cleanup.h"
#include "common/file.h"
#include "common/text.h"
#include "kernel/cpuid.h"

static void set_text(json_t *object, const char *key, const char *text) {
    AUTO_FREE char *valid = text && *text ? text_valid_utf8(text) : NULL;
    if (valid)
        json_object_set_new(object, key, json_string(valid));
}

json_t *run_description_new(void) {
    json_t *description = json_object();
    struct utsname names = {0};
    (void)uname(&names);
    set_text(description, "host", names.nodename);
    set_text(description, "kernel", names.release);
    set_text(description, "architecture", names.machine);

    AUTO_FREE char *model = cpuinfo_read(&kernel_linux, "model name");
    AUTO_FREE char *cpuid = cpuid_read(&kernel_linux, 0);
    set_text(description, "cpu", model ? model : cpuid);
    set_text(description, "cpuid", cpuid);
    json_object_set_new(description, "cpus", json_integer(sysconf(_SC_NPROCESSORS_ONLN)));

    AUTO_FREE char *boot_id = NULL;
    (void)file_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id);
    set_text(description, "boot_id", boot_id);
    set_text(description, "version", PMUD_VERSION);
    return description;
}
