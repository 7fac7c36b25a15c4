package testenv

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Release is the released version of kubewake, kept beside the servers.
type Release struct {
	// Tree is the top directory of its source.
	Tree string
	// Binary is its program, built with go's default compiler flags.
	Binary string
}

// Released returns the last release, which it builds from git history if need be.
// It returns false if there is no such history, as in a source archive.
func Released(t TB) (Release, bool) {
	t.Helper()
	return release(t)
}

// FirstRelease is like [Released], for the release that still published Secrets' annotations.
func FirstRelease(t TB) (Release, bool) {
	t.Helper()
	return release(t, "3e98848d70e93933383ea077458cdcb2538cb926")
}

func release(t TB, commit ...string) (Release, bool) {
	t.Helper()
	const noHistory = 3
	cmd := exec.Command(filepath.Join(Root(t), "tools", "released.sh"), commit...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noHistory {
		return Release{}, false
	}
	if err != nil {
		t.Fatalf("tools/released.sh: %v", err)
	}
	tree := string(bytes.TrimSpace(out))
	return Release{Tree: tree, Binary: filepath.Join(tree, "bin", "kubewake")}, true
}
