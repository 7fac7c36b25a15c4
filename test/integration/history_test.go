package integration

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// feedCopy is what a subscriber knows of a feed.
type feedCopy struct {
	last     event.Sequence
	versions map[string]string // "<uid>/<resourceVersion>" by subject
	putAt    map[string]event.Sequence
	open     event.Sequence // the resync under way
	whole    bool           // a full resync was read from its begin to its end
	first    event.Sequence
}

// checkHistory reads every feed as the documentation tells a subscriber to, with all its checks.
func checkHistory(t *testing.T, all testenv.Messages) {
	t.Helper()
	feeds, ids, epoch := map[string]*feedCopy{}, map[string]bool{}, ""
	for _, m := range all {
		fail := func(format string, args ...any) {
			t.Helper()
			t.Fatalf("message %d, %s: %s", m.Seq, m, fmt.Sprintf(format, args...))
		}
		if ids[m.Source+" "+m.ID] {
			fail("id %s is used again", m.ID)
		}
		ids[m.Source+" "+m.ID] = true
		if m.Header.Get(event.HeaderType) != string(m.Type) || m.Header.Get("Content-Type") != "application/cloudevents+json" {
			fail("wrong headers %v", m.Header)
		}
		if m.Header.Get("Kubewake-Epoch") < epoch {
			fail("a deposed writer wrote it")
		}
		epoch = m.Header.Get("Kubewake-Epoch")
		if m.Sequence == "" {
			continue
		}
		if feeds[m.Source] == nil {
			feeds[m.Source] = &feedCopy{versions: map[string]string{}, putAt: map[string]event.Sequence{}, first: m.Sequence}
		}
		if err := feeds[m.Source].apply(m); err != nil {
			fail("%v", err)
		}
	}
}

func (f *feedCopy) apply(m testenv.Message) error {
	_, before, _ := f.last.Split()
	_, counter, _ := m.Sequence.Split()
	afterLoss := m.Type == event.TypeResyncBegin && m.Marker.Reason == event.ReasonStreamLoss
	if m.Sequence <= f.last || f.last != "" && counter != before+1 && !afterLoss {
		return fmt.Errorf("sequence %s follows %s", m.Sequence, f.last)
	}
	f.last = m.Sequence

	switch {
	case m.Type.Puts():
		f.versions[m.Subject], f.putAt[m.Subject] = m.Object.Ref.UID+"/"+m.Object.Ref.ResourceVersion, m.Sequence
	case m.Type.Removes():
		delete(f.versions, m.Subject)
	case m.Type == event.TypeResyncBegin:
		f.open = m.Marker.Resync
	case m.Type == event.TypeResyncEnd:
		if f.whole = f.whole || m.Marker.Floor >= f.first; f.whole && m.Marker.Resync != f.open {
			return fmt.Errorf("it ends resync %q, but %q is open", m.Marker.Resync, f.open)
		}
		f.open = ""
		for subject, at := range f.putAt {
			if at < m.Marker.Floor {
				delete(f.versions, subject)
			}
		}
		if inBody := fmt.Sprint(m.Marker.Count, " ", m.Marker.Digest); inBody != summaryOf(m) {
			return fmt.Errorf("the body says %s, the headers %s", inBody, summaryOf(m))
		}
	}
	if f.whole && f.open == "" && summaryOf(m) != summarise(f.versions) {
		return fmt.Errorf("count and digest are %s, the fold's %s", summaryOf(m), summarise(f.versions))
	}
	return nil
}

func summaryOf(m testenv.Message) string {
	return m.Header.Get(event.HeaderCount) + " " + m.Header.Get(event.HeaderDigest)
}

// summarise works out count and digest from their definition, not with the bridge's code.
func summarise(versions map[string]string) string {
	var digest uint64
	for _, version := range versions {
		sum := sha256.Sum256([]byte(version))
		digest ^= binary.BigEndian.Uint64(sum[:8])
	}
	return fmt.Sprintf("%d %016x", len(versions), digest)
}
