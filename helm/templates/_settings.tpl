{{/* What each process is told: its configuration file, its variables, and the files beside them in /etc/gapless. */}}

{{/* What a component uses. It is given no other secret. */}}
{{- define "gapless.uses" -}}
{{- $v := .root.Values -}}
{{- $listens := ternary "listener credentials" "" $v.bridge.enabled -}}
{{- get (dict
  "bridge" "kafka registry register listener credentials"
  "subscriber" "kafka registry register broker"
  "consumer" "kafka registry scylla"
  "console" (printf "kafka registry scylla register tokens signingKey %s" (ternary "credentials" "" $v.bridge.enabled))
  "dispatcher" "kafka scylla signingKey"
  "migrate" "kafka registry scylla"
  "doctor" (printf "kafka registry scylla register %s %s" $listens (ternary "broker" "" $v.subscriber.enabled))
) .component -}}
{{- end }}

{{/* JSON's strings, numbers and arrays are TOML's too. */}}
{{- define "gapless.toml" -}}
{{- $v := .root.Values -}}
{{- $uses := include "gapless.uses" . | splitList " " -}}
{{ $v.config }}
[kafka]
hosts = {{ join "," $v.kafka.hosts | toJson }}
topic = {{ toJson $v.kafka.topic }}
group = {{ toJson $v.kafka.group }}
partitions = {{ toJson $v.kafka.partitions }}
{{- with $v.registry.url }}
registry = {{ toJson . }}
{{- end }}
{{- range $name, $value := $v.kafka.properties }}
properties.{{ toJson $name }} = {{ toJson $value }}
{{- end }}
{{- if has "scylla" $uses }}

[scylla]
hosts = {{ join "," $v.scylla.hosts | toJson }}
{{- range $name, $value := pick $v.scylla "keyspace" "datacenter" "consistency" }}{{ if $value }}
{{ $name }} = {{ toJson $value }}
{{- end }}{{ end }}
{{- end }}
{{- if has "broker" $uses }}{{ range $v.subscriber.shards }}

[[mqtt.shard]]
name = {{ toJson .name }}
subscribe = {{ toJson .subscribe }}
{{- end }}{{ end }}
{{- if has "tokens" $uses }}{{ range $v.console.tokens }}

[[console.token]]
name = {{ toJson .name }}
role = {{ toJson .role }}
secret_file = "tokens/{{ .name }}"
{{- end }}{{ end }}
{{- end }}

{{/* As JSON: `env`, from name to value; `referred`, from name to reference; and `files`, from path to reference. */}}
{{- define "gapless.settings" -}}
{{- $v := .root.Values -}}
{{- $uses := include "gapless.uses" . | splitList " " -}}
{{- $env := dict "GAPLESS_CONFIG" "/etc/gapless/gapless.toml" -}}
{{- $files := dict -}}

{{- range $part, $server := dict "kafka" $v.kafka "scylla" $v.scylla "registry" $v.registry "broker" $v.subscriber }}
  {{- if has $part $uses }}
    {{- range $file, $reference := $server.secrets }}
      {{- $_ := set $files (printf "%s/%s" $part $file) $reference }}
      {{- $_ := set $env (printf "GAPLESS_%s_SECRETS" (upper $part)) (printf "/etc/gapless/%s" $part) }}
    {{- end }}
    {{- range $key, $value := pick $server "username" "tls" }}
      {{- if ne (toString $value) "" }}{{ $_ := set $env (printf "GAPLESS_%s_%s" $part $key | upper) (toString $value) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $v.kafka.secrets.password }}{{ $_ := set $env "GAPLESS_KAFKA_MECHANISM" $v.kafka.mechanism }}{{ end }}

{{- if has "broker" $uses }}
  {{- $_ := set $env "GAPLESS_BROKER" (required "give subscriber.broker, such as mqtts://broker.example:8883" $v.subscriber.broker) }}
  {{- $_ := set $env "GAPLESS_CLIENT_ID" ($v.subscriber.clientId | default (include "gapless.name" .root)) }}
{{- end }}

{{- if has "listener" $uses }}
  {{- $_ := set $env "GAPLESS_MQTT" (printf "%s:8883" $v.pod.listenOn) }}
  {{- with $v.bridge.tlsSecret }}
    {{- $_ := merge $files (dict "listener/tls.crt" (dict "secret" .) "listener/tls.key" (dict "secret" .)) }}
    {{- with $v.bridge.clientCa }}{{ $_ := set $files "listener/ca.crt" . }}{{ end }}
    {{- $_ := set $env "GAPLESS_LISTENER_SECRETS" "/etc/gapless/listener" }}
  {{- else }}
    {{- if $v.bridge.clientCa }}{{ fail "bridge.clientCa needs bridge.tlsSecret" }}{{ end }}
    {{- $_ := set $env "GAPLESS_LISTENER_PLAINTEXT" "true" }}
  {{- end }}
{{- end }}

{{- $mayHave := or (has "broker" $uses) (has "tokens" $uses) | ternary $v.subscriber.credentials dict }}
{{- with has "credentials" $uses | ternary $v.bridge.credentials $mayHave }}
  {{- $_ := set $files "credentials" . }}
  {{- $_ := set $env "GAPLESS_LISTENER_CREDENTIALS" "/etc/gapless/credentials" }}
{{- end }}

{{- if and $v.register (has "register" $uses) }}
  {{- $_ := set $files "register.toml" $v.register }}
  {{- $_ := set $env "GAPLESS_REGISTER" "/etc/gapless/register.toml" }}
{{- end }}

{{- if has "tokens" $uses }}{{ range $v.console.tokens }}{{ $_ := set $files (printf "tokens/%s" .name) . }}{{ end }}{{ end }}

{{- $referred := dict }}
{{- if $v.dispatcher.enabled }}
  {{- if ne .component "consumer" }}{{ $_ := set $env "GAPLESS_COMMANDS" "true" }}{{ end }}
  {{- if has "signingKey" $uses }}
    {{- $_ := set $referred "GAPLESS_COMMANDS_KEY" (merge (dict) $v.dispatcher.signingKey (dict "key" "commands.key")) }}
  {{- end }}
{{- end }}
{{- with .values.webhook }}{{ $_ := set $referred "GAPLESS_WEBHOOK" (merge (dict) . (dict "key" "webhook")) }}{{ end }}

{{- dict "env" $env "referred" $referred "files" $files | toJson }}
{{- end }}

{{/* `annotations` makes it a hook. */}}
{{- define "gapless.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gapless.metadata" . | nindent 2 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data: {{- dict "gapless.toml" (include "gapless.toml" . | trim | printf "%s\n") | toYaml | nindent 2 }}
{{- end }}
