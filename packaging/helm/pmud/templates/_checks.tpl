{{/* What values.schema.json cannot check, or could explain only with a regular expression. */}}
{{- define "pmud.checkValues" -}}
{{- $presets := include "pmud.presets" . | splitList ", " | compact }}

{{- if not (regexMatch "^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$" .Values.image.repository) }}
{{- fail (printf "image.repository: %q is not a name such as registry.example.org/pmud. The tag goes in image.tag" .Values.image.repository) }}
{{- end }}
{{- if not (regexMatch "^(\\w[\\w.-]{0,127}(@sha256:[0-9a-f]{64})?)?$" (.Values.image.tag | default "")) }}
{{- fail (printf "image.tag: %q is not a tag such as 0.1.0, or 0.1.0@sha256:DIGEST" .Values.image.tag) }}
{{- end }}

{{- if and (not $presets) (not (trim (.Values.config | default ""))) }}
{{- fail "presets and config are both empty, so there is nothing to count. Name a preset, such as containers" }}
{{- end }}
{{- /* Helm cannot send these to the API server. */}}
{{- with regexFind "[\\x{7f}-\\x{9f}]" (.Values.config | default "") }}
{{- fail (printf "config has the control character %+q. Remove it" .) }}
{{- end }}
{{- range list "contention" "processes" "syscalls" "syscall_latency" "runqueue" "block_latency" "locks" "kvm" "tcp" "schedstats" }}
{{- if and (has . $presets) (not $.Values.bpf) }}
{{- fail (printf "the preset %s needs BPF. Set bpf=true, or leave the preset out" .) }}
{{- end }}
{{- end }}
{{- if and (regexMatch "(?im)^\\s*\\[\\s*profile\\s" (.Values.config | default "")) (not .Values.profiles) }}
{{- fail "config has a [profile] section, which needs more rights than counters do. Set profiles=true" }}
{{- end }}
{{- if and (regexMatch "(?im)^\\s*(\\[\\s*trace\\s|trace_over\\s*=)" (.Values.config | default "")) (not (and .Values.profiles .Values.bpf)) }}
{{- fail "config has a trace, which needs BPF and the rights of a profile. Set profiles=true and bpf=true" }}
{{- end }}
{{- if and (regexMatch "(?im)^\\s*\\[\\s*(recorder\\s*\\]|trigger\\s)" (.Values.config | default "")) (not (.Values.recorder).enabled) }}
{{- fail "config has a [recorder] or [trigger] section, which needs a folder of the node. Set recorder.enabled=true" }}
{{- end }}
{{- if and (.Values.recorder).enabled (not (regexMatch "^/+[^/]" .Values.recorder.hostPath)) }}
{{- fail (printf "recorder.hostPath: %q is not a folder such as /var/lib/pmud-pod" .Values.recorder.hostPath) }}
{{- end }}

{{- with .Values.token.existingSecret }}
{{- if not $.Values.token.enabled }}
{{- fail "token.existingSecret is set, but token.enabled is false. Remove one of the two" }}
{{- end }}
{{- if not (regexMatch "^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$" .) }}
{{- fail (printf "token.existingSecret: %q is not the name of a Secret" .) }}
{{- end }}
{{- end }}

{{- if not (regexMatch "^([1-9][0-9]*(h|m|s|ms))+$" .Values.podMonitor.interval) }}
{{- fail (printf "podMonitor.interval: %q is not a duration such as 15s" .Values.podMonitor.interval) }}
{{- end }}

{{- range $key, $_ := include "pmud.labels" . | fromYaml }}
{{- if or (hasKey ($.Values.podLabels | default dict) $key) (hasKey ($.Values.podMonitor.labels | default dict) $key) }}
{{- fail (printf "the chart sets the label %s itself. Take it out of podLabels and podMonitor.labels" $key) }}
{{- end }}
{{- end }}
{{- end }}
