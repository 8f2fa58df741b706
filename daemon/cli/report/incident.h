/* What pmud report does with the description of an incident. */
#pragma once

#include "cli/report/source.h"

/* NULL unless the file is an incident. */
json_t *report_incident(const struct report_source *source);
/* Sets `held` to the time in which the trigger's condition held. Fails if it is no incident. */
int report_incident_range(const struct report_source *source, struct time_range *held,
                          struct error *error);
/* Whether the incident's condition names this section. */
bool report_incident_has_operand(const struct report_source *source, const char *section);
/* What fired and when, safe for a terminal. NULL unless the file is an incident. */
char *report_incident_describe(const struct report_source *source);
