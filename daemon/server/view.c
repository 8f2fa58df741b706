#include "server/view.h"

#include <fcntl.h>
#include <signal.h>

#include "common/log.h"
#include "server/acceptor.h"
#include "server/reader-queue.h"

#define REQUEST_TIMEOUT_NS (10 * NS_PER_SECOND)

enum {
    MAX_CONNECTIONS = 200
};

struct view_server {
    const struct view_options *options;
    sd_event *loop;
    struct server_state state;
    struct http *http;
    struct acceptor *acceptors[MESSAGE_MAX_LISTENERS];
};

static void view_deinit(struct view_server *view) {
    ARRAY_FOREACH (acceptor, view->acceptors, ARRAY_SIZE(view->acceptors))
        acceptor_free(*acceptor);
    http_free(view->http);
    server_state_deinit(&view->state);
    sd_event_unref(view->loop);
}

static int start_serving(struct view_server *view, int snapshot_fd) {
    const struct view_options *options = view->options;
    struct snapshot *last_tick;
    if (snapshot_fd >= 0 && snapshot_open(snapshot_fd, &last_tick) >= 0)
        server_state_replace_snapshot(&view->state, last_tick);
    for (size_t i = 0; i < options->n_listen_fds; i++) {
        int result =
            acceptor_new(view->loop, view->http, fcntl(options->listen_fds[i], F_DUPFD_CLOEXEC, 0),
                         &view->acceptors[i]);
        if (result < 0)
            return result;
    }
    options->ready(options->userdata);
    return 0;
}

static void on_checked(const struct reader_reply *reply, int snapshot_fd, void *userdata) {
    struct view_server *view = userdata;
    if (reply->outcome != READER_OK) {
        log_error("%s", reply->message);
        sd_event_exit(view->loop, -EBADMSG);
        return;
    }
    if (reply->missing[0])
        log_warning("the recording is damaged, and lacks %s", reply->missing);
    int result = start_serving(view, snapshot_fd);
    if (result < 0)
        sd_event_exit(view->loop, result);
}

/* Without a handler, a signal ends the loop with 0. */
static int end_on_signals(sd_event *loop) {
    static const int numbers[] = {SIGINT, SIGTERM};
    int result = 0;
    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(numbers) && result >= 0; i++) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, numbers[i]);
        sigprocmask(SIG_BLOCK, &only, NULL);
        result = sd_event_add_signal(loop, NULL, numbers[i], NULL, NULL);
    }
    return result;
}

int view_run(const struct view_options *options) {
    CLEANUP(view_deinit) struct view_server view = {options};
    struct error error;
    server_state_init(&view.state);
    view.state.viewed = &options->recording;
    view.state.settings = (struct server_settings){.request_timeout_ns = REQUEST_TIMEOUT_NS,
                                                   .max_connections = MAX_CONNECTIONS};

    int result = sd_event_new(&view.loop);
    if (result >= 0)
        result = end_on_signals(view.loop);
    if (result >= 0)
        result = http_new(view.loop, &view.state, &view.http);
    if (result >= 0)
        result = http_configure(view.http, &(struct secrets){0}, &error);
    if (result >= 0)
        result = reader_queue_add(view.state.readers, NULL, &(struct reader_request){READER_CHECK},
                                  on_checked, &view)
                     ? sd_event_loop(view.loop)
                     : -ENOMEM;
    if (result < 0 && result != -EBADMSG)
        log_error("cannot serve the recording: %s", strerror(-result));
    return result;
}
