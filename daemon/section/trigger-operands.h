/* What the names in a trigger's condition stand for, and which labels those have. */
#pragma once

#include "plan/trigger.h"

#define TRIGGER_SECONDS "seconds"

/* Fills in the section and the metric of `input`, whose `operand` is set. -ECANCELED means that the
 * fault lies in another section. */
int trigger_operand_find(const struct plan *plan, struct plan_section *owner, const char *name,
                         struct trigger_input *input, struct error *error);
/* Checks that the inputs can be summed as `by` asks, and notes which of them it splits. */
int trigger_operands_check(struct plan_section *owner, struct plan_trigger *trigger,
                           struct error *error);
/* Warns if a count is compared with a time. All sections must have their families. */
void trigger_operands_check_units(const struct plan *plan, struct plan_section *owner);
