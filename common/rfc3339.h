/* Times as RFC 3339 writes them. */
#pragma once

#include <stdint.h>

#include "common/memory.h"

/* Reads "2026-03-01T14:05:00Z" or "2026-03-01T15:05:00.25+01:00" as Unix seconds. A space may stand
 * for the T, and for the + as it does in a URL. Returns -EINVAL without a zone, and for a day or a
 * time that does not exist. */
int rfc3339_parse(const char *text, double *seconds);
/* "2026-03-01T14:05:00.250Z" */
NEVER_NULL char *rfc3339_format(uint64_t time_ns);
