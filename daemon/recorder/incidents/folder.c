#include "recorder/incidents/folder.h"

#include <stdio.h>

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "common/map.h"
#include "common/text.h"
#include "common/units.h"
#include "ipc/trigger-message.h"

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

enum {
    TIME_LENGTH = sizeof("20260301T031502Z") - 1,
    MAX_SERIAL_DIGITS = 9,
    MAX_PENDING_BYTES = 64 << 10,
};

static const char *const suffixes[INCIDENT_STATES] = {
    [INCIDENT_SAVED] = INCIDENT_SUFFIX,
    [INCIDENT_PENDING] = ".pending",
    [INCIDENT_PARTIAL] = ".partial",
};

/* Returns what follows the name that `text` starts with, or NULL if it starts with none. */
static const char *parse_name(const char *text, int64_t *time_s) {
    size_t length = strspn(text, NAME_CHARACTERS);
    if (length == 0 || length > TRIGGER_MAX_NAME_BYTES || text[length] != '-')
        return NULL;
    const char *time = text + length + 1;
    struct tm parts = {0};
    if (strspn(time, DIGITS "TZ") != TIME_LENGTH ||
        strptime(time, TIME_FORMAT, &parts) != time + TIME_LENGTH)
        return NULL;
    *time_s = timegm(&parts);
    const char *end = time + TIME_LENGTH;
    size_t n_digits = *end == '-' ? strspn(end + 1, DIGITS) : 0;
    return n_digits > 0 && n_digits <= MAX_SERIAL_DIGITS ? end + 1 + n_digits : end;
}

bool incident_name_is_valid(const char *name) {
    int64_t time_s;
    return text_equal(parse_name(name, &time_s), "");
}

char *incident_name(const char *trigger, uint64_t time_ns, unsigned serial) {
    time_t time_s = (time_t)(time_ns / NS_PER_SECOND);
    struct tm parts = {0};
    char time[TIME_LENGTH + 1] = "";
    (void)strftime(time, sizeof(time), TIME_FORMAT, gmtime_r(&time_s, &parts));
    return serial > 1 ? xasprintf("%s-%s-%u", trigger, time, serial)
                      : xasprintf("%s-%s", trigger, time);
}

char *incident_file_name(const char *name, enum incident_state state) {
    return xasprintf("%s%s", name, suffixes[state]);
}

int incident_folder_open(int recorder_folder_fd, bool may_create) {
    /* The mode is set again, since mkdirat() applies the umask. */
    if (may_create && mkdirat(recorder_folder_fd, INCIDENTS_FOLDER, 0750) == 0)
        (void)fchmodat(recorder_folder_fd, INCIDENTS_FOLDER, 0750, 0);
    else if (may_create && errno != EEXIST)
        return -errno;
    int fd = openat(recorder_folder_fd, INCIDENTS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int compare_files(const void *left, const void *right) {
    const struct incident_file *a = left, *b = right;
    if (a->time_s != b->time_s)
        return a->time_s < b->time_s ? -1 : 1;
    int order = strverscmp(a->name, b->name);
    return order ? order : (int)a->state - (int)b->state;
}

int incident_folder_scan(int folder_fd, struct incident_files *files) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    int result = file_list(folder_fd, ".", &names);
    ARRAY_FOREACH (name, names.items, names.count) {
        int64_t time_s;
        struct stat status;
        const char *suffix = parse_name(*name, &time_s);
        for (enum incident_state state = 0; state < INCIDENT_STATES; state++)
            if (text_equal(suffix, suffixes[state]) &&
                fstatat(folder_fd, *name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                S_ISREG(status.st_mode))
                *ARRAY_APPEND(files->items, files->count) = (struct incident_file){
                    xstrndup(*name, (size_t)(suffix - *name)), xstrndup(*name, strcspn(*name, "-")),
                    state, time_s, (uint64_t)status.st_size};
    }
    if (files->count > 0)
        qsort(files->items, files->count, sizeof(*files->items), compare_files);
    return result;
}

void incident_files_deinit(struct incident_files *files) {
    ARRAY_FOREACH (file, files->items, files->count) {
        free(file->name);
        free(file->trigger);
    }
    free(files->items);
    *files = (struct incident_files){0};
}

uint64_t incident_files_bytes(const struct incident_files *files) {
    uint64_t bytes = 0;
    ARRAY_FOREACH (file, files->items, files->count)
        bytes += file->state == INCIDENT_SAVED ? file->bytes : 0;
    return bytes;
}

bool incident_file_exists(int folder_fd, const char *name, enum incident_state state) {
    AUTO_FREE char *file = incident_file_name(name, state);
    struct stat status;
    return fstatat(folder_fd, file, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

int incident_file_remove(int folder_fd, const char *name, enum incident_state state) {
    AUTO_FREE char *file = incident_file_name(name, state);
    return unlinkat(folder_fd, file, 0) < 0 && errno != ENOENT ? -errno : 0;
}

int incident_file_begin(int folder_fd, const char *name) {
    AUTO_FREE char *file = incident_file_name(name, INCIDENT_PARTIAL);
    incident_file_remove(folder_fd, name, INCIDENT_PARTIAL);
    AUTO_CLOSE int fd = openat(folder_fd, file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0)
        return -errno;
    (void)fchmod(fd, 0640);
    return take_fd(&fd);
}

int incident_file_finish(int folder_fd, int fd, const char *name, enum incident_state state) {
    AUTO_FREE char *from = incident_file_name(name, INCIDENT_PARTIAL);
    AUTO_FREE char *to = incident_file_name(name, state);
    if (fsync(fd) < 0)
        return -errno;
    int result =
        renameat2(folder_fd, from, folder_fd, to, state == INCIDENT_SAVED ? RENAME_NOREPLACE : 0);
    /* NFS lacks that flag. */
    if (result < 0 && errno == EINVAL) {
        if (incident_file_exists(folder_fd, name, state))
            return -EEXIST;
        result = renameat(folder_fd, from, folder_fd, to);
    }
    if (result < 0)
        return -errno;
    (void)fsync(folder_fd);
    return 0;
}

json_t *incident_read_pending(int folder_fd, const char *name) {
    AUTO_FREE char *file = incident_file_name(name, INCIDENT_PENDING);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (file_read(folder_fd, file, MAX_PENDING_BYTES, &text) < 0)
        return NULL;
    json_auto_t *description = json_loads(buffer_text(&text), 0, NULL);
    const char *own_name, *trigger;
    double from, since, time, to;
    if (json_unpack(description, "{s:s, s:s, s:F, s:F, s:F, s:F}", "name", &own_name, "trigger",
                    &trigger, "from", &from, "since", &since, "time", &time, "to", &to) < 0 ||
        !text_equal(own_name, name))
        return NULL;
    return json_incref(description);
}

int incident_write_pending(int folder_fd, const char *name, const json_t *description) {
    AUTO_CLOSE int fd = incident_file_begin(folder_fd, name);
    if (fd < 0)
        return fd;
    AUTO_FREE char *text = json_dumps(description, JSON_COMPACT);
    int result = dprintf(fd, "%s\n", text) < 0
                     ? -errno
                     : incident_file_finish(folder_fd, fd, name, INCIDENT_PENDING);
    if (result < 0)
        incident_file_remove(folder_fd, name, INCIDENT_PARTIAL);
    return result;
}

struct trigger_usage {
    struct incident_file *oldest;
    size_t n_files;
    uint64_t bytes;
};

/* Files whose `bytes` are 0 are passed over. */
static struct incident_file *choose_victim(const struct incident_files *files, const char *coming) {
    CLEANUP(map_deinit) struct map indexes = {0};
    AUTO_FREE struct trigger_usage *usages = xcalloc(files->count + 1, sizeof(*usages));
    ARRAY_FOREACH (file, files->items, files->count) {
        size_t index = indexes.count;
        if (file->state != INCIDENT_SAVED || file->bytes == 0)
            continue;
        if (map_add(&indexes, file->trigger, index))
            usages[index] = (struct trigger_usage){file, text_equal(file->trigger, coming)};
        map_get(&indexes, file->trigger, &index);
        usages[index].n_files++;
        usages[index].bytes += file->bytes;
    }
    const struct trigger_usage *chosen = usages;
    ARRAY_FOREACH (usage, usages, indexes.count)
        if (usage->n_files > 1 && (chosen->n_files == 1 || usage->bytes > chosen->bytes))
            chosen = usage;
    return chosen->oldest;
}

uint64_t incident_folder_shrink(int folder_fd, uint64_t max_bytes, const char *coming) {
    CLEANUP(incident_files_deinit) struct incident_files files = {0};
    incident_folder_scan(folder_fd, &files);
    uint64_t bytes = incident_files_bytes(&files);
    for (struct incident_file *victim;
         bytes > max_bytes && (victim = choose_victim(&files, coming));) {
        int result = incident_file_remove(folder_fd, victim->name, INCIDENT_SAVED);
        if (result < 0)
            log_warning("cannot delete the incident %s: %s", victim->name, strerror(-result));
        else
            log_info("deleted the incident %s, to stay within max_incidents_size", victim->name);
        bytes -= result < 0 ? 0 : victim->bytes;
        victim->bytes = 0;
    }
    return bytes;
}
