#include "recorder/incidents/list.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/text.h"
#include "recorder/file/recording.h"
#include "recorder/incidents/folder.h"

/* What the file's name tells is not taken from its contents. */
static void copy_members(json_t *entry, const json_t *description) {
    static const char *const keys[] = {"time",   "since", "until",     "from", "to",       "value",
                                       "labels", "text",  "condition", "cut",  "stacks_to"};
    ARRAY_FOREACH (key, keys, ARRAY_SIZE(keys))
        if (json_object_get(description, *key))
            json_object_set_new(entry, *key, json_deep_copy(json_object_get(description, *key)));
}

static void set_error(json_t *entry, const char *message) {
    AUTO_FREE char *valid = text_valid_utf8(message);
    json_object_set_new(entry, "error", json_string(valid));
}

static void describe_saved(json_t *entry, int folder_fd, const char *name, off_t bytes) {
    json_object_set_new(entry, "file", json_sprintf(INCIDENTS_FOLDER "/%s", name));
    json_object_set_new(entry, "bytes", json_integer(bytes));

    AUTO_CLOSE int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    CLEANUP(recording_closep) struct recording *recording = NULL;
    struct error error;
    if (fd < 0)
        error_format(&error, "%s", strerror(errno));
    if (fd < 0 ||
        recording_open(&(struct recording_location){fd, -1, name}, &recording, &error) < 0) {
        error_prefix(&error, "cannot read %s: ", name);
        set_error(entry, error.message);
        return;
    }
    copy_members(entry, json_object_get(recording_description(recording), "incident"));
    const struct recording_damage *damage;
    if (recording_damage(recording, &damage) > 0) {
        error_format(&error, "%s is damaged: %s", name, damage->cause);
        set_error(entry, error.message);
    }
}

static json_t *describe(int folder_fd, const struct incident_file *file) {
    json_auto_t *pending =
        file->state == INCIDENT_PENDING ? incident_read_pending(folder_fd, file->name) : NULL;
    /* It may have been saved since the folder was read. */
    struct stat status;
    AUTO_FREE char *saved_name = incident_file_name(file->name, INCIDENT_SAVED);
    bool is_saved = fstatat(folder_fd, saved_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_saved && !pending)
        return NULL;

    json_t *entry = json_pack("{s:s, s:s, s:I, s:b}", "name", file->name, "trigger", file->trigger,
                              "time", (json_int_t)file->time_s, "saved", is_saved);
    if (is_saved) {
        describe_saved(entry, folder_fd, saved_name, status.st_size);
        return entry;
    }
    copy_members(entry, pending);
    json_object_set(entry, "error", json_object_get(pending, "error"));
    return entry;
}

int incidents_list(int folder_fd, json_t **document, struct error *error) {
    CLEANUP(incident_files_deinit) struct incident_files files = {0};
    AUTO_CLOSE int incidents_fd = incident_folder_open(folder_fd, false);
    int result = incidents_fd < 0 ? incidents_fd : incident_folder_scan(incidents_fd, &files);
    if (result < 0 && result != -ENOENT)
        return error_set(error, result, "cannot list the incidents: %s", strerror(-result));

    json_t *entries = json_array();
    for (size_t i = files.count; i-- > 0;)
        if (i == 0 || !text_equal(files.items[i].name, files.items[i - 1].name))
            json_array_append_new(entries, describe(incidents_fd, &files.items[i]));
    *document = json_pack("{s:i, s:o}", "version", 1, "incidents", entries);
    return 0;
}
