package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/internal/testenv"
)

// The test's binary stands in for the demo's, which saves a link.
func TestMain(m *testing.M) {
	if os.Getenv("KUBEWAKE_TEST_AS_DEMO") != "" {
		main()
	}
	m.Run()
}

func TestDemo(t *testing.T) {
	tmp := t.TempDir()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "KUBEWAKE_TEST_AS_DEMO=1", "TMPDIR="+tmp, "KUBEWAKE_TEST_BINARY="+testenv.Binary(t))
	demo := testenv.StartProcess(t, cmd)
	if state := demo.State(); !state.Success() {
		t.Fatalf("the demo ended with %s", state)
	}

	var seen []string
	for line := range strings.Lines(regexp.MustCompile(`[0-9a-f]{16}`).ReplaceAllString(demo.Stdout(), "D")) {
		if words := strings.Fields(line); len(words) > 0 && words[0] == "subscriber" {
			seen = append(seen, strings.Join(words[1:], " "))
		}
	}
	if diff := cmp.Diff([]string{
		"1 resync.begin reason initial, mode full",
		"2 object.snapshot shop/banner red",
		"3 object.snapshot shop/cart blue",
		"4 object.snapshot shop/search grey",
		"5 resync.end gap true, 3 objects, digest D matches",
		"6 object.added shop/sale gold",
		"7 object.modified shop/banner green",
		"8 object.deleted shop/sale gold",
		"9 resync.begin reason expired, mode diff",
		"10 object.modified shop/banner black (inferred)",
		"11 object.added shop/wishlist white (inferred)",
		"12 object.deleted shop/cart blue (inferred)",
		"13 resync.end gap true, 3 objects, digest D matches",
		"3 objects, digest D",
	}, seen); diff != "" {
		t.Errorf("the subscriber's view (-want +got):\n%s", diff)
	}

	printed := strings.Join(strings.Fields(demo.Stdout()), " ")
	for _, part := range []string{
		`containers[web].image: "web:1.4" → "web:1.5" by deploy-bot`, "deleted configmaps shop/search",
		"1 change to status alone", "- colour: black + colour: white", "Restored 3 objects.", "no difference",
	} {
		if !strings.Contains(printed, part) {
			t.Errorf("the incident does not show %q", part)
		}
	}

	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("files were left behind: %v", left)
	}
	// Where there is a /proc: each server has this directory in its arguments.
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if args, _ := os.ReadFile(filepath.Join(process, "cmdline")); strings.Contains(string(args), tmp) {
			t.Errorf("%s was left running: %q", process, args)
		}
	}
}
