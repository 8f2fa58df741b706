/* The series in pmud report: the table of the counters' increases, and the exports. */
#pragma once

#include "cli/report/options.h"
#include "cli/report/source.h"

/* Prints to stdout. `base` may be NULL. With a format that is not for the series, it prints the
 * first few counters, for --incident. */
int report_print_series(const struct report_options *options, const struct report_source *source,
                        const struct report_source *base, struct error *error);
