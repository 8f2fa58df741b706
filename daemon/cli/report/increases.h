/* How much the counters of a recording have risen in a range. */
#pragma once

#include "cli/report/source.h"
#include "common/map.h"
#include "common/strlist.h"

/* The series of one metric that differ only in their CPU. */
struct increase {
    char *name;    /* with its labels */
    char *section; /* or NULL */
    size_t family; /* ascends in the order of the recording */
    double amount;
    bool is_operand; /* of the incident's trigger */
    bool is_partial;
};

struct increases {
    struct increase *rows;
    size_t n_rows;
    struct map row_indexes;
    struct map family_indexes, section_indexes;
    size_t n_families;
    size_t *ticks_up; /* for each section, in how many of the ticks it was counting */
    size_t n_sections;

    /* Of the ticks that were added up. */
    struct time_range range;
    size_t n_ticks;
    double seconds;
};

/* Adds up the ticks that end within the source's range. `metrics` has globs, or is empty. */
void increases_read(struct increases *increases, const struct report_source *source,
                    const struct strlist *metrics);
/* Whether the section was counting in every tick. `section` may be NULL, for pmud's own series. */
bool increases_have_section(const struct increases *increases, const char *section);
void increases_deinit(struct increases *increases);
