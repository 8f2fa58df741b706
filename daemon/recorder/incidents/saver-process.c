#include "recorder/incidents/saver-process.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "ipc/recorder-message.h"
#include "process/exit-status.h"
#include "process/spawn.h"

/* The fds of the process. */
enum {
    SOCKET_FD = CHILD_FIRST_FD, /* it sends a struct incident_outcome for each incident */
    FOLDER_FD,
    REQUEST_FD, /* JSON: [max_incidents_size, [description, ...]] */
};

static int spawn(struct saver_process *saver, int folder_fd, const json_t *request) {
    AUTO_CLOSE int request_fd = memfd_create("pmud-incidents", MFD_CLOEXEC);
    int sockets[2];
    if (request_fd < 0 || json_dumpfd(request, request_fd, JSON_COMPACT) < 0 ||
        lseek(request_fd, 0, SEEK_SET) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return -errno;
    AUTO_CLOSE int own_fd = sockets[0];
    AUTO_CLOSE int child_fd = sockets[1];
    const int fds[] = {child_fd, folder_fd, request_fd};
    pid_t pid;
    int result = child_spawn(INCIDENT_SAVER_ARGUMENT, fds, ARRAY_SIZE(fds), &pid);
    if (result == 0)
        *saver = (struct saver_process){pid, take_fd(&own_fd)};
    return result;
}

void saver_process_start(struct saver_process *saver, int recorder_folder_fd, json_t *descriptions,
                         uint64_t share_bytes) {
    json_auto_t *request = json_pack("[IO]", (json_int_t)share_bytes, descriptions);
    saver->start_error = spawn(saver, recorder_folder_fd, request);
}

bool saver_process_receive(struct saver_process *saver, bool waits,
                           struct incident_outcome *outcome) {
    ssize_t length =
        saver->pid ? recv(saver->socket_fd, outcome, sizeof(*outcome), waits ? 0 : MSG_DONTWAIT)
                   : 0;
    if (length < 0 && errno == EAGAIN)
        return false;
    if (length == sizeof(*outcome))
        return true;
    *outcome = (struct incident_outcome){INCIDENT_TRY_AGAIN};
    if (saver->pid)
        error_format(&outcome->error, "the process that saves it has died");
    else
        error_format(&outcome->error, "cannot start a process: %s", strerror(-saver->start_error));
    return true;
}

void saver_process_finish(struct saver_process *saver) {
    if (saver->pid) {
        closep(&saver->socket_fd);
        child_wait_or_kill_us(saver->pid, CHILD_EXIT_GRACE_NS);
    }
    *saver = (struct saver_process){0};
}

int saver_process_main(void) {
    json_auto_t *request = json_loadfd(REQUEST_FD, 0, NULL);
    json_t *descriptions;
    json_int_t share_bytes;
    if (json_unpack(request, "[Io]", &share_bytes, &descriptions) < 0)
        return EXIT_USAGE;

    for (size_t i = 0; i < json_array_size(descriptions); i++) {
        /* An open recording keeps the recorder from reusing its log, so it is opened for each. */
        CLEANUP(recording_closep) struct recording *recording = NULL;
        struct incident_outcome outcome = {INCIDENT_TRY_AGAIN};
        struct recording_location location = {-1, FOLDER_FD, RECORDING_FILE_NAME};
        if (recording_open(&location, &recording, &outcome.error) == 0)
            outcome = incident_save(recording, FOLDER_FD, json_array_get(descriptions, i),
                                    (uint64_t)share_bytes);
        if (send(SOCKET_FD, &outcome, sizeof(outcome), MSG_NOSIGNAL) < 0)
            return EXIT_UNAVAILABLE;
    }
    return 0;
}
