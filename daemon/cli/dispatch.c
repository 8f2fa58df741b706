#include "cli/dispatch.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/command-table.h"
#include "cli/command.h"
#include "common/log.h"
#include "common/text.h"
#include "process/child-init.h"
#include "profiler/profiler.h"
#include "reader/reader.h"
#include "recorder/incidents/saver-process.h"
#include "recorder/recorder.h"
#include "server/server.h"

static const struct child_main {
    const struct child_role *role;
    int (*run)(void);
} children[] = {
    {&role_server, server_main},
    {&role_reader, reader_main},
    {&role_profiler, profiler_main},
    {&role_recorder, recorder_main},
    {&role_incident_saver, saver_process_main},
};

static int dispatch(int argc, char **argv) {
    ARRAY_FOREACH (child, children, ARRAY_SIZE(children))
        if (argc == 2 && text_equal(argv[1], child->role->argument)) {
            int status = child_init(child->role);
            return status != 0 ? status : child->run();
        }
    if (argc < 2 || argv[1][0] == '-')
        return command_daemon(argc, argv);
    return command_table_run(argc - 1, argv + 1);
}

int dispatch_main(int argc, char **argv) {
    int status = dispatch(argc, argv);
    log_flush();
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    (void)fprintf(stderr, "pmud: cannot write the output: %s\n", strerror(errno));
    return status ? status : EXIT_UNAVAILABLE;
}
