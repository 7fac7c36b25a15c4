package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/event"
)

const roundTrip = 10 * time.Millisecond

// slowReads is a sink whose reads take a round trip.
type slowReads struct {
	*memorySink
	reading sync.Mutex
	reads   int
}

func (s *slowReads) Last(ctx context.Context, subject string) ([]byte, error) {
	s.reading.Lock()
	s.reads++
	s.reading.Unlock()
	select {
	case <-time.After(roundTrip):
		return s.memorySink.Last(ctx, subject)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// playedSource lists its objects, and then emits its changes as fast as it may, from one buffer.
type playedSource struct {
	fedSource
	played []Change
	// at is what start said after the last change.
	at Start
}

func (s *playedSource) Run(_ context.Context, start func() Start, emit func(Change) error) {
	var buffer []byte
	for _, change := range s.played {
		buffer = append(buffer[:0], change.Object...)
		if change.Object != nil {
			change.Object = buffer
		}
		if emit(change) != nil {
			break
		}
	}
	s.at = start()
}

// play runs a feed through the first list and then the changes, and returns how long those took.
func play(t *testing.T, options FeedOptions, listed, changes []Change) (*slowReads, time.Duration, Start) {
	sink := &slowReads{memorySink: &memorySink{limit: 1 << 20, stalled: make(chan struct{})}}
	close(sink.stalled)
	writer := NewWriter(sink, &Recovery{}, WriterOptions{Prefix: "k8s", Cluster: "c", Epoch: 1})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = writer.Run(ctx) })
	defer running.Wait()
	defer stop()

	feed := writer.Feed(FeedID{Source: "pods", Scope: event.TokenAll})
	if err := feed.decide(ctx, false, func(c *core) { feed.configure(options); c.open(options, "") }); err != nil {
		t.Fatal(err)
	}
	list := append(append([]Change{{Kind: ListBegin}}, listed...), Change{Kind: ListEnd, Ref: event.Ref{ResourceVersion: "list"}})
	feed.follow(ctx, ctx, &playedSource{played: list})
	synctest.Wait()
	began, source := time.Now(), &playedSource{played: changes}
	feed.follow(ctx, ctx, source)
	synctest.Wait()
	if !writer.ahead.TryAcquire(aheadBytes) {
		t.Error("some of the read-ahead budget was not released")
	}
	return sink, time.Since(began), source.at
}

func TestEarlierFormsAreReadSideBySide(t *testing.T) {
	const events = 640
	for _, objects := range []int{1, 40, events} {
		synctest.Test(t, func(t *testing.T) {
			var listed, changes []Change
			for i := range objects {
				listed = append(listed, put(strconv.Itoa(i), "U", "first"))
			}
			for i := range events {
				changes = append(changes, put(strconv.Itoa(i%objects), "U", strconv.Itoa(i)))
			}
			sink, took, at := play(t, FeedOptions{Previous: true}, listed, changes)
			if got := len(sink.of(event.TypeModified)); got != events || took > events/16*roundTrip || sink.reads > events {
				t.Errorf("%d objects: %d events and %d reads took %d round trips", objects, got, sink.reads, took/roundTrip)
			}
			if at.Newest != strconv.Itoa(events-1) {
				t.Errorf("the source was told to start at %+v, before changes that it had emitted", at)
			}
		})
	}
}

// Reading ahead must not show in what is published, whatever waits together.
func TestReadingAheadChangesNoEvent(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			var changes []Change
			for i := range 300 {
				change := put(strconv.Itoa(random.IntN(1+int(seed)*3)), "U"+strconv.Itoa(random.IntN(20)/19), strconv.Itoa(i))
				change.Hash = [16]byte{byte(1 + random.IntN(4))}
				switch random.IntN(12) {
				case 0:
					change.Kind = Deleted
				case 1:
					change.Kind = Left
				case 2:
					change.Filtered = true
				case 3:
					change = Change{Kind: Bookmark, Ref: event.Ref{ResourceVersion: strconv.Itoa(i)}}
				}
				changes = append(changes, change)
			}
			plain, _, _ := play(t, FeedOptions{}, nil, changes)
			ahead, _, _ := play(t, FeedOptions{Previous: true}, nil, changes)
			want, got, last := plain.of(""), ahead.of(""), map[string]string{}
			if len(got) != len(want) || len(ahead.of(event.TypeModified)) < 50 {
				t.Fatalf("seed %d: %d messages, want %d", seed, len(got), len(want))
			}
			for i, m := range got {
				data := decode(t, m).Data
				if m.Header.Type == event.TypeModified && string(data.Previous) != last[m.Subject] {
					t.Fatalf("seed %d: previous is %s, want %s", seed, data.Previous, last[m.Subject])
				}
				last[m.Subject], data.Previous = string(data.Object), nil
				if m.Subject != want[i].Subject || m.Header.Digest != want[i].Header.Digest || !reflect.DeepEqual(data, decode(t, want[i]).Data) {
					t.Fatalf("seed %d: got %s, want %s", seed, m.Body, want[i].Body)
				}
			}
		})
	}
}

func TestChangesThatWaitAtAStopStayAheadOfThePosition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &slowReads{memorySink: &memorySink{limit: 1 << 20, stalled: make(chan struct{})}}
		close(sink.stalled)
		h := &harness{t: t, sink: sink.memorySink, writer: NewWriter(sink, &Recovery{}, WriterOptions{Prefix: "k8s", Cluster: "c", Epoch: 1})}
		t.Cleanup(h.group.Wait)
		h.group.Go(func() { _ = h.writer.Run(t.Context()) })
		feed := h.writer.Feed(FeedID{Source: "pods", Scope: event.TokenAll})
		source := &fedSource{objects: []Change{put("a", "A", "1")}, changes: make(chan Change)}
		running, stop := context.WithCancel(t.Context())
		h.group.Go(func() { _ = feed.Run(t.Context(), running, source, FeedOptions{Previous: true}) })
		synctest.Wait()

		source.send(put("a", "A", "2"), put("b", "B", "3"), Change{Kind: Bookmark, Ref: event.Ref{ResourceVersion: "4"}})
		stop()
		synctest.Wait()
		if at := feed.start(); at != (Start{Position: "list", Newest: "list"}) || len(sink.of(event.TypeAdded)) > 0 || !h.writer.ahead.TryAcquire(aheadBytes) {
			t.Errorf("the feed stands at %+v, or has published or kept a change that waited", at)
		}
	})
}

func TestChangesAreEncodedAsTheirTypeSays(t *testing.T) {
	inBubble(t, 16<<10, func(t *testing.T, h *harness) {
		h.flow()
		addChanges := func(data *event.ObjectData, earlier, managedFields []byte) {
			data.Managers = []string{string(managedFields), "<é>"}
			if earlier != nil {
				data.ChangesOmitted = 2
				data.Changes = []event.Change{{Path: `a["\n"]`, From: earlier[:0], To: []byte(`{"a":1,"object":{}}`), Manager: "m", Cut: true}, {Path: "b", From: earlier}}
			}
		}
		_, source := h.run("pods", FeedOptions{Changes: addChanges})
		var earlier []byte
		for i, size := range []int{1, 1, 1, 30_000, 1} { // the last two need parts, and the last one's earlier form came in parts
			change := sized(put("a", "A", strconv.Itoa(i)), size)
			change.ManagedFields = fmt.Append(nil, "manager ", i)
			source.send(change)
			got, err := h.lastData("k8s.c.pods.ns.a")
			want := event.ObjectData{Ref: change.Ref, Object: change.Object}
			addChanges(&want, earlier, change.ManagedFields)
			gotText, _ := json.Marshal(got)
			if wantText, _ := json.Marshal(want); err != nil || string(gotText) != string(wantText) {
				t.Errorf("event %d is %.300s, want %.300s", i, gotText, wantText)
			}
			earlier = change.Object
		}
	})
}

// lastData returns the data of a subject's last event, with its parts joined.
// It uses encoding/json alone, so that it checks the spliced JSON and shares no mistake with the codec.
func (h *harness) lastData(subject string) (event.ObjectData, error) {
	read := func(subject string) (e event.Envelope, err error) {
		body, err := h.sink.Last(h.t.Context(), subject)
		return e, errors.Join(err, json.Unmarshal(body, &e))
	}
	var stub, data event.ObjectData
	last, err := read(subject)
	if err = errors.Join(err, json.Unmarshal(last.Data, &stub)); err != nil || stub.Parts == nil {
		return stub, err
	}
	var whole []byte
	for _, subject := range stub.Parts.Subjects {
		part, err := read(subject)
		if err != nil {
			return stub, err
		}
		whole = append(whole, part.DataBase64...)
	}
	if sum := sha256.Sum256(whole); hex.EncodeToString(sum[:]) != stub.Parts.SHA256 {
		return stub, errors.New("the parts do not match their checksum")
	}
	err = json.Unmarshal(whole, &data)
	return data, err
}

func TestChangesGiveWayToTheObject(t *testing.T) {
	inBubble(t, 8<<10, func(t *testing.T, h *harness) {
		h.flow()
		feed, source := h.run("pods", FeedOptions{Changes: func(data *event.ObjectData, _, _ []byte) {
			data.Changes = []event.Change{{Path: "a", To: []byte(`"` + strings.Repeat("x", 20_000) + `"`)}}
		}}, put("a", "A", "1"))
		source.send(sized(put("a", "A", "2"), feed.encoder.capacity()-stubOverhead-100))
		got, err := h.lastData("k8s.c.pods.ns.a")
		if err != nil || got.Ref.ResourceVersion != "2" || got.Object == nil || len(got.Changes) != 0 || got.ChangesOmitted != 1 {
			t.Errorf("got version %s with %d changes and %d omitted: %v", got.Ref.ResourceVersion, len(got.Changes), got.ChangesOmitted, err)
		}
	})
}

func TestADescriptionIsWholeOrNotPublished(t *testing.T) {
	inBubble(t, 8<<10, func(t *testing.T, h *harness) {
		long := strings.Repeat("x", 9000)
		if err := h.writer.Describe("pods", event.Description{Filter: long}); err == nil || h.writer.Describing() {
			t.Errorf("one that is too large gives %v", err)
		}
		if err := h.writer.Describe("pods", event.Description{Filter: "true", Columns: []event.Column{{Name: long}}}); err != nil || !h.writer.Describing() {
			t.Errorf("one with large columns gives %v", err)
		}
		h.flow()
		m := h.sink.of(event.TypeDescription)[0]
		if m.Subject != "k8s.c.pods._all._description" || !strings.Contains(string(m.Body), `"filter":"true"`) || h.writer.Describing() {
			t.Errorf("got %s on %s", m.Body, m.Subject)
		}
	})
}
