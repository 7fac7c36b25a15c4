package columns

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

func autoscalerColumns() []column {
	return []column{
		name(),
		text("Reference", "What is scaled.", func(o *object) string {
			return o.str("spec.scaleTargetRef.kind") + "/" + o.str("spec.scaleTargetRef.name")
		}),
		text("Targets", "Each metric's value, and the value that is aimed at.", autoscalerTargets),
		text("MinPods", "The fewest pods that it scales to.", stringOr("spec.minReplicas", unset)),
		integerAsString("MaxPods", "The most pods that it scales to.", numberAt("spec.maxReplicas")),
		integerAsString("Replicas", "The pods that it last counted.", numberAt("status.currentReplicas")),
		age(),
	}
}

// autoscalerTargets pairs a metric with the reading at the same index, as the server does.
func autoscalerTargets(o *object) string {
	readings := o.get("status.currentMetrics").Array()
	var all []string
	for i, metric := range o.get("spec.metrics").Array() {
		var reading gjson.Result
		if i < len(readings) {
			reading = readings[i]
		}
		all = append(all, metricText(metric, reading))
	}
	return cmp.Or(firstFew(all, 2, len(all), ", "), none)
}

func metricText(metric, reading gjson.Result) string {
	kind := metric.Get("type").Str
	if kind == "" {
		return "<unknown type>"
	}
	// The type names the key that has the details.
	key := gjson.Escape(strings.ToLower(kind[:1]) + kind[1:])
	target, current := metric.Get(key+".target"), reading.Get(key+".current")
	pair := func(field, unit string) string {
		if value := current.Get(field).String(); value != "" {
			return value + unit + "/" + target.Get(field).String() + unit
		}
		return unknown + "/" + target.Get(field).String() + unit
	}
	average := target.Get("averageValue").Exists()
	switch kind {
	case "Pods":
		return pair("averageValue", "")
	case "Object", "External":
		if average {
			return pair("averageValue", "") + " (avg)"
		}
		return pair("value", "")
	case "Resource", "ContainerResource":
		resource := metric.Get(key+".name").Str + ": "
		if average {
			return resource + pair("averageValue", "")
		}
		return resource + pair("averageUtilization", "%")
	}
	return "<unknown type>"
}
