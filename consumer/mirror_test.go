package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestMirrorFollowsChanges(t *testing.T) {
	c := startCluster(t)
	f := c.feed("deployments_apps", "_all").list("a/w", "a/x", "a/y", "a/z.*> \n")
	f.object(event.TypeDeleted, "a/w")
	m := c.newMirror(js, consumer.Selection{Sources: []string{"deployments.apps"}}).sync(t, "added x", "added y", "added z.*> \n")

	f.object(event.TypeModified, "a/z.*> \n")
	f.object(event.TypeDeleted, "a/x")
	f.object(event.TypeReleased, "a/y")
	m.changes.expect(t, "modified z.*> \n", "deleted x", "released y")

	item, ok := m.Get(consumer.Key{Namespace: "a", Name: "z.*> \n"})
	if !ok || len(m.List()) != 1 {
		t.Fatalf("the mirror has %v", m.List())
	}
	if value, err := item.Value(); err != nil || value.RV != f.index["a/z.*> \n"].ResourceVersion {
		t.Errorf("got %v, %v", value, err)
	}
	m.undisturbed(t, f)
}

func TestValueNamesAnObjectThatDoesNotFitTheType(t *testing.T) {
	m := consumer.NewMirror[struct{ RV int }](js, consumer.Selection{Cluster: "prod"}, nil)
	background(t, m.Run)
	testenv.Must(t, m.WaitForSync(t.Context()))
	_, err := m.List()[0].Value()
	testenv.Must(t, mention(err, "prod/pods/shop/db"))
}

func TestFloorSweepsAndSnapshotsAreNoChange(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x", "a/y", "b/z")
	whole := c.mirror(t, "added x", "added y", "added z")
	part := c.newMirror(js, consumer.Selection{Namespaces: []string{"a"}}).sync(t, "added x", "added y")

	f.begin() // interrupted
	f.object(event.TypeSnapshot, "a/y")
	f.list("a/x", "b/z")
	whole.changes.expect(t, "swept y")
	part.changes.expect(t, "swept y")
	c.mirror(t, "added x", "added z") // y is still in the stream, and never shows

	f.object(event.TypeModified, "b/z")
	part.undisturbed(t, f)
	whole.changes.expect(t, "modified z", "added last")
}

func TestSyncWaitsForTheListsEnd(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all")
	m := c.newMirror(js, consumer.Selection{Sources: []string{"pods", "nodes"}})
	background(t, m.Run)
	m.lacks(t, `no feed of source "nodes"`)
	c.feed("nodes", "_all").list("/n")
	f.checkpoint(event.StateFailing, "forbidden")
	m.lacks(t, "forbidden")
	f.checkpoint(event.StateListing, "")
	f.begin()
	f.object(event.TypeSnapshot, "a/x")
	m.changes.expect(t, "added n", "added x")
	m.lacks(t, "is in the middle of a resync")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.WaitForSync(ended); !errors.Is(err, context.Canceled) || mention(err, "pods is in the middle") != nil {
		t.Fatalf("got %v", err)
	}
	f.end(event.ReasonInitial)
	testenv.Must(t, m.WaitForSync(t.Context()))
}

func TestHoleRebuilds(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x", "a/y")
	m := c.mirror(t, "added x", "added y")
	f.mute = true
	f.object(event.TypeDeleted, "a/x")
	f.mute = false
	f.object(event.TypeModified, "a/y")
	m.log.mentions(t, "has a hole")
	m.changes.expect(t, "modified y")

	// The stream itself is wrong now, which another rebuild would not mend.
	m.lacks(t, "the stream lacks objects")
	f.checkpoint(event.StateWatching, "")
	f.list("a/y")
	m.changes.expect(t, "modified y", "swept x")
	if lines := m.log.fresh(); len(lines) != 1 {
		t.Errorf("want one rebuild, got %q", lines)
	}
}

func TestWrongDigestRebuilds(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x", "a/y")
	m := c.mirror(t, "added x", "added y")
	c.purge("pods.a.x")
	delete(f.index, "a/x")
	f.checkpoint(event.StateWatching, "")
	m.changes.expect(t, "swept x")
	m.log.mentions(t, "but the copy has 2")
}

func TestRecreatedStreamReportsOnlyTheDifferences(t *testing.T) {
	c := startCluster(t)
	c.feed("pods", "_all").list("a/gone", "a/reborn", "a/same")
	m := c.mirror(t, "added gone", "added reborn", "added same")

	c.recreate()
	m.lacks(t, "no feed")
	f := c.feed("pods", "_all")
	f.checkpoint(event.StateListing, "")
	f.begin()
	f.object(event.TypeSnapshot, "a/same")
	f.object(event.TypeAdded, "a/reborn")
	f.end(event.ReasonInitial)
	f.object(event.TypeAdded, "a/new")
	testenv.Eventually(t, "four changes", func() error {
		got := m.changes.fresh()
		slices.Sort(got)
		if diff := cmp.Diff([]string{"added new", "added reborn", "swept gone", "swept reborn"}, got); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}

func TestObjectsOfAFeedThatNeverReturnsAreSwept(t *testing.T) {
	c := startCluster(t)
	c.feed("pods", "_all").list("a/x")
	m := c.newMirror(js, consumer.Selection{})
	m.SetGrace(time.Millisecond)
	m.sync(t, "added x")
	c.recreate()
	m.changes.expect(t, "swept x")
}

// A hub keeps the messages of an origin stream that was recreated, and the counter starts again.
func TestNewLifeOfAFeedLeavesNoGhost(t *testing.T) {
	for _, scopes := range [][2]string{{"_all", "_all"}, {"_all", "a"}, {"a", "_all"}} {
		t.Run(scopes[0]+" to "+scopes[1], func(t *testing.T) {
			c := startCluster(t)
			c.feed("pods", scopes[0]).list("a/ghost", "a/x")
			m := c.mirror(t, "added ghost", "added x")
			c.epoch++
			f := c.feed("pods", scopes[1]).list("a/x")
			m.changes.expect(t, "swept ghost")
			f.object(event.TypeAdded, "a/last")
			m.changes.expect(t, "added last")

			late := c.newMirror(js, consumer.Selection{})
			background(t, late.Run)
			testenv.Must(t, late.WaitForSync(t.Context()))
			if items, feeds := late.List(), late.Status().Feeds; len(items) != 2 || len(feeds) != 1 {
				t.Errorf("a new mirror has %d objects and the feeds %v", len(items), feeds)
			}
		})
	}
}

func TestClosedFeedHandsOverItsSubjects(t *testing.T) {
	c := startCluster(t)
	all := c.feed("pods", "_all").list("a/x", "b/y")
	m := c.mirror(t, "added x", "added y")
	all.begin()
	all.object(event.TypeReleased, "a/x", "b/y")
	all.end(event.ReasonClosed)
	all.checkpoint(event.StateClosed, "")
	f := c.feed("pods", "a").list("a/x")
	m.changes.expect(t, "released x", "released y", "added x")
	late := c.mirror(t, "added x")
	m.undisturbed(t, f)
	late.changes.expect(t, "added last")
}

func TestTenantIsToldThatItNeedsFeedsPerNamespace(t *testing.T) {
	c := startCluster(t)
	all := c.feed("pods", "_all").list("a/x")
	c.feed("secrets", "a").list("a/y")
	m := c.newMirror(js, consumer.Selection{Namespaces: []string{"a"}, Tenant: true})
	background(t, m.Run)
	m.lacks(t, "namespaceSelector")
	all.object(event.TypeReleased, "a/x")
	testenv.Must(t, m.WaitForSync(t.Context()))
}

func TestParts(t *testing.T) {
	c := startCluster(t)
	f := c.feed("secrets", "_all").list()
	live := c.mirror(t)

	orphan, _, _ := f.large(event.TypeAdded, "a/big")
	orphan()
	first, second, stub := f.large(event.TypeAdded, "a/big")
	for _, send := range []func(){first, first, second, stub, first} {
		send()
	}
	live.changes.expect(t, "added big")
	// The last message of the first part's subject now comes after the event.
	late := c.mirror(t, "added big")
	for _, m := range []*mirror{live, late} {
		if value, err := m.List()[0].Value(); err != nil || value.RV != "2" {
			t.Errorf("got %v, %v", value, err)
		}
	}
	live.undisturbed(t, f)

	_, second, stub = f.large(event.TypeAdded, "a/damaged")
	second()
	stub()
	live.log.mentions(t, "parts are missing")
	live.lacks(t, "the stream lacks objects")
}

func TestForeignMessagesAreReportedAndUnknownTypesIgnored(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list()
	m := c.mirror(t)
	f.send("_all._future", "io.kubewake.feed.future", []byte(`[1]`))
	f.counter++
	f.index["a/x"] = event.Ref{Namespace: "a", Name: "x", UID: "u", ResourceVersion: "1"}
	c.publish("pods.a.x", map[string][]string{event.HeaderCount: {"1"}, event.HeaderDigest: {event.Digest(0).Toggle("u", "1").String()}}, fmt.Appendf(nil,
		` { "data": {"more": {}, "object": {}, "ref": {"uid": "u", "name": "\u0078", "namespace": "a", "resourceVersion": "1", "more": 1}},
		"more": [], "sequence": %q, "source": "/%s/pods/_all", "type": "io.kubewake.object.added" } `, event.NewSequence(c.epoch, f.counter), c.name))
	m.changes.expect(t, "added x")
	m.undisturbed(t, f)

	source := `"source":"/` + c.name + `/pods/_all"`
	foreign := []string{
		``, `hello`, `{"type":"com.example"}`, `{"type":"io.kubewake.object.deleted",` + source + `}`,
		`{"type":"io.kubewake.resync.end",` + source + `,"data":{}}`,
		`{"type":"io.kubewake.object.deleted",` + source + `,"sequence":"9798192800123-000000000000042","data":{"ref":{"namespace":"a","name":"x"}}}`,
	}
	for _, text := range foreign {
		c.publish("pods.a.other", nil, []byte(text))
	}
	f.object(event.TypeModified, "a/x")
	m.changes.expect(t, "modified x")
	if lines := m.log.fresh(); len(lines) != len(foreign) || strings.Count(fmt.Sprint(lines), "pods.a.other") != len(foreign) {
		t.Errorf("the log has %q", lines)
	}
}

func TestHealth(t *testing.T) {
	c := startCluster(t)
	c.heartbeat(time.Now(), "1", false)
	f := c.feed("pods", "_all").list("a/x")
	m := c.newMirror(js, consumer.Selection{Sources: []string{"pods"}}).sync(t, "added x")
	is := func(health consumer.Health, problem string) {
		t.Helper()
		testenv.Eventually(t, string(health), func() error {
			if feeds := m.Status().Feeds; len(feeds) != 1 || feeds[0].Health != health || feeds[0].Error != problem || feeds[0].Objects != 1 {
				return fmt.Errorf("got %+v", feeds)
			}
			return nil
		})
	}
	is(consumer.Live, "")
	f.checkpoint(event.StateFailing, "forbidden")
	is(consumer.Failing, "forbidden")
	f.checkpoint(event.StateListing, "")
	is(consumer.Syncing, "")
	f.checkpoint(event.StateWatching, "")
	c.heartbeat(time.Now(), "1", true)
	is(consumer.Silent, "")
	c.heartbeat(time.Now(), "1", false)
	is(consumer.Live, "")
	if got := m.HealthAt(time.Now().Add(91 * time.Second)); got != consumer.Silent {
		t.Errorf("after three missed heartbeats the feed is %s", got)
	}
}

func TestLostDeliveriesAreNoticedWithoutACounter(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x")
	proxy := testenv.StartTCPProxy(t, broker.Addr)
	conn := testenv.Connect(t, "nats://"+proxy.Addr)
	m := c.newMirror(testenv.JetStream(t, conn), consumer.Selection{Namespaces: []string{"a"}}).sync(t, "added x")
	proxy.DropReplies()
	f.object(event.TypeDeleted, "a/x")
	stream, err := js.Stream(t.Context(), "KUBEWAKE_"+c.name)
	testenv.Must(t, err)
	testenv.Eventually(t, "the delivery", func() (err error) {
		for info := range stream.ListConsumers(t.Context()).Info() {
			if info.NumPending > 0 {
				err = errors.New("not sent yet")
			}
		}
		return err
	})
	proxy.Heal()
	proxy.Cut()
	m.changes.expect(t, "deleted x")
}
