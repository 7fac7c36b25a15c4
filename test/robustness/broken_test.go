package robustness

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/check"
)

var runBroken = flag.Bool("broken", false, "run the suite against each bridge that is broken on purpose")

// brokenBridges are edits of one line each, with a run that meets the fault and the check that must then fail.
var brokenBridges = []struct {
	name, file, old, new string
	flags                string
	caughtBy             check.Name
}{
	{
		"no fence", "sinks/nats/publish.go", "p.headers.AddNumber(jetstream.ExpectedLastSeqHeader, at.sequence)", "_ = jetstream.ExpectedLastSeqHeader",
		"-faults freeze-lease-freed -duration 20s", check.OneWriter,
	},
	{
		"no inferred deletes", "pipeline/core.go", "\t\tc.remove(key, data)\n", "\t\tc.index.remove(key)\n",
		"-faults compact-behind-watch -duration 10s", check.Convergence,
	},
	{
		"no retention resyncs", "pipeline/upkeep.go", "f.want(newResync(event.ReasonRetention, c.mode))", "",
		"-faults compact -duration 50s -max-age 30s", check.WholeState,
	},
	{
		"no self-check", "pipeline/feed.go", "if options.Lister != nil {", "if false {",
		"-faults etcd-restore-overtaken -duration 1s -max-age 1h", check.NoSilentGap,
	},
	{
		"a self-check that ignores changes during its list", "pipeline/compare.go", "if same || k.changed[key] {", "if same {",
		"-faults kill-lease-freed,freeze-briefly -duration 60s -max-age 1h", check.FalseAlarm,
	},
	{
		"a position that trusts a quiet watch", "sources/watch.go", "\t\tl.lastWasSilent = !outcome.received\n",
		"if now, err := l.peek(ctx, \"\"); err == nil && !outcome.received { _ = l.emit(pipeline.Change{Kind: pipeline.Bookmark, Ref: event.Ref{ResourceVersion: now}}) }\n",
		// A self-check ends the first stall's harm. None is due yet in the second.
		"-faults stalled-cache -duration 90s -max-age 1h", check.NoSilentGap,
	},
}

// TestBrokenBridges shows that the suite can fail. Without -broken it only makes sure that each edit still applies.
func TestBrokenBridges(t *testing.T) {
	root, err := filepath.Abs("../..")
	testenv.Must(t, err)
	for _, b := range brokenBridges {
		t.Run(b.name, func(t *testing.T) {
			path := filepath.Join(root, b.file)
			source, err := os.ReadFile(path)
			testenv.Must(t, err)
			if n := strings.Count(string(source), b.old); n != 1 {
				t.Fatalf("%s has %q %d times, so this edit must be written again", b.file, b.old, n)
			}
			if !*runBroken {
				return
			}
			overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{
				path: testenv.WriteFile(t, "broken.go", strings.Replace(string(source), b.old, b.new, 1)),
			}})
			testenv.Must(t, err)
			binary := filepath.Join(t.TempDir(), "kubewake")
			build := exec.CommandContext(t.Context(), "go", "build", "-overlay", testenv.WriteFile(t, "overlay.json", string(overlay)), "-o", binary, root+"/cmd/bridge")
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}

			suite := exec.CommandContext(t.Context(), os.Args[0], strings.Fields("-test.run ^TestRobustness$ -seed 1 -replicas 1 "+b.flags)...)
			// A run that fails keeps its logs in the temporary directory.
			suite.Env = append(os.Environ(), "KUBEWAKE_TEST_BINARY="+binary, "TMPDIR="+t.TempDir())
			out, _ := suite.CombinedOutput() // it is meant to fail
			var failed []string
			for _, match := range regexp.MustCompile(`--- FAIL: TestRobustness/(\w+)`).FindAllSubmatch(out, -1) {
				failed = append(failed, string(match[1]))
			}
			t.Logf("fails %s", strings.Join(failed, ", "))
			if !slices.Contains(failed, string(b.caughtBy)) {
				t.Errorf("%s did not catch it:\n%s", b.caughtBy, out)
			}
		})
	}
}
