/* What one input of a trigger has counted since the trigger was last evaluated, added up over its
 * series. The sums are an array of doubles, which starts as zeros. */
#pragma once

#include "store/internal.h"
#include "store/trigger.h"

size_t trigger_sums_length(const struct store_trigger_input *input);
/* Adds what the series has counted since the last tick. Returns whether some of that is late. */
bool trigger_sums_add(double *sums, struct store_series *series);
/* Whether anything was added. */
bool trigger_sums_have_series(const double *sums);
/* Whether the value is missing for a fault in counting, and not because nothing happened. */
bool trigger_sums_are_unmeasured(const double *sums, const struct store_trigger_input *input);
/* NaN if there is none, as for the quantile of no values. */
double trigger_sums_value(const double *sums, const struct store_trigger_input *input,
                          double seconds);
