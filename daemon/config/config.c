#include "config/config.h"

#include "common/text.h"
#include "config/listen.h"
#include "config/located-value.h"
#include "config/section-kind.h"

const struct cpuset *config_section_cpus(const struct config_section *section) {
    return cpuset_count(&section->cpus) > 0 ? &section->cpus : &section->config->cpus;
}

const struct location *config_section_find_key(const struct config_section *section,
                                               const char *name) {
    ARRAY_FOREACH (given, section->keys.items, section->keys.count)
        if (text_equal(given->key->name, name))
            return &given->at;
    return NULL;
}

bool config_section_has_cgroups(const struct config_section *section) {
    return section->cgroups.count > 0 || section->containers.count > 0;
}

void config_section_deinit(struct config_section *section) {
    free(section->keys.items);
    if (section->settings && section->kind->deinit_settings)
        section->kind->deinit_settings(section->settings);
    free(section->settings);
    free(section->name);
    free(section->help);
    free(section->hosts);
    free(section->metric);
    config_text_deinit(&section->event);
    config_text_deinit(&section->filter);
    strlist_deinit(&section->cgroups);
    strlist_deinit(&section->containers);
    cpuset_deinit(&section->cpus);
    *section = (struct config_section){0};
}

static void hosts_free(struct config *config) {
    ARRAY_FOREACH (host, config->hosts, config->n_hosts) {
        free(host->name);
        strlist_deinit(&host->cpuids);
        strlist_deinit(&host->fields);
        config_text_deinit(&host->events);
    }
    free(config->hosts);
}

static void config_http_deinit(struct config_http *http) {
    listens_clear(http);
    free(http->tls_cert.path);
    free(http->tls_key.path);
    free(http->tls_client_ca.path);
    free(http->basic_auth.path);
    free(http->bearer_token.path);
}

void config_free(struct config *config) {
    if (!config)
        return;
    ARRAY_FOREACH (section, config->sections, config->n_sections)
        config_section_deinit(section);
    free(config->sections);
    hosts_free(config);
    cpuset_deinit(&config->cpus);
    config_http_deinit(&config->http);
    free(config->recorder.directory.path);
    free(config->recorder.config_text);
    strlist_deinit(&config->files);
    strlist_deinit(&config->preset_files);
    diagnostics_deinit(&config->diagnostics);
    strlist_deinit(&config->unread_names);
    free(config->event_tables);
    free(config);
}
