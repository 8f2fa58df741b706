/* Drops the oldest blocks, marks and runs of the rolling recording. */
#pragma once

#include "recorder/file/internal.h"

struct retention {
    uint64_t max_bytes;   /* of the file, without its log */
    uint64_t horizon_ns;  /* on the recording's own clock: what was written earlier is too old */
    int64_t run;          /* the current one */
    int64_t first_new_id; /* blocks from this one on are not committed yet, and stay */
    uint64_t step_bytes;  /* about how much one call may drop or move */

    uint64_t oldest_mark_ns; /* kept between calls: no mark can be dropped before then */
    int64_t dropped_run;     /* the newest run that has lost a block */
    bool needs_sweep;        /* of the marks and runs */
    bool has_more;           /* the call has ended after its step */
    bool is_over_size;       /* nothing more can be dropped, but the file is too large */
};

/* Within a transaction. */
int retention_apply(struct retention *retention, struct recording *recording, struct error *error);
