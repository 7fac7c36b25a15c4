package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Root returns the checkout's top directory.
func Root(t TB) string {
	t.Helper()
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "install.sh")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("%s is not inside the kubewake checkout: run this from there", startDir)
		}
	}
}

var (
	startDir, _ = os.Getwd()

	toolsMu sync.Mutex
	tools   = map[string]string{}
)

func once(name string, find func() string) string {
	toolsMu.Lock()
	defer toolsMu.Unlock()
	if tools[name] == "" {
		tools[name] = find()
	}
	return tools[name]
}

// Tool returns the path of a program that tools/install.sh knows, such as "helm" or
// "nats-server@v2.10.27", and has that script find or build it. For a name with no version,
// $KUBEWAKE_TEST_<NAME> (KUBEWAKE_TEST_NATS_SERVER) comes first, whatever its version.
func Tool(t TB, name string) string {
	t.Helper()
	if path := os.Getenv(toolVariable(name)); path != "" {
		return path
	}
	return once(name, func() string {
		cmd := exec.Command(filepath.Join(Root(t), "tools", "install.sh"), name)
		cmd.Stderr = os.Stderr
		path, err := cmd.Output()
		if err != nil {
			t.Fatalf("tools/install.sh %s: %v", name, err)
		}
		return string(bytes.TrimSpace(path))
	})
}

func toolVariable(name string) string {
	return "KUBEWAKE_TEST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Binary returns the path of the bridge: $KUBEWAKE_TEST_BINARY, or else a fresh build of cmd/bridge.
func Binary(t TB) string {
	t.Helper()
	if path := os.Getenv("KUBEWAKE_TEST_BINARY"); path != "" {
		return path
	}
	return once("kubewake", func() string {
		dir := filepath.Join(Root(t), "bin", "test")
		Must(t, os.MkdirAll(dir, 0o750))
		// Test processes share the file. The first links it, and the rest find it up to date.
		lock, err := os.Open(dir)
		Must(t, err)
		defer lock.Close()
		Must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
		path := filepath.Join(dir, "kubewake")
		build := exec.Command("go", "build", "-C", Root(t), "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/bridge")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("building cmd/bridge: %v\n%s", err, out)
		}
		return path
	})
}
