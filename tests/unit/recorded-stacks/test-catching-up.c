/* The recorder gets each window once, whatever comes between. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "../scratch.h"
#include "recorded.h"

TestSuite(catching_up, .init = scratch_enter, .fini = scratch_remove);

static void assert_has_all(struct recorded *recorded) {
    recorded_commit(recorded, true);
    recorded_assert_equal(recorded, recording_writer_reader(recorded->writer),
                          (struct profiling_range){FIRST_WINDOW, recorded->ingest.until});
    recorded_stop(recorded);
}

Test(catching_up, after_a_restart_and_over_more_than_one_response) {
    struct recorded *recorded = recorded_start();
    recorded_sample(recorded, 5);
    recorded_commit(recorded, false);
    recorded_begin_run(recorded);
    recorded_commit(recorded, false);
    recorded_sample(recorded, 70);
    recorded_begin_run(recorded);
    assert_has_all(recorded);
}

Test(catching_up, after_a_commit_has_failed) {
    struct recorded *recorded = recorded_start();
    recorded_sample(recorded, 5);
    recorded_commit(recorded, false);
    recorded_sample(recorded, 70);
    stacks_block_kind.write(recorded->state,
                            &(struct recorder_inputs){recorded->sockets[0], OFFSET_NS},
                            recorded->writer);

    struct rlimit limit;
    struct error error;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max});
    int result = recording_writer_commit(recorded->writer,
                                         &(struct recording_limits){1 << 30, INT64_MAX}, &error);
    setrlimit(RLIMIT_FSIZE, &limit);
    cr_assert_lt(result, 0);

    stacks_block_kind.free_state(recorded->state);
    recorded->state = stacks_block_kind.new_state();
    recorded_sample(recorded, 3);
    assert_has_all(recorded);
}

Test(catching_up, with_a_profiler_that_is_too_late_for_each_commit) {
    struct recorded *recorded = recorded_start();
    recorded_sample(recorded, 5);
    pthread_mutex_lock(&recorded->busy);
    recorded_commit_once(recorded, false);
    /* It answers the request that it has, and takes no other. */
    shutdown(recorded->sockets[0], SHUT_WR);
    pthread_mutex_unlock(&recorded->busy);
    assert_has_all(recorded);
}

Test(catching_up, with_windows_whose_frames_were_named_since) {
    struct recorded *recorded = recorded_start();
    for (size_t i = 0; i < 3; i++) {
        recorded_sample(recorded, 4);
        recorded_commit(recorded, i == 1);
    }
    struct stack_store *store = &recorded->ingest.stores[0];
    struct late_names *names = &recorded->ingest.late_names;
    uint64_t window = FIRST_WINDOW + 6;
    stack_store_add(store,
                    &(struct record_stack){
                        .time_ns = window * PROFILING_WINDOW_NS, .count = 1, .weight = 99999},
                    &(struct symbolized_frame){"late"}, 1, PROFILING_NOT_CUT, "/");
    names->renamed_from[names->n_renamings++] = window;
    recorded_sample(recorded, 2);
    assert_has_all(recorded);
}
