package integration

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// pair starts a writer and then a standby, which becomes r.bridge.
func (r *rig) pair() (writer *testenv.Bridge) {
	r.t.Helper()
	r.config = "leaderElection: {enabled: true, namespace: " + r.ns + "}"
	r.sync("a")
	writer = r.bridge
	r.start().WaitReady(r.t)
	return writer
}

// claimed returns a condition: another writer has claimed the stream since now.
func (r *rig) claimed() testenv.Match {
	all := r.stream.Messages(r.t)
	epoch := all[len(all)-1].Header.Get("Kubewake-Epoch")
	return func(m testenv.Message) bool { return m.Heartbeat.Epoch > epoch }
}

func TestStandbyTakesOverWithNoSnapshot(t *testing.T) {
	t.Parallel()
	each(t, map[string]bool{"crash": true, "clean stop": false}, func(t *testing.T, crash bool) {
		r := newRig(t, calm)
		writer := r.pair()
		load, claimed := r.newLoad(), r.claimed()
		load.until(r.published(10))
		leases, err := r.kube.Client.CoordinationV1().Leases(r.ns).List(t.Context(), metav1.ListOptions{})
		testenv.Must(t, err)
		holder := *leases.Items[0].Spec.HolderIdentity
		// The time is only logged, since a busy machine stretches it. What bounds it is checked.
		if seconds := *leases.Items[0].Spec.LeaseDurationSeconds; seconds > 15 {
			t.Errorf("a Lease of %d s leaves too little of the 20 s for a takeover", seconds)
		}

		ended := time.Now()
		if crash {
			writer.Kill()
		} else {
			equal(t, "exit status", writer.Stop(t), 0)
			lease, err := r.kube.Client.CoordinationV1().Leases(r.ns).Get(t.Context(), leases.Items[0].Name, metav1.GetOptions{})
			testenv.Must(t, err)
			if now := lease.Spec.HolderIdentity; now != nil && *now == holder {
				t.Error("the Lease was left to expire")
			}
		}
		load.until(func() bool { return true })
		t.Logf("the standby claimed the stream after %s", r.wait(claimed).Time.Sub(ended).Round(time.Millisecond))
		load.expect()
	})
}

func TestFrozenWriterIsFencedAndStandsBy(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	frozen := r.pair()
	load, claimed := r.newLoad(), r.claimed()
	load.until(r.published(10))
	frozen.Freeze()
	load.until(func() bool { return true })
	r.wait(claimed)
	load.until(r.published(10))
	frozen.Thaw()
	load.until(r.published(20))
	load.expect()

	r.stop()
	r.put("a")
	r.expect("modified a")
}

func TestWriterOutlivesTheLossOfItsAPIServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	link := testenv.StartTCPProxy(t, r.api.Addr)
	r.kubeconfig = r.kube.KubeconfigFor(t, link.Addr, r.kube.AdminToken)
	r.config = "leaderElection: {enabled: true, namespace: " + r.ns + "}"
	r.sync("a")
	link.Refuse()
	r.put("a", "b")
	await(t, "the Lease to be lost", func() bool { return metric(t, r.bridge, "kubewake_leader") == 0 })
	link.Heal()
	r.expect("modified a", "added b")
}

func TestSecondWriterWithNoElectionEndsTheFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	first, claimed := r.bridge, r.claimed()
	r.start()
	r.wait(claimed, testenv.Is(event.TypeHeartbeat))
	r.put("a", "b")
	equal(t, "exit status", first.Wait(t), 1)
	r.expect("modified a", "added b")
}
