{{/* 90% of a memory quantity, for GOMEMLIMIT: the collector must work harder before the kernel kills. */}}
{{- define "kubewake.goMemLimit" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[a-zA-Z]*$" (toString .) -}}
{{- $number := toString . | trimSuffix $unit | float64 -}}
{{- if not (and (hasKey $units $unit) (gt $number 0.0)) -}}
  {{- fail (printf "the memory limit is %v: write it like 512Mi or 2Gi" .) -}}
{{- end -}}
{{- printf "%dMiB" (divf (mulf $number (get $units $unit) 0.9) 1048576 | int64) -}}
{{- end -}}
