/* The `spec` of a [trigger] section. */
#pragma once

#include "common/condition.h"
#include "plan/status.h"

struct trigger_settings {
    struct config_text condition;
    struct strlist by;
    uint64_t for_ns, before_ns, after_ns, cooldown_ns;
};

/* What one variable of the condition stands for. */
struct trigger_input {
    size_t section;     /* PLAN_NONE for a metric that this host's tables may lack */
    const char *metric; /* the name of one of the section's metrics, or NULL */
    struct condition_operand operand;
    bool is_split; /* it has the labels of `by`. Otherwise all their values see its whole sum. */
};

struct plan_trigger {
    const struct trigger_settings *settings;
    struct expression condition; /* variable 0 is seconds, and variable N is input N - 1 */
    struct trigger_input *inputs;
    size_t n_inputs;
};

/* Sets `failure`, unless it is set, to why the input is not counted in full. */
void plan_status_check_input(const struct plan_status *status, const struct trigger_input *input,
                             bool at_runtime, struct failure *failure);
