{{- /* Helm renders folders in reverse order of name, so this comes before a template trips on a missing value. */}}
{{- if not (and .Values.placement.hotLine (.Values.rebalancing).hotFor (.Values.sizing).model) }}
{{- fail "--reuse-values leaves out this chart's new defaults, so upgrade with --reset-then-reuse-values." }}
{{- end }}
