#include "cli/doctor/checks.h"
#include "collector/engine.h"

static const struct doctor_check {
    const char *name;
    void (*run)(struct diagnosis *diagnosis);
    bool needs_container;
    bool is_about_pmu;
} checks[] = {
    {"capabilities", check_capabilities, .is_about_pmu = true},
    {"capabilities", check_container_capabilities, .needs_container = true},
    {"host_users", check_user_namespace, .needs_container = true},
    {"host_pids", check_pid_namespace, .needs_container = true},
    {"host_cgroups", check_cgroup_mount, .needs_container = true},
    {"names", check_container_names, .needs_container = true},
    {"paranoid", check_paranoid},
    {"tracefs", check_tracefs},
    {"pmu", check_pmu, .is_about_pmu = true},
    {"nmi_watchdog", check_watchdog, .is_about_pmu = true},
    {"open_files", check_files},
    {"bpf", check_bpf},
    {"port", check_port},
    {"recorder", check_recorder},
    {"config", check_config},
};

static int run_checks(const struct kernel *kernel, doctor_loop *loop, struct config *config,
                      bool only_pmu, struct findings *findings) {
    struct error error;
    CLEANUP(engine_freep)
    struct engine *engine = engine_new(&(struct engine_options){kernel, .is_trial = true});
    engine_begin(engine);
    int result = engine_prepare(engine, config, &error);
    if (result < 0) {
        engine_log_error(engine, NULL, &error);
        return result;
    }

    /* Without a commit its events stay disabled, so they take no counter from the checks. */
    struct fd_budget *fd_budget = engine_fd_budget(engine);
    const struct plan_status *status = engine_prepared(engine);
    struct diagnosis diagnosis = {kernel,
                                  loop,
                                  status->plan,
                                  status,
                                  fd_budget_held(fd_budget) - fd_budget_waiting(fd_budget),
                                  findings,
                                  container_context_read(kernel)};
    ARRAY_FOREACH (check, checks, ARRAY_SIZE(checks)) {
        diagnosis.check = check->name;
        if ((diagnosis.container.is_container || !check->needs_container) &&
            (check->is_about_pmu || !only_pmu))
            check->run(&diagnosis);
    }
    map_deinit(&diagnosis.explained_messages);
    engine_discard(engine);
    return 0;
}

int doctor_examine(const struct kernel *kernel, doctor_loop *loop, struct config *config,
                   struct findings *findings) {
    return run_checks(kernel, loop, config, false, findings);
}

int doctor_examine_pmu(const struct kernel *kernel, doctor_loop *loop, struct findings *findings) {
    struct config *config = config_read_text("doctor", "[counter cycles]\nevent = cycles\n");
    return run_checks(kernel, loop, config, true, findings);
}
