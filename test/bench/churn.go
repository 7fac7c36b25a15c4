package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// churnWave is how many objects are made and deleted before the bridge is waited for, so that its watch never expires.
const churnWave = 512

// churn gives one stream 100 live objects, and another the same and a great many that came and went.
func (b *bench) churn(t testenv.TB) {
	live, dead := newConfigMaps(100, 100, allIn("churn")), newConfigMaps(b.scaled(200_000), 100, allIn("churn"))
	build := dead.build
	dead.build = func(i int) object {
		o := build(i)
		o.SetName(fmt.Sprintf("brief-%06d", i))
		return o
	}
	b.load(t, live)
	source, clean, churned := configMapsIn("churn"), b.newStream(t, b.nats), b.newStream(t, b.nats)
	c := b.startBridge(t, "churn", churned, source)
	churned.awaitWatching(t, c, "configmaps", 0)
	t.Logf("  making and deleting %s", whole(dead.count()))
	for wave := range slices.Chunk(dead.every(1), churnWave) {
		// The last object is made and deleted in revisions of its own. Those that share one
		// come in no known order, and a watch that opens among them may miss the rest.
		dead.putAll(t, b.kube.Etcd.Client, wave[:len(wave)-1], dead.perTxn)
		last := dead.putAll(t, b.kube.Etcd.Client, wave[len(wave)-1:], 1)[0]
		const folder = "/registry/configmaps/churn/"
		_, err := b.kube.Etcd.Client.Delete(t.Context(), folder+"brief-", clientv3.WithRange(folder+last.name))
		testenv.Must(t, err)
		_, err = b.kube.Etcd.Client.Delete(t.Context(), folder+last.name)
		testenv.Must(t, err)
		churned.await(t, c, "configmaps.churn."+last.name, 0, testenv.Is(event.TypeDeleted))
	}
	time.Sleep(2 * time.Second) // A refresh that is due begins at the bridge's next tick.
	// Both bridges run at this moment, so that the state at it is complete.
	calm := b.startBridge(t, "no-churn", clean, source)
	clean.awaitWatching(t, calm, "configmaps", 0)
	at := time.Now()
	c.finish(t, at)
	calm.finish(t, at)

	state := churned.state(t)
	if want := uint64(dead.count()); state.NumSubjects < want*9/10 {
		t.Fatalf("the stream has %d subjects, want about %d", state.NumSubjects, want)
	}
	get := func(s *stream, into *series) func(testenv.TB) {
		return func(t testenv.TB) {
			took, out := b.command(t, s, "get", "cm", "--at", at.Format(time.RFC3339Nano))
			if rows := strings.Count(out, "\n") - 1; rows != live.count() {
				t.Fatalf("get printed %d rows", rows)
			}
			*into = append(*into, took)
		}
	}
	var with, without series
	judge := func() {
		b.compare(fmt.Sprintf("`get --at` of 100 objects after %s dead names", whole(dead.count())), " s", with, "none", without, under(5))
	}
	b.interleave(t, judge, get(churned, &with), get(clean, &without))
}

// command runs one of kubewake's commands to its end, and returns its seconds and its output.
func (b *bench) command(t testenv.TB, s *stream, args ...string) (float64, string) {
	cmd := exec.Command(testenv.Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"KUBEWAKE_NATS_URL=" + s.url, "KUBEWAKE_CLUSTER=" + s.cluster}
	b.settle(t)
	started := time.Now()
	out := testenv.Output(t, cmd)
	return time.Since(started).Seconds(), out
}
