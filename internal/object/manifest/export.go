package manifest

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// serverFinalizers are added again by the server or its controllers, when they are needed.
var serverFinalizers = []string{
	"foregroundDeletion", "orphan", "kubernetes.io/pvc-protection", "kubernetes.io/pv-protection",
	"service.kubernetes.io/load-balancer-cleanup", "customresourcecleanup.apiextensions.k8s.io", "batch.kubernetes.io/job-tracking",
}

// Manifest returns an object without what the server sets, so that it can be created again or applied over a live one.
func (o *Object) Manifest() (json.RawMessage, error) {
	d, err := o.document()
	if err != nil {
		return nil, err
	}
	return d.encode()
}

func (o *Object) document() (*document, error) {
	d, err := decode(o.Body)
	if err != nil {
		return nil, err
	}
	if !o.StatusIsData {
		d.drop("", "status")
	}
	if o.VolumeGone {
		d.drop("spec", "volumeName")
	}
	// An owner that is restored has a new UID, and the garbage collector would delete what still names the old one.
	d.drop("metadata", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink", "generateName", "ownerReferences")
	d.drop("metadata.annotations", append(statusAnnotations, lastApplied)...)
	if kept := slices.DeleteFunc(d.GetFinalizers(), func(f string) bool { return slices.Contains(serverFinalizers, f) }); len(kept) > 0 {
		d.SetFinalizers(kept)
	} else {
		d.SetFinalizers(nil)
	}
	d.dropAllocations(Kind(o.Ref), gjson.ParseBytes(o.Body))
	return d, nil
}

// dropAllocations removes what the server or a controller chose for an object of one of Kubernetes' own kinds.
func (d *document) dropAllocations(kind string, object gjson.Result) {
	switch kind {
	case "Namespace":
		d.drop("spec", "finalizers")
		d.drop("metadata.labels", "kubernetes.io/metadata.name")
	case "Service":
		if object.Get("spec.clusterIP").Str != "None" {
			d.drop("spec", "clusterIP", "clusterIPs")
		}
	case "Job.batch":
		if !object.Get("spec.manualSelector").Bool() {
			generated := []string{"controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"}
			d.drop("spec", "selector")
			d.drop("metadata.labels", generated...)
			d.drop("spec.template.metadata.labels", generated...)
		}
	case "PersistentVolumeClaim":
		// The volume's name stays. Without it the claim would bind to any free volume, and the app would start on empty data.
		d.drop("metadata.annotations", "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
			"volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
	case "PersistentVolume":
		// The claim's name stays, which keeps the volume for the restored claim.
		d.drop("spec.claimRef", "uid", "resourceVersion")
		d.drop("metadata.annotations", "pv.kubernetes.io/bound-by-controller")
	case "Pod":
		// Admission refuses a priority or an overhead that is not the one which the pod's class has now.
		d.drop("spec", "nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead")
	case "ClusterRole.rbac.authorization.k8s.io":
		if object.Get("aggregationRule").Exists() {
			d.drop("", "rules")
		}
	case "Secret":
		// A token is good only for the account's old UID. The controller fills in a new one.
		if object.Get("type").Str == "kubernetes.io/service-account-token" {
			d.drop("", "data")
			d.drop("metadata.annotations", "kubernetes.io/service-account.uid")
		}
	}
}

// applyOrder puts a kind after those that it may need. Any other kind goes where the empty string is.
// What checks or answers requests comes last, since it would stand in the way until its own pods run.
var applyOrder = []string{
	"Namespace", CRDKind,
	"PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io", "StorageClass.storage.k8s.io", "IngressClass.networking.k8s.io",
	"LimitRange", "NetworkPolicy.networking.k8s.io", "ServiceAccount", "Secret", "ConfigMap", "PersistentVolume", "PersistentVolumeClaim",
	"ClusterRole.rbac.authorization.k8s.io", "Role.rbac.authorization.k8s.io",
	"ClusterRoleBinding.rbac.authorization.k8s.io", "RoleBinding.rbac.authorization.k8s.io", "Service",
	"",
	// A new quota refuses all that it covers until its controller has counted what is in use.
	"ResourceQuota", "APIService.apiregistration.k8s.io",
	"MutatingAdmissionPolicyBinding.admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
	"MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
}

// Rank orders objects for kubectl apply: the lower goes first.
func Rank(ref event.Ref) int {
	if rank := slices.Index(applyOrder, Kind(ref)); rank >= 0 {
		return rank
	}
	return slices.Index(applyOrder, "")
}
