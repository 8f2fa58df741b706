/* Chooses the label sets that get a row. */
#pragma once

#include "recorder/overview/rows.h"

/* Keeps at most `n_parts` of each chart: in turn the one with the largest sum, and the one with the
 * highest tick. Then sorts the rows by their kind, parts by their sums, and others by number. */
void overview_choose_parts(struct overview *overview, size_t n_parts);
/* If the rows are crowded, forgets the quietest parts. Pointers to those become invalid. */
void overview_make_room(struct overview *overview);
