package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/event"
)

type memorySink struct {
	limit   int
	stalled chan struct{} // commits wait until it is closed

	mu      sync.Mutex
	stream  []Message
	commits []int
}

func (s *memorySink) MaxMessage() int { return s.limit }

func (s *memorySink) Commit(ctx context.Context, batch []Message) error {
	select {
	case <-s.stalled:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(batch, func(m Message) bool { return m.Size() > s.limit }) {
		return errors.New("a message is too large")
	}
	for _, m := range batch {
		m.Body = bytes.Clone(m.Body)
		s.stream = append(s.stream, m)
	}
	s.commits = append(s.commits, len(batch))
	return nil
}

func (s *memorySink) Last(_ context.Context, subject string) ([]byte, error) {
	for _, m := range slices.Backward(s.of("")) {
		if m.Subject == subject {
			return m.Body, nil
		}
	}
	return nil, nil
}

// of returns the messages of one type, or all.
func (s *memorySink) of(typ event.Type) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.stream), func(m Message) bool { return typ != "" && m.Header.Type != typ })
}

// fedSource lists its objects whenever a list is due, and otherwise passes on what it is sent.
type fedSource struct {
	objects []Change
	changes chan Change
	errs    chan error
}

func (s *fedSource) Run(ctx context.Context, start func() Start, emit func(Change) error) {
	if start().Position == "" {
		for _, change := range slices.Concat([]Change{{Kind: ListBegin}}, s.objects, []Change{{Kind: ListEnd, Ref: event.Ref{ResourceVersion: "list"}}}) {
			_ = emit(change)
		}
	}
	for change := (Change{Kind: Watching}); ; {
		if err := emit(change); err != nil && ctx.Err() == nil {
			s.errs <- err
		}
		select {
		case change = <-s.changes:
		case <-ctx.Done():
			return
		}
	}
}

func (*fedSource) Surviving(context.Context, []event.Ref) (map[string]bool, error) { return nil, nil }

type harness struct {
	t      *testing.T
	sink   *memorySink
	writer *Writer
	group  sync.WaitGroup
}

// inBubble runs a test on a fake clock, with a stalled sink.
func inBubble(t *testing.T, limit int, test func(*testing.T, *harness)) {
	synctest.Test(t, func(t *testing.T) {
		h := &harness{t: t, sink: &memorySink{limit: limit, stalled: make(chan struct{})}}
		h.writer = NewWriter(h.sink, &Recovery{}, WriterOptions{Prefix: "k8s", Cluster: "c", Epoch: 1})
		h.group.Go(func() {
			if err := h.writer.Run(t.Context()); t.Context().Err() == nil {
				t.Error(err)
			}
		})
		t.Cleanup(h.group.Wait)
		test(t, h)
	})
}

func (h *harness) run(name string, options FeedOptions, objects ...Change) (*Feed, *fedSource) {
	feed := h.writer.Feed(FeedID{Source: name, Scope: event.TokenAll})
	source := &fedSource{objects: objects, changes: make(chan Change), errs: make(chan error, 1)}
	h.group.Go(func() { _ = feed.Run(h.t.Context(), h.t.Context(), source, options) })
	synctest.Wait()
	return feed, source
}

func (h *harness) flow() {
	close(h.sink.stalled)
	synctest.Wait()
}

func (s *fedSource) send(changes ...Change) {
	for _, change := range changes {
		s.changes <- change
	}
	synctest.Wait()
}

func sized(change Change, size int) Change {
	change.Object = fmt.Appendf(nil, `{"at":%q,"pad":"%s"}`, change.Ref.ResourceVersion, strings.Repeat("x", size))
	return change
}

func TestAStalledSinkStopsReadingAndStarvesNoFeed(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		var objects []Change
		for i := range 3000 {
			objects = append(objects, sized(put(strconv.Itoa(i), strconv.Itoa(i), "1"), 4000))
		}
		// With a commit already in flight, the first one after the stall is the first with a snapshot.
		h.writer.Heartbeat(event.Heartbeat{})
		synctest.Wait()
		busy, _ := h.run("busy", FeedOptions{}, objects...)
		h.run("quiet", FeedOptions{}, put("a", "A", "1"))
		if queued, _ := h.writer.Backlog(); queued < queueBytes || queued > queueBytes+20_000 || busy.Status().Objects > 1000 {
			t.Errorf("%d bytes are queued, and %d objects were read", queued, busy.Status().Objects)
		}
		h.flow()
		snapshots := h.sink.of(event.TypeSnapshot)
		quiet := slices.IndexFunc(snapshots, func(m Message) bool { return m.Subject == "k8s.c.quiet.ns.a" })
		if len(snapshots) != 3001 || quiet != 0 {
			t.Errorf("of %d snapshots, the quiet feed's is number %d", len(snapshots), quiet)
		}
	})
}

func TestACommitHoldsAtMostAThousandMessages(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		var objects []Change
		for i := range 3000 {
			objects = append(objects, put(strconv.Itoa(i), "", "1"))
		}
		h.run("pods", FeedOptions{}, objects...)
		h.flow()
		if largest := slices.Max(h.sink.commits); largest != 1000 {
			t.Errorf("the largest commit has %d messages", largest)
		}
	})
}

// The diff is against all that was accepted, not only what was acknowledged.
func TestAnObjectThatIsStillQueuedIsDeletedWithItsBody(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		_, source := h.run("pods", FeedOptions{})
		source.send(put("a", "A", "2"), Change{Kind: Expired}, Change{Kind: ListBegin}, Change{Kind: ListEnd, Ref: event.Ref{ResourceVersion: "9"}})
		h.flow()
		d := decode(t, h.sink.of(event.TypeDeleted)[0]).Data
		if !d.Inferred || d.Ref != put("a", "A", "2").Ref || string(d.Object) != `{"at":"2"}` {
			t.Errorf("got %+v", d.ObjectData)
		}
	})
}

func TestLargeEventsTravelInParts(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("long:", 4000)} {
		inBubble(t, 16<<10, func(t *testing.T, h *harness) {
			h.flow()
			first, second := sized(put(name, "A", "1"), 100_000), sized(put(name, "A", "2"), 50_000)
			_, source := h.run("pods", FeedOptions{Previous: true}, first)
			source.send(second)

			modified := h.sink.of(event.TypeModified)[0]
			stub := decode(t, modified).Data
			var whole []byte
			all := h.sink.of("")
			for i, m := range all[len(all)-1-len(stub.Parts.Subjects) : len(all)-1] {
				var part event.Envelope
				if !decodes(m.Body, &part) || m.Subject != fmt.Sprintf("k8s.c.pods.ns._part-%s-%d", stub.Parts.SHA256[:16], i+1) || m.Subject != stub.Parts.Subjects[i] {
					t.Fatalf("part %d is on %s", i, m.Subject)
				}
				whole = append(whole, part.DataBase64...)
			}
			var data event.ObjectData
			if err := json.Unmarshal(whole, &data); err != nil || len(whole) != stub.Parts.Size || stub.Object != nil {
				t.Fatalf("the parts give %d bytes of %d: %v", len(whole), stub.Parts.Size, err)
			}
			if data.Ref != second.Ref || !bytes.Equal(data.Object, second.Object) || !bytes.Equal(data.Previous, first.Object) {
				t.Error("the joined data is not the event's")
			}

			for lost, want := range map[string]event.Reason{"": "", stub.Parts.Subjects[1]: event.ReasonStreamLoss} {
				recovery := lastPerSubject(slices.DeleteFunc(h.sink.of(""), func(m Message) bool { return m.Subject == lost }))
				if got := recovery.core(recovery.feeds[rigID]).Resync.Reason; got != want {
					t.Errorf("without %q, the resync that is due is %q", lost, got)
				}
			}

			source.send(sized(put(name, "A", "3"), 5<<20))
			if err := <-source.errs; !strings.Contains(err.Error(), "max_payload") {
				t.Errorf("an object beyond all parts gives %v", err)
			}
		})
	}
}

func TestEnvelope(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		h.run("pods", FeedOptions{}, put("a\n\"é\u0085", "A", "1"))
		m := h.sink.of(event.TypeSnapshot)[0]
		want := `{"specversion":"1.0","id":"0000000000001-000000000000002","source":"/c/pods/_all","type":"io.kubewake.object.snapshot",` +
			`"subject":"ns/a%0A\"é%C2%85","time":"2000-01-01T00:00:00.000Z","datacontenttype":"application/json","sequence":"0000000000001-000000000000002",` +
			`"data":{"ref":{"apiVersion":"v1","kind":"Pod","namespace":"ns","name":"a\n\"é` + "\u0085" + `","uid":"A","resourceVersion":"1"},"object":{"at":"1"}}}`
		if string(m.Body) != want || m.Subject != "k8s.c.pods.ns.a%0A%22%C3%A9%C2%85" {
			t.Errorf("got %s\n%s", m.Subject, m.Body)
		}
	})
}

func TestUpkeep(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		feed, source := h.run("pods", FeedOptions{Interval: time.Hour}, put("a", "A", "1"))
		// after lets time pass, tends the feed, and returns what that published.
		after := func(d time.Duration, u Upkeep) string {
			before := len(h.sink.of(""))
			time.Sleep(d)
			u.Every = 5 * time.Minute
			feed.RunUpkeep(&u)
			synctest.Wait()
			var lines []string
			for _, m := range h.sink.of("")[before:] {
				lines = append(lines, describe(decode(t, m)))
			}
			return strings.Join(lines, "; ")
		}
		expect := func(got, want string) {
			t.Helper()
			if want == "" && got != "" || !strings.Contains(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		source.send(Change{Kind: Bookmark, Ref: event.Ref{ResourceVersion: "5"}})
		expect(after(29*time.Second, Upkeep{}), "")
		expect(after(time.Second, Upkeep{}), "checkpoint watching")
		expect(after(4*time.Minute, Upkeep{Stale: time.Now().Add(-time.Hour)}), "")
		expect(after(time.Minute, Upkeep{}), "checkpoint watching")
		expect(after(time.Second, Upkeep{Stale: time.Now()}), "end retention full of=1-4 gap=false")
		expect(after(time.Second, Upkeep{Gone: time.Now().Add(time.Second)}), "end stream-loss full of=1-7 gap=true")
		expect(after(time.Hour, Upkeep{}), "end interval diff of=1-10 gap=false")
	})
}
