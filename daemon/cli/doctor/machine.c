#include "cli/doctor/machine.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/utsname.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "build-info.h"
#include "common/file.h"
#include "common/idmap.h"
#include "common/text.h"
#include "kernel/cpuid.h"
#include "kernel/pmu.h"
#include "plan/labels.h"

static char *read_sysfs(const struct kernel *kernel, const char *file) {
    AUTO_FREE char *path = xasprintf("%s/%s", kernel->sysfs, file);
    char *text;
    return file_read_text(AT_FDCWD, path, &text) == 0 ? text : NULL;
}

static size_t count_places(const struct topology *topology, enum config_per per) {
    struct idmap places = {0};
    CPUSET_FOREACH (cpu, &topology->online)
        idmap_put(&places, plan_scope_of(topology, per, cpu), &places);
    size_t count = places.count;
    idmap_deinit(&places, NULL);
    return count;
}

static void describe_processor(const struct kernel *kernel, const struct topology *topology,
                               struct findings *findings) {
    CLEANUP(strlist_deinit) struct strlist words = {0};
    char *name = cpuinfo_read(kernel, "model name");
    if (name)
        strlist_take(&words, name);
    CPUSET_FOREACH (cpu, &topology->online) {
        AUTO_FREE char *cpuid = cpuid_read(kernel, cpu);
        if (*cpuid && !strlist_has(&words, cpuid))
            strlist_add(&words, cpuid);
        /* Only Arm's cores differ in their ids. */
        if (!text_starts_with(cpuid, "0x"))
            break;
    }
    strlist_take(&words, xasprintf("sockets: %zu, cores: %zu, CPUs: %u",
                                   count_places(topology, CONFIG_PER_SOCKET),
                                   count_places(topology, CONFIG_PER_CORE),
                                   cpuset_count(&topology->online)));
    AUTO_FREE char *text = strlist_join(&words, "; ");
    findings_add(findings, "processor", FINDING_OK, NULL, "%s", text);

    AUTO_FREE char *microcode = cpuinfo_read(kernel, "microcode");
    findings_add(findings, "microcode", FINDING_OK, NULL, "%s", microcode ? microcode : "unknown");
}

/* An Arm CPU does not tell. The firmware's name for the machine often does. */
static char *name_hypervisor(void) {
#ifdef __x86_64__
    enum {
        HYPERVISOR_BIT = 31,
        HYPERVISOR_LEAF = 0x40000000
    };
    unsigned ignored, words[3];
    __cpuid(1, ignored, words[0], words[1], words[2]);
    if (!(words[1] >> HYPERVISOR_BIT))
        return xstrdup("none");
    __cpuid(HYPERVISOR_LEAF, ignored, words[0], words[1], words[2]);
    return xstrndup((const char *)words, sizeof(words));
#else
    return xstrdup("unknown");
#endif
}

static void describe_hypervisor(const struct kernel *kernel, struct findings *findings) {
    AUTO_FREE char *name = name_hypervisor();
    AUTO_FREE char *vendor = read_sysfs(kernel, "class/dmi/id/sys_vendor");
    AUTO_FREE char *product = read_sysfs(kernel, "class/dmi/id/product_name");
    if (vendor && product)
        findings_add(findings, "hypervisor", FINDING_OK, NULL, "%s; the machine is %s %s", name,
                     vendor, product);
    else
        findings_add(findings, "hypervisor", FINDING_OK, NULL, "%s", name);
}

/* Whether the names differ only in a number at their end, as those of uncore boxes do. */
static bool are_alike(const char *a, const char *b) {
    size_t length = strlen(a);
    while (length > 0 && isdigit((unsigned char)a[length - 1]))
        length--;
    return strncmp(a, b, length) == 0 && b[length + strspn(b + length, "0123456789")] == '\0';
}

static void add_pmus(struct buffer *text, const char *first, size_t count) {
    buffer_printf(text, "%s%s", text->length ? ", " : "", first);
    if (count > 1)
        buffer_printf(text, " and %zu more", count - 1);
}

static void describe_pmus(const struct kernel *kernel, struct findings *findings) {
    CLEANUP(pmu_list_deinit) struct pmu_list pmus = {0};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    pmu_list_read(&pmus, kernel);
    for (size_t i = 0, end = 0; i < pmus.count; i = end) {
        const struct pmu *pmu = &pmus.items[i];
        end = i + 1;
        while (end < pmus.count && !pmu->is_core && are_alike(pmu->name, pmus.items[end].name))
            end++;
        add_pmus(&text, pmu->name, end - i);
        AUTO_FREE char *model = pmu_read(pmu, "caps/pmu_name");
        if (model)
            buffer_printf(&text, " (%s)", model);
    }
    findings_add(findings, "pmus", FINDING_OK, NULL, "%s",
                 text.length ? buffer_text(&text) : "sysfs lists none");
}

void machine_describe(const struct kernel *kernel, const struct topology *topology,
                      struct findings *findings) {
    struct utsname system = {0};
    (void)uname(&system);
    findings_add(findings, "version", FINDING_OK, NULL, "pmud " PMUD_VERSION);
    findings_add(findings, "kernel", FINDING_OK, NULL, "Linux %s on %s", system.release,
                 system.machine);
    describe_processor(kernel, topology, findings);
    describe_hypervisor(kernel, findings);
    describe_pmus(kernel, findings);
}

static bool have_same_encoding(const struct event_part *a, const struct event_part *b) {
    return are_alike(a->pmu, b->pmu) && a->attr.config == b->attr.config &&
           a->attr.config1 == b->attr.config1 && a->scale == b->scale &&
           cpuset_equal(&a->cpus, &b->cpus);
}

char *machine_describe_event(const struct event *event) {
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0, end = 0; i < event->n_parts; i = end) {
        const struct event_part *part = &event->parts[i];
        end = i + 1;
        while (end < event->n_parts && have_same_encoding(part, &event->parts[end]))
            end++;
        add_pmus(&text, part->pmu, end - i);
        buffer_printf(&text, " type=%u config=0x%llx", part->attr.type, part->attr.config);
        if (part->attr.config1)
            buffer_printf(&text, " config1=0x%llx", part->attr.config1);
        if (part->attr.exclude_guest)
            buffer_add_text(&text, " exclude_guest");
        if (part->scale != 1)
            buffer_printf(&text, " scale=%.10g", part->scale);
        AUTO_FREE char *cpus = cpuset_format(&part->cpus);
        if (part->placement != EVENT_ON_EVERY_CPU)
            buffer_printf(&text, " cpus=%s", cpus);
    }
    return buffer_take(&text);
}
