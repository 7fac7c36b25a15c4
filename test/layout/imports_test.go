// Package layout tests the shape of the tree: which packages may import which, and that the manual's pages hang together.
package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

const module = "github.com/kubewake/kubewake/"

// goList returns the non-standard import paths in a field of the packages that match, without the module's prefix.
func goList(t *testing.T, field, pattern string) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-C", testenv.Root(t), "-f", `{{join .`+field+` "\n"}}`, pattern).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %s: %v", pattern, err)
	}
	var paths []string
	for _, path := range strings.Fields(string(out)) {
		if host, _, _ := strings.Cut(path, "/"); strings.Contains(host, ".") {
			paths = append(paths, strings.TrimPrefix(path, module))
		}
	}
	return paths
}

func under(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(path+"/", root+"/") })
}

func TestImportsAreAllowed(t *testing.T) {
	const nats, backoff = "github.com/nats-io/nats.go", "github.com/cenkalti/backoff/v4"
	const errgroup = "golang.org/x/sync/errgroup"
	for dir, allowed := range map[string][]string{
		"event":           nil,
		"pipeline":        {"event", backoff},
		"sources":         {"pipeline", "event", "k8s.io", backoff, errgroup, "github.com/tidwall/gjson"},
		"sinks/nats":      {"pipeline", "event", "internal/stream", nats, backoff, errgroup},
		"consumer":        {"event", "internal/stream", nats},
		"internal/stream": {"event", nats, "github.com/tidwall/gjson"},
	} {
		for _, path := range goList(t, "Imports", "./"+dir+"/...") {
			if !under(path, append(allowed, dir)) {
				t.Errorf("%s imports %s, but may import only the standard library and %v", dir, path, allowed)
			}
		}
	}
}

func TestFeedsUseTheDynamicClientAndNoInformer(t *testing.T) {
	imports := goList(t, "Imports", "./sources/...")
	if !slices.Contains(imports, "k8s.io/client-go/dynamic") {
		t.Error("sources does not import the dynamic client")
	}
	for _, path := range imports {
		if under(path, []string{"k8s.io/client-go/tools/cache", "k8s.io/client-go/tools/watch", "k8s.io/client-go/informers", "k8s.io/client-go/dynamic/dynamicinformer"}) {
			t.Errorf("sources imports %s, which hides relists or parses resourceVersions", path)
		}
	}
}

func TestProgramHoldsNoTestSupport(t *testing.T) {
	for _, path := range goList(t, "Deps", "./cmd/bridge") {
		if under(path, []string{"internal/testenv", "test"}) {
			t.Errorf("cmd/bridge depends on %s", path)
		}
	}
}
