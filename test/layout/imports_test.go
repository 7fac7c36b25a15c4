// Package layout tests the shape of the tree: which packages may import which, and that the manual's pages hang together.
package layout

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
		"event":      nil,
		"pipeline":   {"event", "internal/wire", "internal/wait", "internal/words", backoff, "golang.org/x/sync/semaphore"},
		"sources":    {"pipeline", "event", "internal/wait", "k8s.io", backoff, errgroup, "github.com/tidwall/gjson", "github.com/go-json-experiment/json/jsontext"},
		"sinks/nats": {"pipeline", "event", "internal/wire", "internal/log", "internal/wait", nats, backoff, errgroup, "github.com/go-json-experiment/json"},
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

func TestTheConsumerPackageStaysLight(t *testing.T) {
	for _, path := range goList(t, "Deps", "./consumer") {
		if !under(path, []string{"event", "internal", "github.com/nats-io", "github.com/tidwall", "github.com/cenkalti", "github.com/klauspost/compress", "golang.org/x"}) {
			t.Errorf("consumer depends on %s", path)
		}
	}
}

// eachSource passes on the path and the text of each Go file that is neither a test nor test support.
func eachSource(t *testing.T, use func(path, text string)) {
	root := os.DirFS(testenv.Root(t))
	testenv.Must(t, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || under(path, []string{"test", "internal/testenv"}) {
			return err
		}
		text, err := fs.ReadFile(root, path)
		use(path, string(text))
		return err
	}))
}

func TestNoPackageIsTooLongToRead(t *testing.T) {
	lines := map[string]int{}
	eachSource(t, func(path, text string) { lines[filepath.Dir(path)] += strings.Count(text, "\n") })
	for dir, n := range lines {
		if n > 3200 {
			t.Errorf("%s has %d lines: split it", dir, n)
		}
	}
}

func TestOnlyWireNamesTheStoredHeaders(t *testing.T) {
	header := regexp.MustCompile(`"Kubewake-(Feed|Object|Epoch|Format|Offset|Removed)"`)
	eachSource(t, func(path, text string) {
		if header.MatchString(text) && !under(path, []string{"internal/wire"}) {
			t.Errorf("%s names %s", path, header.FindString(text))
		}
	})
}
