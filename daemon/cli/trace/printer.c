#include "cli/trace/printer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "common/cleanup.h"
#include "common/log.h"
#include "common/monotonic.h"
#include "ipc/profiler-client.h"
#include "process/spawn.h"

enum {
    REPLY_TIMEOUT_MS = 60000
};

static int open_pair(int *ours, int *theirs) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

int trace_printer_start(struct trace_printer *printer, const struct trace_options *options,
                        int *records_fd, struct error *error) {
    AUTO_CLOSE int their_records = -1, their_requests = -1;
    *printer = (struct trace_printer){options, .requests_fd = -1};
    int result = open_pair(records_fd, &their_records);
    if (result == 0)
        result = open_pair(&printer->requests_fd, &their_requests);
    if (result == 0)
        result = child_spawn(PROFILER_ARGUMENT, (int[]){their_records, their_requests}, 2,
                             &printer->profiler);
    return result < 0 ? error_set(error, -EIO, "cannot start the profiler: %s", strerror(-result))
                      : 0;
}

void trace_printer_deinit(struct trace_printer *printer) {
    closep(&printer->requests_fd);
    if (printer->profiler > 0)
        child_wait_or_kill_us(printer->profiler, CHILD_EXIT_GRACE_NS);
}

bool trace_printer_is_done(const struct trace_printer *printer) {
    return printer->options->max_events && printer->n_printed == printer->options->max_events;
}

/* An event is one line, and the lines of its stack start with a tab. */
static void print_body(struct trace_printer *printer, int fd) {
    FILE *body = lseek(fd, 0, SEEK_SET) == 0 ? fdopen(fd, "r") : NULL;
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; body && getline(&line, &size, body) > 0;) {
        if (line[0] != '\t' && trace_printer_is_done(printer))
            break;
        printer->n_printed += line[0] != '\t';
        (void)fputs(line, stdout);
    }
    (void)(body ? fclose(body) : close(fd));
    (void)fflush(stdout);
}

int trace_printer_print(struct trace_printer *printer, uint64_t until, struct error *error) {
    if (until <= printer->window)
        return 0;
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    /* Without a name, it is for all traces. */
    struct profiling_request request = {
        .range = {printer->window, until},
        .realtime_offset_ns = timespec_ns(real) - monotonic_ns(),
        .format = printer->options->as_json ? PROFILING_JSON_LINES : PROFILING_TEXT,
        .has_pid = printer->only_pid > 0,
        .pid = (uint32_t)printer->only_pid,
        .trace.is_trace = true,
    };
    struct profiling_response response;
    AUTO_CLOSE int fd = profiler_client_send(printer->requests_fd, &request);
    AUTO_CLOSE int body_fd = fd < 0 ? fd : profiler_client_receive(fd, REPLY_TIMEOUT_MS, &response);
    if (body_fd < 0)
        return error_set(error, -EIO, "the profiler has ended, or does not answer");
    if (response.outcome == PROFILING_OK)
        print_body(printer, take_fd(&body_fd));
    if (response.n_lost > 0 && !trace_printer_is_done(printer))
        log_warning("lost events: %" PRIu64 "; narrow the filter, or raise the rate",
                    response.n_lost);
    if (response.outcome != PROFILING_OK ||
        (printer->window && response.range.from > printer->window))
        log_warning("lost events: they came faster than they could be printed");
    /* The rest of the range follows with the next request. */
    printer->window = response.outcome == PROFILING_OK ? response.range.until : until;
    return 0;
}
