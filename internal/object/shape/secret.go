package shape

import (
	"slices"
	"sync"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// safeAnnotations are those whose values a Secret keeps without being asked. Tools copy a Secret's
// values into annotations of many names, so only a list of the harmless ones can be complete.
var safeAnnotations = []string{
	"kubernetes.io/service-account.name", "kubernetes.io/service-account.uid",

	"meta.helm.sh/release-name", "meta.helm.sh/release-namespace",
	"helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy", "helm.sh/resource-policy",

	"cert-manager.io/certificate-name", "cert-manager.io/common-name",
	"cert-manager.io/alt-names", "cert-manager.io/ip-sans", "cert-manager.io/uri-sans",
	"cert-manager.io/issuer-name", "cert-manager.io/issuer-kind", "cert-manager.io/issuer-group",
}

func (o Options) hidesValues() bool { return o.Secret && !o.SecretData }

// ShownAnnotations returns, sorted, the only annotations that keep their values. It is nil if all do.
func (o Options) ShownAnnotations() []string {
	if !o.hidesValues() {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(safeAnnotations, o.SecretAnnotations))))
}

// annotationRedactions empties the value of each annotation that may hold a copy of a Secret's.
func annotationRedactions(o Options) []cursor {
	if !o.hidesValues() {
		return nil
	}
	cursors := []cursor{fixed(blanks, "metadata", "annotations", "*")}
	for _, key := range o.ShownAnnotations() {
		cursors = append(cursors, cursor{[]keypath.Step{{Key: "metadata"}, {Key: "annotations"}, {Key: key}}, spares})
	}
	return cursors
}

// SecretRedactor returns a function that hides a published Secret's values, and those of its
// annotations but the safe ones and the given ones. If in doubt, it returns nil.
func SecretRedactor(annotations []string) func([]byte) []byte {
	shaper := sync.OnceValues(func() (*Shaper, error) {
		return New(Options{APIVersion: "v1", Kind: "Secret", Secret: true, ManagedFields: true, SecretAnnotations: annotations})
	})
	return func(object []byte) []byte {
		redactor, err := shaper()
		if err != nil {
			return nil
		}
		result, _ := redactor.Shape(nil, object)
		return result.Object
	}
}
