/* The [recorder] section. */
#pragma once

#include "config/ini-syntax.h"
#include "config/section-kind.h"

extern const struct section_kind recorder_kind;

/* Its heading alone turns the recorder on. */
void recorder_keys_begin(struct loader *loader, struct location at);
/* Adds any statement of a user's file to the text that recordings carry. */
void recorder_keys_note_statement(struct loader *loader, const struct ini_statement *statement);
/* After all files: fills in the defaults, and checks the keys against each other. */
int recorder_keys_finish(struct loader *loader, struct error *error);
