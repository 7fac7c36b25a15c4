// Package shape turns an object as the API server sent it into the form that is
// published: redacted, filtered and projected. It works on the bytes, so numbers
// keep their digits and keys their order. It also checks paths and filters before any object
// arrives: by their form, by the other options, and by a resource's schema.
package shape

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Options says how one resource's objects are shaped.
type Options struct {
	// APIVersion and Kind replace the object's own: list items lack them, and
	// metadata-only objects have others.
	APIVersion, Kind string
	// Secret says that the resource is the core group's Secret.
	Secret bool
	// SecretData, ManagedFields and LastApplied keep what is otherwise left out.
	SecretData, ManagedFields, LastApplied bool
	MetadataOnly                           bool
	// SecretAnnotations are the keys of a Secret's annotations that keep their values, besides those known to be safe.
	SecretAnnotations []string
	// Token is that of the admission webhook, if there is one. It is hidden wherever it stands.
	Token string
	// Hash asks for [Result.Hash].
	Hash bool
	// Keep and Drop hold paths. Drop applies to what Keep leaves. Identity fields always stay.
	Keep, Drop []string
	// Filter is a CEL expression over `object`, which it sees after redaction and before Keep and Drop.
	// It does see the values of a Secret's annotations: choosing by them publishes none.
	Filter string
}

// Result is a shaped object.
type Result struct {
	// Object is dst with the object appended as compact JSON, whether it matches or not.
	Object []byte
	// Match says whether the object passes the filter.
	Match bool
	// Hash is the first 16 bytes of SHA-256 of the shaped object without its resourceVersion.
	Hash [16]byte
	// FilterErr says why the filter gave no answer; Match is then true. It quotes nothing from the object.
	FilterErr error
}

// Shaper shapes one resource's objects. It is safe for concurrent use.
type Shaper struct {
	head []byte // the start of every output, up to the end of kind
	// redacted is what the filter sees, and published what comes out. They are one where those are the same.
	redacted, published *rule
	filter              *Expression
	hash                bool
	kind, token         string
}

// New compiles the options.
func New(o Options) (*Shaper, error) {
	head, err := json.Marshal(struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}{o.APIVersion, o.Kind})
	if err != nil {
		return nil, fmt.Errorf("encoding apiVersion and kind: %w", err)
	}
	s := &Shaper{head: head[:len(head)-1], hash: o.Hash, kind: o.Kind, token: o.Token}
	if s.published, err = compileRules(o, append(redactions(o), annotationRedactions(o)...), o.Keep, o.Drop); err != nil {
		return nil, err
	}
	s.redacted = s.published
	if o.Filter == "" {
		return s, nil
	}
	if s.filter, err = compileFilter(o.Filter); err != nil {
		return nil, fmt.Errorf("filter: %w", err)
	}
	if len(o.Keep)+len(o.Drop) > 0 || o.hidesValues() {
		if s.redacted, err = compileRules(o, redactions(o), nil, nil); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Shape appends the shaped form of a JSON object to dst, which must not overlap it.
// It trusts that the input is valid JSON, and reports only the errors that it happens to meet.
func (s *Shaper) Shape(dst, object []byte) (Result, error) {
	if s.token != "" || s.kind == "ValidatingWebhookConfiguration" {
		object = s.hideToken(object)
	}
	w, err := rewrite(append(dst, s.head...), object, s.redacted)
	if err != nil {
		return Result{}, err
	}
	result := Result{Match: true}
	if s.filter != nil {
		result.Match, result.FilterErr = s.filter.match(&variables{object: lazyMap{raw: w.out[len(dst):]}}, "the filter")
	}
	if s.published != s.redacted {
		if w, err = rewrite(w.out[:len(dst)+len(s.head)], object, s.published); err != nil {
			return Result{}, err
		}
	}
	result.Object = w.out
	if s.hash {
		before, after := w.aroundVersion()
		var sum [sha256.Size]byte
		h := sha256.New()
		h.Write(before[len(dst):])
		h.Write(after)
		copy(result.Hash[:], h.Sum(sum[:0]))
	}
	return result, nil
}
