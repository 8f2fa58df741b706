/* The checks; private to this folder. Each adds its findings, or none where it does not apply. */
#pragma once

#include "cli/doctor/diagnosis.h"

#define DROP_IN_FIX(file)                                                                          \
    "install -Dm644 -t /etc/systemd/system/pmud.service.d " PMUD_DATA_DIR "/drop-ins/" file

void check_capabilities(struct diagnosis *diagnosis);
void check_paranoid(struct diagnosis *diagnosis);
void check_tracefs(struct diagnosis *diagnosis);
void check_pmu(struct diagnosis *diagnosis);
void check_watchdog(struct diagnosis *diagnosis);
void check_files(struct diagnosis *diagnosis);
void check_bpf(struct diagnosis *diagnosis);
void check_port(struct diagnosis *diagnosis);
void check_recorder(struct diagnosis *diagnosis);
void check_config(struct diagnosis *diagnosis);

/* These run only in a container. */
void check_container_capabilities(struct diagnosis *diagnosis);
void check_user_namespace(struct diagnosis *diagnosis);
void check_pid_namespace(struct diagnosis *diagnosis);
void check_cgroup_mount(struct diagnosis *diagnosis);
void check_container_names(struct diagnosis *diagnosis);
