package change

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// serverFields are written by the API server after it has updated managedFields, or on a path that does not update
// them. Whoever owned such a field before still does, and so would be named for a change that it did not make.
// They come from the strategies, subresources and conversions in Kubernetes' pkg/registry and pkg/apis.
var serverFields = []struct {
	// kind is empty for any. A change is meant if its path contains one of paths.
	kind  string
	paths []string
	// cause, if set, is the field whose change makes the server write. Clients can set the paths too,
	// so a manager is dropped only if the cause changed, and was not set by that manager.
	cause string
}{
	{"DaemonSet", []string{`metadata.annotations["deprecated.daemonset.template.generation"]`}, ""},
	{"HorizontalPodAutoscaler", []string{`"autoscaling.alpha.kubernetes.io/conditions"`, `"autoscaling.alpha.kubernetes.io/current-metrics"`}, ""},
	{"Namespace", []string{"status.phase"}, ""},
	{"PersistentVolume", []string{"status.lastPhaseTransitionTime"}, ""},
	{"CustomResourceDefinition", []string{"status.storedVersions"}, "spec.versions"},
	{"DeviceTaintRule", []string{"spec.taint.timeAdded"}, "spec.taint.effect"},
	{"Service", []string{"spec.clusterIP", "spec.ipFamil", ".nodePort", "spec.healthCheckNodePort"}, "spec.type"},
	{"Service", []string{"spec.clusterIPs", "spec.ipFamilies"}, "spec.ipFamilyPolicy"},
	{"Service", []string{"spec.healthCheckNodePort"}, "spec.externalTrafficPolicy"},
	// A binding writes these.
	{"Pod", []string{"status.conditions[PodScheduled]", `metadata.labels["topology.kubernetes.io/`}, "spec.nodeName"},
	// The deprecated field is a copy of the newer one, in a pod and in every template of one.
	{"", []string{"spec.serviceAccount"}, "spec.serviceAccountName"},
}

// dropServerWrites removes the manager from each change that the API server made by itself.
func dropServerWrites(changes []event.Change, object, managedFields string) {
	if managedFields == "" {
		return
	}
	kind := gjson.Get(object, "kind").Str
	for i, c := range changes {
		// A server-side apply of stringData makes its manager own that, and the server then copies the values into data.
		copied := kind == "Secret" && strings.HasPrefix(c.Path, "data") && strings.Contains(managedFields, `"f:stringData"`)
		if c.Manager != "" && (copied || serverWrote(kind, c, changes)) {
			changes[i].Manager = ""
		}
	}
}

func serverWrote(kind string, c event.Change, changes []event.Change) bool {
	for _, field := range serverFields {
		if field.kind != kind && field.kind != "" || !slices.ContainsFunc(field.paths, func(path string) bool { return strings.Contains(c.Path, path) }) {
			continue
		}
		if field.cause == "" || !strings.Contains(c.Path, field.cause) && slices.ContainsFunc(changes, func(other event.Change) bool {
			return strings.Contains(other.Path, field.cause) && other.Manager != c.Manager
		}) {
			return true
		}
	}
	return false
}
