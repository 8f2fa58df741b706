#include "server/recording-routes.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/text.h"
#include "server/private-data.h"
#include "server/reader-queue.h"
#include "server/reader-response.h"
#include "server/recording-query.h"

#define INCIDENT_PREFIX "/incidents/"
#define FILE_SUFFIX ".pmud"

/* The state of one request, kept in its client's `request_state`. */
struct pending_read {
    struct server_state *state;
    struct client *client;
    struct reader_request request;
    struct reader_job *job; /* NULL once it is answered */
};

static void pending_read_free(void *userdata) {
    struct pending_read *pending = userdata;
    reader_job_cancel(pending->job);
    free(pending);
}

static bool is_download(enum reader_question question) {
    return question == READER_EXPORT || question == READER_INCIDENT_FILE;
}

/* The reader has found an incident of that name, so the name needs no quoting. */
static void offer_file_name(const struct body *body, const struct reader_request *request,
                            const struct reader_reply *reply) {
    time_t start = (time_t)(reply->range.from_ns / NS_PER_SECOND);
    char name[64] = "recording";
    struct tm utc;
    if (gmtime_r(&start, &utc))
        (void)strftime(name, sizeof(name), "recording-%Y%m%dT%H%M%SZ", &utc);
    AUTO_FREE char *incident = text_printable(request->incident);
    AUTO_FREE char *offer = xasprintf("attachment; filename=\"%s" FILE_SUFFIX "\"",
                                      request->question == READER_EXPORT ? name : incident);
    response_add_header(body->response, "Content-Disposition", offer);
}

static void hold_response(struct pending_read *pending, const struct reader_reply *reply, int fd) {
    bool is_file = is_download(pending->request.question);
    const struct body *body =
        reader_response_hold_file(pending->state, pending->client, fd,
                                  is_file ? "application/octet-stream" : "application/json");
    if (!body) {
        reader_response_hold_refusal(pending->state, pending->client, reply);
        return;
    }
    reader_response_add_headers(body, reply);
    if (is_file)
        offer_file_name(body, &pending->request, reply);
}

static void on_reply(const struct reader_reply *reply, int body_fd, void *userdata) {
    struct pending_read *pending = userdata;
    pending->job = NULL;
    if (pending->client->is_closed)
        return;
    hold_response(pending, reply, body_fd);
    client_resume(pending->client);
}

/* READER_QUESTIONS for any other path. */
static enum reader_question question_at(const char *path) {
    static const char *const paths[READER_QUESTIONS] = {
        [READER_SUMMARY] = "/recording.json",
        [READER_HISTORY] = "/history.json",
        [READER_EXPORT] = "/recording",
        [READER_INCIDENTS] = "/incidents.json",
    };
    if (text_starts_with(path, INCIDENT_PREFIX) && text_ends_with(path, FILE_SUFFIX))
        return READER_INCIDENT_FILE;
    enum reader_question question = 0;
    while (question < READER_QUESTIONS && !text_equal(path, paths[question]))
        question++;
    return question;
}

/* A profile is cut at the nearest edge of a window. So a download that ends now goes on for half a
 * window, or it could lack the last samples. */
static void end_at_now(struct reader_request *request) {
    struct time_range *range = &request->times.range;
    uint64_t asked_to_ns = range->to_ns;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    recording_query_end_at(&request->times, timespec_ns(now));
    if (request->question == READER_EXPORT && request->expects_stacks)
        range->to_ns = MIN(range->to_ns + PROFILING_WINDOW_NS / 2, asked_to_ns);
}

bool recording_routes_include(const struct server_state *state, struct client *client,
                              const char *path) {
    enum reader_question question = question_at(path);
    if (question == READER_HISTORY)
        return state->viewed || recording_query_is_given(client->connection);
    return question < READER_QUESTIONS;
}

bool recording_routes_admit(const struct server_state *state, struct client *client,
                            bool needs_incidents, enum MHD_Result *result) {
    const char *absence = NULL, *refusal = private_data_why_no_recordings(client);
    if (!server_state_has_recording(state))
        absence = "the recorder is off; add a [recorder] section to the config";
    else if (needs_incidents && state->viewed && !state->viewed->is_folder)
        absence = "a single file has no incidents; give pmud view the recorder's folder";
    else if (!refusal)
        return true;
    *result = response_send(client->connection, absence ? MHD_HTTP_NOT_FOUND : MHD_HTTP_FORBIDDEN,
                            response_new_line(absence ?: refusal));
    return false;
}

static bool takes_stacks(const struct server_state *state) {
    CLEANUP(strlist_deinit) struct strlist names = {0};
    server_state_list_profiles(state, false, &names);
    server_state_list_profiles(state, true, &names);
    return names.count > 0;
}

enum MHD_Result recording_routes_serve(struct server_state *state, struct client *client,
                                       const char *path, enum coding coding) {
    struct reader_request request = {.question = question_at(path)};
    struct error error;
    if (recording_query_parse(client->connection, &request, &error) < 0)
        return client_send_body(
            client, reader_response_hold_line(state, client, MHD_HTTP_BAD_REQUEST, error.message));
    if (request.question == READER_INCIDENT_FILE)
        (void)snprintf(request.incident, sizeof(request.incident), "%.*s",
                       (int)(strlen(path) - strlen(INCIDENT_PREFIX FILE_SUFFIX)),
                       path + strlen(INCIDENT_PREFIX));

    enum MHD_Result refusal;
    bool needs_incidents = request.incident[0] || request.question == READER_INCIDENTS ||
                           request.question == READER_INCIDENT_FILE;
    if (!recording_routes_admit(state, client, needs_incidents, &refusal))
        return refusal;
    request.wants_gzip = coding == CODING_GZIP;
    request.is_live = !state->viewed && !needs_incidents;
    request.expects_stacks = request.is_live && takes_stacks(state);
    /* A history without an end goes on to the last tick, even if the clock has been set back. */
    if (request.is_live && (request.question == READER_EXPORT || request.times.last_ns > 0))
        end_at_now(&request);

    struct pending_read *pending = xcalloc(1, sizeof(*pending));
    *pending = (struct pending_read){state, client, request};
    client->request_state = pending;
    client->free_request_state = pending_read_free;
    pending->job = reader_queue_add(state->readers, client, &request, on_reply, pending);
    if (!pending->job)
        return client_refuse(client, LIMIT_READER_QUEUE);
    client_suspend(client, pending);
    return MHD_YES;
}
