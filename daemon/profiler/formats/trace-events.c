#include "profiler/formats/trace-events.h"

#include <inttypes.h>
#include <time.h>

#include "common/cleanup.h"
#include "common/text.h"

bool trace_event_next_field(const struct trace_event *event, struct trace_field *field) {
    const char *last = field->name ? field->value : event->name, *type = last + strlen(last) + 1;
    if (type >= event->fields_end)
        return false;
    *field = (struct trace_field){type + 1, type + strlen(type) + 1, *type == TRACE_FIELD_NUMBER};
    return true;
}

void trace_events_deinit(struct trace_events *events) {
    free(events->items);
}

/* Printable text has no control characters, so this is a JSON string too. */
static void add_quoted(struct buffer *out, const char *text) {
    AUTO_FREE char *printable = text_printable(text);
    buffer_add_char(out, '"');
    for (const char *at = printable; *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *at);
    }
    buffer_add_char(out, '"');
}

/* Quotes only a text that would not be one word of the line. */
static void add_word(struct buffer *out, const char *text) {
    AUTO_FREE char *printable = text_printable(text);
    if (*printable && !strpbrk(printable, " \"\\"))
        buffer_add_text(out, printable);
    else
        add_quoted(out, printable);
}

static void add_member(struct buffer *out, const char *name, const char *text) {
    buffer_printf(out, ",\"%s\":", name);
    add_quoted(out, text);
}

static void add_unix_time(struct buffer *out, const char *name, uint64_t realtime_ns) {
    buffer_printf(out, "\"%s\":%" PRIu64 ".%06" PRIu64, name, realtime_ns / NS_PER_SECOND,
                  realtime_ns % NS_PER_SECOND / NS_PER_US);
}

/* Gives frames the names that they have in profiles. */
static const char *name_frame(struct symbolized_profile *names, const struct trace_frame *frame) {
    uint32_t index =
        symbolized_profile_frame(names, frame->function, frame->library, frame->is_kernel);
    return profile_name(names, names->frames[index].function);
}

static void add_json_stack(struct buffer *out, const struct trace_event *event,
                           struct symbolized_profile *names) {
    buffer_add_text(out, ",\"stack\":[");
    if (event->is_cut)
        add_quoted(out, PROFILE_TRUNCATED);
    for (size_t i = event->n_frames; i-- > 0;) {
        if (event->is_cut || i + 1 < event->n_frames)
            buffer_add_char(out, ',');
        add_quoted(out, name_frame(names, &event->frames[i]));
    }
    buffer_add_char(out, ']');
}

static void add_json_event(struct buffer *out, const struct trace_events *events,
                           const struct trace_event *event, struct symbolized_profile *names) {
    buffer_add_char(out, '{');
    add_unix_time(out, "time", event->time_ns + events->realtime_offset_ns);
    if (event->is_span)
        buffer_printf(out, ",\"duration_seconds\":%" PRIu64 ".%09" PRIu64,
                      event->duration_ns / NS_PER_SECOND, event->duration_ns % NS_PER_SECOND);
    buffer_printf(out, ",\"id\":\"%016" PRIx64 "\"", event->id);
    add_member(out, "event", event->name);
    buffer_printf(out, ",\"cpu\":%u,\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, event->cpu, event->pid,
                  event->tid);
    add_member(out, "comm", event->comm);
    if (*event->cgroup)
        add_member(out, "cgroup", event->cgroup);
    if (event->pod) {
        add_member(out, "namespace", event->namespace);
        add_member(out, "pod", event->pod);
    }

    const char *separator = "";
    buffer_add_text(out, ",\"fields\":{");
    for (struct trace_field field = {0}; trace_event_next_field(event, &field); separator = ",") {
        buffer_add_text(out, separator);
        add_quoted(out, field.name);
        buffer_add_char(out, ':');
        (field.is_number ? buffer_add_text : add_quoted)(out, field.value);
    }
    buffer_add_char(out, '}');
    if (event->frames)
        add_json_stack(out, event, names);
    buffer_add_char(out, '}');
}

static void add_text_event(struct buffer *out, const struct trace_events *events,
                           const struct trace_event *event, struct symbolized_profile *names) {
    uint64_t realtime_ns = event->time_ns + events->realtime_offset_ns;
    time_t seconds = (time_t)(realtime_ns / NS_PER_SECOND);
    struct tm parts;
    char time[32] = "";
    if (gmtime_r(&seconds, &parts))
        (void)strftime(time, sizeof(time), "%FT%T", &parts);
    buffer_printf(out, "%s.%06" PRIu64 "Z ", time, realtime_ns % NS_PER_SECOND / NS_PER_US);
    if (event->is_span)
        buffer_printf(out, "%9.3f ms ", (double)event->duration_ns / NS_PER_MS);
    add_word(out, event->comm);
    buffer_printf(out, " %" PRIu32 "/%" PRIu32 " [%03u] ", event->pid, event->tid, event->cpu);
    add_word(out, *event->cgroup ? event->cgroup : "-");
    buffer_add_char(out, ' ');
    add_word(out, event->name);
    for (struct trace_field field = {0}; trace_event_next_field(event, &field);) {
        buffer_printf(out, " %s=", field.name);
        add_word(out, field.value);
    }
    buffer_add_char(out, '\n');
    ARRAY_FOREACH (frame, event->frames, event->n_frames)
        buffer_printf(out, "\t%s\n", name_frame(names, frame));
    if (event->is_cut)
        buffer_add_text(out, "\t" PROFILE_TRUNCATED "\n");
}

static void add_json_head(struct buffer *out, const struct trace_events *events) {
    const struct profile_info *info = &events->info;
    buffer_add_text(out, "{\"version\":1");
    add_member(out, "trace", info->name);
    buffer_add_char(out, ',');
    add_unix_time(out, "from", info->start_realtime_ns);
    buffer_add_char(out, ',');
    add_unix_time(out, "to", info->end_realtime_ns);
    buffer_printf(out, ",\"lost\":%" PRIu64 ",\"matched\":%zu,\"events\":[", info->lost_samples,
                  events->n_omitted + events->count);
}

bool trace_events_encode(const struct trace_events *events, enum profiling_format format,
                         size_t limit, size_t max_bytes, struct buffer *out) {
    CLEANUP(symbolized_profile_deinit) struct symbolized_profile names = {0};
    size_t first = limit > 0 && limit < events->count ? events->count - limit : 0;
    if (format == PROFILING_JSON)
        add_json_head(out, events);
    for (size_t i = first; i < events->count && out->length <= max_bytes; i++) {
        if (format == PROFILING_JSON)
            buffer_add_text(out, i > first ? ",\n" : "\n");
        (format == PROFILING_TEXT ? add_text_event : add_json_event)(out, events, &events->items[i],
                                                                     &names);
        if (format == PROFILING_JSON_LINES)
            buffer_add_char(out, '\n');
    }
    if (format == PROFILING_JSON)
        buffer_add_text(out, "]}\n");
    if (format == PROFILING_TEXT && events->info.lost_samples > 0)
        buffer_printf(out, "# lost events: %" PRIu64 "\n", events->info.lost_samples);
    return out->length <= max_bytes;
}

void trace_event_add_stack(const struct trace_event *event, uint64_t count,
                           struct symbolized_profile *table) {
    AUTO_FREE uint32_t *frames = xcalloc(event->n_frames + 1, sizeof(*frames));
    size_t n_frames = 0;
    ARRAY_FOREACH (frame, event->frames, event->n_frames)
        frames[n_frames++] =
            symbolized_profile_frame(table, frame->function, frame->library, frame->is_kernel);
    if (!event->frames)
        frames[n_frames++] = symbolized_profile_frame(table, event->name, NULL, false);
    symbolized_profile_add(table, &(struct profile_sample){
                                      .frames = frames,
                                      .n_frames = n_frames,
                                      .truncated = event->is_cut,
                                      .comm = event->comm,
                                      .pid = event->pid,
                                      .cgroup = event->cgroup,
                                      .count = count,
                                      .weight = event->is_span ? event->duration_ns : count,
                                  });
}

void trace_events_sum(const struct trace_events *events, struct symbolized_profile *table) {
    table->info = events->info;
    ARRAY_FOREACH (event, events->items, events->count)
        trace_event_add_stack(event, 1, table);
}
