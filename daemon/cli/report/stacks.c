#include "cli/report/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/report/incident.h"
#include "common/log.h"
#include "common/text.h"
#include "profiler/formats/formats.h"
#include "recorder/incidents/save.h"
#include "recorder/stacks/profile-answer.h"
#include "recorder/stacks/trace-answer.h"

#define USUAL_PROFILE "cpu"

enum {
    INCIDENT_ROWS = 20
};

static void add_choices(struct strlist *choices, const char *option, const struct strlist *names,
                        const char *except) {
    ARRAY_FOREACH (name, names->items, names->count)
        if (!text_equal(*name, except))
            strlist_take(choices, xasprintf("%s %s", option, *name));
}

static bool needs_profile(const struct report_options *options) {
    return options->profile || options->has_base || options->shows_samples ||
           options->keys.count > 0 || options->format == REPORT_TOP ||
           options->format == REPORT_PPROF;
}

/* Sets the request's name, and whether it is a trace's. */
static int choose_section(const struct report_options *options, const struct report_source *source,
                          struct profiling_request *request, struct error *error) {
    CLEANUP(strlist_deinit) struct strlist profiles = {0}, traces = {0}, choices = {0};
    recorded_stacks_list(source->recording, false, TIME_RANGE_ALL, &profiles);
    recorded_stacks_list(source->recording, true, TIME_RANGE_ALL, &traces);
    bool is_trace = options->trace_option || options->format == REPORT_TEXT ||
                    (profiles.count == 0 && traces.count > 0 && !needs_profile(options));
    const struct strlist *names = is_trace ? &traces : &profiles;
    const char *wanted = is_trace ? options->trace : options->profile, *name = wanted;
    if (!name && names->count > 0)
        name = !is_trace && strlist_has(names, USUAL_PROFILE) ? USUAL_PROFILE : names->items[0];

    add_choices(&choices, "--profile", &profiles, is_trace ? NULL : name);
    add_choices(&choices, "--trace", &traces, is_trace ? name : NULL);
    AUTO_FREE char *others = strlist_join(&choices, ", ");
    const char *noun = is_trace ? "trace" : "profile";
    if (!name || !strlist_has(names, name)) {
        AUTO_FREE char *quoted = name ? xasprintf(" \"%.100s\"", name) : xstrdup("");
        return error_set(error, -ENOENT, "%s has no %s%s; try %s", source->path, noun, quoted,
                         *others ? others : "--header-only, or --format csv for its series");
    }
    if (!wanted && *others)
        log_info("this is the %s \"%s\"; there is also %.500s", noun, name, others);
    request->trace.is_trace = is_trace;
    (void)snprintf(request->name, sizeof(request->name), "%s", name);
    return 0;
}

static int explain(const struct recorded_response *answer, const struct report_source *source,
                   const struct profiling_request *request, struct error *error) {
    AUTO_FREE char *range = report_format_range(answer->range);
    switch (answer->response.outcome) {
    case PROFILING_OK:
        return 0;
    case PROFILING_NO_PROFILE:
        return error_set(error, -ENOENT, "%s has no profile \"%s\"", source->path, request->name);
    case PROFILING_NO_RANGE:
        return error_set(error, -ENOENT, "%s has nothing of \"%s\" in %s range; it has %s",
                         source->path, request->name, source->is_base ? "the base's" : "that",
                         range);
    case PROFILING_NO_CPUS:
        return error_set(error, -EINVAL, "--cpu: an off-CPU profile does not keep the CPU");
    case PROFILING_NO_PODS:
        return error_set(error, -ENOENT, "no sample of %s is of a pod", source->path);
    case PROFILING_NO_DURATIONS:
        return error_set(error, -EINVAL,
                         "--min-duration and --max-duration are for the trace of a latency");
    case PROFILING_NO_EVENT:
        return error_set(error, -ENOENT, "no event of \"%s\" has that id", request->name);
    case PROFILING_NO_SUCH_NAME:
        return error_set(error, -EINVAL, "--%s", answer->response.explanation);
    default:
        return error_set(error, -EFBIG,
                         "that is too much to print; narrow it with --from and "
                         "--to, a filter or --limit");
    }
}

/* What a profile's rows stand for decides which of its stacks must be told apart. */
static enum profile_grouping grouping_to_select(const struct report_keys *keys) {
    if (report_keys_have(keys, REPORT_BY_TID))
        return PROFILE_BY_THREAD;
    if (report_keys_have(keys, REPORT_BY_PID) || report_keys_have(keys, REPORT_BY_CGROUP))
        return PROFILE_BY_PROCESS;
    return keys->count > 0 ? PROFILE_BY_SYMBOL : PROFILE_BY_DEFAULT;
}

static int select_profile(const struct report_options *options, const struct report_source *source,
                          struct profiling_request request, struct profile_selection *selection,
                          struct report_profile *profile, struct error *error) {
    request.grouping = grouping_to_select(&options->keys);
    struct recorded_response answer = recorded_profile_select(
        source->recording, &request, &options->lists, source->range, selection);
    *profile = (struct report_profile){&selection->table, (double)answer.covered_ns / 1e9};
    int result = explain(&answer, source, &request, error);
    if (result == 0 && report_keys_have(&options->keys, REPORT_BY_WAIT) &&
        !selection->table.info.is_off_cpu)
        return error_set(error, -EINVAL, "--sort wait is for an off-CPU profile");
    return result;
}

/* Rows go by the symbol alone, so that two builds are compared whatever their files are called. */
static void encode_table(const struct report_options *options, const struct report_profile *profile,
                         const struct report_profile *base, struct buffer *out) {
    static const struct report_keys by_symbol = {{REPORT_BY_SYMBOL}, 1};
    static const struct report_keys by_wait = {{REPORT_BY_COMM, REPORT_BY_WAIT}, 2};
    const struct profile_info *info = &profile->table->info;
    struct report_layout layout = {
        .keys = options->keys.count > 0 ? &options->keys
                : info->is_off_cpu      ? &by_wait
                                        : &by_symbol,
        .limit = options->request.limit
                     ?: options->wants_incident ? INCIDENT_ROWS
                                                : 0,
        .shows_samples = options->shows_samples,
        .compares_shares =
            options->has_no_children || (base && !text_equal(info->event, base->table->info.event)),
    };
    report_table_encode(profile, base, &layout, out);
}

static int encode_difference(const struct report_options *options,
                             const struct report_profile *profile,
                             const struct report_profile *base, struct buffer *out,
                             struct error *error) {
    if (profile->table->info.is_off_cpu != base->table->info.is_off_cpu)
        return error_set(error, -EINVAL, "only one of the two is an off-CPU profile");
    if (!text_equal(profile->table->info.event, base->table->info.event))
        log_warning("the two profiles have sampled different events, so only shares are compared");
    if (options->format == REPORT_SVG)
        profile_encode_flame_diff(base->table, profile->table, out);
    else
        encode_table(options, profile, base, out);
    return 0;
}

static int encode_profile(const struct report_options *options, const struct report_source *source,
                          const struct report_source *base, struct profiling_request *request,
                          struct buffer *out, struct error *error) {
    CLEANUP(profile_selection_deinit) struct profile_selection selection = {0}, before = {0};
    struct report_profile profile, base_profile;
    int result = select_profile(options, source, *request, &selection, &profile, error);
    if (result == 0 && base)
        result = select_profile(options, base, *request, &before, &base_profile, error);
    if (result < 0)
        return result;
    if (base)
        return encode_difference(options, &profile, &base_profile, out, error);

    request->grouping = report_keys_grouping(&options->keys);
    if (options->shows_samples ||
        (options->keys.count > 0 && request->grouping == PROFILE_BY_DEFAULT)) {
        encode_table(options, &profile, NULL, out);
        return 0;
    }
    /* These formats have no heading that would say what the profile lacks. */
    if ((request->format == PROFILING_JSON && selection.hint) ||
        (request->format == PROFILING_FOLDED &&
         (selection.hint || selection.response.n_lost > 0 || selection.response.left_out_us > 0))) {
        AUTO_FREE char *description = profile_describe(&selection.table);
        log_info("%s", description);
    }
    return explain(&(struct recorded_response){request_encode(&selection, request, out)}, source,
                   request, error);
}

static void warn_of_gaps(const struct recorded_response *answer,
                         const struct profiling_request *request) {
    uint64_t length_ns = answer->range.to_ns - answer->range.from_ns;
    if (answer->covered_ns + NS_PER_SECOND <= length_ns)
        log_info("only %.1f s of those %.1f s were recorded", (double)answer->covered_ns / 1e9,
                 (double)length_ns / 1e9);
    if (answer->response.n_lost > 0 && request->format == PROFILING_FOLDED)
        log_info("lost events: %" PRIu64, answer->response.n_lost);
}

static void warn_of_late_stacks(const struct report_source *source) {
    double seconds = incident_seconds_without_stacks(report_incident(source));
    if (seconds > 0)
        log_warning("%s was saved without the stacks of its last %.1f s", source->path, seconds);
}

/* With one value, the request's own filter is used too, which can say why it selects nothing. */
static void copy_single_filters(const struct task_lists *lists, struct profiling_request *request) {
    request->has_pid = lists->n_pids == 1;
    request->pid = request->has_pid ? lists->pids[0] : 0;
    request->has_tid = lists->n_tids == 1;
    request->tid = request->has_tid ? lists->tids[0] : 0;
    if (lists->comms.count == 1 && strlen(lists->comms.items[0]) < sizeof(request->comm))
        (void)snprintf(request->comm, sizeof(request->comm), "%s", lists->comms.items[0]);
}

int report_encode_stacks(const struct report_options *options, const struct report_source *source,
                         const struct report_source *base, struct buffer *out,
                         struct error *error) {
    static const enum profiling_format formats[] = {
        [REPORT_TOP] = PROFILING_TOP,
        [REPORT_FOLDED] = PROFILING_FOLDED,
        [REPORT_SVG] = PROFILING_SVG,
        [REPORT_PPROF] = PROFILING_PPROF,
        [REPORT_JSON] = PROFILING_JSON,
        [REPORT_TEXT] = PROFILING_TEXT,
        [REPORT_DEFAULT_FORMAT] = PROFILING_TOP,
    };
    struct recorded_request recorded = {options->request, source->range};
    struct profiling_request *request = &recorded.request;
    warn_of_late_stacks(source);
    int result = choose_section(options, source, request, error);
    if (result < 0)
        return result;
    copy_single_filters(&options->lists, request);
    request->format = formats[options->format];
    request->client = PPROF_FOR_ANY;
    if (!request->trace.is_trace)
        return encode_profile(options, source, base, request, out, error);

    if (options->format == REPORT_DEFAULT_FORMAT)
        request->format = PROFILING_TEXT;
    struct recorded_response answer =
        recorded_trace_answer(source->recording, &recorded, &options->lists, out);
    if (answer.response.outcome == PROFILING_OK)
        warn_of_gaps(&answer, request);
    return explain(&answer, source, request, error);
}
