{{- $console := dict "root" . "component" "console" "values" .Values.console "args" (list "console") "alone" true }}
{{ include "gapless.deployment" $console }}
---
{{ include "gapless.around" $console }}
