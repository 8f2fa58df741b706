#include "server/encoding-queue.h"

#include <sys/param.h>

#include "common/monotonic.h"
#include "server/background-job.h"
#include "server/body-budget.h"

enum {
    /* About 10,000 series. Below this size, a thread would add noticeably to a scrape's cost. */
    SMALL_SNAPSHOT_BYTES = 1 << 20,
    /* Whole pages are never refused: there is at most one job for each format and coding. */
    MAX_JOBS = 256,
    MAX_JOBS_PER_ADDRESS = 128,
};

struct encoding_job {
    struct encoding_job *next;
    struct encoding encoding;
    unsigned address_hash;
    /* An address has one job in each round, and the lowest round goes first. */
    uint64_t round;

    /* While it runs, the thread reads these two and writes `encoded`. */
    const struct snapshot *snapshot;
    struct body *other_coding;
    struct encoded encoded;
};

static bool is_whole_page(const struct encoding *encoding) {
    return encoding->format && !encoding->selected;
}

static struct body *find_other_coding(struct server_state *state, const struct encoding *encoding) {
    return response_cache_find(&state->cache, encoding,
                               encoding->coding == CODING_GZIP ? CODING_IDENTITY : CODING_GZIP);
}

/* Resumes the clients that wait for the job. Without a body, they are routed from the start. */
static void end_job(struct encoding_queue *queue, struct encoding_job *job, struct body *body) {
    for (size_t i = 0; i < queue->clients->count; i++) {
        struct client *client = queue->clients->items[i];
        if (client->awaited == job) {
            client_hold_body(client, body);
            client_resume(client);
        }
    }
    struct encoding_job **link = &queue->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    encoding_free_copy(&job->encoding);
    body_unref(job->other_coding);
    buffer_deinit(&job->encoded.bytes);
    free(job);
}

static void encode(void *userdata) {
    struct encoding_job *job = ((struct encoding_queue *)userdata)->running;
    job->encoded = encoding_run(&job->encoding, job->snapshot, job->other_coding);
}

static void finish_running(struct encoding_queue *queue) {
    struct server_state *state = queue->state;
    struct encoding_job *job = TAKE(queue->running);
    body_unref(TAKE(job->other_coding));
    body_budget_make_room(state, queue->clients, job->encoded.bytes.length);
    CLEANUP(body_unrefp)
    struct body *body = encoding_make_body(&job->encoding, &job->encoded, &state->bodies);
    if (server_state_unpin(state))
        response_cache_add(&state->cache, &job->encoding, body);
    end_job(queue, job, body);
}

static struct encoding_job *choose_job(const struct encoding_queue *queue) {
    struct encoding_job *whole_page = NULL, *other = NULL;
    for (struct encoding_job *job = queue->jobs; job; job = job->next)
        if (is_whole_page(&job->encoding))
            whole_page = whole_page ?: job;
        else if (!other || job->round < other->round)
            other = job;
    return whole_page && !(other && queue->last_was_whole_page) ? whole_page : other;
}

/* Closes the job's clients that have given up, and returns whether any is left. */
static bool is_still_wanted(struct encoding_queue *queue, const struct encoding_job *job,
                            uint64_t now_ns) {
    bool is_wanted = false;
    for (size_t i = queue->clients->count; i-- > 0;) {
        struct client *client = queue->clients->items[i];
        if (client->awaited != job)
            continue;
        if (client_has_given_up(client, now_ns))
            client_close(client);
        else
            is_wanted = true;
    }
    return is_wanted;
}

/* While the job waited, the counts may have gone stale, or a reload may have changed the sections.
 */
static bool can_run(struct server_state *state, const struct encoding_job *job, uint64_t now_ns) {
    return server_state_refresh(state, now_ns) == FRESHNESS_CURRENT &&
           (!job->encoding.selected || job->encoding.sections_hash == state->sections_hash);
}

static void on_encoded(void *userdata);

static void start_next(struct encoding_queue *queue) {
    for (struct encoding_job *job; !queue->running && (job = choose_job(queue));) {
        uint64_t now_ns = monotonic_ns();
        if (!is_still_wanted(queue, job, now_ns) || !can_run(queue->state, job, now_ns)) {
            end_job(queue, job, NULL);
            continue;
        }
        queue->last_was_whole_page = is_whole_page(&job->encoding);
        if (!queue->last_was_whole_page)
            queue->round = job->round;
        queue->running = job;
        job->snapshot = server_state_pin(queue->state);
        job->other_coding = body_ref(find_other_coding(queue->state, &job->encoding));
        /* At a limit on tasks there is no thread, and a late answer is better than none. */
        if (background_job_start(queue->loop, encode, on_encoded, queue, &queue->thread) < 0) {
            encode(queue);
            finish_running(queue);
        }
    }
}

static void on_encoded(void *userdata) {
    struct encoding_queue *queue = userdata;
    background_job_free(TAKE(queue->thread));
    finish_running(queue);
    start_next(queue);
}

/* Returns the job to wait for, or NULL if there is no room for it. */
static struct encoding_job *join_queue(struct encoding_queue *queue, const struct client *client,
                                       const struct encoding *encoding) {
    size_t n_jobs = 0, n_from_address = 0;
    uint64_t last_round = queue->round;
    struct encoding_job **link = &queue->jobs;
    for (; *link; link = &(*link)->next) {
        struct encoding_job *job = *link;
        if (encoding_equal(&job->encoding, encoding))
            return job;
        if (is_whole_page(&job->encoding))
            continue;
        n_jobs++;
        if (job->address_hash == client->address_hash) {
            n_from_address++;
            last_round = MAX(last_round, job->round);
        }
    }
    if (!is_whole_page(encoding) && (n_jobs >= MAX_JOBS || n_from_address >= MAX_JOBS_PER_ADDRESS))
        return NULL;

    *link = xcalloc(1, sizeof(**link));
    **link = (struct encoding_job){.encoding = encoding_copy(encoding),
                                   .address_hash = client->address_hash,
                                   .round = last_round + 1};
    return *link;
}

/* The loop then rests for as long as this took, so that a burst of requests goes to the thread. */
static enum MHD_Result encode_in_loop(struct encoding_queue *queue, struct client *client,
                                      const struct encoding *encoding, uint64_t start_ns) {
    struct server_state *state = queue->state;
    struct encoded encoded =
        encoding_run(encoding, state->snapshot, find_other_coding(state, encoding));
    body_budget_make_room(state, queue->clients, encoded.bytes.length);
    CLEANUP(body_unrefp) struct body *body = encoding_make_body(encoding, &encoded, &state->bodies);
    response_cache_add(&state->cache, encoding, body);

    uint64_t end_ns = monotonic_ns();
    queue->loop_rests_until_ns = end_ns + (end_ns - start_ns);
    return client_send_body(client, body);
}

enum MHD_Result encoding_queue_serve(struct encoding_queue *queue, struct client *client,
                                     const struct encoding *encoding) {
    struct body *cached = response_cache_find(&queue->state->cache, encoding, encoding->coding);
    if (cached)
        return client_send_body(client, cached);

    uint64_t now_ns = monotonic_ns();
    if (!queue->jobs && queue->state->snapshot->size <= SMALL_SNAPSHOT_BYTES &&
        now_ns >= queue->loop_rests_until_ns)
        return encode_in_loop(queue, client, encoding, now_ns);

    const struct encoding_job *job = join_queue(queue, client, encoding);
    if (!job)
        return client_refuse(client, LIMIT_ENCODING_QUEUE);
    client_suspend(client, job);
    start_next(queue);
    return MHD_YES;
}

void encoding_queue_deinit(struct encoding_queue *queue) {
    background_job_free(TAKE(queue->thread));
    if (queue->running)
        (void)server_state_unpin(queue->state);
    while (queue->jobs)
        end_job(queue, queue->jobs, NULL);
}
