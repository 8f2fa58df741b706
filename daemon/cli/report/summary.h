/* What a recording is of and what it holds, as the --header of pmud report prints it. */
#pragma once

#include <stdio.h>

#include "cli/report/source.h"

/* Each line starts with "#". It reads every block of the range, to find what is damaged. */
void report_print_summary(const struct report_source *source, FILE *out);
/* Warns of each part that could not be read so far, and returns whether there is one. */
bool report_warn_of_damage(const struct report_source *source);
