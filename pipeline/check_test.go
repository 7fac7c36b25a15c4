package pipeline

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/event"
)

// fakeLister is a cluster at version 100, whose versions are numbers unless unordered is set.
type fakeLister struct {
	unordered bool

	mu       sync.Mutex
	objects  []Change
	past     []Change // what an exact list gives; it fails if this is nil
	err      error
	verdicts []Verdict
	times    []time.Time
}

func (l *fakeLister) List(_ context.Context, version string, _ bool, visit func(Change) error) (string, error) {
	l.mu.Lock()
	objects, err := l.objects, l.err
	if version != "" {
		if objects = l.past; objects == nil {
			err = errors.New("compacted")
		}
	}
	l.mu.Unlock()
	for i := 0; i < len(objects) && err == nil; i++ {
		err = visit(objects[i])
	}
	return "100", err
}

func (l *fakeLister) Reached(position, version string) (reached, ordered bool) {
	p, _ := strconv.Atoi(position)
	v, _ := strconv.Atoi(version)
	return !l.unordered && p >= v, !l.unordered
}

func (l *fakeLister) set(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// after lets time pass, and returns the verdicts so far.
func (l *fakeLister) after(d time.Duration) []Verdict {
	time.Sleep(d)
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.verdicts)
}

// checked runs a feed that has the object a at version 1, and stands at version 10.
func (h *harness) checked(name string, l *fakeLister) *fedSource {
	_, source := h.run(name, FeedOptions{Fingerprint: "f", Lister: l, Checked: func(v Verdict) {
		l.set(func() { l.verdicts, l.times = append(l.verdicts, v), append(l.times, time.Now()) })
	}}, put("a", "A", "1"))
	source.send(bookmark("10"))
	return source
}

func bookmark(version string) Change {
	return Change{Kind: Bookmark, Ref: event.Ref{ResourceVersion: version}}
}

func inCheckedBubble(t *testing.T, l *fakeLister, test func(*testing.T, *harness, *fedSource)) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		test(t, h, h.checked("pods", l))
	})
}

func wantVerdicts(t *testing.T, got []Verdict, want ...Verdict) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("the verdicts were %v, want %v", got, want)
	}
}

func TestChecksAreHourlyAndSpreadOut(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		l, feeds := &fakeLister{objects: []Change{put("a", "A", "1")}}, 40
		for i := range feeds {
			h.checked(strconv.Itoa(i), l)
		}
		wantVerdicts(t, l.after(44*time.Minute))
		wantVerdicts(t, l.after(32*time.Minute), slices.Repeat([]Verdict{Agreed}, feeds)...)
		if spread := l.times[feeds-1].Sub(l.times[0]); spread < 10*time.Minute {
			t.Errorf("all checks came within %s", spread)
		}
		if markers := len(h.sink.of(event.TypeResyncBegin)); markers != feeds {
			t.Errorf("%d resyncs of %d feeds", markers, feeds)
		}
	})
}

func TestAFlappingConnectionCausesFewChecks(t *testing.T) {
	l := &fakeLister{objects: []Change{put("a", "A", "1")}}
	inCheckedBubble(t, l, func(t *testing.T, _ *harness, source *fedSource) {
		for range 600 {
			source.send(Change{Kind: Resumed})
			l.after(time.Second)
		}
		wantVerdicts(t, l.after(0), Agreed, Agreed, Agreed, Agreed)
	})
}

func TestACheckThatCannotListIsRepeatedAndIsNoGap(t *testing.T) {
	l := &fakeLister{objects: []Change{put("a", "A", "1")}, err: errors.New("refused")}
	inCheckedBubble(t, l, func(t *testing.T, h *harness, source *fedSource) {
		source.send(Change{Kind: Resumed})
		failed := l.after(time.Hour)
		if len(failed) < 10 || len(failed) > 50 || len(slices.Compact(slices.Clone(failed))) != 1 || failed[0] != Unfinished {
			t.Fatalf("the verdicts were %v", failed)
		}
		l.set(func() { l.err = nil })
		wantVerdicts(t, l.after(5*time.Minute), append(failed, Agreed)...)
		if markers := len(h.sink.of(event.TypeResyncBegin)); markers != 1 {
			t.Errorf("%d resyncs", markers)
		}
	})
}

func TestAFeedThatIsFarBehindRaisesNoAlarm(t *testing.T) {
	l := &fakeLister{objects: []Change{put("a", "A", "99")}}
	inCheckedBubble(t, l, func(t *testing.T, _ *harness, source *fedSource) {
		source.send(Change{Kind: Resumed})
		for version := 11; version < 99; version++ {
			source.send(Change{Kind: Put, Filtered: true, Ref: put("other", "O", strconv.Itoa(version)).Ref})
			wantVerdicts(t, l.after(10*time.Second))
		}
		source.send(put("a", "A", "99"))
		wantVerdicts(t, l.after(2*time.Second), Agreed)
	})
}

func TestADifferenceIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		lister *fakeLister
		// each second of the watch
		event  func(second int) []Change
		within time.Duration
	}{
		"a version that the feed has passed": {&fakeLister{objects: []Change{put("a", "A", "5")}}, nil, 6 * time.Second},
		"a stalled watch":                    {&fakeLister{objects: []Change{put("a", "A", "50")}}, nil, 22 * time.Second},
		"a quiet feed with a deleted object": {&fakeLister{}, nil, 22 * time.Second},
		"a busy feed with a deleted object":  {&fakeLister{}, busy, 9 * time.Second},
		"the same with unordered versions":   {&fakeLister{unordered: true}, busy, 130 * time.Second},
		"a difference that a later change has overwritten": {
			&fakeLister{objects: []Change{put("a", "A", "90")}, past: []Change{put("a", "A", "7")}},
			func(int) []Change { return []Change{put("a", "A", "90")} }, 6 * time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCheckedBubble(t, c.lister, func(t *testing.T, h *harness, source *fedSource) {
				source.send(Change{Kind: Resumed})
				for second := range int(c.within.Seconds()) {
					if c.event != nil {
						source.send(c.event(second)...)
					}
					c.lister.after(time.Second)
				}
				wantVerdicts(t, c.lister.after(0), Differed)
				ends := h.sink.of(event.TypeResyncEnd)
				if end := ends[len(ends)-1].End; len(ends) != 2 || end.Reason != event.ReasonRewound || end.Mode != event.ModeFull || !end.Gap || end.Since.IsZero() {
					t.Errorf("%d resyncs, the last with %+v", len(ends), end)
				}
			})
		})
	}
}

func busy(second int) []Change { return []Change{put("other", "O", strconv.Itoa(101+second))} }
