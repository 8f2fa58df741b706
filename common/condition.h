/* A trigger's condition: comparisons of formulas, joined by `and` and `or`. A number may have a
 * unit, as in 50ms or 64M. */
#pragma once

#include <stdbool.h>

#include "common/expression.h"

enum condition_function {
    CONDITION_VALUE, /* the bare name */
    CONDITION_COUNT,
    CONDITION_SUM,
    CONDITION_QUANTILE,
};

struct condition_operand {
    enum condition_function function;
    double quantile;
};

/* Returns the number of the variable that stands for the operand, or a negative errno. */
typedef int condition_lookup(void *context, const char *name, struct condition_operand operand,
                             struct error *error);

/* Fails as expression_parse() does. */
int condition_parse(struct expression *condition, const char *text, condition_lookup *lookup,
                    void *context, struct error *error);
/* As in "calls > 5m", where millions were meant. `is_count` says of each variable whether it is
 * known not to be a time. */
bool condition_compares_count_with_time(const struct expression *condition, const bool *is_count);
/* Returns 1, 0, or NaN if the result depends on a variable that is NaN or on a zero divisor. With
 * 1, `value` is the side that is no constant of the first comparison that makes the condition hold.
 * It allocates nothing. */
double condition_evaluate(const struct expression *condition, const double *variables,
                          double *value);
