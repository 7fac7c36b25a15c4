package manifest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// statusAnnotations are where Kubernetes' controllers keep their own notes on an object that people write.
var statusAnnotations = []string{
	"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", "control-plane.alpha.kubernetes.io/leader",
}

// IsStatus reports whether the path of a change is in an object's status, or is a controller's note that serves as that.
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

// Remade reports whether the cluster would make an object again by itself. That is so of all that is [Controlled], and of more.
func Remade(ref event.Ref, body json.RawMessage) bool {
	kind, metadata := Kind(ref), gjson.GetBytes(body, "metadata")
	switch kind {
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		if ref.Namespace == "default" && ref.Name == "kubernetes" {
			return true
		}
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

// bare reports whether an object has nothing but its metadata.
func bare(body json.RawMessage) bool {
	only := true
	gjson.ParseBytes(body).ForEach(func(key, _ gjson.Result) bool {
		only = key.Str == "apiVersion" || key.Str == "kind" || key.Str == "metadata"
		return only
	})
	return only
}

// Redacted reports whether an object is a Secret that shows no value.
func Redacted(ref event.Ref, body json.RawMessage) bool {
	if !IsSecret(ref) {
		return false
	}
	return !slices.ContainsFunc(gjson.GetBytes(body, "data.@values").Array(), func(value gjson.Result) bool { return value.Str != "" })
}

// LooksCut says what an object seems to have lost, or nothing if it looks whole. It is for when
// its source is not described, and cannot see that a field was dropped from the middle.
func LooksCut(ref event.Ref, body json.RawMessage) string {
	switch {
	case Redacted(ref, body):
		return "it shows no values"
	case bare(body) && Kind(ref) != "ServiceAccount":
		return "it shows only metadata"
	case !gjson.GetBytes(body, "metadata.creationTimestamp").Exists():
		return "it lacks fields that every object has"
	}
	return ""
}
