/* The INI files, as one validated struct. Nothing here depends on the host: whether an event
 * exists, and whether its spelling is valid, is for the plan to say. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cleanup.h"
#include "common/cpuset.h"
#include "common/error.h"
#include "common/location.h"
#include "common/strlist.h"
#include "config/diagnostics.h"

#define CONFIG_DEFAULT_PATH "/etc/pmud/pmud.ini"

/* docs/configuration.md states each of these. */
enum {
    CONFIG_MAX_FILE_BYTES = 1 << 20,
    CONFIG_MAX_LINE_BYTES = 4096,
    CONFIG_MAX_VALUE_BYTES = 64 << 10,
    CONFIG_MAX_NAME_BYTES = 100,
    CONFIG_MAX_SECTIONS = 4096,
    CONFIG_MAX_FILES = 256,
    CONFIG_MAX_INCLUDE_DEPTH = 8,
    CONFIG_MAX_LISTENS = 16,
};

/* A value that may run over several lines, joined by '\n'. `text` is NULL if it was not given. */
struct config_text {
    char *text;
    struct location *lines; /* where each line of the text stands */
    size_t n_lines;
};

/* Where the byte at `offset` of a given text stands. */
struct location config_text_locate(const struct config_text *text, size_t offset);

enum config_per {
    CONFIG_PER_CPU,
    CONFIG_PER_CORE,
    CONFIG_PER_SOCKET,
    CONFIG_PER_NODE,
    CONFIG_PER_HOST,
};

/* [host NAME]: a kind of host, to which `when` can limit a section. */
struct config_host {
    char *name;
    struct location at;
    struct strlist cpuids;     /* globs, of which one must match if there are any */
    struct config_text events; /* all must exist */
    struct strlist fields;     /* each of the events must have them all */
    bool has_error;
};

/* A key that a section or a file has, with its first line. */
struct given_key {
    const struct config_key *key;
    struct location at;
};

struct given_keys {
    struct given_key *items;
    size_t count;
};

/* Only a config that is refused has sections that are not valid. They are kept so that planning can
 * look for more errors in them, and so that a formula may name them. */
enum config_validity {
    CONFIG_VALID,
    CONFIG_HAS_ERROR,  /* its other keys still go together */
    CONFIG_INCOMPLETE, /* its kind has not accepted its keys, or its event is not known */
};

/* A section that measures something, such as [counter NAME]. The fields here belong to keys that
 * several kinds of section take. The rest is in `settings`. */
struct config_section {
    const struct config *config;
    const struct section_kind *kind;
    char *name;
    struct location at;
    struct given_keys keys;
    enum config_validity validity;
    const char *preset; /* the preset that it comes from, or NULL */
    /* A hash of the keys that decide what its series mean. Each key's row says whether it does. */
    uint64_t fingerprint;
    /* It has no series, and only formulas can use it. Either it says `hidden = yes`, or it is a
     * preset's and is shadowed by a user's section of the same name. */
    bool is_hidden;
    /* `when`, as indexes of the config's hosts. If there are any, one must match this host. Of the
     * sections that share a name, the first that matches is used. */
    size_t *hosts;
    size_t n_hosts;
    bool optional; /* what the host lacks is left out without a report */

    char *metric; /* the family's full name, or NULL */
    char *help;   /* or NULL */
    struct config_text event;
    struct config_text filter;
    struct cpuset cpus;                 /* empty if not given; see config_section_cpus() */
    struct strlist cgroups, containers; /* patterns; both are empty for the whole host */
    enum config_per per;

    void *settings; /* a struct that its kind defines */
};

/* The section's own `cpus`, or else those of [daemon]. Empty means all. */
const struct cpuset *config_section_cpus(const struct config_section *section);
/* Whether it has `cgroups` or `containers`. */
bool config_section_has_cgroups(const struct config_section *section);
/* Where the section first gives the key of this name, or NULL if it does not. */
const struct location *config_section_find_key(const struct config_section *section,
                                               const char *name);
void config_section_deinit(struct config_section *section);

enum config_listen_kind {
    CONFIG_LISTEN_TCP,
    CONFIG_LISTEN_UNIX,
};

struct config_listen {
    enum config_listen_kind kind;
    char *text;    /* as typed */
    char *host;    /* TCP: a name or an address without brackets; NULL for every address */
    uint16_t port; /* TCP: 0 lets the kernel choose */
    char *path;    /* Unix */
};

/* A file that a key names. `path` is NULL if there is none. */
struct config_file {
    char *path;
    struct location at;
};

struct config_http {
    struct config_listen *listens; /* at least one, and none twice */
    size_t n_listens;
    struct config_file tls_cert; /* given exactly when tls_key is */
    struct config_file tls_key;
    struct config_file tls_client_ca;
    struct config_file basic_auth;
    struct config_file bearer_token;
    bool anonymous_health; /* the health routes need no password or token */
    unsigned max_connections;
    uint64_t request_timeout_ns;
};

struct config_recorder {
    bool is_on; /* else the rest is zeroed */
    struct location at;
    struct config_file directory;
    bool is_temporary; /* the folder is that of `pmud record` */
    uint64_t max_bytes;
    uint64_t max_incidents_bytes; /* a part of those */
    uint64_t max_age_ns;
    char *config_text; /* all the user's files, without their comments */
};

struct config {
    uint64_t interval_ns;
    uint64_t window_ns; /* never less than the interval */
    struct cpuset cpus; /* empty if not given: every online CPU */
    uint64_t max_series;
    uint64_t max_cgroups; /* for each section */
    char *event_tables;   /* a folder, or NULL for the installed one */
    struct config_http http;
    struct config_recorder recorder;

    /* The user's, in the order of the files, and then those of the presets. */
    struct config_section *sections;
    size_t n_sections;
    struct config_host *hosts;
    size_t n_hosts;

    struct strlist files; /* the name of each file that was read; the first is the main one */
    struct strlist preset_files; /* what locations call the presets that were loaded */

    struct diagnostics diagnostics;
    /* What errors have kept from being read. A formula that names such a section has no error of
     * its own. */
    struct strlist unread_names; /* the words of faulty headings */
    bool has_unread_sections;    /* of a file or a preset */
};

/* Reads as much as it can, and collects the errors in `diagnostics`. A config with errors is good
 * only for plan_new(), which finds the rest of them and fails.
 *
 * With a NULL path: CONFIG_DEFAULT_PATH if it exists, else the compiled-in default. */
NEVER_NULL struct config *config_read(const char *path);
/* Like config_read(), but fails with the first error. Its message reads "FILE:LINE: cause", or
 * "FILE: cause" if the file cannot be read. */
int config_load(const char *path, struct config **config, struct error *error);
/* The same two for text in memory, which messages call `name`. */
NEVER_NULL struct config *config_read_text(const char *name, const char *text);
int config_parse(const char *name, const char *text, struct config **config, struct error *error);
/* A heading or a key, for a config that a program puts together instead of reading it. */
struct config_setting {
    char *kind, *name; /* of a heading; both are NULL for a key */
    char *key, *value;
};

/* Applies the settings as if they stood in a file, except that no value has a comment in it. An
 * error names no line. */
int config_build(const struct config_setting *settings, size_t count, struct config **config,
                 struct error *error);
/* Like config_read(), and then applies the settings as if they stood in a later file. With a NULL
 * path, there are only the settings. */
NEVER_NULL struct config *
config_read_and_apply(const char *path, const struct config_setting *settings, size_t count);
/* Puts the addresses of --listen in the place of the config's, if there are any. */
int config_replace_listens(struct config *config, const struct strlist *addresses,
                           struct error *error);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config, config_free)

/* The presets that are compiled in, by name. */
struct config_preset {
    const char *name;
    const char *summary;
    const char *text;
    bool is_default; /* the compiled-in config names it */
};

const struct config_preset *config_presets(size_t *count);
