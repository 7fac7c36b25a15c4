package manifest

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Comparable returns an object without what moves with every write, and with its keys sorted, so that equal forms
// have equal bytes. Unless whole is set, what tells it from a new object that is made alike goes too, and a status that is no data.
func Comparable(body json.RawMessage, whole, statusIsData bool) (json.RawMessage, error) {
	d, err := decode(body)
	if err != nil {
		return nil, err
	}
	d.drop("metadata", "resourceVersion", "generation", "managedFields")
	if !whole && !statusIsData {
		d.drop("", "status")
	}
	if !whole {
		d.drop("metadata", "uid", "creationTimestamp")
		d.drop("metadata.annotations", statusAnnotations...)
	}
	return d.encode()
}

// Masked returns a form of a Secret with a word in place of each value. The word tells
// which of them differ from those of an earlier form, which may be nil. Annotations count, since tools copy values there.
func Masked(body, earlier json.RawMessage) (json.RawMessage, error) {
	d, err := decode(body)
	before := new(document)
	if err == nil && earlier != nil {
		before, err = decode(earlier)
	}
	if err != nil {
		return nil, err
	}
	for _, path := range [][]string{{"data"}, {"stringData"}, {"metadata", "annotations"}} {
		values, _, _ := unstructured.NestedStringMap(d.Object, path...)
		old, _, _ := unstructured.NestedStringMap(before.Object, path...)
		unstructured.RemoveNestedField(d.Object, path...)
		for key, value := range values {
			word := "(hidden)"
			if was, had := old[key]; had && was != value {
				word = "(hidden, changed)"
			}
			if err := unstructured.SetNestedField(d.Object, word, append(path, key)...); err != nil {
				return nil, err
			}
		}
	}
	return d.encode()
}
