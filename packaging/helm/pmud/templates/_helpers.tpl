{{- define "pmud.name" -}}
{{ contains "pmud" .Release.Name | ternary .Release.Name (printf "%s-pmud" .Release.Name) }}
{{- end }}

{{- define "pmud.selector" -}}
app.kubernetes.io/name: pmud
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "pmud.labels" -}}
{{ include "pmud.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
{{- end }}

{{- define "pmud.metadata" -}}
name: {{ include "pmud.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "pmud.labels" . | nindent 2 }}
{{- end }}

{{/* Any text as a YAML string. Helm would delete the words "<no value>" from its output. */}}
{{- define "pmud.text" -}}
{{ quote . | replace "<" "\\x3c" }}
{{- end }}

{{- define "pmud.textMap" -}}
{{- range $key, $value := . }}
{{ include "pmud.text" $key }}: {{ include "pmud.text" $value }}
{{- end }}
{{- end }}

{{- define "pmud.secretName" -}}
{{ .Values.token.existingSecret | default (include "pmud.name" .) }}
{{- end }}

{{/* The schema allows only the names of presets, so none needs quoting in the INI file. */}}
{{- define "pmud.presets" -}}
{{ concat (.Values.presets | default list) (.Values.extraPresets | default list) | uniq | join ", " }}
{{- end }}

{{- define "pmud.ini" -}}
[daemon]
presets = {{ include "pmud.presets" . }}
include = config.ini
{{- if .Values.token.enabled }}

[http]
bearer_token_file = /etc/pmud-token/token
anonymous_health = yes
{{- end }}
{{- if (.Values.recorder).enabled }}

[recorder]
{{- end }}
{{ end }}

{{/*
The token in base64: that of the installed Secret, or else a new one. A new one is kept in the
values for this rendering, so that the Secret and the pods' checksum agree.
*/}}
{{- define "pmud.token" -}}
{{- if not .Values.token.base64 }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "pmud.name" .) }}
{{- $token := dig "data" "token" "" $installed | default (randAlphaNum 48 | b64enc) }}
{{- $_ := set .Values.token "base64" $token }}
{{- end }}
{{- .Values.token.base64 }}
{{- end }}

{{/*
pmud runs as root because runtimes give capabilities to no other user, and only root can read
tracefs. The process that serves HTTP changes to the user nobody, which takes SETUID and SETGID.
KILL lets the collector end that process if it hangs. The recorder is nobody too, and CHOWN lets the
collector give it the new folder.
*/}}
{{- define "pmud.securityContext" -}}
{{- $capabilities := list "PERFMON" "SETUID" "SETGID" "KILL" }}
{{- if .Values.bpf }}
{{- $capabilities = append $capabilities "BPF" }}
{{- end }}
{{- if (.Values.recorder).enabled }}
{{- $capabilities = append $capabilities "CHOWN" }}
{{- end }}
{{- if .Values.sysAdmin }}
{{- $capabilities = append $capabilities "SYS_ADMIN" }}
{{- end }}
{{- if .Values.profiles }}
{{- $capabilities = concat $capabilities (list "SYS_PTRACE" "DAC_READ_SEARCH" "CHECKPOINT_RESTORE" "SYSLOG" "IPC_LOCK") }}
{{- end }}
{{- $context := dict
      "runAsUser" 0
      "runAsGroup" 0
      "privileged" false
      "allowPrivilegeEscalation" false
      "readOnlyRootFilesystem" true
      "seccompProfile" (dict "type" "RuntimeDefault")
      "capabilities" (dict "drop" (list "ALL") "add" $capabilities) }}
{{- if .Values.profiles }}
{{- $_ := set $context "appArmorProfile" (dict "type" "Unconfined") }}
{{- end }}
{{- range $field, $value := .Values.securityContext }}
{{- $_ := set $context $field $value }}
{{- end }}
{{- toYaml $context }}
{{- end }}
