/* Has requests to a recording answered by readers (reader/reader.h): one child process for each
 * request, a few at a time, in the order of their arrival. The loop never waits for one. */
#pragma once

#include "ipc/reader-message.h"
#include "server/clients.h"
#include "server/server-state.h"

struct reader_queue;
struct reader_job;

/* The reply's texts are printable, and the fd, which may be -1, is a memfd of at most
 * READER_MAX_BODY_BYTES. Both stay the queue's. The job no longer exists. */
typedef void reader_callback(const struct reader_reply *reply, int body_fd, void *userdata);

/* Blocks SIGCHLD, so call it before any thread is started. */
NEVER_NULL struct reader_queue *reader_queue_new(sd_event *loop, struct server_state *state);
/* Kills the readers. Every job must have ended or have been cancelled. */
void reader_queue_free(struct reader_queue *queue);

/* Returns NULL if too many are waiting. Otherwise `done` is called later, from the loop. The
 * client, which may be NULL, is closed if it hangs up meanwhile. The queue fills in which file to
 * read. */
struct reader_job *reader_queue_add(struct reader_queue *queue, struct client *client,
                                    const struct reader_request *request, reader_callback *done,
                                    void *userdata);
/* Accepts NULL. `done` will not be called. */
void reader_job_cancel(struct reader_job *job);
