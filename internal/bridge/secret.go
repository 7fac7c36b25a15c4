package bridge

import (
	"sync"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// A form that is read back from the stream, for `previous` or a removal, may have been shaped under another
// config. It is redacted again, so that what may not be published now is not published twice.

// redactSecret is for a feed that is no longer in the config.
var redactSecret = secretRedactor(nil)

// redactorOf returns the redactor of a running feed, or nil if its source publishes Secrets whole.
func redactorOf(spec *plan.Feed) func(event.Ref, []byte) []byte {
	switch {
	case spec.Resource.IsSecret() && spec.Config.SecretData:
		return nil
	case len(spec.Config.SecretAnnotations) > 0:
		return secretRedactor(spec.Config.SecretAnnotations)
	}
	return redactSecret
}

// secretRedactor returns a function that hides a Secret's values, and those of its annotations
// but the safe ones and the given ones. If in doubt, it leaves the object out.
func secretRedactor(annotations []string) func(event.Ref, []byte) []byte {
	shaper := sync.OnceValues(func() (*shape.Shaper, error) {
		return shape.New(shape.Options{APIVersion: "v1", Kind: "Secret", Secret: true, ManagedFields: true, SecretAnnotations: annotations})
	})
	return func(ref event.Ref, object []byte) []byte {
		if ref.APIVersion != "v1" || ref.Kind != "Secret" {
			return object
		}
		redactor, err := shaper()
		if err != nil {
			return nil
		}
		result, err := redactor.Shape(nil, object)
		if err != nil {
			return nil
		}
		return result.Object
	}
}
