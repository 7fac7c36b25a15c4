package pipeline

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
)

// These strings are format 1. Streams hold them, so they must always be read like this.
func TestStoredFormat(t *testing.T) {
	const feed = "scope=shop&counter=42&position=a%2Fb&newest=9&floor=1798192800123-000000000000001&config=f00d&cluster=beef&resynced=17&resync=expired&mode=diff&gap=1&closed=1"
	state := stored{
		counter: 42, position: "a/b", newest: "9", floor: "1798192800123-000000000000001", config: "f00d", cluster: "beef", resynced: 17,
		resync: resync{reason: event.ReasonExpired, mode: event.ModeDiff, gap: true}, closed: true,
	}
	if got := state.header("shop"); got != feed {
		t.Errorf("wrote %s", got)
	}
	if got, err := parseStored(feed + "&later=key"); got != state || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}

	const object = "size=900&uid=u&rv=7+8&hash=01000000000000000000000000000000"
	e := entry{version: "u/7 8", size: 900, hash: [16]byte{1}}
	if got := e.header(); got != object {
		t.Errorf("wrote %s", got)
	}
	if got, err := parseEntry(object + "&later=key"); got != e || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestOptionalKeysOfTheStoredFormat(t *testing.T) {
	const feed, object = "scope=shop&counter=1&news=1&schema=ab12&unclean=1&reuses=1", "size=900&uid=u&rv=7&sum=c0ffee"
	state := stored{counter: 1, resync: resync{news: true}, schema: "ab12", unclean: true, reuses: true}
	if got, err := parseStored(feed); got != state || err != nil || state.header("shop") != feed {
		t.Errorf("read %+v, %v, and wrote %s", got, err, state.header("shop"))
	}
	e := entry{version: "u/7", size: 900, sum: 0xc0ffee}
	if got, err := parseEntry(object); got != e || err != nil || e.header() != object {
		t.Errorf("read %+v, %v, and wrote %s", got, err, e.header())
	}
}

func FuzzHeaders(f *testing.F) {
	f.Add("scope=_all&counter=1&position=5", "size=1&uid=u&rv=1")
	f.Add("scope=a.b&counter=x", "hash=00&rv=%zz")
	f.Add("a\r\nEvil: 1", " &=%")
	f.Fuzz(func(t *testing.T, first, second string) {
		// Any text survives as a value, and cannot break out of its header.
		state := stored{position: first, newest: second}
		header := state.header("ns")
		if got, err := parseStored(header); got != state || err != nil || strings.ContainsAny(header, "\r\n ") {
			t.Fatalf("%q reads as %+v, %v", header, got, err)
		}
		e := entry{version: "u/" + first + "1"}
		if got, err := parseEntry(e.header()); got != e || err != nil {
			t.Fatalf("%q reads as %+v, %v", e.header(), got, err)
		}

		// Any text as a header gives a feed that resyncs, or none: here the digest is never right.
		var recovery Recovery
		recovery.Add(Record{Subject: "k8s.c.pods.ns.a", Header: Header{Type: event.TypeAdded, Feed: first, Object: second}})
		for _, found := range recovery.feeds {
			if c := recovery.core(found); !c.resync.pending() || c.position != "" {
				t.Fatalf("%q and %q give a feed that would resume: %+v", first, second, c.stored)
			}
		}
	})
}
