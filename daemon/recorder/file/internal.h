/* What the files of this folder share. */
#pragma once

#include "recorder/file/block-index.h"
#include "recorder/file/compression.h"
#include "recorder/file/tables.h"

struct recording {
    struct database *database; /* NULL while a writer has no file */
    bool is_written;           /* it belongs to a writer */
    uint64_t bytes;
    json_t *export, *writer; /* the properties, or NULL */
    struct block_index index;

    /* These are read on first use. */
    bool has_runs, has_marks;
    struct recording_run *runs;
    size_t n_runs;
    struct recording_mark *marks; /* by time */
    size_t n_marks;

    struct recording_damage *damage;
    size_t n_damage;

    /* What has been read so far, to hold a hostile file to its limits. */
    uint64_t json_bytes, frame_bytes, unpacked_bytes;
    struct compression compression;
    struct buffer frame;
};

/* damage.c */
void damage_add(struct recording *recording, struct time_range range, const char *what,
                const char *cause);
void damage_clear(struct recording *recording);

/* rows.c. It reads the properties and the index of blocks, and fails if any is damaged. */
int rows_load(struct recording *recording, struct error *error);
/* The next use reads the runs and marks again. */
void rows_forget_runs_and_marks(struct recording *recording);
/* Whether a mark holds the config, which is in force until the next such mark. */
bool rows_mark_has_config(const char *kind);

/* contents.c. It puts a block's compressed contents into `recording->frame`, or reports damage. */
bool contents_read_frame(struct recording *recording, const struct recording_block *block);
