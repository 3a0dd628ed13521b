{{- $consumer := dict "root" . "component" "consumer" "values" .Values.consumer "args" (list "consumer") }}
{{ include "gapless.deployment" $consumer }}
---
{{ include "gapless.around" $consumer }}
