#include "common/expression.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "common/cleanup.h"
#include "common/expression-parser.h"
#include "common/map.h"

static int parse_factor(struct expression_parser *parser);

static struct expression_step *emit(struct expression *expression,
                                    enum expression_operation operation) {
    struct expression_step *step = ARRAY_APPEND(expression->steps, expression->n_steps);
    step->operation = operation;
    return step;
}

char expression_peek(struct expression_parser *parser) {
    parser->at += strspn(parser->at, " \t\n");
    return *parser->at;
}

bool expression_accept(struct expression_parser *parser, char character) {
    if (expression_peek(parser) != character)
        return false;
    parser->at++;
    return true;
}

int expression_expected(struct expression_parser *parser, const char *what) {
    if (!expression_peek(parser))
        return error_set(parser->error, -EINVAL, "%s is missing at the end", what);
    int length = (int)strcspn(parser->at, "\n");
    return error_set(parser->error, -EINVAL, "%s is missing before \"%.*s\"", what,
                     length < 40 ? length : 40, parser->at);
}

static int parse_call(struct expression_parser *parser, const char *name) {
    bool is_minimum = strcasecmp(name, "min") == 0;
    if (!is_minimum && strcasecmp(name, "max") != 0)
        return parser->parse_call
                   ? parser->parse_call(parser, name)
                   : error_set(parser->error, -EINVAL,
                               "there is no function \"%.40s\"; there are min and max", name);

    size_t n_arguments = 0;
    do {
        int result = expression_parse_sum(parser);
        if (result < 0)
            return result;
        if (n_arguments++ > 0)
            emit(parser->expression, is_minimum ? EXPRESSION_MINIMUM : EXPRESSION_MAXIMUM);
    } while (expression_accept(parser, ','));
    if (!expression_accept(parser, ')'))
        return expression_expected(parser, "\")\"");
    if (n_arguments < 2)
        return error_set(parser->error, -EINVAL, "%s() takes two or more values", name);
    return 0;
}

static int parse_name(struct expression_parser *parser) {
    const char *start = parser->at;
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
        parser->at++;
    AUTO_FREE char *name = xstrndup(start, (size_t)(parser->at - start));
    if (expression_accept(parser, '('))
        return parse_call(parser, name);
    return parser->lookup(parser->context, name, parser->expression, parser->error);
}

int expression_parse_number(struct expression_parser *parser) {
    char *end;
    double number = strtod(parser->at, &end);
    if (end == parser->at)
        return expression_expected(parser, "a number or a name");
    if (!isfinite(number))
        return error_set(parser->error, -EINVAL, "a number is too large");
    parser->at = end;
    emit(parser->expression, EXPRESSION_PUSH_NUMBER)->number = number;
    return 0;
}

static int parse_operand(struct expression_parser *parser) {
    if (expression_accept(parser, '(')) {
        int result = parser->parse_parenthesized ? parser->parse_parenthesized(parser)
                                                 : expression_parse_sum(parser);
        if (result < 0)
            return result;
        return expression_accept(parser, ')') ? 0 : expression_expected(parser, "\")\"");
    }
    if (expression_accept(parser, '-')) {
        emit(parser->expression, EXPRESSION_PUSH_NUMBER);
        int result = parse_factor(parser);
        emit(parser->expression, EXPRESSION_SUBTRACT);
        return result;
    }
    unsigned char first = (unsigned char)expression_peek(parser);
    if (isalpha(first) || first == '_')
        return parse_name(parser);
    if (isdigit(first) || first == '.')
        return parser->parse_number ? parser->parse_number(parser)
                                    : expression_parse_number(parser);
    return expression_expected(parser, "a number or a name");
}

static int parse_factor(struct expression_parser *parser) {
    struct expression *expression = parser->expression;
    if (expression->depth == EXPRESSION_MAX_DEPTH)
        return error_set(parser->error, -E2BIG, "it nests deeper than the limit of %d",
                         EXPRESSION_MAX_DEPTH);
    if (expression->n_steps >= EXPRESSION_MAX_STEPS)
        return error_set(parser->error, -E2BIG, "it has more terms than the limit of %d",
                         EXPRESSION_MAX_STEPS / 2);
    expression->depth++;
    int result = parse_operand(parser);
    expression->depth--;
    return result;
}

static int parse_product(struct expression_parser *parser) {
    int result = parse_factor(parser);
    while (result == 0 && (expression_peek(parser) == '*' || expression_peek(parser) == '/')) {
        enum expression_operation operation =
            *parser->at++ == '*' ? EXPRESSION_MULTIPLY : EXPRESSION_DIVIDE;
        result = parse_factor(parser);
        emit(parser->expression, operation);
    }
    return result;
}

int expression_parse_sum(struct expression_parser *parser) {
    int result = parse_product(parser);
    while (result == 0 && (expression_peek(parser) == '+' || expression_peek(parser) == '-')) {
        enum expression_operation operation =
            *parser->at++ == '+' ? EXPRESSION_ADD : EXPRESSION_SUBTRACT;
        result = parse_product(parser);
        emit(parser->expression, operation);
    }
    return result;
}

int expression_parse_end(struct expression_parser *parser, const char *operators) {
    if (expression_peek(parser) == ')')
        return error_set(parser->error, -EINVAL, "a \")\" has no \"(\"");
    return expression_peek(parser) ? expression_expected(parser, operators) : 0;
}

int expression_parse(struct expression *expression, const char *text, expression_lookup *lookup,
                     void *context, struct error *error) {
    struct expression_parser parser = {expression, text, lookup, context, error};
    int result = expression_parse_sum(&parser);
    return result < 0 ? result : expression_parse_end(&parser, "one of + - * /");
}

void expression_add_variable(struct expression *expression, size_t variable) {
    emit(expression, EXPRESSION_PUSH_VARIABLE)->index = (unsigned)variable;
}

void expression_add_number(struct expression *expression, double number) {
    emit(expression, EXPRESSION_PUSH_NUMBER)->number = number;
}

void expression_add_operation(struct expression *expression, enum expression_operation operation) {
    emit(expression, operation);
}

void expression_add_save(struct expression *expression, unsigned slot) {
    emit(expression, EXPRESSION_SAVE)->index = slot;
}

void expression_add_saved(struct expression *expression, unsigned slot) {
    emit(expression, EXPRESSION_PUSH_SAVED)->index = slot;
}

uint64_t expression_hash(const struct expression *expression) {
    uint64_t hash = 0;
    ARRAY_FOREACH (step, expression->steps, expression->n_steps) {
        AUTO_FREE char *text = xasprintf("%d %u %a", step->operation, step->index, step->number);
        hash = hash_text(hash, text);
    }
    return hash;
}

void expression_copy(struct expression *expression, const struct expression *from) {
    expression_deinit(expression);
    ARRAY_FOREACH (step, from->steps, from->n_steps)
        *emit(expression, step->operation) = *step;
}

void expression_deinit(struct expression *expression) {
    free(expression->steps);
    *expression = (struct expression){0};
}

static double calculate(enum expression_operation operation, double left, double right) {
    switch (operation) {
    case EXPRESSION_ADD:
        return left + right;
    case EXPRESSION_SUBTRACT:
        return left - right;
    case EXPRESSION_MULTIPLY:
        return left * right;
    case EXPRESSION_DIVIDE:
        return right == 0 ? NAN : left / right;
    case EXPRESSION_REMAINDER:
        return fmod(trunc(left), trunc(right));
    case EXPRESSION_MINIMUM:
        return fmin(left, right);
    case EXPRESSION_MAXIMUM:
        return fmax(left, right);
    case EXPRESSION_LESS:
        return left < right;
    case EXPRESSION_GREATER:
        return left > right;
    case EXPRESSION_AND:
        return left != 0 && right != 0;
    case EXPRESSION_OR:
        return left != 0 || right != 0;
    case EXPRESSION_XOR:
        return (left != 0) != (right != 0);
    case EXPRESSION_LESS_OR_EQUAL:
        return left <= right;
    case EXPRESSION_GREATER_OR_EQUAL:
        return left >= right;
    case EXPRESSION_EQUAL:
        return left == right;
    case EXPRESSION_NOT_EQUAL:
        return left != right;
    default:
        return NAN;
    }
}

static double finite_or_nan(double value) {
    return isfinite(value) ? value : NAN;
}

double expression_apply(enum expression_operation operation, double left, double right) {
    if (!isnan(left) && !isnan(right))
        return finite_or_nan(calculate(operation, left, right));
    double known = isnan(left) ? right : left;
    if (operation == EXPRESSION_AND && known == 0)
        return 0;
    return operation == EXPRESSION_OR && fabs(known) > 0 ? 1 : NAN;
}

size_t expression_count_inputs(enum expression_operation operation) {
    switch (operation) {
    case EXPRESSION_PUSH_NUMBER:
    case EXPRESSION_PUSH_VARIABLE:
    case EXPRESSION_PUSH_SAVED:
        return 0;
    case EXPRESSION_SAVE:
        return 1;
    case EXPRESSION_CHOOSE:
        return 3;
    default:
        return 2;
    }
}

size_t expression_stack_height(const struct expression *expression) {
    size_t height = 0, highest = 0;
    ARRAY_FOREACH (step, expression->steps, expression->n_steps) {
        height = height + 1 - expression_count_inputs(step->operation);
        highest = height > highest ? height : highest;
    }
    return highest;
}

static double run_step(const struct expression_step *step, const double *inputs,
                       const double *variables, double *saved) {
    switch (step->operation) {
    case EXPRESSION_PUSH_NUMBER:
        return finite_or_nan(step->number);
    case EXPRESSION_PUSH_VARIABLE:
        return finite_or_nan(variables[step->index]);
    case EXPRESSION_PUSH_SAVED:
        return saved[step->index];
    case EXPRESSION_SAVE:
        return saved[step->index] = inputs[0];
    case EXPRESSION_CHOOSE:
        return isnan(inputs[0]) ? NAN : inputs[inputs[0] != 0 ? 1 : 2];
    default:
        return expression_apply(step->operation, inputs[0], inputs[1]);
    }
}

double expression_evaluate(const struct expression *expression, const double *variables) {
    double stack[EXPRESSION_MAX_STACK] = {NAN}, saved[EXPRESSION_MAX_SAVED] = {0};
    size_t height = 0;

    ARRAY_FOREACH (step, expression->steps, expression->n_steps) {
        size_t n_inputs = expression_count_inputs(step->operation);
        if (n_inputs > height || height - n_inputs == EXPRESSION_MAX_STACK)
            return NAN;
        height -= n_inputs;
        stack[height] = run_step(step, stack + height, variables, saved);
        height++;
    }
    /* Adding 0 turns -0 into 0. */
    return stack[0] + 0.0;
}
