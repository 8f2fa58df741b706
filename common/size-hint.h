#pragma once

#include "common/text.h"

/* For a text that is no size, such as "5k" or "100MB": the size that was likely meant. The hint is
 * empty if there is none. */
struct suggestion size_hint(const char *text);
