// Package deploy tests what is under deploy/ against a real API server, and the release builds.
package deploy

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite the generated files under deploy/")

var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) {
		kube = testenv.StartKube(t)
		kube.CreateCRD(t, "monitoring.coreos.com", "ServiceMonitor", true)
		kube.CreateCRD(t, "monitoring.coreos.com", "PrometheusRule", true)
		kube.CreateCRD(t, "parts.example.com", "Widget", true)
		kube.CreateCRD(t, "small.parts.example.com", "Screw", true)
	})
}

// inCheckout returns the full path of a file of the project.
func inCheckout(t *testing.T, path string) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), path)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(inCheckout(t, path))
	testenv.Must(t, err)
	return string(content)
}

// output runs a command and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// generated fails unless a generated file has this content. With -update it writes the file.
func generated(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		testenv.Must(t, os.WriteFile(inCheckout(t, path), []byte(want), 0o600))
	}
	if diff := cmp.Diff(read(t, path), want); diff != "" {
		t.Errorf("%s is out of date: run `go test ./test/deploy -run %s -update`\n%s", path, t.Name(), diff)
	}
}
