# docs/kubernetes.md explains these values.

image:
  # The name that packaging/build-image gives by default.
  repository: localhost/pmud
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# pmud's default presets, and `containers`.
presets: [cpu, scheduler, memory, block, network, containers]
# More presets, such as [contention, processes].
extraPresets: []
# INI text that pmud reads after the chart's own settings. It is not a template.
config: ""
port: 9464

token:
  # With false, every pod in the cluster can read the metrics.
  enabled: true
  # A Secret of your own, with the key `token`. Without one, the chart makes a token.
  existingSecret: ""

recorder:
  # Keeps every tick, stack and trace on the node. Put its limits under [recorder] in `config`.
  enabled: false
  # The node's folder, which outlives the pod. Two releases cannot share one.
  hostPath: /var/lib/pmud-pod

podMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  # For the operator's podMonitorSelector, such as {release: kube-prometheus-stack}.
  labels: {}
  # No longer than pmud's window, or peaks and derived values miss part of the time.
  interval: 15s
  metricRelabelings: []

# Grants CAP_BPF. Without it, pmud counts by container with cgroup perf events, which cost more.
bpf: true
# Grants CAP_SYS_ADMIN, for nodes with kernel.perf_event_paranoid above 2 (Debian and Ubuntu).
sysAdmin: false
# Grants what [profile] and [trace] sections and trace_over need, including hostPID.
profiles: false
# For sections with `by = task.pid`. The preset `processes` turns it on by itself.
hostPID: false
hostNetwork: false
# Each field replaces that of the container's securityContext, such as seccompProfile.
securityContext: {}

# A CPU limit would delay pmud's readings.
resources:
  requests:
    cpu: 20m
    memory: 64Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
