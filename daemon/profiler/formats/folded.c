/* Folded stacks, as flamegraph.pl, speedscope and Pyroscope read them. */
#include <inttypes.h>

#include "common/cleanup.h"
#include "common/idmap.h"
#include "profiler/formats/formats.h"

/* A space, a weight and a newline. */
#define MAX_LINE_END_BYTES (sizeof(" 18446744073709551615\n") - 1)

struct folded_line {
    char *path;
    uint64_t weight;
};

/* The format has no escapes. Readers split at each semicolon, and at the last space of a line. */
static void add_name(struct buffer *path, const char *name) {
    for (; *name; name++)
        buffer_add(path, *name == ';' ? ":" : name, 1);
}

/* A last word that is a number would be read as the first weight of a differential line. */
static void hide_last_number(struct buffer *path) {
    char *space = strrchr((char *)buffer_text(path), ' ');
    if (space && space[1 + strspn(space + 1, "0123456789.")] == '\0')
        *space = '_';
}

static char *spell_path(const struct symbolized_profile *table, const struct profile_stack *stack) {
    struct buffer path = {0};
    add_name(&path, profile_name(table, stack->comm));
    for (size_t i = stack->n_frames; i-- > 0;) {
        const struct profile_frame *frame = &table->frames[table->chains[stack->first_frame + i]];
        buffer_add_char(&path, ';');
        add_name(&path, profile_name(table, frame->function));
    }
    hide_last_number(&path);
    return xreallocarray(path.data, path.length + 1, 1);
}

static int compare_lines(const void *a, const void *b) {
    return strcmp(((const struct folded_line *)a)->path, ((const struct folded_line *)b)->path);
}

/* Stacks that differ only in their process or cgroup share a line. Returns false as soon as the
 * lines take over `max_bytes`. */
static bool collect_lines(const struct symbolized_profile *table, size_t max_bytes,
                          struct folded_line *lines, size_t *n_lines) {
    struct idmap by_hash = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < table->n_stacks && bytes <= max_bytes; i++) {
        AUTO_FREE char *path = spell_path(table, &table->stacks[i]);
        uint64_t hash = hash_text(0, path);
        struct folded_line *line;
        /* Where two paths have the same hash, the later one takes the next free key. */
        while ((line = idmap_get(&by_hash, hash)) && strcmp(line->path, path) != 0)
            hash++;
        if (!line) {
            bytes += strlen(path) + MAX_LINE_END_BYTES;
            line = &lines[(*n_lines)++];
            line->path = TAKE(path);
            idmap_put(&by_hash, hash, line);
        }
        line->weight += table->stacks[i].weight;
    }
    idmap_deinit(&by_hash, NULL);
    return bytes <= max_bytes;
}

bool profile_encode_folded(const struct symbolized_profile *table, size_t max_bytes,
                           struct buffer *out) {
    AUTO_FREE struct folded_line *lines = xcalloc(table->n_stacks, sizeof(*lines));
    size_t n_lines = 0;
    bool fits = collect_lines(table, max_bytes, lines, &n_lines);
    qsort(lines, n_lines, sizeof(*lines), compare_lines);
    ARRAY_FOREACH (line, lines, n_lines) {
        if (fits)
            buffer_printf(out, "%s %" PRIu64 "\n", line->path, line->weight);
        free(line->path);
    }
    return fits;
}
