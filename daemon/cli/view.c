/* pmud view: serves the page over a recording, without privileges. */
#include "server/view.h"

#include <stdio.h>

#include "cli/command.h"
#include "cli/recording-path.h"
#include "collector/listeners.h"
#include "common/log.h"
#include "common/text.h"
#include "config/listen.h"

#define USUAL_ADDRESS "localhost:9465"
#define ANY_PORT "localhost:0"

static const char help[] =
    "usage: pmud view [FILE] [--listen ADDRESS]\n"
    "\n"
    "Serves the page and the read-only routes over a recording, and prints their URL.\n"
    "FILE is a .pmud file or a recorder's folder; the default is " RECORDING_DEFAULT_PATH ".\n"
    "It needs no privileges, and root gives them up. Ctrl-C ends it.\n"
    "\n"
    "  --listen ADDRESS    on loopback, or unix:PATH; default: " USUAL_ADDRESS ", or a free port\n"
    "  -h, --help\n";

static int require_loopback(const struct config_listen *listen, struct error *error) {
    AUTO_FREE union socket_address *addresses = NULL;
    size_t count = 0;
    if (listen->host && socket_address_resolve(listen->host, &addresses, &count, error) < 0)
        return -EINVAL;
    bool is_local = listen->host || listen->kind == CONFIG_LISTEN_UNIX;
    ARRAY_FOREACH (address, addresses, count)
        is_local = is_local && socket_address_is_loopback(address);
    if (is_local)
        return 0;
    return error_set(error, -EINVAL,
                     "%s is not on loopback, and pmud view has no authentication. Use "
                     "localhost:%u, and \"ssh -L\" from another host",
                     listen->text, listen->port);
}

static int listen_on(const char *address, struct listeners *listeners, struct error *error) {
    CLEANUP(listens_clear) struct config_http http = {0};
    if (listens_add(&http, address, error) < 0 || require_loopback(http.listens, error) < 0)
        return -EINVAL;
    return listeners_open(listeners, &http, &(struct listeners){0}, error);
}

static void print_url(void *userdata) {
    const struct listeners *listeners = userdata;
    const union socket_address *address = &listeners->items[0]->address;
    AUTO_FREE char *name = socket_address_format(address);
    printf(address->any.sa_family == AF_UNIX ? "%s\n" : "http://%s/\n", name);
    (void)fflush(stdout);
}

static int view(const char *file, const char *address) {
    CLEANUP(recording_path_close) struct recording_path path = RECORDING_PATH_NONE;
    CLEANUP(listeners_deinit) struct listeners listeners = {0};
    struct error error;
    int result = listen_on(address ?: USUAL_ADDRESS, &listeners, &error);
    if (result == -EADDRINUSE && !address)
        result = listen_on(ANY_PORT, &listeners, &error);
    if (result == -EINVAL)
        return command_usage_error("--listen: %s", error.message);
    if (result < 0 || recording_path_open(file, &path, &error) < 0 ||
        recording_path_drop_privileges(&path, &error) < 0) {
        log_error("%s", error.message);
        return EXIT_UNAVAILABLE;
    }

    AUTO_FREE int *fds = xcalloc(listeners.count, sizeof(int));
    for (size_t i = 0; i < listeners.count; i++)
        fds[i] = listeners.items[i]->fd;
    struct view_options options = {
        {path.location.file_fd, path.location.folder_fd, path.location.name, path.is_folder},
        fds,
        listeners.count,
        print_url,
        &listeners,
    };
    return view_run(&options) < 0 ? EXIT_UNAVAILABLE : 0;
}

int command_view(int argc, char **argv) {
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *address = NULL;
    for (int option; (option = command_next_option(argc, argv, ":h", options)) != -1;)
        switch (option) {
        case 'l':
            address = optarg;
            break;
        case 'h':
            (void)fputs(help, stdout);
            return 0;
        default:
            return EXIT_USAGE;
        }
    if (argc - optind > 1)
        return command_usage_error("unexpected \"%s\"; give one file", argv[optind + 1]);
    return view(optind < argc ? argv[optind] : RECORDING_DEFAULT_PATH, address);
}
