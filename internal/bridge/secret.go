package bridge

import (
	"sync"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/shape"
)

var secretRedactor = sync.OnceValues(func() (*shape.Shaper, error) {
	return shape.New(shape.Options{APIVersion: "v1", Kind: "Secret", Secret: true, ManagedFields: true})
})

// redactSecret keeps values that were published under `secretData: true` from being
// published again once the config no longer says so. If in doubt, it leaves the object out.
func redactSecret(ref event.Ref, object []byte) []byte {
	if ref.APIVersion != "v1" || ref.Kind != "Secret" {
		return object
	}
	redactor, err := secretRedactor()
	if err != nil {
		return nil
	}
	result, err := redactor.Shape(nil, object)
	if err != nil {
		return nil
	}
	return result.Object
}
