/* The table of section kinds. X(name) stands for `name_kind`, which name.c defines. Messages list
 * the kinds in this order. */
#pragma once

#include "config/section-kind.h"

#define SECTION_KINDS(X)                                                                           \
    X(counter)                                                                                     \
    X(derived)                                                                                     \
    X(histogram)                                                                                   \
    X(latency)                                                                                     \
    X(metrics)                                                                                     \
    X(profile)                                                                                     \
    X(trace)                                                                                       \
    X(trigger)

#define SECTION_KIND_DECLARATION(name) extern const struct section_kind name##_kind;
#define SECTION_KIND_ADDRESS(name) &name##_kind,

SECTION_KINDS(SECTION_KIND_DECLARATION)
