#include "recorder/block-kinds.h"

#include "common/text.h"

const struct block_kind *const block_kinds[] = {
    NULL,
};

const struct block_kind *block_kind_find(const char *name) {
    for (const struct block_kind *const *kind = block_kinds; *kind; kind++)
        if (text_equal((*kind)->name, name))
            return *kind;
    return NULL;
}
