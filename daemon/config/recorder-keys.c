#include "config/recorder-keys.h"

#include "common/size-hint.h"
#include "common/text.h"
#include "common/units.h"
#include "config/located-value.h"

#define DEFAULT_DIRECTORY "/var/lib/pmud"
#define DEFAULT_MAX_BYTES (UINT64_C(1) << 30)
#define DEFAULT_MAX_AGE_NS (7 * NS_PER_DAY)

#define MIN_BYTES (UINT64_C(1) << 20)
#define MAX_BYTES (UINT64_C(1) << 40)
#define MIN_AGE_NS (10 * NS_PER_SECOND)
#define MAX_AGE_NS (3650 * NS_PER_DAY)

static int set_directory(struct loader *loader, const struct config_text *value,
                         struct error *error) {
    struct config_file *directory = &loader->config->recorder.directory;
    (void)error;
    free(directory->path);
    *directory = (struct config_file){config_text_path(value), value->lines[0]};
    return 0;
}

static int read_size(const char *text, uint64_t *bytes, struct error *error) {
    uint64_t size = parse_size(text);
    if (size < MIN_BYTES || size > MAX_BYTES)
        return error_set(error, -EINVAL, "\"%.80s\" is not a size from 1M to 1T, such as 500M%s",
                         text, size_hint(text).hint);
    *bytes = size;
    return 0;
}

static int set_max_size(struct loader *loader, const struct config_text *value,
                        struct error *error) {
    return read_size(value->text, &loader->config->recorder.max_bytes, error);
}

static int set_max_incidents_size(struct loader *loader, const struct config_text *value,
                                  struct error *error) {
    loader->max_incidents_size_at = value->lines[0];
    return read_size(value->text, &loader->config->recorder.max_incidents_bytes, error);
}

static int set_max_age(struct loader *loader, const struct config_text *value,
                       struct error *error) {
    uint64_t *age_ns = &loader->config->recorder.max_age_ns;
    int result = parse_duration(value->text, age_ns, error);
    if (result >= 0 && (*age_ns < MIN_AGE_NS || *age_ns > MAX_AGE_NS))
        return error_set(error, -ERANGE, "%.80s is not between 10s and 3650d", value->text);
    return result;
}

static const struct config_key *const keys[] = {
    KEY("directory", VALUE_WORD, key_not_in_fingerprint, set_directory),
    KEY("max_size", VALUE_WORD, key_not_in_fingerprint, set_max_size),
    KEY("max_age", VALUE_WORD, key_not_in_fingerprint, set_max_age),
    KEY("max_incidents_size", VALUE_WORD, key_not_in_fingerprint, set_max_incidents_size),
    NULL,
};

const struct section_kind recorder_kind = {"recorder", keys};

void recorder_keys_begin(struct loader *loader, struct location at) {
    struct config_recorder *recorder = &loader->config->recorder;
    if (recorder->is_on)
        return;
    recorder->is_on = true;
    recorder->at = at;
    recorder->directory = (struct config_file){xstrdup(DEFAULT_DIRECTORY), at};
}

/* Secrets are in files of their own, but a comment could hold anything. So the text is put together
 * from the statements, and not copied. */
void recorder_keys_note_statement(struct loader *loader, const struct ini_statement *statement) {
    struct buffer *text = &loader->text;
    if (loader->preset || statement->error)
        return;
    if (statement->kind) {
        if (text->length > 0)
            buffer_add_char(text, '\n');
        if (statement->at.file && statement->at.file != loader->text_file) {
            AUTO_FREE char *file = text_printable(statement->at.file);
            buffer_printf(text, "; %s\n", file);
        }
        loader->text_file = statement->at.file;
        bool has_name = statement->name && *statement->name;
        buffer_printf(text, "[%s%s%s]\n", statement->kind, has_name ? " " : "",
                      has_name ? statement->name : "");
        return;
    }
    buffer_printf(text, "%s =", statement->key);
    AUTO_FREE char *copy = statement->value.text ? xstrdup(statement->value.text) : NULL;
    for (char *lines = copy; lines;) {
        buffer_add_text(text, lines == copy ? " " : "\n    ");
        buffer_add_text(text, strsep(&lines, "\n"));
    }
    buffer_add_char(text, '\n');
}

int recorder_keys_finish(struct loader *loader, struct error *error) {
    struct config *config = loader->config;
    struct config_recorder *recorder = &config->recorder;
    if (!recorder->is_on)
        return 0;
    recorder->config_text = text_valid_utf8(buffer_text(&loader->text));
    if (!recorder->max_bytes)
        recorder->max_bytes = DEFAULT_MAX_BYTES;
    if (!recorder->max_age_ns)
        recorder->max_age_ns = DEFAULT_MAX_AGE_NS;
    if (!recorder->max_incidents_bytes)
        recorder->max_incidents_bytes = recorder->max_bytes / 4;
    else if (recorder->max_incidents_bytes + MIN_BYTES > recorder->max_bytes &&
             !loader_is_unread(loader, "max_size"))
        return error_at(error, loader->max_incidents_size_at,
                        "max_incidents_size is a part of max_size, and must leave at least 1M of "
                        "it to the rolling recording");
    return 0;
}
