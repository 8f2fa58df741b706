/* What the parser of conditions shares with that of formulas. Private to those two files. */
#pragma once

#include <stdbool.h>

#include "common/expression.h"

struct expression_step {
    enum expression_operation operation;
    unsigned index; /* of a variable or a saved value */
    double number;
};

struct expression_parser {
    struct expression *expression;
    const char *at;
    expression_lookup *lookup;
    void *context;
    struct error *error;

    /* A grammar can replace how these are parsed. Each may be NULL. */
    int (*parse_parenthesized)(struct expression_parser *parser);
    int (*parse_number)(struct expression_parser *parser);
    /* After the "(" of a function that is neither min nor max. */
    int (*parse_call)(struct expression_parser *parser, const char *name);
};

/* Skips white space, and returns the next character. */
char expression_peek(struct expression_parser *parser);
bool expression_accept(struct expression_parser *parser, char character);
/* Fails with "WHAT is missing before ...". */
int expression_expected(struct expression_parser *parser, const char *what);
int expression_parse_sum(struct expression_parser *parser);
int expression_parse_number(struct expression_parser *parser);
/* Fails unless the text has ended. `operators` says what could have followed. */
int expression_parse_end(struct expression_parser *parser, const char *operators);
size_t expression_count_inputs(enum expression_operation operation);
