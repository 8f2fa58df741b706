/* Arithmetic over numbered variables, and the parser of a [derived] formula: + - * /, parentheses,
 * min() and max(). A parser of another grammar adds its steps one by one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum {
    EXPRESSION_MAX_STEPS = 1024,
    EXPRESSION_MAX_DEPTH = 32,
    /* Each level of nesting leaves at most an argument, a sum and a product waiting. */
    EXPRESSION_MAX_STACK = 3 * EXPRESSION_MAX_DEPTH + 1,
    EXPRESSION_MAX_SAVED = 128,
};

enum expression_operation {
    EXPRESSION_PUSH_NUMBER,
    EXPRESSION_PUSH_VARIABLE,
    EXPRESSION_PUSH_SAVED,
    EXPRESSION_SAVE,
    /* Takes a condition, the value for when it is not 0, and the value for when it is. */
    EXPRESSION_CHOOSE,
    /* The rest take two values. Those from EXPRESSION_LESS on give 0 or 1. */
    EXPRESSION_ADD,
    EXPRESSION_SUBTRACT,
    EXPRESSION_MULTIPLY,
    EXPRESSION_DIVIDE,
    EXPRESSION_REMAINDER, /* of their whole parts */
    EXPRESSION_MINIMUM,
    EXPRESSION_MAXIMUM,
    EXPRESSION_LESS,
    EXPRESSION_GREATER,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_XOR,
    EXPRESSION_LESS_OR_EQUAL,
    EXPRESSION_GREATER_OR_EQUAL,
    EXPRESSION_EQUAL,
    EXPRESSION_NOT_EQUAL,
};

/* A program for a stack machine. A zeroed struct is empty. */
struct expression {
    struct expression_step *steps;
    size_t n_steps;
    unsigned depth; /* of the parser, while it runs */
};

/* Resolves a name in the text. It calls expression_add_variable() for a variable, or
 * expression_parse() for a name that stands for another expression. */
typedef int expression_lookup(void *context, const char *name, struct expression *expression,
                              struct error *error);

/* Appends the steps that compute `text`. Fails with -EINVAL for wrong syntax, -E2BIG at a limit,
 * or the code of `lookup`. The expression can then only be freed. */
int expression_parse(struct expression *expression, const char *text, expression_lookup *lookup,
                     void *context, struct error *error);
void expression_add_variable(struct expression *expression, size_t variable);
void expression_add_number(struct expression *expression, double number);
/* For EXPRESSION_CHOOSE and those after it. */
void expression_add_operation(struct expression *expression, enum expression_operation operation);
/* Keeps a copy of the last value, so that expression_add_saved() can use it again. `slot` is less
 * than EXPRESSION_MAX_SAVED. */
void expression_add_save(struct expression *expression, unsigned slot);
void expression_add_saved(struct expression *expression, unsigned slot);
/* How many values wait at once. Past EXPRESSION_MAX_STACK, the expression has no value. */
size_t expression_stack_height(const struct expression *expression);
/* Changes with any step. */
uint64_t expression_hash(const struct expression *expression);
void expression_copy(struct expression *expression, const struct expression *from);
void expression_deinit(struct expression *expression);

/* One operation on two values. NaN stands for an unknown value, so "0 and NaN" is 0. */
double expression_apply(enum expression_operation operation, double left, double right);
/* NaN if it depends on a step without a finite result, as with a zero divisor. It allocates
 * nothing. */
double expression_evaluate(const struct expression *expression, const double *variables);
