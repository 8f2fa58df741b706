#include "cli/report/incident.h"

#include "cli/report/times.h"
#include "common/text.h"
#include "recorder/incidents/save.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

json_t *report_incident(const struct report_source *source) {
    json_t *incident = json_object_get(recording_description(source->recording), "incident");
    return json_is_object(incident) ? incident : NULL;
}

static struct time_range range_held(const json_t *incident) {
    return (struct time_range){
        incident_time_ns(incident, "since"),
        incident_time_ns(incident, json_object_get(incident, "until") ? "until" : "to")};
}

int report_incident_range(const struct report_source *source, struct time_range *held,
                          struct error *error) {
    if (!report_incident(source))
        return error_set(error, -ENOENT,
                         "%s is no incident that a trigger saved; select with --from and --to",
                         source->path);
    *held = range_held(report_incident(source));
    return 0;
}

bool report_incident_has_operand(const struct report_source *source, const char *section) {
    const char *at = json_string_value(json_object_get(report_incident(source), "condition")) ?: "";
    for (size_t length; *at; at += length ?: 1) {
        length = strspn(at, NAME_CHARACTERS);
        if (length > 0 && length == strlen(section) && strncmp(at, section, length) == 0)
            return true;
    }
    return false;
}

char *report_incident_describe(const struct report_source *source) {
    json_t *incident = report_incident(source);
    if (!incident)
        return NULL;
    AUTO_FREE char *range = report_format_range(range_held(incident));
    AUTO_FREE char *line =
        xasprintf("%.500s; it held from %s%s",
                  json_string_value(json_object_get(incident, "text")) ?: "a trigger fired", range,
                  json_object_get(incident, "until") ? "" : ", where the file ends");
    return text_printable(line);
}
