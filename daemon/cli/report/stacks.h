/* Chooses the profile or the trace that pmud report prints, and encodes it. */
#pragma once

#include "cli/report/options.h"
#include "cli/report/source.h"

/* `base` is NULL unless a difference is wanted. Returns -EINVAL if the options do not suit it. */
int report_encode_stacks(const struct report_options *options, const struct report_source *source,
                         const struct report_source *base, struct buffer *out, struct error *error);
