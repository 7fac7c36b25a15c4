package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// staysUntil fails if the object named quiet is ever without a message, until done.
func (r *rig) staysUntil(done func(ends testenv.Messages) bool) {
	r.t.Helper()
	first := r.wait(testenv.Is(event.TypeResyncEnd))
	stream := r.handle()
	var ends testenv.Messages
	await(r.t, "the refreshes", func() bool {
		if _, err := stream.GetLastMsgForSubject(r.t.Context(), fmt.Sprintf("k8s.%s.configmaps.%[1]s.quiet", r.ns)); err != nil {
			r.t.Fatalf("the quiet object's message: %v", err)
		}
		ends = r.stream.Messages(r.t).After(first.Seq).Where(testenv.Is(event.TypeResyncEnd))
		return done(ends) && r.info().State.FirstSeq > first.Seq
	})
	for _, end := range ends {
		equal(r.t, "a refresh", end.String(), "end retention full")
	}
	checkHistory(r.t, r.stream.Messages(r.t))
}

func TestQuietObjectOutlivesMaxAge(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.config = "nats: {stream: {maxAge: 8s}}"
	r.put("quiet")
	r.start()
	r.staysUntil(func(ends testenv.Messages) bool {
		return len(ends) > 0 && ends[len(ends)-1].Time.Sub(ends[0].Time) > 12*time.Second
	})
}

func TestQuietObjectOutlivesMaxBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.config = "nats: {stream: {maxBytes: 1Mi}}"
	r.put("quiet")
	r.start()
	fill := strings.Repeat("x", 20_000)
	r.staysUntil(func(ends testenv.Messages) bool {
		r.writes++
		r.kube.PutConfigMap(t, r.ns, "busy", map[string]string{"fill": fill, "write": fmt.Sprint(r.writes)})
		return len(ends) >= 2
	})
}

func TestStreamTooSmallIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.config = "nats: {stream: {maxBytes: 1Mi}}"
	for _, name := range numbered(8) {
		r.kube.PutConfigMap(t, r.ns, name, map[string]string{"fill": strings.Repeat("x", 100_000)})
	}
	r.start()
	report := r.wait(func(m testenv.Message) bool { return m.Heartbeat.Error != "" })
	mentions(t, report.Heartbeat.Error, "maxBytes")
	r.expect(resync("initial full", snapshots(numbered(8)...)...)...)
}

func TestIntervalResyncSkipsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.source = "resync: {interval: 1s}"
	r.start()
	r.seen = r.wait(testenv.Is(event.TypeResyncEnd)).Seq
	load := r.newLoad()
	load.until(func() bool { return len(r.unjudged(r.stream.Messages(t)).Where(testenv.Is(event.TypeResyncEnd))) >= 2 })
	got := r.fence()
	markers := testenv.Is(event.TypeResyncBegin, event.TypeResyncEnd)
	for _, end := range got.Where(testenv.Is(event.TypeResyncEnd)) {
		equal(t, "a resync", end.String(), "end interval diff")
	}
	equal(t, "events", got.Where(func(m testenv.Message) bool { return !markers(m) }).Strings(), load.events)
}

func TestRefreshesAreBoundedByWhatChanged(t *testing.T) {
	t.Parallel()
	const objects, size = 200, 2000
	r := newRig(t, calm)
	change := func(name string) {
		r.writes++
		r.kube.PutConfigMap(t, r.ns, name, map[string]string{"fill": strings.Repeat("x", size), "write": fmt.Sprint(r.writes)})
	}
	for _, name := range numbered(objects) {
		change(name)
	}
	r.start()
	r.wait(testenv.InState(event.StateWatching))
	snapshot := float64(r.info().State.Bytes)

	for _, snapshots := range []float64{2.2, 1.97, 1.9, 1.2} {
		r.stop()
		testenv.Must(t, r.js.DeleteStream(t.Context(), r.streamName()))
		r.reread()
		r.config = fmt.Sprintf("nats: {stream: {maxBytes: %d}}", int(snapshots*snapshot))
		r.start()
		r.wait(testenv.InState(event.StateWatching))
		const changes = 120
		for range changes {
			change("o000")
		}
		begun := func() float64 {
			return metric(t, r.bridge, `kubewake_events_total{source="configmaps",type="resync.begin"}`)
		}
		// A refresh starts on the bridge's next tick, which a fast machine does not wait for.
		r.bridge.Eventually(t, "a refresh", func() error {
			if snapshots > 1.5 && begun() < 2 {
				return fmt.Errorf("room for %v snapshots: %d changes cause none", snapshots, changes)
			}
			return nil
		})
		// These round trips leave time for a refresh to make the next one due, if it can.
		for _, name := range []string{"x", "y", "z"} {
			r.put(name)
			r.wait(testenv.Named(name))
			r.command(0, "status")
			r.delete(name)
		}
		if refreshes, most := begun()-1, 1+4.0*changes/objects; refreshes > most {
			t.Errorf("room for %v snapshots: %d changes cause %v refreshes, want at most %v", snapshots, changes, refreshes, most)
		}
		status := r.command(0, "status")
		mentions(t, status, "running", "configmaps")
		if warns := strings.Contains(status, "too small"); warns != (snapshots < 2) {
			t.Errorf("room for %v snapshots gives the status:\n%s", snapshots, status)
		}
		if snapshots > 1.5 {
			mentions(t, r.command(0, "get", "configmaps", "-n", r.ns), "o000", "o001", "o199")
		}
	}
}

func TestDeadNamesRefreshTheFloorAndARestartGoesOnFromIt(t *testing.T) {
	t.Parallel()
	const workers, dead = 8, 1000
	r := newRig(t, calm)
	r.sync("a", "b")
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range dead {
		group.Go(func() error {
			objects, name := r.kube.Client.CoreV1().ConfigMaps(r.ns), fmt.Sprint("dead", i)
			_, err := objects.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			return errors.Join(err, objects.Delete(t.Context(), name, metav1.DeleteOptions{}))
		})
	}
	testenv.Must(t, group.Wait())
	end := r.wait(testenv.Is(event.TypeResyncEnd))
	equal(t, "the refresh", end.String(), "end retention full")
	equal(t, "deletes", len(r.fence().Where(testenv.Is(event.TypeDeleted))), dead)

	// The index that the restart rebuilt must be whole, or it would resync.
	r.restartCleanly(func() {})
	r.delete("a")
	r.expect("deleted a")
}
