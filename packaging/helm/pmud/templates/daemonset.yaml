{{- include "pmud.checkValues" . }}
{{- $hasProcesses := include "pmud.presets" . | splitList ", " | has "processes" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "pmud.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pmud.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "pmud.labels" . | nindent 8 }}
        {{- include "pmud.textMap" .Values.podLabels | indent 8 }}
      annotations:
        {{- /* pmud reads these files when it starts, so a change has to replace the pods. */}}
        checksum/config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }}
        {{- include "pmud.textMap" .Values.podAnnotations | indent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: {{ or .Values.hostPID .Values.profiles $hasProcesses }}
      hostNetwork: {{ .Values.hostNetwork | default false }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: pmud
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: ["--listen", ":{{ int .Values.port }}"]
          ports:
            - name: metrics
              containerPort: {{ int .Values.port }}
          securityContext:
            {{- include "pmud.securityContext" . | nindent 12 }}
          resources: {{ .Values.resources | default dict | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          startupProbe:
            httpGet: {path: /-/ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/pmud, readOnly: true}
            {{- if .Values.token.enabled }}
            - {name: token, mountPath: /etc/pmud-token, readOnly: true}
            {{- end }}
            {{- if (.Values.recorder).enabled }}
            - {name: recordings, mountPath: /var/lib/pmud}
            {{- end }}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
            - {name: container-names, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ include "pmud.name" . | quote }}
        {{- if .Values.token.enabled }}
        - name: token
          secret:
            secretName: {{ include "pmud.secretName" . | quote }}
            items: [{key: token, path: token}]
            defaultMode: 256 # 0400
        {{- end }}
        {{- if (.Values.recorder).enabled }}
        - name: recordings
          hostPath:
            path: {{ include "pmud.text" .Values.recorder.hostPath }}
            type: DirectoryOrCreate
        {{- end }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        # It holds only links. The logs that they lead to are not mounted.
        - name: container-names
          hostPath: {path: /var/log/containers, type: Directory}
