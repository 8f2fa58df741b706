/* Triggers: conditions over what other sections have counted in the last interval. A firing is
 * counted in STORE_TRIGGER_FAMILY, and logged. */
#pragma once

#include "common/condition.h"
#include "common/strlist.h"
#include "ipc/trigger-message.h"
#include "store/store.h"

struct store_trigger_input {
    struct store_family *family; /* NULL if it is not counted */
    struct condition_operand operand;
    bool is_split; /* it is summed for each value of `by`, and not as a whole */
};

struct store_trigger_spec {
    /* Variable 0 is the interval's length in seconds, and variable N is input N - 1. */
    const struct expression *condition;
    const char *text;
    struct store_series *n_fired; /* of STORE_TRIGGER_FAMILY */
    const struct store_trigger_input *inputs;
    size_t n_inputs;
    const struct strlist *by; /* names of labels */
    uint64_t for_ns, before_ns, after_ns, cooldown_ns;
};

/* Between store_begin() and store_end(): a family that this reconcile has declared, or NULL. */
struct store_family *store_find_family(const struct store_section *section, const char *name);
/* Between store_begin() and store_end(). The trigger keeps its state, such as its cooldown, unless
 * the section has a new fingerprint. */
void store_declare_trigger(struct store_section *section, const struct store_trigger_spec *spec);
/* After a tick: gives each firing in turn, and each end of one, and then NULL. */
const struct trigger_firing *store_take_firing(struct store *store);
