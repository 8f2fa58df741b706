#include "common/condition.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/cleanup.h"
#include "common/expression-parser.h"
#include "common/size-hint.h"
#include "common/text.h"
#include "common/units.h"

/* Each level of nesting leaves an `or`, an `and` and a comparison waiting, beside a formula's
 * three. */
enum {
    MAX_STACK = 2 * EXPRESSION_MAX_STACK + 6
};

/* The `index` of a number that was written with a unit of time. */
enum {
    WRITTEN_AS_TIME = 1
};

struct condition_context {
    condition_lookup *lookup;
    void *context;
};

/* A longer one comes before its prefix. */
static const struct {
    const char *text;
    enum expression_operation operation;
} comparisons[] = {
    {">=", EXPRESSION_GREATER_OR_EQUAL}, {"<=", EXPRESSION_LESS_OR_EQUAL}, {"==", EXPRESSION_EQUAL},
    {"!=", EXPRESSION_NOT_EQUAL},        {">", EXPRESSION_GREATER},        {"<", EXPRESSION_LESS},
};

static const char *const function_names[] = {
    [CONDITION_COUNT] = "count",
    [CONDITION_SUM] = "sum",
    [CONDITION_QUANTILE] = "quantile",
};

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static bool accept_text(struct expression_parser *parser, const char *text) {
    size_t length = strlen(text);
    expression_peek(parser);
    if (strncasecmp(parser->at, text, length) != 0 ||
        (isalpha((unsigned char)*text) && word_length(parser->at) != length))
        return false;
    parser->at += length;
    return true;
}

static int add_operand(const struct condition_context *context, const char *name,
                       struct condition_operand operand, struct expression *expression,
                       struct error *error) {
    int variable = context->lookup(context->context, name, operand, error);
    if (variable < 0)
        return variable;
    expression_add_variable(expression, (size_t)variable);
    return 0;
}

static int add_name(void *context, const char *name, struct expression *expression,
                    struct error *error) {
    return add_operand(context, name, (struct condition_operand){0}, expression, error);
}

/* Durations are in seconds and sizes in bytes, as their metrics are. */
static int parse_number(struct expression_parser *parser) {
    static const char prefixes[] = "KMGT";
    const char *start = parser->at;
    int result = expression_parse_number(parser);
    if (result < 0 || !(isalpha((unsigned char)*parser->at) || *parser->at == '%'))
        return result;

    struct expression_step *step = &parser->expression->steps[parser->expression->n_steps - 1];
    size_t length = *parser->at == '%' ? 1 : word_length(parser->at);
    AUTO_FREE char *text = xstrndup(start, (size_t)(parser->at - start) + length);
    const char *prefix = strchr(prefixes, *parser->at);
    uint64_t duration_ns;
    if (prefix && (length == 1 || (length == 3 && text_ends_with(text, "iB"))))
        step->number = ldexp(step->number, 10 * (int)(prefix - prefixes + 1));
    else if (parse_duration(text, &duration_ns, NULL) == 0)
        *step = (struct expression_step){step->operation, WRITTEN_AS_TIME,
                                         (double)duration_ns / NS_PER_SECOND};
    else
        return error_set(
            parser->error, -EINVAL,
            "\"%.40s\" is no number such as 0.05, time such as 50ms, or size such as 64K%s", text,
            size_hint(text).hint);
    parser->at += length;
    return 0;
}

static int parse_quantile(struct expression_parser *parser, double *quantile) {
    if (!expression_accept(parser, ','))
        return expression_expected(parser, "a quantile, as in quantile(NAME, 0.99),");
    char *end;
    *quantile = strtod(parser->at, &end);
    if (end == parser->at || !(*quantile >= 0 && *quantile <= 1))
        return error_set(
            parser->error, -EINVAL,
            "a quantile is a number from 0 to 1, such as 0.99 for the 99th percentile");
    parser->at = end;
    return 0;
}

static int parse_call(struct expression_parser *parser, const char *function) {
    struct condition_operand operand = {0};
    for (enum condition_function i = CONDITION_COUNT; i <= CONDITION_QUANTILE; i++)
        if (strcasecmp(function, function_names[i]) == 0)
            operand.function = i;
    if (!operand.function)
        return error_set(parser->error, -EINVAL, "there is no function \"%.40s\"; %s", function,
                         strcasecmp(function, "rate") == 0
                             ? "a rate is written NAME / seconds"
                             : "there are quantile, count, sum, min and max");

    if (!isalpha((unsigned char)expression_peek(parser)) && *parser->at != '_')
        return expression_expected(parser, "the name of a latency or a histogram");
    AUTO_FREE char *name = xstrndup(parser->at, word_length(parser->at));
    parser->at += strlen(name);
    if (operand.function == CONDITION_QUANTILE && parse_quantile(parser, &operand.quantile) < 0)
        return -EINVAL;
    if (!expression_accept(parser, ')'))
        return expression_expected(parser, "\")\"");
    return add_operand(parser->context, name, operand, parser->expression, parser->error);
}

static int parse_comparison(struct expression_parser *parser) {
    int result = expression_parse_sum(parser);
    while (result == 0) {
        if (accept_text(parser, "=>") || accept_text(parser, "=<"))
            return error_set(parser->error, -EINVAL, "write %c= for =%c", parser->at[-1],
                             parser->at[-1]);
        size_t i = 0;
        while (i < ARRAY_SIZE(comparisons) && !accept_text(parser, comparisons[i].text))
            i++;
        if (i == ARRAY_SIZE(comparisons))
            break;
        result = expression_parse_sum(parser);
        expression_add_operation(parser->expression, comparisons[i].operation);
    }
    if (result == 0 && expression_peek(parser) == '=')
        return error_set(parser->error, -EINVAL, "\"=\" is no comparison; write ==, >= or <=");
    if (result == 0 && expression_peek(parser) == '{')
        return error_set(parser->error, -EINVAL,
                         "a condition selects no labels; use `by`, or give the section a filter");
    return result;
}

static int parse_and(struct expression_parser *parser) {
    int result = parse_comparison(parser);
    while (result == 0 && (accept_text(parser, "and") || accept_text(parser, "&&"))) {
        result = parse_comparison(parser);
        expression_add_operation(parser->expression, EXPRESSION_AND);
    }
    return result;
}

static int parse_or(struct expression_parser *parser) {
    int result = parse_and(parser);
    while (result == 0 && (accept_text(parser, "or") || accept_text(parser, "||"))) {
        result = parse_and(parser);
        expression_add_operation(parser->expression, EXPRESSION_OR);
    }
    return result;
}

static bool is_logical(enum expression_operation operation) {
    return operation == EXPRESSION_AND || operation == EXPRESSION_OR;
}

/* `and` and `or` take truth values, and all other operations take numbers. */
static int check_types(const struct expression *condition, struct error *error) {
    bool is_truth[MAX_STACK] = {0};
    size_t height = 0;
    ARRAY_FOREACH (step, condition->steps, condition->n_steps) {
        bool wants_truth = is_logical(step->operation);
        for (size_t i = expression_count_inputs(step->operation); i > 0 && height > 0; i--)
            if (is_truth[--height] != wants_truth)
                return error_set(
                    error, -EINVAL,
                    wants_truth
                        ? "each side of `and` and `or` needs a comparison, such as > 0"
                        : "a comparison is used as a number; join two as in a > 1 and a < 9");
        is_truth[height++] = step->operation >= EXPRESSION_LESS;
    }
    if (!is_truth[0])
        return error_set(error, -EINVAL, "it compares nothing; add a threshold, such as > 0");
    return 0;
}

int condition_parse(struct expression *condition, const char *text, condition_lookup *lookup,
                    void *context, struct error *error) {
    struct condition_context own = {lookup, context};
    struct expression_parser parser = {condition, text,     add_name,     &own,
                                       error,     parse_or, parse_number, parse_call};
    int result = parse_or(&parser);
    if (result == 0)
        result = expression_parse_end(&parser, "an operator");
    return result < 0 ? result : check_types(condition, error);
}

bool condition_compares_count_with_time(const struct expression *condition, const bool *is_count) {
    enum {
        HAS_COUNT = 1,
        HAS_WRITTEN_TIME = 2,
        HAS_OTHER = 4
    };
    unsigned stack[MAX_STACK] = {0};
    size_t height = 0;
    ARRAY_FOREACH (step, condition->steps, condition->n_steps)
        if (step->operation == EXPRESSION_PUSH_NUMBER) {
            stack[height++] = step->index == WRITTEN_AS_TIME ? HAS_WRITTEN_TIME : 0;
        } else if (step->operation == EXPRESSION_PUSH_VARIABLE) {
            stack[height++] = is_count[step->index] ? HAS_COUNT : HAS_OTHER;
        } else if (height >= 2) {
            unsigned right = stack[--height], left = stack[height - 1];
            if (step->operation >= EXPRESSION_LESS && !is_logical(step->operation) &&
                ((left == HAS_COUNT && right & HAS_WRITTEN_TIME) ||
                 (right == HAS_COUNT && left & HAS_WRITTEN_TIME)))
                return true;
            /* A count that is divided by a time is still no time. */
            stack[height - 1] |= step->operation == EXPRESSION_DIVIDE ? 0 : right;
        }
    return false;
}

struct partial_result {
    double result;
    double compared; /* in a truth value: the number behind it */
    bool varies;
};

static struct partial_result combine(enum expression_operation operation,
                                     struct partial_result left, struct partial_result right) {
    struct partial_result both = {expression_apply(operation, left.result, right.result),
                                  left.varies ? left.result : right.result,
                                  left.varies || right.varies};
    if (is_logical(operation))
        both.compared = left.result == 1 ? left.compared : right.compared;
    return both;
}

double condition_evaluate(const struct expression *condition, const double *variables,
                          double *value) {
    struct partial_result stack[MAX_STACK];
    size_t height = 0;
    stack[0] = (struct partial_result){NAN};
    ARRAY_FOREACH (step, condition->steps, condition->n_steps)
        if (step->operation == EXPRESSION_PUSH_NUMBER) {
            stack[height++] = (struct partial_result){step->number};
        } else if (step->operation == EXPRESSION_PUSH_VARIABLE) {
            stack[height++] = (struct partial_result){variables[step->index], .varies = true};
        } else if (height >= 2) {
            height--;
            stack[height - 1] = combine(step->operation, stack[height - 1], stack[height]);
        }
    *value = stack[0].compared;
    return stack[0].result;
}
