#include "source/bpf/program-spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "event/field-conversion.h"
#include "event/probe-definition.h"
#include "kernel/bpf.h"
#include "source/bpf/bucket-cells.h"
#include "source/bpf/builtin-format.h"
#include "source/bpf/conversions.h"
#include "source/bpf/filter-spec.h"
#include "source/bpf/probe-format.h"
#include "source/bpf/syscalls.h"
#include "source/open-error.h"

_Static_assert((int)AGGREGATION_MAX_KEY == PROGRAM_MAX_PAIRING &&
                   2 * AGGREGATION_MAX_BY <= PROGRAM_MAX_COLUMNS,
               "the programs must have room for what a config may say");

enum {
    /* A converted text is not shortened below this to make room in a key. */
    LEAST_TEXT_SIZE = 32
};

static const struct {
    const char *span;
    struct program_attachment attachments[PROGRAM_MAX_ATTACHMENTS];
} spans[] = {
    {"block",
     {{"block_end", "block_rq_complete"},
      {"block_requeue", "block_rq_requeue"},
      {"block_start", "block_rq_issue"}}},
    {"lock", {{"lock_end", "contention_end"}, {"lock_start", "contention_begin"}}},
    {"runqueue",
     {{"runqueue_switch", "sched_switch"},
      {"runqueue_wakeup", "sched_wakeup"},
      {"runqueue_wakeup", "sched_wakeup_new"}}},
};

struct event_side {
    const char *event;
    struct event_format format;
    struct event_setup *setup;
    const char *remark; /* why a probe may lack a field, or NULL */
};

/* A spec while it is being made. Each step that takes one returns false once it has set the
 * failure. */
struct spec_builder {
    struct program_spec *spec;
    const struct aggregation_settings *config;
    struct event_side start, end;
    struct failure *failure;
    const struct kernel *kernel;
    const struct plan_aggregation *aggregation;
};

#define refuse(builder, reason, ...) (failure_set((builder)->failure, reason, __VA_ARGS__), false)

static void spec_builder_deinit(struct spec_builder *builder) {
    event_format_deinit(&builder->start.format);
    event_format_deinit(&builder->end.format);
}

/* `text` is a field's name, perhaps with a conversion. The result is `copy`, or NULL. Only a label
 * takes the field's natural conversion. */
static struct event_field *find(struct spec_builder *builder, const struct event_side *side,
                                const char *text, bool is_label, struct event_field *copy) {
    AUTO_FREE char *name = xstrndup(text, field_name_length(text));
    const char *conversion = field_conversion_of(text);
    const struct event_field *field = event_format_find(&side->format, name);
    if (field) {
        *copy = *field;
        if ((conversion || is_label || field_is_behind_task(field)) &&
            !field_convert(copy, conversion, builder->kernel, builder->failure))
            return NULL;
        if (event_field_can_be_read(copy))
            return copy;
    }

    struct suggestion suggestion = {.word = name};
    ARRAY_FOREACH (other, side->format.fields, field ? 0 : side->format.n_fields)
        suggestion_offer(&suggestion, other->name);
    AUTO_FREE char *list = event_format_list(&side->format, true);
    failure_set(builder->failure, FAILURE_NOT_FOUND, "%s \"%s\" of %s; there are %s%s",
                field ? "BPF cannot read the field" : "there is no field", name, side->event, list,
                suggestion.hint);
    if (side->remark)
        failure_add_remedy(builder->failure, "%s", side->remark);
    if (!field)
        field_suggest_spelling(name, builder->failure);
    if (!field && aggregation_is_cgroup_label(name))
        failure_add_remedy(builder->failure, AGGREGATION_USE_CGROUPS);
    if (!field && text_equal(name, AGGREGATION_CULPRIT))
        failure_add_remedy(builder->failure, AGGREGATION_USE_RUNQUEUE);
    return NULL;
}

static void find_value_names(struct spec_builder *builder, const struct event_side *side,
                             const struct event_field *field, struct value_names *names) {
    if (field->style == FIELD_SYSCALL)
        syscalls_describe(names, &builder->spec->setup);
    else if (field->source.origin == ORIGIN_NUMBER && !field->source.conversion.kind &&
             field->style != FIELD_DECIMAL && field->style != FIELD_HEX)
        value_names_parse(names, side->format.text, field->name, builder->kernel);
}

/* Says why the filter cannot have the field, where more is known than that it is missing. Returns
 * whether it has. */
static bool explain_filter_field(struct spec_builder *builder, const struct event_side *side,
                                 const char *name) {
    bool is_start = side == &builder->start;
    const struct event_side *other = is_start ? &builder->end : &builder->start;
    const struct event_field *field = event_format_find(&side->format, name);
    if (!field && event_format_find(&other->format, name))
        failure_add_remedy(builder->failure, "\"%s\" is a field of %s, so test it in `%s`", name,
                           other->event, is_start ? "end_filter" : "filter");
    else if (side->remark && (!field || !event_field_can_be_read(field)))
        failure_add_remedy(builder->failure, "%s", side->remark);
    else
        return false;
    return true;
}

static bool add_filter(struct spec_builder *builder, const struct event_side *side,
                       const struct filter *filter) {
    CLEANUP(value_names_deinit) struct value_names syscall_names = {0};
    const struct event_field *syscall = event_format_find(&side->format, "syscall");
    if (syscall && syscall->style == FIELD_SYSCALL)
        find_value_names(builder, side, syscall, &syscall_names);

    CLEANUP(typed_filter_deinit) struct typed_filter typed = {0};
    struct filter_subject subject = {side->event, &side->format, builder->kernel, &syscall_names};
    bool is_added = typed_filter_init(&typed, filter, &subject, builder->failure) &&
                    filter_spec_fill(&side->setup->filter, &typed, builder->failure);
    ARRAY_FOREACH (test, filter->tests, is_added ? 0 : filter->count)
        if (explain_filter_field(builder, side, test->field))
            break;
    return is_added;
}

static bool place_in_key(struct spec_builder *builder, const struct event_side *side,
                         struct field_source *source) {
    struct program_setup *setup = &builder->spec->setup;
    source->word = setup->n_key_words;
    setup->n_key_words += field_source_bytes(source) / 8;
    side->setup->columns[side->setup->n_columns++] = *source;
    if (setup->n_key_words <= PROGRAM_KEY_WORDS)
        return true;
    failure_set(builder->failure, FAILURE_ERROR,
                "the fields of `by` take more than %d bytes together", PROGRAM_KEY_WORDS * 8);
    failure_add_remedy(builder->failure, "Leave out a text field");
    return false;
}

/* Returns false, with a failure, if the kernel has no BTF. `offsets` stays as it is for a member
 * that the struct lacks. */
static bool find_members(struct spec_builder *builder, const char *type, const char *const *members,
                         uint64_t *offsets, const char *purpose) {
    const struct kernel *kernel = builder->kernel;
    if (!open_error_require_libbpf(builder->failure, kernel))
        return false;
    struct kernel_types *types = kernel->bpf->open_types(kernel);
    if (!types) {
        failure_set(builder->failure, FAILURE_UNSUPPORTED, "%s needs %s/kernel/btf/vmlinux",
                    purpose, kernel->sysfs);
        failure_add_remedy(builder->failure, "Use a kernel with CONFIG_DEBUG_INFO_BTF");
        return false;
    }
    for (size_t i = 0; members[i]; i++)
        kernel->bpf->find_member(types, type, members[i], &offsets[i]);
    kernel->bpf->close_types(types);
    return true;
}

/* Beside task.pid, task.comm is the name of the process. With the names of its threads, one process
 * would take many keys. */
static bool name_process(struct spec_builder *builder, struct field_source *source) {
    builder->spec->setup.names_process = true;
    if (source->origin != ORIGIN_COMM) {
        *source = builtin_process_comm;
        return true;
    }
    uint64_t offsets[2] = {0};
    if (!find_members(builder, "task_struct", (const char *[]){"group_leader", "comm", NULL},
                      offsets, FIELD_TASK_COMM " beside " FIELD_TASK_PID))
        return false;
    *source = (struct field_source){ORIGIN_PROCESS_COMM, offsets[0], source->size,
                                    .member_offset = offsets[1]};
    return (offsets[0] && offsets[1]) ||
           refuse(builder, FAILURE_UNSUPPORTED, "this kernel's BTF does not describe its tasks");
}

/* A field of `by` or of a trace, before it has its place. */
struct column_draft {
    const struct event_side *side;
    struct event_field field;
};

static bool draft_field(struct spec_builder *builder, const char *text,
                        struct column_draft *draft) {
    bool names_end = text_starts_with(text, FIELD_END_PREFIX);
    if (names_end && (!builder->spec->is_latency || builder->config->span))
        return refuse(builder, FAILURE_ERROR, "\"%s\" needs a [latency] with an `end`", text);
    text = event_field_skip_end_prefix(text);
    AUTO_FREE char *name = xstrndup(text, field_name_length(text));
    bool is_of_end = names_end || (!event_format_find(&builder->start.format, name) &&
                                   event_format_find(&builder->end.format, name));
    draft->side = is_of_end ? &builder->end : &builder->start;
    struct event_field *field = find(builder, draft->side, text, true, &draft->field);
    if (!field)
        return false;
    if (field->style == FIELD_ADDRESS) {
        failure_set(builder->failure, FAILURE_ERROR,
                    "\"%s\" is an address, which pmud does not serve", name);
        if (field->points_to_file || (field->points_to_user_text && !field->is_output_buffer))
            failure_add_remedy(builder->failure, "For what it points to, write %s:%s", name,
                               field->points_to_file ? "path" : "string");
        return false;
    }
    if (field->may_be_address)
        field->source.argument.address_rule =
            field->source.size == 8 ? ADDRESSES_ARE_MASKED : ADDRESSES_ARE_UNREADABLE;
    return true;
}

static bool draft_column(struct spec_builder *builder, size_t index, struct column_draft *draft) {
    const char *text = builder->config->by.items[index];
    struct event_field *field = &draft->field;
    if (!draft_field(builder, text, draft))
        return false;
    if (text_equal(text, FIELD_TASK_COMM) && strlist_has(&builder->config->by, FIELD_TASK_PID) &&
        !name_process(builder, &field->source))
        return false;

    struct key_column *column = &builder->spec->columns[builder->spec->n_columns++];
    column->label = xstrdup(builder->config->labels.items[index]);
    find_value_names(builder, draft->side, field, &column->names);
    return true;
}

/* The converted texts share the room that the other fields leave, the longest giving up first. */
static void fit_texts(const struct program_spec *spec, struct column_draft *drafts) {
    for (;;) {
        struct field_conversion *longest = NULL;
        size_t n_bytes = 0;
        for (size_t i = 0; i < spec->n_columns; i++) {
            struct field_source *source = &drafts[i].field.source;
            n_bytes += field_source_bytes(source) + (spec->columns[i].names.selector ? 8 : 0);
            if (source->conversion.size > (longest ? longest->size : LEAST_TEXT_SIZE))
                longest = &source->conversion;
        }
        if (!longest || n_bytes <= PROGRAM_KEY_WORDS * sizeof(__u64))
            return;
        longest->size -= 8;
    }
}

static bool place_column(struct spec_builder *builder, struct key_column *column,
                         const struct column_draft *draft) {
    column->source = draft->field.source;
    column->style = draft->field.style;
    if (!place_in_key(builder, draft->side, &column->source))
        return false;
    struct event_field selector;
    return !column->names.selector ||
           (find(builder, draft->side, column->names.selector, false, &selector) &&
            place_in_key(builder, draft->side, &selector.source));
}

static bool add_columns(struct spec_builder *builder) {
    struct column_draft drafts[AGGREGATION_MAX_BY] = {0};
    for (size_t i = 0; i < builder->config->by.count; i++)
        if (!draft_column(builder, i, &drafts[i]))
            return false;
    fit_texts(builder->spec, drafts);
    for (size_t i = 0; i < builder->config->by.count; i++)
        if (!place_column(builder, &builder->spec->columns[i], &drafts[i]))
            return false;
    return true;
}

static bool add_trace_field(struct spec_builder *builder, const char *text,
                            const struct strlist *texts) {
    struct column_draft draft;
    if (!draft_field(builder, text, &draft))
        return false;
    struct trace_spec_field field = {text, draft.field, draft.side == &builder->end};
    find_value_names(builder, draft.side, &field.field, &field.names);
    bool is_added =
        (!field.names.selector ||
         find(builder, draft.side, field.names.selector, false, &field.selector)) &&
        (trace_spec_add(builder->spec->trace, &field, texts) ||
         refuse(builder, FAILURE_ERROR, "its trace has too many fields; name fewer in `fields`"));
    value_names_deinit(&field.names);
    return is_added;
}

static bool add_trace(struct spec_builder *builder) {
    struct program_spec *spec = builder->spec;
    if (!builder->config->trace.is_on)
        return true;
    CLEANUP(strlist_deinit) struct strlist texts = {0};
    trace_spec_list_fields(builder->config, &builder->start.format, &builder->end.format, &texts);
    spec->trace = trace_spec_new(builder->start.event, builder->end.event, builder->kernel);
    ARRAY_FOREACH (text, texts.items, texts.count)
        if (!add_trace_field(builder, *text, &texts))
            return false;
    trace_spec_finish(spec->trace, builder->config, &spec->setup);
    return true;
}

static bool add_value(struct spec_builder *builder) {
    struct event_field field;
    if (!find(builder, &builder->start, builder->config->value, false, &field) ||
        !field_require_type(&field, builder->spec->setup.is_histogram ? "`value`" : "`sum`",
                            FAILURE_ERROR, builder->failure))
        return false;
    builder->spec->setup.value = field.source;
    if (field.may_be_address)
        builder->spec->setup.value.argument.address_rule = ADDRESSES_ARE_UNREADABLE;
    if (field.style == FIELD_ADDRESS || event_field_is_text(&field))
        return refuse(builder, FAILURE_ERROR, "\"%s\" is %s, which cannot be added up",
                      builder->config->value, event_field_is_text(&field) ? "text" : "an address");
    return !field.source.conversion.kind ||
           refuse(builder, FAILURE_ERROR, "\"%s\" is no amount, and cannot be added up",
                  builder->config->value);
}

static bool add_pairing(struct spec_builder *builder, const struct event_side *side,
                        const char *name, size_t index) {
    if (text_equal(name, AGGREGATION_TID)) {
        side->setup->pairing[index].origin = ORIGIN_THREAD;
        return true;
    }
    struct event_field field;
    if (!find(builder, side, name, false, &field) ||
        !field_require_type(&field, "`key`", FAILURE_ERROR, builder->failure))
        return false;
    side->setup->pairing[index] = field.source;
    return field_source_is_number(&field.source) ||
           refuse(builder, FAILURE_ERROR, "\"%s\" is text, and `key` takes numbers", name);
}

static bool add_pair(struct spec_builder *builder, const char *at_start, const char *at_end) {
    size_t index = builder->spec->setup.n_pairing++;
    return add_pairing(builder, &builder->start, at_start, index) &&
           add_pairing(builder, &builder->end, at_end, index);
}

static void add_attachment(struct spec_builder *builder, struct program_attachment attachment) {
    builder->spec->attachments[builder->spec->n_attachments++] = attachment;
}

static bool begin_span(struct spec_builder *builder) {
    const char *name = builder->config->span;
    ARRAY_FOREACH (span, spans, ARRAY_SIZE(spans))
        ARRAY_FOREACH (attachment, span->attachments, PROGRAM_MAX_ATTACHMENTS)
            if (attachment->program && text_equal(span->span, name))
                add_attachment(builder, *attachment);
    event_format_builtin(&builder->start.format, name);
    event_format_builtin(&builder->end.format, name);
    builder->spec->is_runqueue = text_equal(name, "runqueue");

    if (text_equal(name, "block"))
        return add_pair(builder, "request", "request");
    return add_pair(builder, AGGREGATION_TID, AGGREGATION_TID) &&
           (builder->spec->is_runqueue || add_pair(builder, "lock_addr", "lock_addr"));
}

/* System calls are counted on their raw tracepoints, which cost less. Returns false, without a
 * failure, if the section is about other events. */
static bool begin_syscalls(struct spec_builder *builder) {
    bool is_enter = text_equal(builder->start.event, "raw_syscalls:sys_enter");
    if (builder->spec->is_latency) {
        if (!is_enter || !text_equal(builder->end.event, "raw_syscalls:sys_exit"))
            return false;
        add_attachment(builder,
                       (struct program_attachment){"sys_exit_end", "sys_exit", .has_types = true});
        add_attachment(builder, (struct program_attachment){"sys_enter_start", "sys_enter",
                                                            .has_types = true});
        event_format_builtin(&builder->end.format, "sys_exit");
    } else if (is_enter) {
        add_attachment(
            builder, (struct program_attachment){"sys_enter_hit", "sys_enter", .has_types = true});
    } else if (text_equal(builder->start.event, "raw_syscalls:sys_exit")) {
        add_attachment(builder,
                       (struct program_attachment){"sys_exit_hit", "sys_exit", .has_types = true});
    } else {
        return false;
    }
    event_format_builtin(&builder->start.format, is_enter ? "sys_enter" : "sys_exit");
    CLEANUP(value_names_deinit) struct value_names unused = {0};
    syscalls_describe(&unused, &builder->spec->setup);
    return true;
}

static bool begin_task_io(struct spec_builder *builder) {
    const char *field = builder->config->value;
    uint64_t offset = UINT64_MAX;
    if (!find_members(builder, "task_io_accounting", (const char *[]){"read_bytes", NULL}, &offset,
                      field))
        return false;
    builder->spec->setup.task_io =
        text_equal(field, AGGREGATION_READ_BYTES) ? TASK_IO_READ : TASK_IO_WRITE;
    add_attachment(builder, (struct program_attachment){"io_forget", "sched_process_free"});
    add_attachment(builder, (struct program_attachment){"io_begin", .is_iterator = true});
    add_attachment(builder,
                   (struct program_attachment){"io_hit", "sched_stat_runtime", .has_types = true});
    return offset != UINT64_MAX ||
           refuse(builder, FAILURE_UNSUPPORTED, "%s needs a kernel with CONFIG_TASK_IO_ACCOUNTING",
                  field);
}

static bool begin_software(struct spec_builder *builder, const struct event_part *part) {
    struct program_spec *spec = builder->spec;
    spec->is_clock = event_is_clock(&part->attr);
    spec->is_software = !spec->is_clock;
    event_format_builtin(&builder->start.format, spec->is_clock ? "clock" : "software");
    if (spec->is_software) {
        add_attachment(builder, (struct program_attachment){"software_hit", NULL, part});
        return true;
    }
    if (builder->config->value)
        return begin_task_io(builder);
    spec->setup.is_time = true;
    add_attachment(
        builder, (struct program_attachment){"clock_hit", "sched_stat_runtime", .has_types = true});
    return true;
}

static bool begin_side(struct spec_builder *builder, struct event_side *side,
                       const struct event *event, const struct kernel *kernel,
                       struct tracefs **tracefs) {
    static const char *const programs[][2] = {{"tracepoint_hit", "kprobe_hit"},
                                              {"tracepoint_start", "kprobe_start"},
                                              {"tracepoint_end", "kprobe_end"}};
    AUTO_FREE char *text = NULL;
    if (event->parts[0].attr.type == PERF_TYPE_TRACEPOINT) {
        struct explanation why;
        if (!*tracefs && tracefs_open(kernel, tracefs, &why) < 0) {
            AUTO_FREE char *message = explanation_text(&why);
            return refuse(builder, FAILURE_ERROR, "%s", message);
        }
        int result = tracefs_read_format(*tracefs, event->name, &text);
        if (result < 0)
            return refuse(builder, FAILURE_ERROR, "the format of %s cannot be read: %s",
                          event->name, strerror(-result));
    }
    bool is_probe = !text || probe_definition_describes(text);
    struct probe_format_request request = {
        event, text, builder->aggregation, &builder->spec->setup, &builder->spec->n_site_operands,
        kernel};
    if (!is_probe)
        event_format_parse(&side->format, event->name, text);
    else if (!probe_format_make(&side->format, &request, &side->remark, builder->failure))
        return false;

    size_t role = side == &builder->end ? 2 : builder->spec->is_latency;
    add_attachment(builder,
                   (struct program_attachment){programs[role][is_probe], NULL, event->parts,
                                               .n_more_parts = event->n_parts - 1});
    return true;
}

static bool begin_events(struct spec_builder *builder, const struct event *start,
                         const struct event *end, struct tracefs **tracefs) {
    if (start->parts[0].attr.type == PERF_TYPE_SOFTWARE)
        return begin_software(builder, &start->parts[0]);
    return begin_syscalls(builder) ||
           ((!builder->spec->is_latency ||
             begin_side(builder, &builder->end, end, builder->kernel, tracefs)) &&
            begin_side(builder, &builder->start, start, builder->kernel, tracefs));
}

static bool add_fields(struct spec_builder *builder, const struct plan_aggregation *aggregation) {
    const struct aggregation_settings *config = builder->config;
    for (size_t i = 0; i < config->start_key.count; i++)
        if (!add_pair(builder, config->start_key.items[i], config->end_key.items[i]))
            return false;
    return add_columns(builder) && add_trace(builder) &&
           (!config->value || builder->spec->is_clock || add_value(builder)) &&
           add_filter(builder, &builder->start, &aggregation->filter) &&
           add_filter(builder, &builder->end, &aggregation->end_filter);
}

struct program_spec *program_spec_new(const struct plan_section *section, const struct event *event,
                                      const struct kernel *kernel, struct tracefs **tracefs,
                                      struct failure *failure) {
    const struct plan_aggregation *aggregation = section->spec;
    const struct aggregation_settings *settings = aggregation->settings;
    const struct event *end = event ? aggregation_end_of(section, event) : NULL;
    CLEANUP(program_spec_freep) struct program_spec *spec = xcalloc(1, sizeof(*spec));
    CLEANUP(spec_builder_deinit)
    struct spec_builder builder = {
        spec,
        settings,
        {event ? event->name : settings->span, .setup = &spec->setup.start},
        {end ? end->name : settings->span, .setup = &spec->setup.end},
        failure,
        kernel,
        aggregation};

    spec->is_latency = settings->is_latency;
    spec->expires_keys = settings->expires && settings->by.count > 0;
    spec->setup.is_histogram = settings->bounds != 0;
    bucket_cells_set_up(&spec->setup.buckets, &settings->bucket_options);
    spec->setup.is_time = settings->unit_ns > 0;
    spec->setup.multiplier = MAX(settings->unit_ns, 1);
    spec->setup.has_cgroups = config_section_has_cgroups(section->config);

    bool has_begun = event ? begin_events(&builder, event, end, tracefs) : begin_span(&builder);
    if (!has_begun || !add_fields(&builder, aggregation))
        return NULL;
    conversions_prepare(spec, builder.start.event, builder.end.event, *tracefs);
    return TAKE(spec);
}

void program_spec_free(struct program_spec *spec) {
    if (!spec)
        return;
    ARRAY_FOREACH (column, spec->columns, spec->n_columns) {
        free(column->label);
        value_names_deinit(&column->names);
    }
    trace_output_unref(trace_spec_output(spec->trace));
    free(spec);
}

const char *program_spec_label_value(const struct key_column *column, const struct slot_key *key,
                                     char room[LABEL_VALUE_SIZE]) {
    const __u64 *words = &key->words[column->source.word];
    uint64_t value = words[0];
    const char *name =
        value_names_find(&column->names, value, column->names.selector ? words[1] : 0);
    if (!name && column->style == FIELD_SYSCALL)
        name = syscalls_name_compat(value, room, LABEL_VALUE_SIZE);
    return name ? name : field_label(&column->source, column->style, words, room);
}
