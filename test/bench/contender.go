package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// contender is a process that is being measured.
type contender struct {
	*testenv.Process
	started time.Time
	// bridge and endProfiles are set if it is kubewake.
	bridge      *testenv.Bridge
	endProfiles func()
	// servers returns the CPU seconds of the API server and of NATS since the start.
	servers func() (kube, nats float64)
}

// cost is what a contender took for its work.
type cost struct {
	seconds, cpuSeconds, peakMiB float64
	// kubeSeconds and natsSeconds are the servers' CPU time meanwhile.
	kubeSeconds, natsSeconds float64
}

// newContender waits until the servers are idle, and starts the clocks.
func (b *bench) newContender(t testenv.TB) *contender {
	b.settle(t)
	kubeBefore, natsBefore := b.serversCPU(t)
	return &contender{started: time.Now(), endProfiles: func() {}, servers: func() (float64, float64) {
		kube, nats := b.serversCPU(t)
		return (kube - kubeBefore).Seconds(), (nats - natsBefore).Seconds()
	}}
}

// startBridge starts kubewake with sources, which are the items of a YAML list in brackets.
func (b *bench) startBridge(t testenv.TB, label string, s *stream, sources string) *contender {
	return b.startProgram(t, label, s, sources, "")
}

// startProgram is startBridge for another build of kubewake, or with none for this tree's.
func (b *bench) startProgram(t testenv.TB, label string, s *stream, sources, binary string) *contender {
	options := testenv.BridgeOptions{Binary: binary, Kubeconfig: b.kubeconfig, NATS: s.url, Config: bridgeConfig(s, sources), Env: b.env}
	c := b.newContender(t)
	c.bridge = testenv.StartBridge(t, options)
	c.Process = c.bridge.Process
	c.endProfiles = b.startProfiles(t, c, label+"-"+s.cluster)
	return c
}

func bridgeConfig(s *stream, sources string) string {
	return fmt.Sprintf("cluster: %s\nnats: {stream: {replicas: %d}}\nhttp: {pprof: true}\nsources: [%s]\n", s.cluster, s.replicas, sources)
}

// start starts one of the programs under internal/. They are apart from the harness so as not to carry its weight.
func (b *bench) start(t testenv.TB, program string, args ...string) *contender {
	cmd := exec.Command(filepath.Join(b.programs, program), args...)
	cmd.Env = []string{} // as the bridge has it: no GOGC or GOMAXPROCS from the caller
	c := b.newContender(t)
	c.Process = testenv.StartProcess(t, cmd)
	return c
}

// runCounter runs a program that fills a cache, and checks its count.
func (b *bench) runCounter(t testenv.TB, want int, program string, args ...string) cost {
	c := b.start(t, program, args...)
	done, count := c.awaitReport(t)
	if count != want {
		t.Fatalf("%s has %d objects, want %d", program, count, want)
	}
	return c.finish(t, done)
}

// startInformer starts a baseline: the usual one, or with -tuned the fastest.
func (b *bench) startInformer(t testenv.TB, s *stream, flags ...string) *contender {
	return b.start(t, "informer", append(flags, "-kubeconfig", b.kubeconfig, "-nats", s.url, "-prefix", s.subject("pods"))...)
}

func (c *contender) until(t testenv.TB, what string, check func() error) {
	testenv.Within(t, patience, what, func() error {
		if !c.Running() {
			t.Fatalf("the contender ended with %s while waiting for %s", c.State(), what)
		}
		return check()
	})
}

// awaitReport returns what the programs under internal/ print: when they were done, and a count.
func (c *contender) awaitReport(t testenv.TB) (done time.Time, count int) {
	var nanos int64
	c.until(t, "its report", func() error {
		_, err := fmt.Sscanln(c.Stdout(), &nanos, &count)
		return err
	})
	return time.Unix(0, nanos), count
}

// finish stops the process, whose work was done at the given time.
func (c *contender) finish(t testenv.TB, done time.Time) cost {
	peak := peakMiB(t, c.PID())
	kube, nats := c.servers()
	c.endProfiles()
	if status := c.Stop(t); status != 0 && c.bridge != nil {
		t.Fatalf("the bridge ended with %s", c.State())
	}
	return cost{done.Sub(c.started).Seconds(), (c.State().UserTime() + c.State().SystemTime()).Seconds(), peak, kube, nats}
}

// peakMiB is not rusage's maximum, which Linux starts at the size of the parent.
func peakMiB(t testenv.TB, pid int) float64 {
	return number(t, procFile(t, pid, "status"), `VmHWM:\s*(\d+) kB`) / 1024
}

// cpuSoFar returns a running process's CPU time, which rusage tells only at its end.
func cpuSoFar(t testenv.TB, pid int) time.Duration {
	stat := procFile(t, pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go supports
	return time.Duration(number(t, fields[11], `(\d+)`)+number(t, fields[12], `(\d+)`)) * tick
}

func procFile(t testenv.TB, pid int, name string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	testenv.Must(t, err)
	return string(data)
}

func number(t testenv.TB, text, pattern string) float64 {
	m := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if m == nil {
		t.Fatalf("no %s in %.200q", pattern, text)
	}
	n, err := strconv.ParseFloat(m[1], 64)
	testenv.Must(t, err)
	return n
}
