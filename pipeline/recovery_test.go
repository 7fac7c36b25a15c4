package pipeline

import (
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Any text as a header gives a feed that resyncs, or none: here the digest is never right.
func FuzzRecovery(f *testing.F) {
	f.Add("scope=_all&counter=1&position=5", "size=1&uid=u&rv=1")
	f.Add("scope=a.b&counter=x", "hash=00&rv=%zz")
	f.Fuzz(func(t *testing.T, feed, object string) {
		var recovery Recovery
		recovery.Add(Record{Subject: "k8s.c.pods.ns.a", Header: wire.Header{Type: event.TypeAdded, Feed: feed, Object: object}})
		for _, found := range recovery.feeds {
			if c := recovery.core(found); !c.Resync.Pending() || c.Position != "" {
				t.Fatalf("%q and %q give a feed that would resume: %+v", feed, object, c.FeedState)
			}
		}
	})
}
