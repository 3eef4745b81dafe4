{{/* Each takes the values under a `prometheus` key. */}}

{{- define "plimsoll.prometheusArgs" -}}
- {{ printf "--prometheus-url=%s" .url | quote }}
{{- if .tokenSecret }}
- --prometheus-token-file=/prometheus/token/token
{{- end }}
{{- if .caConfigMap }}
- --prometheus-ca-file=/prometheus/ca/ca.crt
{{- end }}
{{- if .basicAuthSecret }}
- --prometheus-basic-auth-file=/prometheus/basic-auth
{{- end }}
{{- /* The kubelet would expand $(NAME), and turn $$ into $. */}}
{{- range $name, $value := .headers }}
- {{ printf "--prometheus-header=%s=%s" $name $value | replace "$" "$$" | quote }}
{{- end }}
{{- range $name, $_ := .secretHeaders }}
- {{ printf "--prometheus-header-file=%s=/prometheus/headers/%s" $name $name | quote }}
{{- end }}
{{- end }}

{{- define "plimsoll.prometheusMounts" -}}
{{- range $name, $source := dict "token" .tokenSecret "ca" .caConfigMap "basic-auth" .basicAuthSecret "headers" .secretHeaders }}
{{- if $source }}
- {name: prometheus-{{ $name }}, mountPath: /prometheus/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list values optional). */}}
{{- define "plimsoll.prometheusVolumes" -}}
{{- $optional := ternary ", optional: true" "" (last .) }}
{{- with first . }}
{{- range $name, $secret := dict "token" .tokenSecret "basic-auth" .basicAuthSecret }}
{{- if $secret }}
- name: prometheus-{{ $name }}
  secret: {secretName: {{ quote $secret }}{{ $optional }}}
{{- end }}
{{- end }}
{{- with .caConfigMap }}
- name: prometheus-ca
  configMap: {name: {{ quote . }}{{ $optional }}}
{{- end }}
{{- with .secretHeaders }}
- name: prometheus-headers
  projected:
    sources:
      {{- range $name, $from := . }}
      - secret: {name: {{ quote $from.name }}, items: [{key: {{ quote $from.key }}, path: {{ quote $name }}}]{{ $optional }}}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
