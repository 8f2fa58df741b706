/* Recordings in the current folder, whose blocks can be checked from their times alone. */
#pragma once

#include <criterion/criterion.h>

#include "recorder/file/export.h"
#include "recorder/file/writer.h"
#include "tests/unit/scratch.h"

#define AUTO_WRITER CLEANUP(recording_writer_closep) struct recording_writer
#define AUTO_RECORDING CLEANUP(recording_closep) struct recording
#define NO_LIMITS ((struct recording_limits){INT64_MAX, INT64_MAX})
#define WAL_NAME RECORDING_FILE_NAME "-wal"

int current_folder(void);
/* With a run and its "start" mark at that time. */
struct recording_writer *start_writer(uint64_t time_ns);
void add_mark(struct recording_writer *writer, uint64_t time_ns, const char *kind);
/* A block of "noise" for [time_ns, time_ns + 9], which does not compress. */
int64_t add_noise(struct recording_writer *writer, uint64_t time_ns, size_t size, int64_t base);
void commit(struct recording_writer *writer, struct recording_limits limits);
/* Writes and closes a recording of `count` blocks, at the times 10, 20 and so on. */
void write_noise(size_t count, size_t size);

int try_open(const char *name, struct recording **recording, struct error *error);
struct recording *open_recording(const char *name);
void export_range(const char *name, struct time_range range);
/* How many blocks can be read. Each of those must hold what was written. */
size_t count_intact(struct recording *recording);
/* "what: cause" for each damage, and "kind@time" for each mark, valid until the next call. */
const char *damage_text(struct recording *recording);
const char *marks_text(struct recording *recording);

uint64_t size_of(const char *name);
void copy_file(const char *from, const char *to);
/* Runs a statement on the file, as another program would. */
void alter(const char *name, const char *statement);
void expect_text(const char *whole, const char *part);
