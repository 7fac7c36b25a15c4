package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Skipper is a test that can be skipped.
type Skipper interface {
	TB
	Skipf(format string, args ...any)
}

// Client returns the path of a program that is not ours to build, such as "kubectl" or "node": $KUBEWAKE_TEST_<NAME>,
// or else from PATH. Without it the test fails in CI, and is skipped elsewhere.
func Client(t Skipper, name string) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("KUBEWAKE_TEST_"+strings.ToUpper(name)), name))
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not installed", name)
	}
	Must(t, err)
	return path
}

// NodePackage copies a folder's files into a temporary one, installs what they depend on there, and returns it.
func NodePackage(t TB, from string) string {
	t.Helper()
	dir := t.TempDir()
	entries, err := os.ReadDir(from)
	Must(t, err)
	for _, entry := range entries {
		if !entry.IsDir() {
			content, err := os.ReadFile(filepath.Join(from, entry.Name()))
			Must(t, err)
			Must(t, os.WriteFile(filepath.Join(dir, entry.Name()), content, 0o600))
		}
	}
	install := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	install.Dir = dir
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, output)
	}
	return dir
}
