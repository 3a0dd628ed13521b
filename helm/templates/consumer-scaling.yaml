{{- if .Values.consumer.autoscaling.enabled }}
{{- $consumer := dict "root" . "component" "consumer" }}
{{- $name := printf "%s-consumer" (include "gapless.name" .) }}
{{- $kafka := .Values.kafka }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "gapless.metadata" $consumer | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ .Values.consumer.replicas }}
  maxReplicaCount: {{ .Values.consumer.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," $kafka.hosts | quote }}
        consumerGroup: {{ quote $kafka.group }}
        topic: {{ quote $kafka.topic }}
        lagThreshold: {{ int64 .Values.consumer.autoscaling.lagRecords | quote }}
        offsetResetPolicy: earliest
        # While the store is down no offset moves, and more consumers would not help.
        excludePersistentLag: "true"
        tls: {{ dig "tls" (not (empty $kafka.secrets)) $kafka | ternary "enable" "disable" }}
        {{- if $kafka.secrets.password }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") $kafka.mechanism }}
        {{- end }}
{{- if $kafka.secrets }}
      authenticationRef: {name: {{ $name }}}
{{- $references := deepCopy $kafka.secrets }}
{{- with $kafka.username }}
{{- $_ := set $references "username" (dict "configMap" (printf "%s-scaler" (include "gapless.name" $))) }}
---
# KEDA takes a user name only by reference.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gapless.metadata" (dict "root" $ "name" "scaler") | nindent 2 }}
data:
  username: {{ quote . }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "gapless.metadata" $consumer | nindent 2 }}
spec:
  {{- $parameters := dict "ca.crt" "ca" "tls.crt" "cert" "tls.key" "key" "username" "username" "password" "password" }}
  {{- range $kind := list "secret" "configMap" }}
  {{- $targets := list }}
  {{- range $file, $reference := $references }}{{ with get $reference $kind }}
  {{- $targets = append $targets (dict "parameter" (get $parameters $file) "name" . "key" ($reference.key | default $file)) }}
  {{- end }}{{ end }}
  {{ $kind }}TargetRef: {{ toJson $targets }}
  {{- end }}
{{- end }}
{{- end }}
