package bridge

import (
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

func secretRedactor(annotations []string) func(event.Ref, []byte) []byte {
	redact := shape.SecretRedactor(annotations)
	return func(ref event.Ref, object []byte) []byte {
		if ref.APIVersion != "v1" || ref.Kind != "Secret" {
			return object
		}
		return redact(object)
	}
}
