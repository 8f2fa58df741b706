#include "recorder/block-kinds.h"

#include "common/text.h"
#include "recorder/overview/levels.h"
#include "recorder/stacks/block-kind.h"
#include "recorder/ticks/writer.h"

const struct block_kind *const block_kinds[] = {
    &ticks_block_kind,
    &overview_block_kind, /* it reads what the ticks' kind has written */
    &stacks_block_kind,
    NULL,
};

const struct block_kind *block_kind_find(const char *name) {
    for (const struct block_kind *const *kind = block_kinds; *kind; kind++)
        if (text_equal((*kind)->name, name))
            return *kind;
    return NULL;
}

bool block_kinds_trim(struct recording *recording, struct recording_block *block,
                      struct buffer *bytes, struct time_range range) {
    const struct block_kind *kind = block_kind_find(block->kind);
    return !kind || !kind->trim || kind->trim(recording, block, bytes, range);
}
