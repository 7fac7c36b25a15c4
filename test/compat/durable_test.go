package compat

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// shared is a durable, and the journal that all its programs append to.
type shared struct {
	*site
	user, name, journal string
	// want holds the names of the ConfigMaps, in the order in which they were made.
	want []string
	// made counts the numbered ones, so that no name is used twice.
	made int
}

func (d *shared) join(t *testing.T, v version) *testenv.Process {
	t.Helper()
	p := d.subscribe(t, v, d.user, "-durable="+d.name, "-journal="+d.journal)
	p.WaitLog(t, "subscribing")
	return p
}

func (d *shared) add(t *testing.T, name string) {
	t.Helper()
	d.put(t, name, 1)
	d.want = append(d.want, name)
}

func (d *shared) addMany(t *testing.T, n int) {
	t.Helper()
	for range n {
		d.made++
		d.add(t, fmt.Sprintf("c%03d", d.made))
	}
}

// handled waits until the journal has the newest ConfigMap, and returns the journal.
func (d *shared) handled(t *testing.T) []string {
	t.Helper()
	var names []string
	testenv.Eventually(t, "the newest ConfigMap to be handled", func() error {
		text, err := os.ReadFile(d.journal)
		if names = strings.Fields(string(text)); err == nil && !slices.Contains(names, d.want[len(d.want)-1]) {
			return differs(d.want, names)
		}
		return err
	})
	return names
}

func TestReleasedDurableGoesOn(t *testing.T) {
	t.Parallel()
	for _, user := range []string{asReader, asTenant} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			testDurable(t, user)
		})
	}
}

func (d *shared) onceInOrder(t *testing.T, when string) {
	t.Helper()
	if err := differs(d.want, d.handled(t)); err != nil {
		t.Fatalf("%s: %v", when, err)
	}
}

// begin has the release make a new durable, handle the state and some changes, and stop.
func (d *shared) begin(t *testing.T, name string) {
	t.Helper()
	d.name, d.journal = name, testenv.WriteFile(t, "journal", "")
	program := d.join(t, released)
	d.onceInOrder(t, "the initial state")
	d.addMany(t, 3)
	d.onceInOrder(t, "with the program that made the durable")
	stop(t, program)
}

func testDurable(t *testing.T, user string) {
	d := &shared{site: newSite(t), user: user}
	d.addMany(t, 3)
	bridge := d.startFirstBridge(t, released, 1)

	d.begin(t, "passed-on")
	stop(t, bridge.Process)
	d.start(t, today, asBridge, "run").WaitReady(t)
	for _, next := range []version{released, today} {
		d.addMany(t, 5)
		heir := d.join(t, next)
		d.onceInOrder(t, "with the new bridge and the subscriber of "+next.name)
		stop(t, heir)
	}

	// In a rolling upgrade both versions share a durable. Today's may change its settings, so this needs a new one.
	// It joins at the worst time: the release is in a backlog, of which it may hold a part, and its handler has just failed.
	d.begin(t, "shared")
	d.add(t, "fail")
	d.addMany(t, 40)
	d.stream.Wait(t, 0, testenv.Named(d.want[len(d.want)-1]))
	maker := d.join(t, released)
	maker.Eventually(t, "the handler to fail", func() error {
		_, err := os.Stat(d.journal + ".fail")
		return err
	})
	guest := d.join(t, today)
	d.addMany(t, 20)
	d.onceInOrder(t, "while both share it")

	d.crash(t)
	d.inOrder(t, "after one of the two crashed")
	if maker.Running() == guest.Running() {
		t.Fatal("want one program to have crashed, and the other to go on")
	}
	maker.Kill()
	guest.Kill()

	// Today's version inherits whatever the release had taken and not finished.
	d.forget(t, "fail", "crash")
	d.begin(t, "inherited")
	d.crash(t)
	if status := d.join(t, released).Wait(t); status != 3 {
		t.Fatalf("exit status %d, want the handler's crash", status)
	}
	d.join(t, today)
	d.inOrder(t, "after today's version took over from a crash")
}

// crash publishes a backlog, in the middle of which the handler ends its program.
func (d *shared) crash(t *testing.T) {
	t.Helper()
	d.addMany(t, 5)
	d.add(t, "crash")
	d.addMany(t, 10)
	d.stream.Wait(t, 0, testenv.Named(d.want[len(d.want)-1]))
}

// forget deletes ConfigMaps, so that they are not in a new durable's initial state.
func (d *shared) forget(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		kube.DeleteConfigMap(t, d.namespace, name)
		d.stream.Wait(t, 0, testenv.Named(name), testenv.Is(event.TypeDeleted))
	}
	d.want = slices.DeleteFunc(d.want, func(name string) bool { return slices.Contains(names, name) })
}

// inOrder is for after a crash, when some events may come again, but none before its turn.
func (d *shared) inOrder(t *testing.T, when string) {
	t.Helper()
	var firsts []string
	for _, name := range d.handled(t) {
		if !slices.Contains(firsts, name) {
			firsts = append(firsts, name)
		}
	}
	if err := differs(d.want, firsts); err != nil {
		t.Fatalf("%s: %v", when, err)
	}
}
