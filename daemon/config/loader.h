/* A config while it is being read.
 *
 * Only one text is open at a time: a file is read to its end, then the files that it includes,
 * and the presets after all files.
 *
 * Reading goes on after an error. A key whose value an error has lost is "unread", and a check that
 * needs such a key is left out, since its error would only follow from the first. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/map.h"
#include "config/config.h"

struct include {
    char *pattern;
    struct location at;
};

struct include_list {
    struct include *items;
    size_t count;
};

struct visited_file {
    dev_t device;
    ino_t inode;
    bool open; /* what it includes is still being read */
};

struct loader {
    struct config *config;
    struct map section_indexes; /* by name */
    struct location window_at;
    struct location listens_cleared_at;
    struct location max_incidents_size_at;
    struct buffer text;                /* for `config_text` of the recorder */
    const char *text_file;             /* where its last heading stood */
    struct strlist unread_keys;        /* of [daemon] and [http] */
    struct strlist names_without_when; /* the sections whose `when` is unread */
    bool is_stopped;                   /* by a limit */

    struct visited_file *visited;
    size_t n_visited;
    unsigned depth;

    const struct config_preset *presets; /* all that there are */
    size_t n_presets;
    size_t *wanted_presets; /* indexes, none twice */
    size_t n_wanted_presets;

    /* The text that is being read. */
    const char *preset; /* NULL for a user's file */
    struct include_list includes;
    const struct section_kind *kind; /* of the last heading, or NULL */
    struct config_section section;   /* if that kind measures */
    bool skips_keys; /* the heading is faulty or missing, and that has been reported */
    struct strlist unread_section_keys; /* since that heading */
    bool has_unknown_line;              /* since that heading; it may stand for any key */
    struct given_keys file_keys;        /* of [daemon], [http] and [host], which may stand twice */
};

void loader_init(struct loader *loader);
void loader_deinit(struct loader *loader);
/* Adds the error to the config's if `result` is negative. Returns whether it is. */
bool loader_report(struct loader *loader, int result, const struct error *error);
/* For a kind's `finish`: reports keys that do not go together, unless an unread key may be why. */
void loader_report_conflict(struct loader *loader, const struct error *error);
/* Notes that an error has lost a value of this key. */
void loader_lose_key(struct loader *loader, const struct config_key *key);
/* Notes that a file, or the rest of one, is not read. */
void loader_lose_file(struct loader *loader);
/* Whether an error may have lost a value of this key of [daemon] or [http]. */
bool loader_is_unread(const struct loader *loader, const char *key);
/* Where the section that is being read first gave this key, or NULL if it has not. */
const struct location *loader_find_key(const struct loader *loader, const struct config_key *key);
/* Notes a pattern of `include`, to be read after the text that is open. */
int loader_add_include(struct loader *loader, const char *pattern, struct location at,
                       struct error *error);
void include_list_deinit(struct include_list *list);
