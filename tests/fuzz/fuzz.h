/* What the fuzz targets share. All are in one program, which `--target=NAME` chooses from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"
#include "common/cleanup.h"

/* What is left of an input. Its parts stand between lines of "%%". */
struct input {
    const char *data;
    size_t size;
};

/* The next part, which is empty once there are no more. */
struct input input_part(struct input *input);
/* The next part up to any NUL, in memory of just its size. The caller frees it. */
NEVER_NULL char *input_text(struct input *input);
/* Takes up to 8 bytes as a little-endian number. Those that are missing are 0. */
uint64_t input_number(struct input *input, size_t n_bytes);

/* Ends the process, so that libFuzzer keeps the input. */
_Noreturn void fuzz_fail(const char *file, int line, const char *condition, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* A format and its arguments may follow the condition. */
#define REQUIRE(condition, ...)                                                                    \
    ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition, " " __VA_ARGS__))

/* A folder of this process's own. It is also the one place that a config can name. */
const char *scratch_folder(void);
/* Replaces a file in it, and makes the folders on the way. An empty part removes the file. */
void scratch_put(const char *path, struct input content);
void scratch_put_text(const char *path, const char *text);
/* The absolute path of such a file, until the next call. */
const char *scratch_path(const char *path);

/* Each is `void fuzz_NAME(struct input input)`, and has its seeds in seeds/NAME. */
#define FUZZ_TARGETS(X)                                                                            \
    X(accounts)                                                                                    \
    X(cgroups)                                                                                     \
    X(config)                                                                                      \
    X(elf)                                                                                         \
    X(event)                                                                                       \
    X(expression)                                                                                  \
    X(filter)                                                                                      \
    X(filter_types)                                                                                \
    X(http)                                                                                        \
    X(lines)                                                                                       \
    X(metric)                                                                                      \
    X(plan)                                                                                        \
    X(recording)                                                                                   \
    X(ring)                                                                                        \
    X(sections)                                                                                    \
    X(snapshot)                                                                                    \
    X(symbols)                                                                                     \
    X(sysfs)                                                                                       \
    X(tables)                                                                                      \
    X(tracefs)                                                                                     \
    X(unwind)                                                                                      \
    X(usdt_notes)                                                                                  \
    X(usdt_operands)                                                                               \
    X(values)

#define FUZZ_DECLARE(name) void fuzz_##name(struct input input);
FUZZ_TARGETS(FUZZ_DECLARE)
