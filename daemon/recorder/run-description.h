/* What a recording says of the host and the program that made a run. */
#pragma once

#include <jansson.h>

/* An object; docs/recording-format.md has its members. What cannot be read is left out. */
json_t *run_description_new(void);
