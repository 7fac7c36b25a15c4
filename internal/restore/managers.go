package restore

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubewake/kubewake/internal/words"
)

const (
	helmManager = "helm"
	// maxRelease bounds what a release's Secret, of at most 1 MiB, may unpack to.
	maxRelease = 64 << 20
)

// placeholder is a field that no object has. With no entry at all in managedFields,
// the next apply would first give every field to "before-first-apply", and conflict with that.
var placeholder = metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:restored by kubewake":{}}}}`)

// handOver gives up the fields that a write has taken, since a server-side apply that changes one would end in a conflict.
//
// Helm gets those that its release had set, so that it also removes the ones that the next chart lacks. It must get no
// others, or it would remove those too: a claim's volume, an autoscaler's replicas, data that an operator fills in. The rest get no manager.
func (w *writer) handOver(ctx context.Context, s *Step, stored *unstructured.Unstructured) error {
	helm := w.helmFields(ctx, s, stored)
	return w.edit(ctx, s, func(object *unstructured.Unstructured) {
		others := slices.DeleteFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == fieldManager || len(helm) > 0 && appliedByHelm(e)
		})
		object.SetManagedFields(append(append(others, helm...), metav1.ManagedFieldsEntry{
			Manager: fieldManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: s.Ref.APIVersion, FieldsType: "FieldsV1", FieldsV1: placeholder,
		}))
	})
}

func appliedByHelm(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == helmManager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// helmFields returns Helm's entry in an object's managedFields, if that can be known. The server works it out in a dry run of Helm's own apply.
func (w *writer) helmFields(ctx context.Context, s *Step, stored *unstructured.Unstructured) []metav1.ManagedFieldsEntry {
	namespace, name := stored.GetAnnotations()["meta.helm.sh/release-namespace"], stored.GetAnnotations()["meta.helm.sh/release-name"]
	if namespace == "" || name == "" {
		return nil
	}
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(w.release(ctx, namespace, name).Manifest), 4096); ; {
		var rendered unstructured.Unstructured
		if decoder.Decode(&rendered.Object) != nil {
			return nil
		}
		if rendered.GroupVersionKind().GroupKind().String() != s.id().kind || rendered.GetName() != s.Ref.Name ||
			!slices.Contains([]string{"", s.Ref.Namespace}, rendered.GetNamespace()) {
			continue
		}
		options := metav1.ApplyOptions{FieldManager: helmManager, Force: true, DryRun: []string{metav1.DryRunAll}}
		applied, err := w.resource(s.id(), rendered.GetAPIVersion()).Apply(ctx, s.Ref.Name, &rendered, options)
		if err != nil {
			return nil
		}
		return slices.DeleteFunc(applied.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return !appliedByHelm(e) })
	}
}

// release is one revision of a Helm release.
type release struct {
	Version  int    `json:"version"`
	Manifest string `json:"manifest"`
	Info     struct {
		Deployed time.Time `json:"last_deployed"`
	} `json:"info"`
}

// release returns the revision that was the last at the plan's time, or an empty one. Its Secret may be yet to be restored.
func (w *writer) release(ctx context.Context, namespace, name string) release {
	key := words.ObjectName(namespace, name)
	last, cached := w.releases[key]
	if cached {
		return last
	}
	secrets := w.list(ctx, "Secret", namespace, "owner=helm,name="+name)
	for _, s := range w.plan.Steps {
		if of, _ := releaseOfSecret(s.Ref); of == key {
			secrets = append(secrets, s.object.Body)
		}
	}
	for _, secret := range secrets {
		if r, err := decodeRelease(secret); err == nil && r.Version >= last.Version && !r.Info.Deployed.After(w.plan.at) {
			last = r
		}
	}
	w.releases[key] = last
	return last
}

// decodeRelease reads Helm's gzipped JSON, which is in base64 once for Helm and once for the Secret.
func decodeRelease(secret json.RawMessage) (r release, _ error) {
	stored, err := base64.StdEncoding.DecodeString(gjson.GetBytes(secret, "data.release").Str)
	if err != nil {
		return r, err
	}
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored)))
	if err != nil {
		return r, err
	}
	err = json.NewDecoder(io.LimitReader(unpacked, maxRelease)).Decode(&r)
	return r, err
}
