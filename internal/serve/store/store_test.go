package store

import (
	"errors"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/wire"
)

// logOf returns a history from words such as "a:5", where feed a has reached version 5, "a:5+" where it did so by
// changing an object, "a:5?" for such a change inside a resync, and "a:!" for a restore of etcd.
func logOf(words string) History {
	s := New(nil, nil)
	s.following = true
	for word := range strings.FieldsSeq(words) {
		namespace, rest, _ := strings.Cut(word, ":")
		e := &Entry{feed: wire.Key{Namespace: namespace}, version: strings.TrimRight(rest, "+?!"), rewound: rest == "!"}
		e.marks = !e.rewound && !strings.HasSuffix(rest, "?")
		if strings.ContainsAny(rest, "+?") {
			e.after = &Object{Key: KeyOf(namespace, e.version)}
		}
		s.add(e)
	}
	return History{store: s, head: s.head}
}

func TestAWatchResumesOnlyWhereAVersionNamesOneState(t *testing.T) {
	for _, c := range []struct {
		log, namespace, sees string
		err                  error
	}{
		{log: "a:4+ a:5+ a:6+ a:7+", sees: "a/6 a/7"},
		{log: "a:5+ a:5 b:5 b:6+", sees: "b/6"},
		{log: "a:5+ b:6+ a:5 b:7+", err: ErrAmbiguous},
		{log: "a:5+ b:6+ a:5 a:7+", namespace: "a", sees: "a/7"},
		{log: "a:4? a:5? a:5 a:6+", sees: "a/6"},
		{log: "a:5? a:4? a:5", err: ErrAmbiguous},
		{log: "a:5? a:6", err: ErrUnknown},
		{log: "b:5+", namespace: "a", err: ErrUnknown},
		{log: "a:4+ a:6+", err: ErrUnknown},
		{log: "a:5+ a:6+ a:! a:3", err: ErrRewound},
		{log: "a:! a:3 a:5+ a:6+", sees: "a/6"},
	} {
		watcher, err := logOf(c.log).Resume(Query{Namespace: c.namespace}, "5")
		var seen []string
		for err == nil {
			e, ok := watcher.Next()
			if !ok {
				break
			}
			seen = append(seen, e.Object().Key)
		}
		if got := strings.Join(seen, " "); got != c.sees || !errors.Is(err, c.err) {
			t.Errorf("%s from 5 in %q: %q and %v, want %q and %v", c.log, c.namespace, got, err, c.sees, c.err)
		}
	}
}

func TestALaggingSourceDoesNotBringBackADeletedObject(t *testing.T) {
	v := newOverlap([]string{"whole", "cut"})
	whole, cut, again := &Object{UID: "1"}, &Object{UID: "1"}, &Object{UID: "2"}
	for i, step := range []struct {
		source string
		change change
		shown  *Object
	}{
		{"cut", change{form: cut}, cut},
		{"whole", change{form: whole}, whole},
		{"whole", change{}, cut},
		{"whole", change{form: whole}, whole},
		{"whole", change{deleted: "1"}, nil},
		{"cut", change{form: cut}, nil},
		{"whole", change{form: again}, again},
		{"cut", change{deleted: "1"}, again},
		{"whole", change{deleted: "2"}, nil},
	} {
		if got := v.apply(step.source, step.change); got != step.shown {
			t.Errorf("step %d shows %+v, want %+v", i, got, step.shown)
		}
	}
	if len(v.forms) > 0 {
		t.Errorf("forms are left: %v", v.forms)
	}
}

func TestTheLogIsBoundedAndASlowWatcherIsNoticed(t *testing.T) {
	s := logOf("a:1").store
	_, watcher := s.Snapshot(Query{})
	slow := false
	defer watcher.OnSlow(func() { slow = true })()
	large := objectOf(strings.Repeat(" ", 1<<20))
	for range MaxBehind >> 20 {
		if slow {
			t.Fatalf("slow at %d bytes", s.tail.bytes)
		}
		s.offset++
		s.add(&Entry{after: large})
		if err := s.trim(); err != nil || s.tail.bytes-s.head.bytes > keptBytes {
			t.Fatalf("%d bytes are kept: %v", s.tail.bytes-s.head.bytes, err)
		}
	}
	if _, complete := s.History("1"); complete || !slow {
		t.Errorf("the log still has version 1 (%v), or the watcher is not slow", complete)
	}
}
