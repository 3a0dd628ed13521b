{{/* Short enough to leave room for "-subscriber-NN" in a label's 63 characters. */}}
{{- define "gapless.name" -}}
{{- ternary .Release.Name (printf "%s-gapless" .Release.Name) (contains "gapless" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{/* Prometheus's name for this release. */}}
{{- define "gapless.job" -}}
{{ .Release.Namespace }}/{{ include "gapless.name" . }}
{{- end }}

{{/* The rest take a dict of `root` and, unless they mean the whole release, `component`. */}}
{{- define "gapless.selector" -}}
app.kubernetes.io/name: gapless
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "gapless.labels" -}}
{{ include "gapless.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* `name` replaces the component in the object's name, and `labels` adds to its labels. */}}
{{- define "gapless.metadata" -}}
name: {{ list (include "gapless.name" .root) (.name | default .component) | compact | join "-" }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "gapless.labels" . | nindent 2 }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
