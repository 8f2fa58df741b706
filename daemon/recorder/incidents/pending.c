#include "recorder/incidents/pending.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/labels.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "common/text.h"
#include "recorder/incidents/folder.h"
#include "recorder/incidents/late-stacks.h"
#include "recorder/incidents/saver-process.h"

#define LAST_RETRY_NS (60 * NS_PER_SECOND)

enum {
    MAX_PENDING = 256
};

struct pending_incident {
    json_t *description;
    /* These times are on CLOCK_MONOTONIC. */
    uint64_t end_ns, retry_at_ns, retry_delay_ns;
    uint64_t fired_ns; /* 0 for one that an earlier recorder has left */
    bool is_on_disk;   /* its NAME.pending is up to date */
    bool is_saving;
    struct stacks_wait stacks_wait;
};

struct incidents {
    const struct run_context *context;
    const struct recorder_settings *settings;
    struct pending_incident *pending; /* in the order of their firings */
    size_t n_pending;
    struct saver_process saver;
    uint64_t saved_bytes;
    /* What `saved_bytes` was last measured for. */
    struct timespec folder_modified;
    uint64_t share_bytes;
};

static const char *text_of(const json_t *description, const char *key) {
    return json_string_value(json_object_get(description, key));
}

static void count(const struct incidents *incidents, enum recorder_metric metric) {
    recorder_status_add(incidents->context->status, metric, 1);
}

static uint64_t realtime_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ns(now);
}

static void take_up(struct incidents *incidents, int folder_fd, const struct incident_file *file) {
    json_t *description = incident_read_pending(folder_fd, file->name);
    if (!description) {
        log_error("the incident %s is lost, since its .pending file cannot be read", file->name);
        count(incidents, RECORDER_LOST_INCIDENTS);
        incident_file_remove(folder_fd, file->name, INCIDENT_PENDING);
        return;
    }
    /* The rest of its `after` is waited for, but no more than that if the clock was set back. */
    uint64_t to_ns = incident_time_ns(description, "to");
    uint64_t now_ns = MAX(realtime_now_ns(), incident_time_ns(description, "time"));
    *ARRAY_APPEND(incidents->pending, incidents->n_pending) = (struct pending_incident){
        description, monotonic_ns() + to_ns - MIN(now_ns, to_ns), .is_on_disk = true};
}

/* Users delete files too, so the folder is read again whenever it has changed. */
static void measure_folder(struct incidents *incidents) {
    struct stat status = {0};
    uint64_t share_bytes = incidents->settings->max_incidents_bytes;
    (void)fstatat(incidents->context->folder_fd, INCIDENTS_FOLDER, &status, 0);
    if (!incidents->saver.pid &&
        (share_bytes != incidents->share_bytes ||
         timespec_ns(status.st_mtim) != timespec_ns(incidents->folder_modified))) {
        AUTO_CLOSE int folder_fd = incident_folder_open(incidents->context->folder_fd, false);
        incidents->saved_bytes =
            folder_fd < 0 ? 0 : incident_folder_shrink(folder_fd, share_bytes, NULL);
        incidents->folder_modified = status.st_mtim;
        incidents->share_bytes = share_bytes;
    }
    incidents->context->status->metrics[RECORDER_INCIDENTS_BYTES] = (double)incidents->saved_bytes;
    incidents->context->status->metrics[RECORDER_PENDING_INCIDENTS] = (double)incidents->n_pending;
}

struct incidents *incidents_new(const struct run_context *context,
                                const struct recorder_settings *settings) {
    struct incidents *incidents = xcalloc(1, sizeof(*incidents));
    *incidents = (struct incidents){context, settings};
    AUTO_CLOSE int folder_fd = incident_folder_open(context->folder_fd, false);
    CLEANUP(incident_files_deinit) struct incident_files files = {0};
    if (folder_fd >= 0)
        incident_folder_scan(folder_fd, &files);
    ARRAY_FOREACH (file, files.items, files.count)
        if (file->state == INCIDENT_PARTIAL ||
            (file->state == INCIDENT_PENDING &&
             incident_file_exists(folder_fd, file->name, INCIDENT_SAVED)))
            incident_file_remove(folder_fd, file->name, file->state);
        else if (file->state == INCIDENT_PENDING)
            take_up(incidents, folder_fd, file);
    measure_folder(incidents);
    return incidents;
}

void incidents_free(struct incidents *incidents) {
    if (!incidents)
        return;
    ARRAY_FOREACH (incident, incidents->pending, incidents->n_pending)
        json_decref(incident->description);
    free(incidents->pending);
    free(incidents);
}

uint64_t incidents_reserved_bytes(const struct incidents *incidents) {
    uint64_t share_bytes = incidents->settings->max_incidents_bytes;
    return incidents->settings->has_triggers || incidents->n_pending > 0
               ? share_bytes
               : MIN(incidents->saved_bytes, share_bytes);
}

/* On a full disk they are kept in memory, and written later. */
static void write_pending_files(struct incidents *incidents) {
    ARRAY_FOREACH (incident, incidents->pending, incidents->n_pending) {
        if (incident->is_on_disk || incident->is_saving)
            continue;
        AUTO_CLOSE int folder_fd = incident_folder_open(incidents->context->folder_fd, true);
        incident->is_on_disk =
            folder_fd >= 0 &&
            incident_write_pending(folder_fd, text_of(incident->description, "name"),
                                   incident->description) == 0;
    }
}

static json_t *describe_labels(const struct trigger_firing *firing) {
    const struct label_set labels = label_set_view(firing->labels);
    json_t *object = json_object();
    struct label label;
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label);) {
        AUTO_FREE char *name = xstrndup(label.name, label.name_length);
        AUTO_FREE char *value = xstrndup(label.value, label.value_length);
        AUTO_FREE char *valid = text_valid_utf8(value);
        json_object_set_new(object, name, json_string(valid));
    }
    return object;
}

static json_t *describe(const struct trigger_firing *firing) {
    uint64_t offset_ns = firing->realtime_offset_ns;
    AUTO_FREE char *text = trigger_firing_describe(firing);
    json_t *description = json_pack("{ss ss ss so* so}", "text", text, "trigger", firing->trigger,
                                    "condition", firing->condition, "value",
                                    json_real(firing->value), "labels", describe_labels(firing));
    uint64_t since_ns = firing->since_ns + offset_ns;
    incident_set_time(description, "from", since_ns - MIN(firing->before_ns, since_ns));
    incident_set_time(description, "since", since_ns);
    incident_set_time(description, "time", firing->time_ns + offset_ns);
    /* Times are rounded down, and without `after` the range must still have the tick that fired. */
    incident_set_time(description, "to",
                      firing->time_ns + offset_ns + firing->after_ns + NS_PER_MS);
    return description;
}

static struct pending_incident *find_firing(const struct incidents *incidents,
                                            const struct trigger_firing *firing) {
    ARRAY_FOREACH (incident, incidents->pending, incidents->n_pending)
        if (text_equal(text_of(incident->description, "trigger"), firing->trigger) &&
            json_integer_value(json_object_get(incident->description, "monotonic_ns")) ==
                (json_int_t)firing->time_ns)
            return incident;
    return NULL;
}

/* A daemon that is restarted again and again forgets its cooldowns, but the recording does not. */
static bool is_cooling_down(const struct trigger_firing *firing, struct run_writer *writer) {
    struct recording *recording = run_writer_reader(writer);
    uint64_t time_ns = firing->time_ns + firing->realtime_offset_ns;
    struct time_range range = {time_ns - MIN(firing->cooldown_ns, time_ns), time_ns};
    const struct recording_mark *marks = NULL;
    size_t n_marks = firing->is_first && recording ? recording_marks(recording, range, &marks) : 0;
    ARRAY_FOREACH (mark, marks, n_marks)
        if (text_equal(mark->kind, "trigger") && text_of(mark->details, "incident") &&
            text_equal(text_of(mark->details, "trigger"), firing->trigger) &&
            text_equal(text_of(mark->details, "condition"), firing->condition))
            return true;
    return false;
}

static char *choose_name(const struct incidents *incidents, const char *trigger, uint64_t time_ns) {
    AUTO_CLOSE int folder_fd = incident_folder_open(incidents->context->folder_fd, false);
    for (unsigned serial = 1;; serial++) {
        AUTO_FREE char *name = incident_name(trigger, time_ns, serial);
        bool is_taken = incident_file_exists(folder_fd, name, INCIDENT_SAVED);
        ARRAY_FOREACH (incident, incidents->pending, incidents->n_pending)
            is_taken |= text_equal(text_of(incident->description, "name"), name);
        if (!is_taken)
            return TAKE(name);
    }
}

/* NULL if the firing gets no file. */
static struct pending_incident *add_pending(struct incidents *incidents,
                                            const struct trigger_firing *firing,
                                            struct run_writer *writer) {
    if (is_cooling_down(firing, writer)) {
        log_info("trigger %s saves no incident, since its last one is within its cooldown",
                 firing->trigger);
        return NULL;
    }
    if (incidents->n_pending >= MAX_PENDING) {
        log_error("trigger %s saves no incident, since %d others wait to be saved", firing->trigger,
                  MAX_PENDING);
        count(incidents, RECORDER_LOST_INCIDENTS);
        return NULL;
    }
    AUTO_FREE char *name =
        choose_name(incidents, firing->trigger, firing->time_ns + firing->realtime_offset_ns);
    json_t *description = describe(firing);
    json_object_set_new(description, "name", json_string(name));
    json_object_set_new(description, "monotonic_ns", json_integer((json_int_t)firing->time_ns));
    struct pending_incident *incident = ARRAY_APPEND(incidents->pending, incidents->n_pending);
    *incident = (struct pending_incident){description, firing->time_ns + firing->after_ns,
                                          .fired_ns = firing->time_ns};
    return incident;
}

void incidents_add_firing(struct incidents *incidents, const struct trigger_firing *firing,
                          struct run_writer *writer) {
    struct pending_incident *incident = find_firing(incidents, firing);
    if (firing->until_ns && incident) {
        incident_set_time(incident->description, "until",
                          firing->until_ns + firing->realtime_offset_ns);
        incident->is_on_disk = false;
    } else if (!firing->until_ns) {
        incident = incident ? incident : add_pending(incidents, firing, writer);
        json_t *details = describe(firing);
        if (incident)
            json_object_set(details, "incident", json_object_get(incident->description, "name"));
        run_writer_mark(writer, firing->time_ns, "trigger", details);
    }
    write_pending_files(incidents);
}

static void plan_retry(struct pending_incident *incident, const char *cause) {
    AUTO_FREE char *valid = text_valid_utf8(cause);
    if (!text_equal(text_of(incident->description, "error"), valid)) {
        log_error("cannot save the incident %s: %s; it will be tried again",
                  text_of(incident->description, "name"), cause);
        json_object_set_new(incident->description, "error", json_string(valid));
        incident->is_on_disk = false;
    }
    incident->retry_delay_ns = MIN(MAX(2 * incident->retry_delay_ns, NS_PER_SECOND), LAST_RETRY_NS);
    incident->retry_at_ns = monotonic_ns() + incident->retry_delay_ns;
    incident->is_saving = false;
}

/* Returns whether the incident is still pending. */
static bool apply_outcome(struct incidents *incidents, struct pending_incident *incident,
                          const struct incident_outcome *outcome) {
    if (outcome->result == INCIDENT_TRY_AGAIN) {
        plan_retry(incident, outcome->error.message);
        return true;
    }
    if (outcome->result == INCIDENT_IS_LOST)
        log_error("the incident %s is lost: %s", text_of(incident->description, "name"),
                  outcome->error.message);
    count(incidents,
          outcome->result == INCIDENT_IS_LOST ? RECORDER_LOST_INCIDENTS : RECORDER_SAVED_INCIDENTS);
    json_decref(incident->description);
    size_t n_after = (size_t)(incidents->pending + --incidents->n_pending - incident);
    memmove(incident, incident + 1, n_after * sizeof(*incident));
    return false;
}

/* The saver answers in the order in which the incidents are pending. */
static void collect_outcomes(struct incidents *incidents, bool waits) {
    struct incident_outcome outcome;
    for (size_t i = 0; i < incidents->n_pending;)
        if (!incidents->pending[i].is_saving)
            i++;
        else if (!saver_process_receive(&incidents->saver, waits, &outcome))
            return;
        else
            i += apply_outcome(incidents, &incidents->pending[i], &outcome);
    saver_process_finish(&incidents->saver);
}

/* If the clock has jumped since the firing, what came after it lies at other times. */
static void follow_clock(const struct pending_incident *incident, uint64_t offset_ns) {
    json_t *description = incident->description;
    if (!incident->fired_ns)
        return;
    if (incident->fired_ns + offset_ns + NS_PER_US < incident_time_ns(description, "from"))
        incident_set_time(description, "from", incident->fired_ns + offset_ns);
    if (incident->end_ns + offset_ns > incident_time_ns(description, "to"))
        incident_set_time(description, "to", incident->end_ns + offset_ns);
}

/* The incident's range, as the clock of the current run has it. */
static struct time_range range_in_run(const struct pending_incident *incident,
                                      const struct run_writer *writer) {
    uint64_t end_ns = incident->end_ns + run_writer_realtime_offset_ns(writer);
    return (struct time_range){MIN(incident_time_ns(incident->description, "from"), end_ns),
                               end_ns};
}

static bool is_due(const struct incidents *incidents, struct pending_incident *incident,
                   struct run_writer *writer, uint64_t committed_ns) {
    struct recording *recording = run_writer_reader(writer);
    if (!recording || committed_ns < MAX(incident->end_ns, incident->retry_at_ns))
        return false;
    return incidents->context->profiler_fd < 0 ||
           !late_stacks_are_awaited(&incident->stacks_wait, recording,
                                    range_in_run(incident, writer),
                                    committed_ns - incident->end_ns);
}

/* Brings the description up to date, just before the incident is saved. */
static void complete_description(const struct incidents *incidents,
                                 const struct pending_incident *incident,
                                 const struct run_writer *writer) {
    json_t *description = incident->description;
    follow_clock(incident, run_writer_realtime_offset_ns(writer));
    struct time_range range = range_in_run(incident, writer);
    range.to_ns = MIN(range.to_ns, incident_time_ns(description, "to"));
    uint64_t end_ns =
        late_stacks_end_ns(run_writer_reader(writer), range,
                           incident->fired_ns && incidents->context->profiler_fd >= 0);
    if (end_ns)
        incident_set_time(description, "stacks_to", end_ns);
    else
        json_object_del(description, "stacks_to");
}

static void save_due(struct incidents *incidents, struct run_writer *writer,
                     uint64_t committed_ns) {
    json_auto_t *descriptions = json_array();
    ARRAY_FOREACH (incident, incidents->pending, incidents->n_pending) {
        incident->is_saving = is_due(incidents, incident, writer, committed_ns);
        if (!incident->is_saving)
            continue;
        complete_description(incidents, incident, writer);
        json_array_append(descriptions, incident->description);
    }
    if (json_array_size(descriptions) > 0)
        saver_process_start(&incidents->saver, incidents->context->folder_fd, descriptions,
                            incidents->settings->max_incidents_bytes);
}

void incidents_follow_commit(struct incidents *incidents, struct run_writer *writer,
                             uint64_t committed_ns) {
    collect_outcomes(incidents, false);
    write_pending_files(incidents);
    measure_folder(incidents);
    if (committed_ns && incidents->n_pending > 0 && !incidents->saver.pid)
        save_due(incidents, writer, committed_ns);
}

void incidents_finish(struct incidents *incidents, struct run_writer *writer) {
    struct recording *recording = run_writer_reader(writer);
    uint64_t now_ns = monotonic_ns();
    collect_outcomes(incidents, true);
    for (size_t i = 0; recording && i < incidents->n_pending;) {
        struct pending_incident *incident = &incidents->pending[i];
        uint64_t to_ns = incident_time_ns(incident->description, "to");
        uint64_t unseen_ns = MIN(incident->end_ns - MIN(now_ns, incident->end_ns), to_ns);
        incident_set_time(incident->description, "to", to_ns - unseen_ns);
        incident->end_ns -= unseen_ns;
        complete_description(incidents, incident, writer);
        struct incident_outcome outcome =
            incident_save(recording, incidents->context->folder_fd, incident->description,
                          incidents->settings->max_incidents_bytes);
        i += apply_outcome(incidents, incident, &outcome);
    }
    write_pending_files(incidents);
}
