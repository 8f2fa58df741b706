#include "source/bpf/trace-spec.h"

#include <sys/param.h>

#include "common/idmap.h"
#include "common/units.h"
#include "event/field-conversion.h"
#include "event/field-label.h"
#include "kernel/bpf.h"
#include "source/bpf/syscalls.h"

/* Where x86-64 and arm64 put programs, libraries, heaps and stacks. */
#define FIRST_USER_ADDRESS (UINT64_C(1) << 46)
#define LAST_USER_ADDRESS ((UINT64_C(1) << 48) - 1)

_Static_assert(TRACE_MAX_COLUMNS <= 64 && (int)TRACE_KEY_WORDS == PROGRAM_MAX_PAIRING &&
                   (size_t)TRACE_MAX_FIELDS * CONVERSION_MAX_TEXT_SIZE +
                           TRACE_MAX_COLUMNS * sizeof(__u64) + sizeof(struct trace_start_stack) +
                           TRACE_MAX_STACK_BYTES <=
                       TRACE_MAX_WORDS * sizeof(__u64),
               "a struct trace_hit has room for what a config may say");

struct kept_field {
    char *name; /* NULL for the selector of the field before it */
    struct field_source source;
    enum field_style style;
    struct value_names names;
    bool is_of_end;
    bool is_converted; /* by the user, who thus says what the number is */
};

struct trace_spec {
    struct trace_output output;
    const struct kernel *kernel;
    struct kept_field fields[TRACE_MAX_COLUMNS];
    size_t n_fields, n_words;
    bool keeps_arguments; /* so what the start points to can be read at the end */
};

/* An event has its task anyway. */
static bool is_kept_by_default(const struct event_field *field) {
    enum field_origin origin = field->source.origin;
    if (field->is_traced_only_if_named || origin == ORIGIN_CPU || origin == ORIGIN_COMM ||
        text_starts_with(field->name, "task.") || text_starts_with(field->name, "common_") ||
        text_starts_with(field->name, "__"))
        return false;
    return field->natural_conversion ||
           (event_field_can_be_read(field) && field->style != FIELD_ADDRESS);
}

/* How many of the texts are this field, with or without a conversion. */
static size_t count_uses(const struct strlist *texts, const char *text) {
    size_t length = field_name_length(text), count = 0;
    ARRAY_FOREACH (other, texts->items, texts->count)
        count += field_name_length(*other) == length && strncmp(*other, text, length) == 0;
    return count;
}

/* A field that `by` converts is kept only so, and thus has the name and the value of its label. */
static void list_default_fields(const struct event_format *format, const struct strlist *by,
                                struct strlist *texts) {
    ARRAY_FOREACH (field, format->fields, format->n_fields)
        if (is_kept_by_default(field) && !strlist_has(texts, field->name) &&
            (strlist_has(by, field->name) || count_uses(by, field->name) == 0) &&
            texts->count < TRACE_MAX_FIELDS - AGGREGATION_MAX_BY)
            strlist_add(texts, field->name);
}

void trace_spec_list_fields(const struct aggregation_settings *settings,
                            const struct event_format *start, const struct event_format *end,
                            struct strlist *texts) {
    ARRAY_FOREACH (text, settings->trace.fields.items, settings->trace.fields.count)
        strlist_add(texts, *text);
    if (!settings->trace.has_fields && !text_equal(settings->span, "runqueue")) {
        list_default_fields(start, &settings->by, texts);
        list_default_fields(end, &settings->by, texts);
    }
    ARRAY_FOREACH (text, settings->by.items, settings->by.count)
        if (!strlist_has(texts, *text) && !text_equal(*text, FIELD_TASK_COMM) &&
            !text_equal(*text, FIELD_TASK_PID))
            strlist_add(texts, *text);
}

static bool looks_like_address(const struct kept_field *field, uint64_t value) {
    if (field->source.size < sizeof(value) || !field_source_is_number(&field->source))
        return false;
    return (value >= ARGUMENT_FIRST_KERNEL_ADDRESS && value <= ARGUMENT_LAST_KERNEL_ADDRESS) ||
           (!field->is_converted && value >= FIRST_USER_ADDRESS && value <= LAST_USER_ADDRESS);
}

static void read_fields(const struct trace_output *output, const struct trace_hit *hit,
                        void (*add)(struct buffer *texts, const char *name, const char *value,
                                    bool is_number),
                        struct buffer *texts) {
    const struct trace_spec *trace = (const void *)output;
    ARRAY_FOREACH (field, trace->fields, trace->n_fields) {
        if (!field->name)
            continue;
        const __u64 *words = &hit->words[field->source.word];
        char room[FIELD_LABEL_SIZE];
        const char *name =
            value_names_find(&field->names, words[0], field->names.selector ? words[1] : 0);
        if (!name && field->style == FIELD_SYSCALL)
            name = syscalls_name_compat(words[0], room, sizeof(room));
        if (hit->unreadable >> (field - trace->fields) & 1)
            name = "__unreadable__";
        else if (!name && looks_like_address(field, words[0]))
            name = "__address__";
        add(texts, field->name,
            name ? name : field_label(&field->source, field->style, words, room),
            !name && field_label_is_number(&field->source, field->style, words));
    }
}

static void destroy(struct trace_output *output) {
    struct trace_spec *trace = (void *)output;
    ARRAY_FOREACH (field, trace->fields, trace->n_fields) {
        free(field->name);
        value_names_deinit(&field->names);
    }
    if (output->cpus)
        trace->kernel->bpf->unmap_array(trace->kernel, output->cpus,
                                        (output->n_cpus + 1) * sizeof(*output->cpus));
    strlist_deinit(&output->field_names);
    free(output->event);
    free(trace);
}

/* Whether the span is one system call that leaves its fds and strings as they were. */
static bool keeps_its_arguments(const char *start, const char *end) {
    static const char *const changing[] = {SYSCALLS_ENTER "close", SYSCALLS_ENTER "dup",
                                           SYSCALLS_ENTER "exec", SYSCALLS_ENTER "rename"};
    ARRAY_FOREACH (prefix, changing, ARRAY_SIZE(changing))
        if (text_starts_with(start, *prefix))
            return false;
    AUTO_FREE char *exit = syscalls_exit_of(start);
    return exit && text_equal(end, exit);
}

struct trace_spec *trace_spec_new(const char *event, const char *end, const struct kernel *kernel) {
    struct trace_spec *trace = xcalloc(1, sizeof(*trace));
    trace->output = (struct trace_output){1, .event = xstrdup(event), .rings_fd = -1,
                                          .read_fields = read_fields, .destroy = destroy};
    trace->kernel = kernel;
    trace->keeps_arguments = keeps_its_arguments(event, end);
    return trace;
}

struct trace_output *trace_spec_output(struct trace_spec *trace) {
    return trace ? &trace->output : NULL;
}

/* As with labels, `fd:path` is called fd, unless the field stands twice. Then it is fd_path. */
static char *name_of(const char *text, const struct strlist *texts) {
    size_t length = field_name_length(text), count = count_uses(texts, text);
    char *name = xstrndup(text, count > 1 ? strlen(text) : length);
    if (count > 1 && name[length])
        name[length] = '_';
    return name;
}

static void place(struct trace_spec *trace, struct kept_field field) {
    field.source.word = trace->n_words;
    trace->n_words += field_source_bytes(&field.source) / sizeof(__u64);
    trace->fields[trace->n_fields++] = field;
}

bool trace_spec_add(struct trace_spec *trace, struct trace_spec_field *added,
                    const struct strlist *texts) {
    struct event_field *field = &added->field;
    bool has_selector = added->names.selector;
    if (trace->n_fields + 1 + has_selector > TRACE_MAX_COLUMNS)
        return false;
    field_set_text_size(field, CONVERSION_MAX_TEXT_SIZE);
    place(trace, (struct kept_field){name_of(added->text, texts), field->source, field->style,
                                     added->names, added->is_of_end,
                                     field_conversion_of(added->text) != NULL});
    strlist_take(&trace->output.field_names,
                 xasprintf("%s %s", trace->fields[trace->n_fields - 1].name, added->text));
    added->names = (struct value_names){0};
    if (has_selector)
        place(trace,
              (struct kept_field){.source = added->selector.source, .is_of_end = added->is_of_end});
    return true;
}

/* The bytes of its record that a field is read from. */
struct record_range {
    uint64_t first, end;
};

/* The range is empty if the field needs more than the record. */
static struct record_range range_in_record(const struct field_source *source,
                                           bool keeps_arguments) {
    const struct argument_source *argument = &source->argument;
    const struct operand *operand = &argument->operand;
    enum conversion_kind kind = source->conversion.kind;
    bool follows_pointer = kind >= CONVERT_USER_STRING && kind != CONVERT_SYMBOL;
    if ((source->origin != ORIGIN_NUMBER && source->origin != ORIGIN_ARRAY) ||
        (follows_pointer && !keeps_arguments))
        return (struct record_range){0};
    if (!argument->is_used)
        return (struct record_range){source->offset, source->offset + source->size};
    bool is_register = operand->kind == OPERAND_VALUE && operand->base != OPERAND_NO_REGISTER &&
                       operand->index == OPERAND_NO_REGISTER && !argument->differs_by_site &&
                       argument->n_loads == 0 && source->origin == ORIGIN_NUMBER;
    return (struct record_range){operand->base, operand->base + (is_register ? sizeof(__u64) : 0)};
}

/* Has the start's fields read from a copy of its record, if they all can be. Returns whether so. */
static bool plan_copy(const struct trace_spec *trace, struct program_setup *program) {
    struct trace_setup *setup = &program->trace;
    struct record_range all = {UINT64_MAX, 0};
    ARRAY_FOREACH (column, setup->columns, setup->n_columns) {
        if (column->moment != TRACE_READ_AT_START)
            continue;
        struct record_range range = range_in_record(&column->source, trace->keeps_arguments);
        if (range.first == range.end)
            return false;
        all = (struct record_range){MIN(all.first, range.first / 8 * 8), MAX(all.end, range.end)};
    }
    if (all.end == 0)
        return true;
    if (program->n_key_words + howmany(all.end - all.first, 8) > PROGRAM_KEY_WORDS)
        return false;

    setup->copy_offset = all.first;
    setup->n_copied_words = howmany(all.end - all.first, 8);
    ARRAY_FOREACH (column, setup->columns, setup->n_columns) {
        if (column->moment != TRACE_READ_AT_START)
            continue;
        column->moment = TRACE_READ_FROM_COPY;
        if (column->source.argument.is_used)
            column->source.argument.operand.base -= (__u16)all.first;
        else
            column->source.offset -= all.first;
    }
    return true;
}

static enum trace_stack choose_stack(const struct trace_settings *settings, const char *event) {
    if (!settings->has_stacks)
        return TRACE_STACK_NONE;
    if (settings->stacks_are_at_start)
        return TRACE_STACK_AT_START;
    return text_starts_with(event, "syscalls:") || text_starts_with(event, "raw_syscalls:")
               ? TRACE_STACK_OF_USER
               : TRACE_STACK_OF_SAMPLE;
}

void trace_spec_finish(struct trace_spec *trace, const struct aggregation_settings *aggregation,
                       struct program_setup *program) {
    const struct trace_settings *settings = &aggregation->trace;
    struct trace_output *output = &trace->output;
    struct trace_setup *setup = &program->trace;
    /* The fields of `runqueue` are those of the task, which is looked at when its wait ends. */
    bool is_runqueue = text_equal(aggregation->span, "runqueue");
    output->stack = choose_stack(settings, output->event);
    output->layout = hash_text(output->stack, output->event);
    ARRAY_FOREACH (field, trace->fields, trace->n_fields) {
        bool is_of_start = settings->is_of_spans && !field->is_of_end && !is_runqueue;
        setup->columns[setup->n_columns++] = (struct trace_column){
            is_of_start ? TRACE_READ_AT_START : TRACE_READ_AT_END, field->source};
        output->layout = hash_bytes(hash_text(output->layout + field->style, field->name ?: ""),
                                    &field->source, sizeof(field->source));
    }

    setup->takes_start_stack = output->stack == TRACE_STACK_AT_START;
    setup->drafts_at_start = setup->takes_start_stack ||
                             (settings->stacks_are_at_start && !is_runqueue) ||
                             !plan_copy(trace, program);
    if (setup->takes_start_stack && kernel_has(trace->kernel, BPF_FEATURE_TASK_PT_REGS))
        output->stack_bytes = setup->stack_bytes = settings->stack_bytes;
    output->layout += output->stack_bytes;
    output->stack_word = setup->stack_word = trace->n_words;
    output->hit_size = offsetof(struct trace_hit, words) + MAX(trace->n_words, 1) * sizeof(__u64) +
                       (setup->takes_start_stack ? sizeof(struct trace_start_stack) : 0) +
                       output->stack_bytes;
    setup->is_on = true;
    setup->layout = output->layout;
    setup->hit_size = output->hit_size;
    setup->over_ns = settings->over_ns;
    setup->ns_per_event = NS_PER_SECOND / settings->max_rate;
}
