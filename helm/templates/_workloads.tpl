{{/* Each takes a dict of `root`, `component`, `args`, and `values`, which is the component's own. */}}

{{/* With `once`, it runs to its end and serves nothing. `place` tells the subscriber's pods apart. */}}
{{- define "gapless.pod" -}}
{{- $v := .root.Values -}}
{{- $settings := include "gapless.settings" . | fromJson -}}
metadata:
  labels:
    {{- include "gapless.labels" . | nindent 4 }}
    {{- with .place }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    checksum/config: {{ include "gapless.toml" . | sha256sum }}
    {{- with $v.pod.annotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  automountServiceAccountToken: false
  # A Service's variables would begin with GAPLESS_ too.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with $v.pod.securityContext }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- range $key, $value := pick $v.pod "nodeSelector" "tolerations" "affinity" "priorityClassName" }}{{ if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}{{ end }}
  {{- with $v.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- if .once }}
  restartPolicy: Never
  {{- else }}
  topologySpreadConstraints:
    {{- range $key := list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
    - topologyKey: {{ $key }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "gapless.selector" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      image: {{ printf "%s:%s" $v.image.repository ($v.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $v.image.pullPolicy }}
      args: {{ toJson .args }}
      env:
        {{- range $name, $value := $settings.env }}
        - {name: {{ $name }}, value: {{ quote $value }}}
        {{- end }}
        {{- if not .once }}
        - {name: GAPLESS_HTTP, value: "{{ $v.pod.listenOn }}:8080"}
        {{- end }}
        {{- range $name, $reference := $settings.referred }}
        - name: {{ $name }}
          valueFrom:
            {{ if .secret }}secretKeyRef{{ else }}configMapKeyRef{{ end }}: {name: {{ .secret | default .configMap | quote }}, key: {{ quote .key }}}
        {{- end }}
        {{- with $v.pod.env }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- if not .once }}
      ports:
        - {name: http, containerPort: 8080}
        {{- if eq .component "bridge" }}
        - {name: mqtt, containerPort: 8883}
        {{- end }}
      livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
      readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5, periodSeconds: 5}
      {{- end }}
      resources: {{ toJson .values.resources }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: settings, mountPath: /etc/gapless, readOnly: true}
  volumes:
    - name: settings
      projected:
        defaultMode: 288 # 0440
        sources:
          - configMap:
              name: {{ include "gapless.name" .root }}-{{ .component }}
              items: [{key: gapless.toml, path: gapless.toml}]
          {{- range $path, $reference := $settings.files }}
          - {{ if .secret }}secret{{ else }}configMap{{ end }}:
              name: {{ .secret | default .configMap | quote }}
              items: [{key: {{ .key | default (base $path) | quote }}, path: {{ quote $path }}}]
          {{- end }}
{{- end }}

{{/* With `alone`, it is one pod, which ends before its successor starts. */}}
{{- define "gapless.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gapless.metadata" . | nindent 2 }}
spec:
  {{- if .alone }}
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  {{- if not (dig "autoscaling" "enabled" false .values) }}
  replicas: {{ .values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels:
      {{- include "gapless.selector" . | nindent 6 }}
      {{- with .place }}{{ toYaml . | nindent 6 }}{{ end }}
  template: {{- include "gapless.pod" . | nindent 4 }}
{{- end }}

{{/* What a component has one of, however many pods it has. */}}
{{- define "gapless.around" -}}
{{ include "gapless.configMap" . }}
---
apiVersion: v1
kind: Service
metadata: {{- include "gapless.metadata" . | nindent 2 }}
spec:
  # Metrics and the console matter most while a server is down.
  publishNotReadyAddresses: true
  selector: {{- include "gapless.selector" . | nindent 4 }}
  ports: [{name: http, port: 8080, targetPort: http}]
{{- if ne .component "console" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gapless.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # No pod is ready during an outage of Kafka, and that must not stop a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gapless.selector" . | nindent 6 }}
{{- end }}
{{- end }}

{{/* A Job with its own ConfigMap, since the release's may not exist yet. Both stay until the next run, for the log. */}}
{{- define "gapless.hook" -}}
{{- $hook := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" "before-hook-creation" -}}
{{ include "gapless.configMap" (merge (dict "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) .) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gapless.metadata" . | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 86400
  template: {{- include "gapless.pod" (merge (dict "once" true) .) | nindent 4 }}
{{- end }}
