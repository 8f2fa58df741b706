/* Reads the values in a URL's query string. `name` is the parameter's, for the error message. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* Finds the word among `choices`, which ends with NULL. An empty choice is not offered. */
int query_choose(const char *what, const char *word, const char *const *choices, uint32_t *index,
                 struct error *error);
/* Whether the text is a bare number of seconds. */
bool query_parse_seconds(const char *text, double *time_ns);
/* Seconds, or a duration such as 5m. */
int query_read_duration(const char *name, const char *text, double *length_ns, struct error *error);
/* Unix seconds, or RFC 3339. */
int query_read_time(const char *name, const char *text, double *time_ns, struct error *error);
/* A NULL text gives 0. */
int query_read_number(const char *name, const char *text, uint32_t *number, struct error *error);
/* A NULL text leaves the copy as it is. */
int query_read_text(const char *name, const char *text, char *copy, size_t size,
                    struct error *error);
/* A time or a duration from above, or infinity, for a struct time_range. */
uint64_t query_whole_ns(double time_ns);
