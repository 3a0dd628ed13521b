{{- if .Values.dispatcher.enabled }}
{{- $dispatcher := dict "root" . "component" "dispatcher" "values" .Values.dispatcher "args" (list "dispatcher") }}
{{ include "gapless.deployment" $dispatcher }}
---
{{ include "gapless.around" $dispatcher }}
{{- end }}
