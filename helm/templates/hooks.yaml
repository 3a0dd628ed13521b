{{- $job := dict "root" . "values" .Values.migration }}
{{- if .Values.migration.enabled }}
{{- $args := list "migrate" (printf "--nodes=%d" (int .Values.migration.nodes)) }}
{{ include "gapless.hook" (merge (dict "component" "migrate" "hook" "pre-install,pre-upgrade" "args" $args) $job) }}
---
{{- end }}
{{ include "gapless.hook" (merge (dict "component" "doctor" "hook" "test" "args" (list "doctor")) $job) }}
