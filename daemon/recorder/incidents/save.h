/* Exports incidents from the rolling recording to their files. */
#pragma once

#include "recorder/file/recording.h"

struct incident_outcome {
    enum {
        INCIDENT_IS_SAVED,
        INCIDENT_TRY_AGAIN, /* as on a full disk */
        INCIDENT_IS_LOST,
    } result;
    struct error error;
};

/* Saves one, within `share_bytes` for all incidents, and removes its NAME.pending unless it is
 * worth another try. It logs only success. */
struct incident_outcome incident_save(struct recording *recording, int recorder_folder_fd,
                                      const json_t *description, uint64_t share_bytes);

/* A time of a description, which has them in Unix seconds. */
uint64_t incident_time_ns(const json_t *description, const char *key);
void incident_set_time(json_t *description, const char *key, uint64_t time_ns);
/* How much of the end of its range was saved without stacks. */
double incident_seconds_without_stacks(const json_t *description);
