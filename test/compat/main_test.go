// Package compat checks the two promises against the release: what its user docs show still works, and what it
// stored still opens. What the release has is read from its own tree and program, and whatever reaches NATS
// does so as a user from its docs. Deliberate breaks are listed in breaks_test.go.
package compat

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/internal/testenv"
)

// version is the release or today's tree.
type version struct {
	name, tree string
	// bridge is its cmd/bridge, and subscriber is ./internal/subscriber built with its consumer package.
	bridge, subscriber string
}

var (
	released, today version
	// kube has no watch cache and never compacts, so no position is too old to resume from.
	kube *testenv.Kube
)

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) {
		release, ok := testenv.Released(t)
		if !ok {
			t.Logf("SKIPPED: there is no release to compare with")
			os.Exit(0)
		}
		released = version{name: "released", tree: release.Tree, bridge: release.Binary}
		today = version{name: "today", tree: testenv.Root(t), bridge: testenv.Binary(t)}
		source := filepath.Join(today.tree, "test/compat/internal/subscriber/main.go")
		released.subscriber, today.subscriber = released.build(t, source), today.build(t, source)
		kube = testenv.StartKube(t, "--watch-cache=false")
	})
}

// build compiles a program in this version's module.
func (v version) build(t testenv.TB, source string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), v.name)
	output(t, v.tree, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, source)
	return binary
}

func (v version) read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(v.tree, path))
	testenv.Must(t, err)
	return string(text)
}

// readAll joins the files that match the patterns.
func (v version) readAll(t *testing.T, patterns ...string) string {
	t.Helper()
	var text []byte
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(v.tree, pattern))
		if len(paths) == 0 {
			t.Fatalf("%s has no %s", v.name, pattern)
		}
		for _, path := range paths {
			content, err := os.ReadFile(path)
			testenv.Must(t, err)
			text = append(text, content...)
		}
	}
	return string(text)
}

// output runs a program that must succeed, and returns its standard output.
func output(t testenv.TB, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	text, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%s: %v\n%s%s", cmd, err, text, exit.Stderr)
	}
	testenv.Must(t, err)
	return string(text)
}

// matches returns the first group of each match.
func matches(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return errors.New("-want +got:\n" + diff)
	}
	return nil
}
