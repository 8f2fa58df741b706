#include "recorder/block-kinds.h"

#include "common/text.h"
#include "recorder/ticks/writer.h"

const struct block_kind *const block_kinds[] = {
    &ticks_block_kind,
    NULL,
};

const struct block_kind *block_kind_find(const char *name) {
    for (const struct block_kind *const *kind = block_kinds; *kind; kind++)
        if (text_equal((*kind)->name, name))
            return *kind;
    return NULL;
}
