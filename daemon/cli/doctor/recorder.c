#include "cli/doctor/recorder.h"

#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "collector/recorder-folder.h"
#include "common/text.h"
#include "common/units.h"
#include "config/http-keys.h"
#include "process/drop-privileges.h"
#include "recorder/file/recording.h"

static char *format_age(uint64_t age_ns) {
    return age_ns % NS_PER_DAY ? format_duration(age_ns)
                               : xasprintf("%" PRIu64 "d", age_ns / NS_PER_DAY);
}

int recorder_check(const struct config *config, char **description, struct diagnostics *warnings,
                   struct error *error) {
    const struct config_recorder *recorder = &config->recorder;
    struct folder_report folder;
    http_keys_warn_if_unauthenticated(&config->http, recorder->at, "recordings", warnings);
    int result = recording_load_libraries(error);
    if (result < 0)
        return error_locate(error, result, recorder->at);
    result = recorder_folder_check(&recorder->directory, &folder, error);
    if (result < 0)
        return result;

    if (folder.room_bytes < recorder->max_bytes)
        diagnostics_add(warnings, SEVERITY_WARNING, recorder->at,
                        "the file system of %s has room for %" PRIu64
                        " MiB, so the recorder can fill it; lower max_size",
                        recorder->directory.path, folder.room_bytes >> 20);
    AUTO_FREE char *age = format_age(recorder->max_age_ns);
    AUTO_FREE char *path = text_printable(recorder->directory.path);
    AUTO_FREE char *user = folder.user == privileges_child_user()
                               ? NULL
                               : xasprintf(", if pmud runs as its owner, user %u", folder.user);
    *description = xasprintf("up to %" PRIu64 " MiB and %s in %s%s", recorder->max_bytes >> 20, age,
                             path, user ? user : "");
    return 0;
}

void check_recorder(struct diagnosis *diagnosis) {
    const struct config *config = diagnosis->plan->config;
    CLEANUP(diagnostics_deinit) struct diagnostics warnings = {.files = &config->files};
    AUTO_FREE char *description = NULL;
    struct error error;
    if (!config->recorder.is_on)
        return;
    if (recorder_check(config, &description, &warnings, &error) < 0)
        diagnosis_add(diagnosis, FINDING_PROBLEM, "do as it says, or change [recorder]", "%s",
                      error.message);
    else
        diagnosis_add(diagnosis, FINDING_OK, NULL, "it can record %s", description);
    ARRAY_FOREACH (warning, warnings.items, warnings.count)
        diagnosis_add(diagnosis, FINDING_WARNING, "do as it says", "%s", warning->message);
}
