// Package logtest has the tests that every [log.Log] must pass, a log in memory, and a script that writes what a bridge would.
package logtest

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

// Open returns an empty log, and a function that returns once some more messages can be read from it.
type Open func(t *testing.T) (_ log.Log, store func(...*nats.Msg))

// Run tests one kind of log.
func Run(t *testing.T, open Open) {
	l, store := open(t)
	ctx, selection := t.Context(), log.Selection{Prefix: "k8s", Cluster: "test"}
	script, written := &Script{Cluster: "test"}, []*nats.Msg{}
	write := func(lines ...string) {
		from := len(written)
		for _, line := range lines {
			script.Now = time.Now()
			if msg := script.Play(t, line); msg != nil {
				written = append(written, msg)
			}
		}
		store(written[from:]...)
	}
	scan := func(span log.Span) (all []wire.Message) {
		t.Helper()
		testenv.Must(t, log.Scan(ctx, l, span, func(msg wire.Message) error {
			all = append(all, msg)
			return nil
		}))
		return all
	}
	write("beat", "feed configmaps", "describe v1 ConfigMap", "begin initial", "snapshot a/x", "snapshot b/y", "end", "checkpoint watching")
	write("modified a/x data: {k: '<1>'}", "added a/z", "beat")
	write("deleted b/y", "modified a/x data: {k: '2'}")
	all := scan(log.Span{})
	if len(all) != len(written) {
		t.Fatalf("the log has %d messages of %d", len(all), len(written))
	}

	t.Run("messages come whole and in order", func(t *testing.T) {
		for i, msg := range all {
			want := written[i]
			if msg.Subject != want.Subject || !bytes.Equal(msg.Data, want.Data) || wire.HeaderOf(msg.Header) != wire.HeaderOf(want.Header) || wire.Epoch(msg.Header) == 0 {
				t.Errorf("message %d is %s %v %s", i, msg.Subject, msg.Header, msg.Data)
			}
			if i > 0 && (msg.Offset <= all[i-1].Offset || msg.At.Before(all[i-1].At)) {
				t.Errorf("%+v follows %+v", msg.Record, all[i-1].Record)
			}
		}
	})

	t.Run("spans", func(t *testing.T) {
		x, inA := selection.Subject("configmaps", "a", "x"), selection.Subject("*", "a", "*")
		for name, c := range map[string]struct {
			span log.Span
			want []int
		}{
			"a subject":    {log.Span{Filters: []string{x}}, []int{3, 7, 11}},
			"two filters":  {log.Span{Filters: []string{inA, selection.Heartbeats()}}, []int{0, 3, 7, 8, 9, 11}},
			"offsets":      {log.Span{Start: log.Start{Offset: all[4].Offset}, Until: all[6].Offset}, []int{4, 5, 6}},
			"a time":       {log.Span{Start: log.Start{Time: all[10].Stored}}, []int{10, 11}},
			"the last":     {log.Span{Filters: []string{selection.Heartbeats()}, Start: log.Start{Last: true}}, []int{9}},
			"last of each": {log.Span{Filters: []string{inA}, Start: log.Start{LastOfEach: true}}, []int{8, 11}},
			"the next":     {log.Span{Start: log.Start{Next: true}}, nil},
			"past the end": {log.Span{Start: log.Start{Offset: all[11].Offset + 1}}, nil},
			"no match":     {log.Span{Filters: []string{selection.Subject("pods", "*", "*")}}, nil},
		} {
			var got []int
			for _, msg := range scan(c.span) {
				got = append(got, slices.IndexFunc(all, func(other wire.Message) bool { return other.Offset == msg.Offset }))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: got the messages %v, want %v", name, got, c.want)
			}
		}
		if bare := scan(log.Span{Filters: []string{x}, HeadersOnly: true}); len(bare) != 3 || len(bare[0].Data) > 0 || wire.ParseHeaders(bare[0]).Ref.UID != "uid-x" {
			t.Errorf("headers only: got %v", bare)
		}
	})

	t.Run("times", func(t *testing.T) {
		info, err := l.Info(ctx, selection)
		if err != nil || info.End != all[11].Offset || !info.First.Equal(all[0].At) || info.Dropped || info.Now.Before(all[11].At) {
			t.Errorf("got %+v, %v", info, err)
		}
		before, err := l.Before(ctx, selection, all[7].At)
		testenv.Must(t, err)
		after, err := l.After(ctx, selection, all[9].At)
		testenv.Must(t, err)
		if before >= all[7].Offset || after < all[9].Offset || info.Disorder == 0 && (before < all[6].Offset || after >= all[10].Offset) {
			t.Errorf("before the eighth message is %d, and after the tenth %d", before, after)
		}
	})

	t.Run("the state at a time", func(t *testing.T) {
		view, err := state.Open(ctx, log.Reader{Log: l, Selection: selection, Logger: slog.New(slog.DiscardHandler)})
		testenv.Must(t, err)
		for at, want := range map[time.Time]string{all[6].At: "x@2 y@3", all[9].At: "x@5 z@6 y@3", {}: "x@8 z@6"} {
			read, err := state.Read(ctx, view, at, func(e *wire.Event) string { return e.Ref.Name + "@" + e.Ref.ResourceVersion })
			lacks := slices.ContainsFunc(read.Problems, func(p state.Problem) bool { return p.Feed.Source != "" })
			if got := strings.Join(read.Objects, " "); got != want || err != nil || lacks {
				t.Errorf("at %s: got %s, %v, %v; want %s", at, got, read.Problems, err, want)
			}
		}
	})

	t.Run("a shelf reads again what it could not hold", func(t *testing.T) {
		reader := log.Reader{Log: l, Selection: selection, Logger: slog.New(slog.DiscardHandler)}
		for budget := 0; budget < 1000; budget += 60 {
			shelf := state.Shelf{Reader: reader, Budget: budget, Encode: func(e *wire.Event) []byte { return e.Object }}
			var items []*state.Shelved
			var got, want []string
			testenv.Must(t, reader.Events(ctx, log.Span{}, func(e *wire.Event) error {
				if e.IsObject() { // They are taken in reverse.
					items, want = slices.Insert(items, 0, new(shelf.Put(e))), slices.Insert(want, 0, string(e.Object))
				}
				return nil
			}))
			collect := func(_ int, doc []byte) error {
				got = append(got, string(doc))
				return nil
			}
			if err := shelf.Take(ctx, items, collect); err != nil || len(got) != 6 || !slices.Equal(got, want) {
				t.Errorf("with %d bytes: got %v, %v; want %v", budget, got, err, want)
			}
			shelf.Reader.Namespaces = []string{"b"} // as if retention had removed the rest
			if err := shelf.Take(ctx, items, collect); err == nil || !strings.Contains(err.Error(), "lost objects") {
				t.Errorf("with %d bytes and objects that are gone: got %v", budget, err)
			}
		}
	})

	t.Run("a cursor follows", func(t *testing.T) {
		cursor, err := l.Open(ctx, log.Span{Start: log.Start{Offset: all[11].Offset}})
		testenv.Must(t, err)
		defer cursor.Close()
		write("added a/late")
		var got []string
		testenv.Eventually(t, "two messages", func() error {
			batch, err := cursor.Next(ctx)
			testenv.Must(t, err)
			for _, msg := range batch {
				got = append(got, msg.Subject)
			}
			if !slices.Equal(got, []string{written[11].Subject, written[12].Subject}) {
				return fmt.Errorf("got %v", got)
			}
			return nil
		})
	})
}
