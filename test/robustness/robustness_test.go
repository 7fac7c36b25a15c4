// Package robustness runs the bridge under seeded traffic and faults, and checks every guarantee.
// docs/robustness.md says how.
package robustness

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/check"
	"github.com/kubewake/kubewake/test/robustness/internal/faults"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

var (
	duration = flag.Duration("duration", 40*time.Second, "how long to start new faults")
	seed     = flag.Uint64("seed", 0, "the seed of the traffic and the faults; 0 picks one")
	rate     = flag.Int("rate", 220, "the most steps of traffic a second")
	replicas = flag.Int("replicas", 3, "the NATS servers, and the stream's replicas: 1 or 3")
	// The default is short, so that a long run outlives its quiet objects' first messages many times.
	maxAge = flag.Duration("max-age", 2*time.Minute, "how long the stream keeps a message")
	only   = flag.String("faults", "", "deal only these kinds of fault, separated by commas, and demand no coverage")
	always = flag.Bool("keep", false, "keep the history and the logs of a run that passes")
	saved  = flag.String("history", "", "judge this saved history.json.gz, and run nothing")
)

// demand is the least that a run must exercise. It is far below what a run does, so that a slow machine passes.
func demand(d time.Duration) check.Demand {
	seconds := int(d.Seconds())
	return check.Demand{
		Changes: 600 + 10*seconds, Watched: 100 + 2*seconds, Faults: max(6, seconds/20), MidResync: 1 + seconds/100, Epochs: 3, Checks: seconds / 60,
		Types: []string{"snapshot", "added", "modified", "deleted", "released", "inferred modified", "inferred deleted", "part"},
	}
}

func TestRobustness(t *testing.T) {
	if *saved != "" {
		h, err := history.Load(*saved)
		testenv.Must(t, err)
		judge(t, h)
		return
	}
	if *replicas != 1 && *replicas != 3 {
		t.Fatalf("-replicas is 1 or 3, not %d", *replicas)
	}
	for *seed == 0 {
		*seed = rand.Uint64N(1e9)
	}
	t.Logf("seed %d, faults for %s, stream replicas %d", *seed, *duration, *replicas)
	inventoryBinary := buildInventory(t)
	r := rig.Start(t, *seed, *replicas, *maxAge)
	var h *history.History
	defer func() {
		if t.Failed() || *always {
			keep(t, r, h)
		}
	}()
	inventory, calmInventory := startInventory(t, r, inventoryBinary)
	subscribers := []subscriber{startMirror(t, r, "Mirror", ""), startMirror(t, r, "MirrorOfOneNamespace", "shop"), inventory}
	calmArchive, readArchive := startArchive(t, r)
	calms := []func(){calmArchive, calmInventory, startDurable(t, r, "shared", 2, 1), startDurable(t, r, "workers", 1, 8), startRoute(t, r)}
	r.Settle()
	stopTraffic := r.Background(func(ctx context.Context) { r.Traffic.Run(ctx, *rate) })
	faults.Run(r, *seed, *duration, strings.FieldsFunc(*only, func(c rune) bool { return c == ',' }))
	together(calms...)
	stopTraffic()

	h = r.History(r.Settle())
	for _, s := range subscribers {
		s.mustEqual(t, check.Final(h))
	}
	awaitDeliveries(r, h)
	readArchive(h)
	if err := judge(t, h).Meets(demand(*duration)); err != nil && *only == "" {
		t.Errorf("the run proves too little:\n%v", err)
	}
}

// judge reports each check as a subtest of its name.
func judge(t *testing.T, h *history.History) check.Coverage {
	t.Helper()
	report := check.Run(h)
	for _, name := range check.Names {
		t.Run(string(name), func(t *testing.T) {
			found := report.Of(name)
			for _, v := range found[:min(len(found), 5)] {
				t.Error(v)
			}
			if len(found) > 0 {
				t.Errorf("%d violations", len(found))
			}
		})
	}
	t.Logf("seed %d\n%s", h.Seed, report.Coverage)
	if h.Archive != nil {
		t.Logf("the archive has %d of the messages, and %d holes", report.Coverage.Archived, len(h.Archive.Holes))
	}
	return report.Coverage
}

// keep saves a run's history and logs where they outlive the test.
func keep(t *testing.T, r *rig.Rig, h *history.History) {
	t.Helper()
	if h == nil {
		t.Log("the run broke off, so what was still under way counts as missing")
		h = r.History(r.Stream.State())
		judge(t, h)
	}
	dir, err := os.MkdirTemp("", fmt.Sprintf("kubewake-robustness-%d-", h.Seed))
	testenv.Must(t, err)
	path := filepath.Join(dir, "history.json.gz")
	testenv.Must(t, h.Save(path))
	for _, replica := range r.Replicas {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "replica-"+replica.Name+".log"), []byte(replica.Log()), 0o600))
	}
	for name, log := range r.Logs() {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name+".log"), []byte(log), 0o600))
	}
	t.Logf("the history and the logs are in %s\nto run it again:   make robustness SEED=%d DURATION=%s REPLICAS=%d\nto judge it again: go test ./test/robustness -history %s",
		dir, h.Seed, *duration, *replicas, path)
}
