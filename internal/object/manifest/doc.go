// Package manifest knows which parts of a cluster people write, and which the API server and its controllers do.
// From that it decides what an export has, turns a published object back into a manifest, and tells routine work from a change.
//
// It does no I/O. It knows Kubernetes' own kinds by name, and any other only by its metadata.
package manifest

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewake/kubewake/event"
)

// Kind returns an object's kind with its group, as in "Deployment.apps" or "Service".
func Kind(ref event.Ref) string {
	if group, _, grouped := strings.Cut(ref.APIVersion, "/"); grouped {
		return ref.Kind + "." + group
	}
	return ref.Kind
}

// IsEvent reports whether an object is a Kubernetes Event, of either API group.
func IsEvent(ref event.Ref) bool { return Kind(ref) == "Event" || Kind(ref) == "Event.events.k8s.io" }

// IsSecret reports whether an object is a Secret.
func IsSecret(ref event.Ref) bool { return Kind(ref) == "Secret" }

// CRDKind is the [Kind] of a CustomResourceDefinition.
const CRDKind = "CustomResourceDefinition.apiextensions.k8s.io"

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(ref event.Ref) bool { return Kind(ref) == CRDKind }

// DefinedKind returns the [Kind] of a CRD's objects.
func DefinedKind(crd json.RawMessage) string {
	return gjson.GetBytes(crd, "spec.names.kind").Str + "." + gjson.GetBytes(crd, "spec.group").Str
}

// document is an object that is being edited. Its numbers keep their digits, and it is written with its keys sorted.
type document struct{ unstructured.Unstructured }

func decode(body json.RawMessage) (*document, error) {
	decoder, d := json.NewDecoder(bytes.NewReader(body)), new(document)
	decoder.UseNumber()
	return d, decoder.Decode(&d.Object)
}

func (d *document) encode() (json.RawMessage, error) { return json.Marshal(d.Object) }

// drop removes keys from the map at a dotted path, and the map itself if they were all that it had.
func (d *document) drop(path string, keys ...string) {
	steps := strings.FieldsFunc(path, func(r rune) bool { return r == '.' })
	for _, key := range keys {
		unstructured.RemoveNestedField(d.Object, append(steps, key)...)
	}
	if left, isMap, _ := unstructured.NestedMap(d.Object, steps...); isMap && len(left) == 0 && len(steps) > 0 {
		unstructured.RemoveNestedField(d.Object, steps...)
	}
}
