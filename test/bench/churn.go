package main

import (
	"fmt"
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
	beyond := float64(state.Msgs) - float64(2*dead.count()+live.count())
	b.bound("messages that refreshes, markers and checkpoints added to that churn", "%", series{100 * beyond / float64(state.Msgs)}, atMost(10))

	command := func(args ...string) func(testenv.TB, *stream) float64 {
		return func(t testenv.TB, s *stream) float64 {
			options := testenv.BridgeOptions{Kubeconfig: b.kubeconfig, NATS: s.url, Config: bridgeConfig(s, source), Args: args}
			b.settle(t)
			began := time.Now()
			p, status := testenv.RunBridge(t, options)
			if rows := strings.Count(p.Stdout(), "\n") - 1; status != 0 || args[0] == "get" && rows != live.count() {
				t.Fatalf("%s ended with %d and printed %d rows", args, status, rows)
			}
			return time.Since(began).Seconds()
		}
	}
	for _, reader := range []struct {
		name string
		time func(testenv.TB, *stream) float64
	}{
		{"`get`", command("get", "cm")},
		{"`get --at`", command("get", "cm", "--at", at.Format(time.RFC3339Nano))},
		{"`verify`", command("verify")},
		{"a Mirror's start", func(t testenv.TB, s *stream) float64 {
			return b.runCounter(t, live.count(), "mirror", "-nats", s.url, "-cluster", s.cluster, "-source", "configmaps").seconds
		}},
		{"a restart", func(t testenv.TB, s *stream) float64 { return b.restart(t, "churn-restart", s, source, "").seconds }},
	} {
		var with, without series
		b.interleave(t,
			func(t testenv.TB) { with = append(with, reader.time(t, churned)) },
			func(t testenv.TB) { without = append(without, reader.time(t, clean)) },
		)
		// Either bound is enough, so the target is the looser of the two.
		b.compare(fmt.Sprintf("%s with 100 objects and %s dead names", reader.name, whole(dead.count())), " s", with, "with none", without, under(max(5, 0.25/without.median())))
	}
}
