{{/*
The chart reads the config and never rewrites it. Helm's YAML is version 1.1, in which a claim value such
as "no" turns into a boolean, so a policy that went through Helm would not be the one that was tested.
*/}}

{{/* Fails, with the lines to add, on a config that cannot work in a pod. */}}
{{- define "gatehouse.checkConfig" -}}
{{- $config := required "Give the config with --set-file config=gatehouse.yaml" .Values.config | fromYaml }}
{{- with $config.Error }}{{ fail (printf "The config is not valid YAML: %s" .) }}{{ end }}
{{- $needs := list }}
{{- range $key := list "listen" "ops" }}
  {{- if not (has (dig $key "host" "" $config) (list "0.0.0.0" "::")) }}
    {{- $needs = append $needs (printf "%s: { host: 0.0.0.0 }" $key) }}
  {{- end }}
  {{- if not (regexMatch "^[1-9][0-9]*$" (dig $key "port" 1 $config | toString)) }}
    {{- $needs = append $needs (printf "%s.port as a plain number" $key) }}
  {{- end }}
{{- end }}
{{- if not (regexMatch "^/var/lib/gatehouse(/|$)" (toString $config.dataDir)) }}
  {{- $needs = append $needs "dataDir: /var/lib/gatehouse" }}
{{- end }}
{{- range kindIs "slice" $config.secret | ternary $config.secret (list $config.secret) }}
  {{- if not (hasPrefix "${" (toString .)) }}{{ $needs = append $needs "secret: ${GATEHOUSE_SECRET}" }}{{ end }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not (dig "store" "redis" "" $config)) }}
  {{- $needs = append $needs "store: { redis: '${REDIS_URL}' }" }}
{{- end }}
{{- if not (dig "limits" "shutdownDelay" "" $config) }}
  {{- $needs = append $needs "limits: { shutdownDelay: 10s }" }}
{{- end }}
{{- range $name, $upstream := $config.upstreams }}
  {{- if and (kindIs "map" $upstream) (hasKey $upstream "command") }}
    {{- if not $.Values.persistence.homesSize }}
      {{- fail (printf "The upstream %s is a command, so set persistence.homesSize, such as to 10Gi" $name) }}
    {{- end }}
    {{- if not (regexMatch "^/var/lib/gatehouse-homes(/|$)" (dig "process" "root" "" $upstream | toString)) }}
      {{- $needs = append $needs (printf "upstreams.%s.process: { root: /var/lib/gatehouse-homes }" $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $needs }}{{ fail (printf "In a pod, the config needs:\n  %s" (uniq . | join "\n  ")) }}{{ end }}
{{- end }}

{{/* A duration of the config, in whole seconds. */}}
{{- define "gatehouse.seconds" -}}
{{- $written := toString . | nospace | lower }}
{{- if not (regexMatch "^[0-9]+(\\.[0-9]+)?(ms|s|m|h|d)$" $written) }}
  {{- fail (printf "The grace period is worked out from limits.shutdownDelay and limits.shutdownTimeout, so write them as plain durations such as 10s, not %v" .) }}
{{- end }}
{{- $factor := get (dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400) (regexFind "[a-z]+" $written) }}
{{- mulf (regexFind "[0-9.]+" $written) $factor | ceil | int }}
{{- end }}

{{/* Changes with the settings that are read only at start, so that only those replace the pods. */}}
{{- define "gatehouse.startChecksum" -}}
{{- $audit := pick (.audit | default dict) "sink" "sync" "rotateAt" }}
{{- $limits := pick (.limits | default dict) "headersTimeout" "requestTimeout" }}
{{- list (pick . "publicUrl" "listen" "ops" "dataDir" "secret" "store" "log" "admin" "login" "authorizationServer") $audit $limits | toJson | sha256sum }}
{{- end }}
