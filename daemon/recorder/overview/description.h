/* What /history.json says beside its metrics: the sections, definitions, profiles and traces. Over
 * a range, it has all that existed in it, each as it was last. A section also keeps its earlier
 * failures, and its lowest coverage. */
#pragma once

#include <jansson.h>

#include "common/buffer.h"
#include "common/strlist.h"
#include "ipc/snapshot-reader.h"

enum {
    DESCRIPTION_LISTS = 4
};

/* A zeroed struct is empty. */
struct overview_description {
    json_t *lists[DESCRIPTION_LISTS]; /* objects, with the entries by name */
    double interval_seconds;
    bool reload_failed;
    struct buffer last_text;
    size_t n_bytes; /* an estimate of the entries' JSON */
};

void overview_description_deinit(struct overview_description *description);
void overview_description_add_snapshot(struct overview_description *description,
                                       const struct snapshot *snapshot);
/* Adds an object with the members that overview_description_print() appends. It is not trusted. */
void overview_description_add_json(struct overview_description *description, const char *text,
                                   size_t length);
/* Appends the members, without braces. */
void overview_description_print(const struct overview_description *description, struct buffer *out);

/* Appends compact JSON. `flags` are jansson's. */
void overview_print_json(const json_t *json, size_t flags, struct buffer *out);
