// Bench measures kubewake against its targets, beside a baseline and a limit, on real servers.
// Run it with `make bench`, on Linux and on an idle machine; ARGS=-h lists the flags.
//
// Each contender is a process of its own. They take turns in rounds until each verdict is clear, a ratio
// is the median of those of the rounds, and a run whose stream is not complete fails. A time runs from
// the start of the process to the moment at which NATS stored the last message.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// works are in an order that lets them share what is in etcd.
var works = []struct {
	name, about string
	run         func(*bench, testenv.TB)
}{
	{"sync", "first sync of pods: rate, CPU and memory beside two informers, the limit and the release", (*bench).firstSync},
	{"setups", "first sync with a filter, into three replicas, and with NATS 20 ms away", (*bench).setups},
	{"readers", "a Mirror beside an informer, and serve beside the API server", (*bench).readers},
	{"delay", "from write to subscriber at 200 changes a second", (*bench).delay},
	{"catchup", "catching up on watch events, also with changes", (*bench).catchUp},
	{"routes", "a route, and one that must look up earlier forms", (*bench).routes},
	{"attribution", "what the admission webhook adds to a write, and to catching up", (*bench).attribution},
	{"archive", "writing the archive, its size, and questions about a month", (*bench).archive},
	{"page", "the page of a day of 100,000 changes", (*bench).timeline},
	{"churn", "a past state after 200,000 dead names", (*bench).churn},
	{"check", "the self-check of 200,000 objects", (*bench).selfCheck},
	{"million", "a million small objects: memory and a restart", (*bench).million},
	{"idle", "requests, CPU and memory of idle feeds", (*bench).idle},
}

type options struct {
	picked                    []string
	fixedRuns                 int
	scale                     float64
	env                       []string
	cpuProfiles, heapProfiles string
	page                      string
}

func main() {
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	os.Exit(testenv.Run(func(t testenv.TB) { newBench(t, o).run(t) }))
}

func parseFlags() (options, error) {
	var o options
	var names []string
	about := "run only these `works`, separated by commas:"
	for _, w := range works {
		names = append(names, w.name)
		about += fmt.Sprintf("\n  %-11s %s", w.name, w.about)
	}
	rows := flag.String("rows", "", about)
	flag.IntVar(&o.fixedRuns, "runs", 0, "rounds of each work, in place of as many as settle its rows")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the numbers of objects and feeds by this")
	flag.Func("env", "set `KEY=value` for the bridge, such as GOGC=50; may be repeated", func(pair string) error {
		o.env = append(o.env, pair)
		return nil
	})
	flag.StringVar(&o.cpuProfiles, "cpuprofile", "", "save a CPU profile of each of the bridge's runs in this `directory`")
	flag.StringVar(&o.heapProfiles, "heapprofile", "", "save a heap profile at the end of each of the bridge's runs in this `directory`")
	flag.StringVar(&o.page, "write", "", "put the table between the markers of this `page`, such as docs/performance.md, and the chart beside it as .svg")
	flag.Parse()

	if o.picked = names; *rows != "" {
		o.picked = strings.Split(*rows, ",")
	}
	for _, name := range o.picked {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("-rows: %q is none of %s", name, strings.Join(names, ", "))
		}
	}
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("%q is no flag; pick works with -rows", flag.Arg(0))
	case o.fixedRuns < 0 || !(o.scale > 0):
		return o, errors.New("-scale must be above 0, and -runs must not be negative")
	case runtime.GOOS != "linux":
		return o, errors.New("memory is read from /proc, so this runs on Linux only")
	case o.page != "":
		_, err := pageWith(o.page, "") // fails now, not after the whole run
		return o, err
	}
	return o, nil
}

func pageWith(path, text string) (string, error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return splice(string(page), text)
}

// run does the works. One that fails does not cost the others' results. A target that falls short is no failure.
func (b *bench) run(t testenv.TB) {
	var failed []string
	for i, w := range works {
		if i == 1 && slices.Contains(b.picked, "idle") { // after the first sync, which needs both cores
			b.startIdling(t)
		}
		if !slices.Contains(b.picked, w.name) || t.Context().Err() != nil {
			continue
		}
		t.Logf("%s: %s", w.name, w.about)
		began, from := time.Now(), len(b.rows)
		if testenv.Run(func(t testenv.TB) { w.run(b, t) }) != 0 {
			failed = append(failed, w.name)
			b.rows = append(b.rows, row{work: w.about, verdict: "**failed**"})
		}
		for _, row := range b.rows[from:] {
			t.Logf("  %s", row)
			if row.target != "" && len(row.rounds) > 1 {
				t.Logf("    by round: %.3g", row.rounds)
			}
		}
		t.Logf("  took %s", time.Since(began).Round(time.Second))
	}
	text := b.table() + "\n" + b.caption(t)
	fmt.Print("\n" + text)
	if b.page != "" {
		if len(b.panels) > 0 {
			chart := strings.TrimSuffix(b.page, filepath.Ext(b.page)) + ".svg"
			testenv.Must(t, os.WriteFile(chart, []byte(b.chart()), 0o644))
		}
		page, err := pageWith(b.page, text)
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(b.page, []byte(page), 0o644))
	}
	if failed != nil {
		t.Fatalf("failed: %s", strings.Join(failed, ", "))
	}
}
