/* Connects each trigger to the families that its condition reads. */
#pragma once

#include "source/section-handles.h"

/* Call it when all sections and their families are declared. */
void trigger_inputs_declare(const struct plan_status *status, const struct section_handles *all);
