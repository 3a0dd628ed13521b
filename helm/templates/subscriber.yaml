{{- /*
A Deployment for each pod, which is dealt its shards in turn. A StatefulSet would change its pods one after another,
so that two held the same shard meanwhile, and scaling it by hand would leave shards unread.
*/}}
{{- if .Values.subscriber.enabled }}
{{- $subscriber := dict "root" . "component" "subscriber" "values" .Values.subscriber "alone" true }}
{{- $replicas := int .Values.subscriber.replicas }}
{{- if gt $replicas (len .Values.subscriber.shards) }}
{{- fail "subscriber.replicas is more than there are subscriber.shards; split the topics into more shards" }}
{{- end }}
{{ include "gapless.around" $subscriber }}
{{- range $place := until $replicas }}
{{- $args := list "bridge" }}
{{- range $index, $shard := $.Values.subscriber.shards }}
{{- if eq (mod $index $replicas) $place }}{{ $args = append $args (printf "--shard=%s" $shard.name) }}{{ end }}
{{- end }}
{{- $own := dict "name" (printf "subscriber-%d" $place) "place" (dict "gapless/place" (toString $place)) "args" $args }}
---
{{ include "gapless.deployment" (merge $own $subscriber) }}
{{- end }}
{{- end }}
