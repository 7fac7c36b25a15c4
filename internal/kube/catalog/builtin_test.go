package catalog

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

var update = flag.Bool("update", false, "write builtin.txt")

func TestBuiltInMatchesTheAPIServer(t *testing.T) {
	reader, err := NewReader(testenv.StartKube(t).Config(), 0)
	testenv.Must(t, err)
	served, err := reader.Read(t.Context())
	testenv.Must(t, err)
	var lines []string
	for _, e := range served.Entries {
		if e.Watchable {
			scope := map[bool]string{true: "namespaced", false: "cluster"}[e.Namespaced]
			lines = append(lines, strings.Join(append([]string{e.APIVersion(), e.GVR.Resource, e.Kind, scope}, e.ShortNames...), " ")+"\n")
		}
	}
	if slices.Sort(lines); *update {
		builtIn = strings.Join(lines, "")
		testenv.Must(t, os.WriteFile("builtin.txt", []byte(builtIn), 0o644))
	}
	if len(lines) < 40 {
		t.Fatalf("the API server has only %d resources", len(lines))
	}
	for _, e := range served.Preferred() {
		for _, word := range append([]string{e.GVR.Resource, e.Kind}, e.ShortNames...) {
			name := strings.TrimSuffix(word+"."+e.GVR.Group, ".")
			found, err := BuiltIn().Lookup(ParseName(name), e.GVR.GroupResource())
			if e.Watchable && (err != nil || found.Name() != e.Name() || found.Namespaced != e.Namespaced) {
				t.Errorf("%s is %v, %v; run this test with -update", name, found, err)
			}
		}
	}
}
