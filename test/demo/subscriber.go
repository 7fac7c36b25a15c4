package main

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// subscriber folds the feed into a copy of its own, and prints each message.
type subscriber struct {
	stream  *testenv.Stream
	seen    uint64
	objects map[string]event.Ref
}

func newSubscriber(stream *testenv.Stream) *subscriber {
	return &subscriber{stream: stream, objects: map[string]event.Ref{}}
}

// showUntil reads events and markers up to the next one of this type.
func (s *subscriber) showUntil(t testenv.TB, last event.Type) {
	for {
		m := s.stream.Wait(t, s.seen, testenv.Sequenced)
		s.seen = m.Seq
		switch {
		case m.Type.Puts():
			s.objects[m.Subject] = m.Object.Ref
		case m.Type.Removes():
			delete(s.objects, m.Subject)
		case m.Type == event.TypeResyncEnd && m.Marker.Digest != s.digest():
			t.Fatalf("the end marker has digest %s, the subscriber's copy %s", m.Marker.Digest, s.digest())
		}
		_, counter, _ := m.Sequence.Split()
		fmt.Printf("  subscriber  %2d  %-15s  %s\n", counter, strings.TrimPrefix(string(m.Type), "io.kubewake."), describe(m))
		if m.Type == last {
			return
		}
	}
}

func describe(m testenv.Message) string {
	switch m.Type {
	case event.TypeResyncBegin:
		return fmt.Sprintf("reason %s, mode %s", m.Marker.Reason, m.Marker.Mode)
	case event.TypeResyncEnd:
		return fmt.Sprintf("gap %t, %d objects, digest %s matches", m.Marker.Gap, m.Marker.Count, m.Marker.Digest)
	}
	text := fmt.Sprintf("%-13s  %s", m.Subject, gjson.GetBytes(m.Object.Object, "data.colour").Str)
	if m.Object.Inferred {
		text += " (inferred)"
	}
	return text
}

func (s *subscriber) digest() (digest event.Digest) {
	for _, ref := range s.objects {
		digest = digest.Toggle(ref.UID, ref.ResourceVersion)
	}
	return digest
}
