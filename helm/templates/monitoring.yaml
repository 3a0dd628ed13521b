{{- $monitoring := .Values.monitoring }}
{{- $job := include "gapless.job" . }}
{{- $metadata := include "gapless.metadata" (dict "root" . "labels" $monitoring.labels) }}
{{- if $monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "gapless.selector" (dict "root" .) | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $monitoring.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
{{- end }}
{{- if $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- $metadata | nindent 2 }}
{{- $rules := .Files.Get "alerts/rules.yaml" | replace `job="gapless"` (printf "job=%q" $job) }}
spec: {{- $rules | replace "runbook_url: docs" (printf "runbook_url: %s" (trimSuffix "/" $monitoring.docsUrl)) | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gapless.metadata" (dict "root" . "name" "dashboards" "labels" $monitoring.dashboardLabels) | nindent 2 }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  gapless-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
