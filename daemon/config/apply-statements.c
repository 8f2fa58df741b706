#include "config/apply-statements.h"

#include "config/headings.h"
#include "config/key-lookup.h"
#include "config/recorder-keys.h"

static void mark_section(struct loader *loader) {
    if (loader->section.name && loader->section.validity == CONFIG_VALID)
        loader->section.validity = CONFIG_HAS_ERROR;
}

/* Notes that a line which starts with this word has not been applied. */
static void lose_line(struct loader *loader, const char *word) {
    const struct config_key *key = key_guess(word, loader->kind);
    if (key)
        loader_lose_key(loader, key);
    if (!key || (loader->kind && !key_find(key->name, loader->kind)))
        loader->has_unknown_line = true;
    mark_section(loader);
}

/* Returns whether the value was taken. */
static bool check_value(struct loader *loader, int result, const struct config_key *key,
                        struct location at, struct error *error) {
    if (result < 0)
        error_prefix(error, "%s: ", key->name);
    return !loader_report(loader, error_locate(error, result, at), error);
}

static bool apply_list(struct loader *loader, const struct config_key *key,
                       const struct ini_statement *statement) {
    if (!statement->value.text) {
        key->clear(loader, statement->at);
        return true;
    }
    AUTO_FREE char *copy = xstrdup(statement->value.text);
    const struct location *at = statement->value.lines;
    bool is_whole = true;
    for (char *lines = copy; lines; at++)
        for (char *items = strsep(&lines, "\n"); items;) {
            const char *item = text_trim(strsep(&items, ","));
            struct error error;
            int result = *item ? key->add(loader, item, *at, &error) : 0;
            is_whole = check_value(loader, result, key, *at, &error) && is_whole;
            /* Each further item would pass the same limit. */
            if (result == -E2BIG || loader->is_stopped)
                return false;
        }
    return is_whole;
}

static int admit_key(struct loader *loader, const struct ini_statement *statement,
                     const struct config_key **found, struct error *error) {
    int result = key_lookup(statement->key, loader->kind, found, error);
    if (result < 0)
        return error_locate(error, result, statement->at);

    const struct config_key *key = *found;
    const struct location *first = loader_find_key(loader, key);
    if (first && !key->repeats)
        return error_at(error, statement->at, "\"%s\" is already given on line %u", key->name,
                        first->line);
    struct given_keys *given = loader->section.name ? &loader->section.keys : &loader->file_keys;
    if (!first)
        *ARRAY_APPEND(given->items, given->count) = (struct given_key){key, statement->at};
    if (loader->preset && !loader->section.name && !key->in_presets)
        return error_at(error, statement->at, "a preset cannot set \"%s\"", key->name);
    if (statement->error) {
        *error = *statement->error;
        return -EINVAL;
    }
    if (!statement->value.text && !key->clear && !key->may_be_empty)
        return error_at(error, statement->at, "\"%s\" needs a value", key->name);
    return 0;
}

/* Returns whether all of it was applied. */
static bool apply_key(struct loader *loader, const struct ini_statement *statement) {
    const struct config_key *key;
    struct error error;
    if (loader->skips_keys)
        return false;
    /* Keys before the first heading all lack the same thing, so only the first is reported. */
    loader->skips_keys = !loader->kind;
    if (loader_report(loader, admit_key(loader, statement, &key, &error), &error))
        return false;
    if (key->add)
        return apply_list(loader, key, statement);
    return check_value(loader, key->set(loader, &statement->value, &error), key, statement->at,
                       &error);
}

/* A line that is neither a key nor a heading was most likely meant as one of them. */
static void refuse_line(struct loader *loader, const struct ini_statement *statement) {
    const char *text = statement->text;
    AUTO_FREE char *word = xstrndup(text, strcspn(text, " \t=:]"));
    const struct section_kind *kind;

    if (text[0] == '[' || section_kind_lookup(word, &kind, NULL) == 0)
        heading_skip(loader, text);
    else
        lose_line(loader, word);
    loader_report(loader, -EINVAL, statement->error);
}

bool statements_apply(void *context, const struct ini_statement *statement) {
    struct loader *loader = context;
    recorder_keys_note_statement(loader, statement);
    if (statement->kind)
        heading_apply(loader, statement);
    else if (!statement->key)
        refuse_line(loader, statement);
    else if (!apply_key(loader, statement))
        lose_line(loader, statement->key);
    return !loader->is_stopped;
}

void statements_read(struct loader *loader, const char *file, const char *bytes, size_t length) {
    struct error error;
    free(TAKE(loader->file_keys.items));
    loader->file_keys.count = 0;
    if (loader->is_stopped)
        return;

    int result = ini_parse_statements(file, bytes, length, statements_apply, loader, &error);
    if (loader_report(loader, result, &error)) {
        loader_lose_file(loader);
        loader->has_unknown_line = true;
        mark_section(loader);
    }
    heading_end_section(loader);
}
