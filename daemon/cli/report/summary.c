#include "cli/report/summary.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cli/report/incident.h"
#include "cli/report/times.h"
#include "common/log.h"
#include "common/rfc3339.h"
#include "common/text.h"
#include "recorder/incidents/save.h"
#include "recorder/stacks/answer.h"

enum {
    MAX_WARNINGS = 10
};

/* All that is printed goes through this, so that a file's text cannot drive the terminal. */
static PRINTF_LIKE(2, 3) void print_line(FILE *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *line = xvasprintf(format, arguments);
    va_end(arguments);
    AUTO_FREE char *printable = text_printable(line);
    (void)fprintf(out, "# %s\n", printable);
}

static void print_members(FILE *out, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        AUTO_FREE char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(13));
        print_line(out, "  %s: %s", key, json_string_value(value) ?: dumped ?: "");
    }
}

static void print_incident(json_t *incident, FILE *out) {
    static const char *const times[][2] = {
        {"from", "the saved range begins"},   {"since", "the condition began to hold"},
        {"time", "the trigger fired"},        {"until", "the condition ceased to hold"},
        {"stacks_to", "the last stacks end"}, {"to", "the saved range ends"},
    };
    json_auto_t *others = json_copy(incident);
    ARRAY_FOREACH (time, times, ARRAY_SIZE(times))
        json_object_del(others, (*time)[0]);
    print_line(out, "incident:");
    print_members(out, others);
    ARRAY_FOREACH (time, times, ARRAY_SIZE(times)) {
        AUTO_FREE char *text = rfc3339_format(incident_time_ns(incident, (*time)[0]));
        if (json_object_get(incident, (*time)[0]))
            print_line(out, "  %s: %s (%s)", (*time)[0], text, (*time)[1]);
    }
}

static void print_runs(struct recording *recording, FILE *out) {
    const struct recording_run *runs;
    size_t n_runs = recording_runs(recording, &runs);
    ARRAY_FOREACH (run, runs, n_runs) {
        AUTO_FREE char *range = report_format_range(run->range);
        print_line(out, "run: %s, number %" PRId64, range, run->id);
        if (run == runs || !json_equal(run->description, run[-1].description))
            print_members(out, run->description);
    }
}

static void print_names(const struct report_source *source, bool are_traces, FILE *out) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    recorded_stacks_list(source->recording, are_traces, source->range, &names);
    AUTO_FREE char *list = strlist_join(&names, ", ");
    print_line(out, "%s: %s", are_traces ? "traces" : "profiles", *list ? list : "none");
}

static void print_marks(const struct report_source *source, FILE *out) {
    const struct recording_mark *marks;
    size_t n_marks = recording_marks(source->recording, source->range, &marks);
    ARRAY_FOREACH (mark, marks, n_marks) {
        AUTO_FREE char *time = rfc3339_format(mark->time_ns);
        print_line(out, "mark: %s %s: %s", time, mark->kind,
                   json_string_value(json_object_get(mark->details, "text")) ?: "");
    }
}

/* The one that is in force at the end of the range. */
static void print_config(const struct report_source *source, FILE *out) {
    const struct recording_mark *marks;
    size_t n_marks =
        recording_marks(source->recording, (struct time_range){0, source->range.to_ns}, &marks);
    const char *config = NULL;
    ARRAY_FOREACH (mark, marks, n_marks)
        config = json_string_value(json_object_get(mark->details, "config")) ?: config;
    if (!config)
        return;
    print_line(out, "config:");
    AUTO_FREE char *copy = xstrdup(config);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            print_line(out, "  %s", line);
}

static char *describe_damage(const struct recording_damage *damage) {
    AUTO_FREE char *range = report_format_range(damage->range);
    bool has_times = damage->range.to_ns != TIME_RANGE_ALL.to_ns;
    return xasprintf("%s%s%s: %s", damage->what, has_times ? " from " : "", has_times ? range : "",
                     damage->cause);
}

static void print_missing(const struct report_source *source, FILE *out) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    recording_list(source->recording, NULL, NULL, RECORDING_ANY_LEVEL, source->range, &blocks);
    ARRAY_FOREACH (block, blocks.items, blocks.count)
        (void)recording_read(source->recording, block, &bytes);

    const struct recording_damage *list;
    size_t count = recording_damage(source->recording, &list);
    ARRAY_FOREACH (damage, list, count) {
        AUTO_FREE char *text = describe_damage(damage);
        print_line(out, "missing: %s", text);
    }
}

void report_print_summary(const struct report_source *source, FILE *out) {
    struct recording *recording = source->recording;
    AUTO_FREE char *range = report_format_range(recording_range(recording));
    print_line(out, "file: %s, %" PRIu64 " bytes%s", source->path, recording_bytes(recording),
               recording_is_rolling(recording) ? ", a rolling recording" : "");
    print_line(out, "range: %s", range);
    if (report_incident(source))
        print_incident(report_incident(source), out);
    print_runs(recording, out);
    print_names(source, false, out);
    print_names(source, true, out);
    print_marks(source, out);
    print_missing(source, out);
    print_config(source, out);
}

bool report_warn_of_damage(const struct report_source *source) {
    const struct recording_damage *list;
    size_t count = recording_damage(source->recording, &list);
    ARRAY_FOREACH (damage, list, MIN(count, MAX_WARNINGS)) {
        AUTO_FREE char *text = describe_damage(damage);
        log_warning("%s is damaged, and lacks %s", source->path, text);
    }
    if (count > MAX_WARNINGS)
        log_warning("%s lacks %zu more parts, which --header-only lists", source->path,
                    count - MAX_WARNINGS);
    return count > 0;
}
