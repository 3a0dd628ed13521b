{{- if .Values.bridge.enabled }}
{{- $bridge := dict "root" . "component" "bridge" "values" .Values.bridge "args" (list "bridge") }}
{{ include "gapless.deployment" $bridge }}
---
{{ include "gapless.around" $bridge }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gapless.metadata" (dict "root" . "name" "mqtt") | nindent 2 }}
  annotations: {{ toJson .Values.bridge.service.annotations }}
spec:
  type: {{ .Values.bridge.service.type }}
  selector: {{- include "gapless.selector" $bridge | nindent 4 }}
  ports: [{name: mqtt, port: {{ .Values.bridge.service.port }}, targetPort: mqtt}]
{{- if .Values.bridge.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "gapless.metadata" $bridge | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "gapless.name" . }}-bridge}
  minReplicas: {{ .Values.bridge.replicas }}
  maxReplicas: {{ .Values.bridge.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.bridge.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
