package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// template returns what a source's feeds share. Their shaper is taken from shapers, by fingerprint, or put there.
func template(s Source, token string, shapers map[string]*shape.Shaper) (Feed, error) {
	f := Feed{
		Source: s.Token, Scope: event.TokenAll, Resource: s.Resource, Config: s.Config,
		LabelSelector: s.Config.LabelSelector, FieldSelector: fieldSelector(s),
	}
	selector, err := fields.ParseSelector(f.FieldSelector)
	if err != nil {
		return Feed{}, fmt.Errorf("fieldSelector: %w", err)
	}
	f.Leavable = f.LabelSelector != "" || slices.ContainsFunc(selector.Requirements(), func(r fields.Requirement) bool {
		return r.Field != "metadata.name" && r.Field != "metadata.namespace"
	})

	options := s.shaping()
	options.Token = token
	f.Fingerprint = fingerprint(f, options)
	if f.Shaper = shapers[f.Fingerprint]; f.Shaper == nil {
		f.Shaper, err = shape.New(options)
		shapers[f.Fingerprint] = f.Shaper
	}
	return f, err
}

func (s Source) shaping() shape.Options {
	secret := s.Resource.IsSecret()
	return shape.Options{
		APIVersion: s.Resource.APIVersion(), Kind: s.Resource.Kind,
		Secret: secret, SecretData: secret && s.Config.SecretData, SecretAnnotations: s.Config.SecretAnnotations,
		ManagedFields: s.Config.ManagedFields, LastApplied: s.Config.LastApplied, MetadataOnly: s.Config.MetadataOnly,
		Hash: s.Config.SkipUnchanged, Keep: sortedSet(s.Config.Keep), Drop: sortedSet(s.Config.Drop), Filter: s.Config.Filter,
	}
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// perNamespace reports whether a source has a feed for each namespace.
func perNamespace(s Source) bool {
	return len(s.Config.Namespaces) > 0 || s.Config.NamespaceSelector != nil
}

func fieldSelector(s Source) string {
	var terms []string
	if s.Config.FieldSelector != "" {
		terms = append(terms, s.Config.FieldSelector)
	}
	if s.Resource.Namespaced && !perNamespace(s) {
		for _, namespace := range sortedSet(s.Config.ExcludeNamespaces) {
			terms = append(terms, "metadata.namespace!="+fields.EscapeValue(namespace))
		}
	}
	return strings.Join(terms, ",")
}

// fingerprint is stored in streams: if its input changes form, every feed resyncs on upgrade.
// So a new field goes last, and is left out at its default.
func fingerprint(f Feed, o shape.Options) string {
	text, _ := json.Marshal(struct { // strings and flags cannot fail
		APIVersion    string   `json:"apiVersion"`
		Resource      string   `json:"resource"`
		Kind          string   `json:"kind"`
		LabelSelector string   `json:"labelSelector,omitempty"`
		FieldSelector string   `json:"fieldSelector,omitempty"`
		Filter        string   `json:"filter,omitempty"`
		Keep          []string `json:"keep,omitempty"`
		Drop          []string `json:"drop,omitempty"`
		MetadataOnly  bool     `json:"metadataOnly,omitempty"`
		ManagedFields bool     `json:"managedFields,omitempty"`
		LastApplied   bool     `json:"lastApplied,omitempty"`
		SecretData    bool     `json:"secretData,omitempty"`
		SkipUnchanged bool     `json:"skipUnchanged,omitempty"`
		// Annotations is set only where a Secret's values are hidden, so any change to what
		// those may show replaces the Secrets in the stream, and nothing else.
		Annotations []string `json:"annotations,omitempty"`
	}{
		o.APIVersion, f.Resource.GVR.Resource, o.Kind, f.LabelSelector, f.FieldSelector, o.Filter,
		o.Keep, o.Drop, o.MetadataOnly, o.ManagedFields, o.LastApplied, o.SecretData, o.Hash, o.ShownAnnotations(),
	})
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
