package wire

import (
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
)

// These strings are format 1. Streams hold them, so they must always be read like this.
func TestStoredFormat(t *testing.T) {
	const feed = "scope=shop&counter=42&position=a%2Fb&newest=9&floor=1798192800123-000000000000001&config=f00d&cluster=beef&resynced=17&resync=expired&mode=diff&gap=1&closed=1"
	state := FeedState{
		Counter: 42, Position: "a/b", Newest: "9", Floor: "1798192800123-000000000000001", Config: "f00d", Cluster: "beef", Resynced: 17,
		Resync: Resync{Reason: event.ReasonExpired, Mode: event.ModeDiff, Gap: true}, Closed: true,
	}
	if got := state.Header("shop"); got != feed {
		t.Errorf("wrote %s", got)
	}
	if got, err := ParseFeed(feed + "&later=key"); got != state || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}

	const object = "size=900&uid=u&rv=7+8&hash=01000000000000000000000000000000"
	e := IndexEntry{UID: "u", Version: "7 8", Size: 900, Hash: [16]byte{1}}
	if got := e.Header(); got != object {
		t.Errorf("wrote %s", got)
	}
	if got, err := ParseEntry(object + "&later=key"); got != e || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestOptionalKeysOfTheStoredFormat(t *testing.T) {
	const feed, object = "scope=shop&counter=1&news=1&schema=ab12&unclean=1&reuses=1", "size=900&uid=u&rv=7&sum=c0ffee"
	state := FeedState{Counter: 1, Resync: Resync{News: true}, Schema: "ab12", Unclean: true, Reuses: true}
	if got, err := ParseFeed(feed); got != state || err != nil || state.Header("shop") != feed {
		t.Errorf("read %+v, %v, and wrote %s", got, err, state.Header("shop"))
	}
	e := IndexEntry{UID: "u", Version: "7", Size: 900, Sum: 0xc0ffee}
	if got, err := ParseEntry(object); got != e || err != nil || e.Header() != object {
		t.Errorf("read %+v, %v, and wrote %s", got, err, e.Header())
	}
}

func FuzzHeaders(f *testing.F) {
	f.Add("scope=_all&counter=1&position=5", "size=1&uid=u&rv=1")
	f.Add("scope=a.b&counter=x", "hash=00&rv=%zz")
	f.Add("a\r\nEvil: 1", " &=%")
	f.Fuzz(func(t *testing.T, first, second string) {
		// Any text survives as a value, and cannot break out of its header.
		state := FeedState{Position: first, Newest: second}
		header := state.Header("ns")
		if got, err := ParseFeed(header); got != state || err != nil || strings.ContainsAny(header, "\r\n ") {
			t.Fatalf("%q reads as %+v, %v", header, got, err)
		}
		e := IndexEntry{UID: "u", Version: first + "1"}
		if got, err := ParseEntry(e.Header()); got != e || err != nil {
			t.Fatalf("%q reads as %+v, %v", e.Header(), got, err)
		}
	})
}
