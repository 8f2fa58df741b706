#include "recorder/incidents/save.h"

#include <math.h>
#include <sys/param.h>

#include "common/log.h"
#include "common/text.h"
#include "common/units.h"
#include "recorder/block-kinds.h"
#include "recorder/file/export.h"
#include "recorder/incidents/folder.h"

enum {
    MIN_ROOM_BYTES = 64 << 10
};

struct save_job {
    struct recording *recording;
    int folder_fd, fd;
    json_t *description;
    const char *name, *trigger;
    uint64_t share_bytes;
};

uint64_t incident_time_ns(const json_t *description, const char *key) {
    double seconds = fmin(fmax(json_number_value(json_object_get(description, key)), 0), 9e9);
    return (uint64_t)llround(seconds * 1e6) * NS_PER_US;
}

void incident_set_time(json_t *description, const char *key, uint64_t time_ns) {
    uint64_t time_us = time_ns / NS_PER_US;
    json_object_set_new(description, key, json_real((double)time_us / 1e6));
}

double incident_seconds_without_stacks(const json_t *description) {
    uint64_t to_ns = incident_time_ns(description, "to");
    if (!json_object_get(description, "stacks_to"))
        return 0;
    return (double)(to_ns - MIN(incident_time_ns(description, "stacks_to"), to_ns)) / 1e9;
}

static struct time_range range_of(const json_t *description) {
    return (struct time_range){incident_time_ns(description, "from"),
                               incident_time_ns(description, "to")};
}

/* The trigger's last incident is the best guess of the next one's size. */
static uint64_t guess_bytes(const struct save_job *job) {
    CLEANUP(incident_files_deinit) struct incident_files files = {0};
    uint64_t bytes = 0;
    incident_folder_scan(job->folder_fd, &files);
    ARRAY_FOREACH (file, files.items, files.count)
        if (file->state == INCIDENT_SAVED && text_equal(file->trigger, job->trigger))
            bytes = file->bytes;
    return MAX(bytes, MIN_ROOM_BYTES);
}

/* Room is made before the file is written, so that the folder never exceeds its size. One incident
 * gets at most half of the share, so that it cannot push out all others. */
static int export_with_room(const struct save_job *job, struct error *error) {
    json_auto_t *description = json_pack("{s:O}", "incident", job->description);
    struct recording_export request = {range_of(job->description), block_kinds_trim, description};
    uint64_t most_bytes = job->share_bytes / 2;
    for (uint64_t room = MIN(guess_bytes(job), most_bytes);;
         room = MIN(MAX(room, request.max_bytes) * 3 / 2, most_bytes)) {
        uint64_t used =
            incident_folder_shrink(job->folder_fd, job->share_bytes - room, job->trigger);
        if (used > job->share_bytes - room)
            return error_set(error, -EPERM, "older incidents cannot be deleted to make room");
        request.max_bytes = MAX(MIN(job->share_bytes - used, most_bytes), 1);
        int result = recording_export_to_fd(job->recording, &request, job->fd, error);
        if (result != -EFBIG || request.max_bytes >= most_bytes)
            return result;
    }
}

/* Halves the time on each side of the firing. Returns false if little is left to halve. */
static bool shorten(json_t *description) {
    struct time_range range = range_of(description);
    uint64_t time_ns = incident_time_ns(description, "time");
    if (!time_range_contains(range, time_ns) || range.to_ns - range.from_ns < 2 * NS_PER_SECOND)
        return false;
    incident_set_time(description, "from", time_ns - (time_ns - range.from_ns) / 2);
    incident_set_time(description, "to", time_ns + (range.to_ns - time_ns) / 2);
    json_object_set_new(description, "cut", json_true());
    if (incident_time_ns(description, "stacks_to") >= incident_time_ns(description, "to"))
        json_object_del(description, "stacks_to");
    return true;
}

static bool is_recorded(const struct save_job *job) {
    CLEANUP(recording_blocks_deinit) struct recording_blocks blocks = {0};
    recording_list(job->recording, NULL, NULL, RECORDING_ANY_LEVEL, range_of(job->description),
                   &blocks);
    return blocks.count > 0;
}

static int write_file(struct save_job *job, struct error *error) {
    if (!is_recorded(job))
        return error_set(error, -ENODATA, "the recording has nothing of that time");
    AUTO_CLOSE int fd = job->fd = incident_file_begin(job->folder_fd, job->name);
    if (fd < 0)
        return error_set(error, fd, "%s", strerror(-fd));
    int result;
    do
        result = export_with_room(job, error);
    while (result == -EFBIG && shorten(job->description));
    if (result == -EFBIG)
        return error_set(error, result,
                         "even its shortest range takes more than half of max_incidents_size");
    if (result < 0)
        return result;
    result = incident_file_finish(job->folder_fd, fd, job->name, INCIDENT_SAVED);
    return result < 0 ? error_set(error, result, "%s", strerror(-result)) : 0;
}

static void log_saved(const struct save_job *job) {
    AUTO_FREE char *field = xasprintf("PMUD_INCIDENT=%s", job->name);
    bool is_cut = json_object_get(job->description, "cut");
    log_fields(is_cut ? LOG_WARNING : LOG_INFO, (const char *const[]){field, NULL},
               "saved " INCIDENTS_FOLDER "/%s" INCIDENT_SUFFIX "%s", job->name,
               is_cut
                   ? "; it is cut, since its whole range takes more than half of max_incidents_size"
                   : "");
    double lacking_seconds = incident_seconds_without_stacks(job->description);
    if (lacking_seconds > 0)
        log_warning("the incident %s lacks the stacks of its last %.1f s, which the profiler has "
                    "not delivered",
                    job->name, lacking_seconds);
}

struct incident_outcome incident_save(struct recording *recording, int recorder_folder_fd,
                                      const json_t *description, uint64_t share_bytes) {
    struct incident_outcome outcome = {INCIDENT_TRY_AGAIN};
    AUTO_CLOSE int folder_fd = incident_folder_open(recorder_folder_fd, true);
    if (folder_fd < 0) {
        error_format(&outcome.error, INCIDENTS_FOLDER "/: %s", strerror(-folder_fd));
        return outcome;
    }
    json_auto_t *own = json_deep_copy(description);
    json_object_del(own, "error");
    json_object_del(own, "monotonic_ns");
    struct save_job job = {recording,
                           folder_fd,
                           -1,
                           own,
                           json_string_value(json_object_get(own, "name")),
                           json_string_value(json_object_get(own, "trigger")),
                           share_bytes};

    /* An earlier try may have been killed after it had saved the file. */
    bool is_saved = incident_file_exists(folder_fd, job.name, INCIDENT_SAVED);
    int result = is_saved ? 0 : write_file(&job, &outcome.error);
    incident_file_remove(folder_fd, job.name, INCIDENT_PARTIAL);
    if (result < 0 && result != -ENODATA && result != -EFBIG && result != -EEXIST)
        return outcome;

    outcome.result = result < 0 ? INCIDENT_IS_LOST : INCIDENT_IS_SAVED;
    incident_file_remove(folder_fd, job.name, INCIDENT_PENDING);
    (void)fsync(folder_fd);
    if (result == 0 && !is_saved)
        log_saved(&job);
    return outcome;
}
