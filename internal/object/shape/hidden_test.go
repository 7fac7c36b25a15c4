package shape

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

func TestHides(t *testing.T) {
	for _, c := range []struct {
		options Options
		// want has a piece of the message for each path, or "" for one that a route can see.
		want map[string]string
	}{
		{Options{Drop: []string{"spec.containers.env", "spec.volumes[*].name"}}, map[string]string{
			"spec": "", "spec.containers[*].image": "", "spec.containers[web]": "", "spec.volumes[*]": "",
			"spec.containers[*].env": "drops it", "spec.containers[web].env[A].value": "drops it", "spec.volumes.name": "drops it",
		}},
		{Options{Keep: []string{"spec.containers.image", "status.*.x"}}, map[string]string{
			"spec": "", "spec.containers[web].image": "", "spec.*": "", "status.a.x": "", "metadata.name": "",
			"spec.containers[*].env": "does not keep it", "metadata.labels": "does not keep it",
		}},
		{Options{MetadataOnly: true}, map[string]string{"metadata.labels": "", "spec": "metadataOnly"}},
		{Options{Secret: true}, map[string]string{"type": "", "data.password": "only when a key comes or goes", "metadata.annotations.note": "secretAnnotations"}},
		{Options{Secret: true, SecretData: true}, map[string]string{"data.password": ""}},
	} {
		for path, want := range c.want {
			steps, err := keypath.Parse(path)
			if got := c.options.Hides(ChangedReference(steps)).Message; err != nil || (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("%+v, %s: got %q and %v, want %q", c.options, path, got, err, want)
			}
		}
	}
}
