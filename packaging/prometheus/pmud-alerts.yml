# Alerts on pmud itself, and on what it sees of its hosts.
groups:
  - name: pmud-health
    rules:
      - alert: PmudDown
        expr: up{job="pmud"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pmud on {{ $labels.instance }} does not answer, or its numbers are stale"
      - alert: PmudRestarting
        expr: changes(process_start_time_seconds{job="pmud"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "pmud on {{ $labels.instance }} keeps restarting"
      - alert: PmudReloadFailed
        expr: pmud_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pmud on {{ $labels.instance }} refused its new config and runs the old one"
      - alert: PmudRecorderDown
        expr: pmud_recorder_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pmud on {{ $labels.instance }} cannot record; its log says why"
      - alert: PmudRecorderLosingTicks
        expr: increase(pmud_recorder_lost_ticks_total[15m]) > 0 and pmud_recorder_up == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The recording on {{ $labels.instance }} keeps getting gaps"
      - alert: PmudEventFailing
        expr: count without (event) (pmud_event_failure{reason!="lent"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot count section {{ $labels.section }}: {{ $labels.reason }}"
      - alert: PmudCountersLent
        expr: count without (section, event, reason) (pmud_event_failure{reason="lent"})
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "pmud on {{ $labels.instance }} still waits for SIGUSR2"
      - alert: PmudLowCoverage
        expr: pmud_section_coverage_ratio < 0.1 and pmud_section_up == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} counts section {{ $labels.section }} under a tenth of the time"

  - name: pmud-hosts
    rules:
      - alert: HostOomKills
        expr: increase(pmud_oom_victims_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The OOM killer struck on {{ $labels.instance }}"
      - alert: HostDirectReclaim
        expr: rate(pmud_direct_reclaims_total[5m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Allocations on {{ $labels.instance }} keep stalling to reclaim memory"
      - alert: HostBlockErrors
        expr: rate(pmud_block_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Block requests on {{ $labels.instance }} keep failing"
      - alert: HostMachineChecks
        expr: increase(pmud_machine_checks_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} logged a machine check"
      - alert: HostMemoryErrors
        expr: increase(pmud_memory_error_reports_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The memory controllers of {{ $labels.instance }} report errors"

  # No alert here has a pid, a container's id or a culprit among its labels, so it stays the same
  # alert while those come and go.
  - name: pmud-workloads
    rules:
      - alert: WorkloadSlowedByNeighbour
        expr: |
          workload:pmud_neighbour_wait_seconds:rate5m > 0.1
          unless workload:pmud_neighbour_wait_seconds:rate5m < 0.25 * workload:pmud_cpu_seconds:rate5m
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.workload }} on {{ $labels.instance }} waits {{ humanizeDuration $value }} of each
            second for CPUs that its neighbours use
            {{- range printf `topk(1, workload_culprit:pmud_cpu_wait_seconds:rate5m{job=%q, instance=%q,
            workload=%q, culprit!~"__(self|throttled|host|other)__"})`
            $labels.job $labels.instance $labels.workload | query }}, most of all
            {{ .Labels.culprit }}{{ end }}
      - alert: WorkloadThrottled
        expr: |
          workload:pmud_quota_wait_seconds:rate5m > 0.1
          unless workload:pmud_quota_wait_seconds:rate5m < 0.25 * workload:pmud_cpu_seconds:rate5m
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.workload }} on {{ $labels.instance }} waits {{ humanizeDuration $value }} of each
            second for its own CPU quota
      - alert: ContainerMajorFaults
        expr: sum without (container_id) (rate(pmud_container_major_page_faults_total[5m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ with $labels.pod }}{{ $labels.namespace }}/{{ . }}/{{ end }}{{ $labels.container }} on
            {{ $labels.instance }} keeps waiting for pages from storage, and may be short of memory
      - alert: ProcessMajorFaults
        expr: |
          sum without (task_pid) (rate(pmud_process_major_page_faults_total{task_pid!="__other__"}[5m]))
          > 100
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.task_comm }} on {{ $labels.instance }} keeps waiting for pages from storage"
