package manifest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/wire"
)

// statusAnnotations are where Kubernetes' controllers keep their own notes on an object that people write.
var statusAnnotations = []string{
	"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", "control-plane.alpha.kubernetes.io/leader",
}

// StatusIsData reports whether an object's status is a field like any other, at some time from since on. A zero since is now.
// That is so where its resource has no status subresource. It is assumed of a custom resource if no description says,
// since the API server ignores a status that it need not be sent, and erases one that it needs.
func StatusIsData(descriptions wire.Descriptions, e *wire.Event, since time.Time) bool {
	said := false
	for _, d := range slices.Backward(descriptions[e.Key.OfSource()]) {
		if d.StatusSubresource != nil && !*d.StatusSubresource {
			return true
		}
		said = said || d.StatusSubresource != nil
		if since.IsZero() || !d.Stored.After(since) {
			break
		}
	}
	return !said && !builtIn(e.Ref)
}

func builtIn(ref event.Ref) bool {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	return slices.ContainsFunc(catalog.BuiltIn().Entries, func(e catalog.Entry) bool { return e.Kind == kind.Kind && e.GVR.Group == kind.Group })
}

// IsStatus reports whether the path of a change is in an object's status, or is a controller's note that serves as that.
// It does not apply where [StatusIsData].
func IsStatus(path string) bool {
	if path == "status" || strings.HasPrefix(path, "status.") || strings.HasPrefix(path, "status[") {
		return true
	}
	return slices.ContainsFunc(statusAnnotations, func(key string) bool { return path == "metadata.annotations["+strconv.Quote(key)+"]" })
}

// Controlled reports whether a controller writes an object. Most such objects name it as their owner. The rest are known by sight.
func Controlled(ref event.Ref, body json.RawMessage) bool {
	get := func(path string) gjson.Result { return gjson.GetBytes(body, path) }
	switch Kind(ref) {
	case "Lease.coordination.k8s.io", "IPAddress.networking.k8s.io":
		return true
	case "ConfigMap":
		if ref.Name == "kube-root-ca.crt" {
			return true
		}
	case "ServiceAccount":
		if ref.Name == "default" && bare(body) && !get("metadata.annotations").Exists() && !get("metadata.labels").Exists() {
			return true
		}
	case "Endpoints":
		if get(`metadata.labels.endpoints\.kubernetes\.io/managed-by`).Exists() || !get("subsets").Exists() ||
			get(`metadata.annotations.endpoints\.kubernetes\.io/last-change-trigger-time`).Exists() || get("subsets.0.*ddresses.0.targetRef").Exists() {
			return true
		}
	}
	return get("metadata.ownerReferences.#(controller==true)").Exists()
}

// reportKinds describe machines and what happened on them. Nothing comes back by applying one.
var reportKinds = []string{
	"Node", "ComponentStatus", "CSINode.storage.k8s.io", "CSIStorageCapacity.storage.k8s.io", "VolumeAttachment.storage.k8s.io",
	"CertificateSigningRequest.certificates.k8s.io", "ResourceSlice.resource.k8s.io", "NodeMetrics.metrics.k8s.io", "PodMetrics.metrics.k8s.io",
}

// Remade reports whether the cluster would make an object again by itself. That is so of most that is [Controlled], and of more.
func Remade(ref event.Ref, body json.RawMessage) bool {
	kind, metadata := Kind(ref), gjson.GetBytes(body, "metadata")
	switch kind {
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		if ref.Namespace == "default" && ref.Name == "kubernetes" {
			return true
		}
	case "Secret", "PersistentVolume":
		// An operator may make another of the same name, but not with the same data.
		return false
	case "PersistentVolumeClaim":
		// A pod's ephemeral volume is scratch space, and the pod would not start beside a claim that it does not own.
		owner := metadata.Get("ownerReferences.#(controller==true)")
		return owner.Get("apiVersion").Str == "v1" && owner.Get("kind").Str == "Pod"
	case "ServiceCIDR.networking.k8s.io":
		return ref.Name == "kubernetes"
	case "PriorityClass.scheduling.k8s.io":
		return strings.HasPrefix(ref.Name, "system-")
	}
	return IsEvent(ref) || slices.Contains(reportKinds, kind) || Controlled(ref, body) ||
		metadata.Get(`labels.kube-aggregator\.kubernetes\.io/automanaged`).Exists() ||
		metadata.Get(`annotations.apf\.kubernetes\.io/autoupdate-spec`).Str == "true" ||
		metadata.Get(`labels.kubernetes\.io/bootstrapping`).Str == "rbac-defaults" &&
			metadata.Get(`annotations.rbac\.authorization\.kubernetes\.io/autoupdate`).Str != "false"
}

// Finished reports whether an object is a Job or a pod that has run to its end, and would run again if it were created anew.
func Finished(ref event.Ref, body json.RawMessage) bool {
	get := func(path string) gjson.Result { return gjson.GetBytes(body, path) }
	switch Kind(ref) {
	case "Job.batch":
		return slices.ContainsFunc(get(`status.conditions.#(status=="True")#.type`).Array(), func(condition gjson.Result) bool {
			return slices.Contains([]string{"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"}, condition.Str)
		})
	case "Pod":
		// A pod that is deleted or evicted reaches these phases too, without having done its work.
		phase := get("status.phase").Str
		return (phase == "Succeeded" || phase == "Failed") && get("spec.restartPolicy").Str != "Always" && !terminating(body)
	}
	return false
}

func terminating(body json.RawMessage) bool {
	return gjson.GetBytes(body, "metadata.deletionTimestamp").Str != ""
}

// bare reports whether an object has nothing but its metadata.
func bare(body json.RawMessage) bool {
	only := true
	gjson.ParseBytes(body).ForEach(func(key, _ gjson.Result) bool {
		only = key.Str == "apiVersion" || key.Str == "kind" || key.Str == "metadata"
		return only
	})
	return only
}
