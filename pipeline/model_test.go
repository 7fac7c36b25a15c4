package pipeline

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/kubewake/kubewake/event"
)

// object is the model cluster's. Version n of the cluster is history[:n].
type object struct {
	name, uid      string
	version        int
	deleted, shown bool // shown: it passes the filter
}

type model struct {
	*rig
	seed      uint64
	history   [][]object // each entry shares one resourceVersion
	compacted int
	config    int
	created   bool // the feed's namespace was created while the bridge ran
}

// opaque hides the order of versions from the code under test.
func opaque(version int) string { return "v" + strconv.Itoa(version^0x155) }

func ordinal(text string) int {
	n, _ := strconv.Atoi(text[1:])
	return n ^ 0x155
}

func (m *model) state(version int) map[string]object {
	live := map[string]object{}
	for _, o := range slices.Concat(m.history[:version]...) {
		if live[o.name] = o; o.deleted {
			delete(live, o.name)
		}
	}
	return live
}

func (m *model) write(random *rand.Rand) {
	live, version := m.state(len(m.history)), len(m.history)+1
	var writes []object
	for _, n := range random.Perm(5)[:1+random.IntN(5)/3] {
		o, exists := live[strconv.Itoa(n)]
		if !exists {
			o = object{name: strconv.Itoa(n), uid: fmt.Sprintf("%d@%d", n, version)}
		}
		o.version, o.deleted, o.shown = version, exists && random.IntN(3) == 0, random.IntN(5) > 0
		writes = append(writes, o)
	}
	m.history = append(m.history, writes)
}

func (o object) change() Change {
	change := put(o.name, o.uid, opaque(o.version))
	if change.Filtered = !o.shown; o.deleted {
		change.Kind = Deleted
	}
	return change
}

func (m *model) start() {
	m.restart()
	m.core.open(FeedOptions{Fingerprint: strconv.Itoa(m.config), Created: m.created}, "")
}

// catchUp does what a source does, and restarts after the crash if that comes.
func (m *model) catchUp() {
	for c := &m.core; ; {
		switch {
		case m.room == 0:
			m.room = -1
			m.unclean, m.created = true, m.created && len(m.stream) == 0 // only the stream remembers
			m.start()
		case c.Position == "" && c.Newest != "" && ordinal(c.Newest) < m.compacted, c.Position != "" && ordinal(c.Position) < m.compacted:
			c.apply(Change{Kind: Expired})
		case c.Position == "":
			version := len(m.history)
			if c.Newest != "" {
				version = ordinal(c.Newest)
			}
			c.apply(Change{Kind: ListBegin})
			live := m.state(version)
			for _, name := range slices.Sorted(maps.Keys(live)) {
				c.apply(live[name].change())
			}
			c.endList(opaque(version), nil)
		default:
			for _, o := range slices.Concat(m.history[ordinal(c.Position):]...) {
				c.apply(o.change())
			}
			if m.room != 0 {
				return
			}
		}
	}
}

func runModel(t *testing.T, seed uint64, crashAfter int) *model {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &model{rig: newRig(t), seed: seed}
	m.room = crashAfter
	m.mode = []event.Mode{event.ModeDiff, event.ModeFull}[seed%2]
	m.created = seed%3 == 0
	for range 3 {
		m.write(random)
	}
	m.start()
	m.catchUp()
	for range 25 {
		for range random.IntN(3) {
			m.write(random)
		}
		switch random.IntN(10) {
		case 0:
			m.compacted = len(m.history)
		case 1:
			m.core.due(newResync(event.ReasonRequested, m.mode))
		case 2:
			m.core.due(newResync(event.ReasonRetention, m.mode))
		case 3:
			m.config++
			m.start()
		}
		m.catchUp()
	}
	return m
}

// check reads the stream as a subscriber would, and holds it against the history.
func (m *model) check() error {
	copied := map[string]event.Ref{}
	published := map[string]bool{}
	var counter uint64
	var last event.Sequence
	through, resync := 0, "" // every change up to version through is accounted for
	pending := map[string]bool{}

	for i, message := range m.stream {
		e := decode(m.t, message)
		if e.Type == event.TypeCheckpoint {
			continue
		}
		_, n, _ := e.Sequence.Split()
		if counter++; n != counter || e.Sequence <= last {
			return fmt.Errorf("message %d: sequence %s follows %s", i, e.Sequence, last)
		}
		last = e.Sequence
		ref := e.Data.Ref
		if _, held := copied[ref.Name]; resync == "initial" && e.Type.Puts() && !held && (e.Type == event.TypeAdded) != (m.seed%3 == 0) {
			return fmt.Errorf("message %d: a first list gives %s", i, e.Type)
		}
		switch {
		case e.Type == event.TypeResyncBegin:
			resync = e.Data.Reason
		case e.Type == event.TypeResyncEnd:
			version := ordinal(e.Data.ResourceVersion)
			if err := m.matches(copied, version); err != nil {
				return fmt.Errorf("message %d: convergence: %w", i, err)
			}
			if missing := m.missing(through, version, pending); missing != "" && !e.Data.Gap {
				return fmt.Errorf("message %d: silent gap: %s", i, missing)
			}
			through, resync = version, ""
		case e.Type.Puts():
			copied[ref.Name] = ref
		default:
			delete(copied, ref.Name)
		}
		if ref.Name != "" {
			id := ref.UID + "/" + ref.ResourceVersion
			if e.Type.Puts() && e.Type != event.TypeSnapshot && published[id] {
				return fmt.Errorf("message %d: once: %s again", i, id)
			}
			published[id], pending[id] = true, true
			if live := m.state(len(m.history))[ref.Name]; e.Type == event.TypeDeleted && (live.uid == ref.UID || resync == "config") {
				return fmt.Errorf("message %d: false delete of %s", i, id)
			}
			if version := ordinal(ref.ResourceVersion); resync == "" {
				if missing := m.missing(through, version-1, pending); missing != "" || version <= through {
					return fmt.Errorf("message %d: order: %s after version %d, missing %q", i, id, through, missing)
				}
				through = version - 1
			}
		}
		var digest event.Digest
		for _, ref := range copied {
			digest = digest.Toggle(ref.UID, ref.ResourceVersion)
		}
		if message.Header.Digest != digest.String() || message.Header.Count != strconv.Itoa(len(copied)) {
			return fmt.Errorf("message %d: wrong count or digest", i)
		}
	}
	return m.matches(copied, len(m.history))
}

// missing names a visible change in (after, upTo] that was not published.
func (m *model) missing(after, upTo int, published map[string]bool) string {
	for version := after + 1; version <= upTo; version++ {
		before := m.state(version - 1)
		for _, o := range m.history[version-1] {
			if id := o.uid + "/" + opaque(version); (before[o.name].shown || o.shown && !o.deleted) && !published[id] {
				return id
			}
		}
	}
	return ""
}

func (m *model) matches(copied map[string]event.Ref, version int) error {
	want := map[string]event.Ref{}
	for name, o := range m.state(version) {
		if o.shown {
			want[name] = o.change().Ref
		}
	}
	if !maps.Equal(copied, want) {
		return fmt.Errorf("have %v, want %v", copied, want)
	}
	return nil
}

func TestModelWithACrashAtEveryMessage(t *testing.T) {
	for seed := range uint64(6) {
		messages := len(runModel(t, seed, -1).stream)
		if messages < 30 {
			t.Fatalf("seed %d publishes only %d messages", seed, messages)
		}
		for crashAfter := range messages + 1 {
			if err := runModel(t, seed, crashAfter).check(); err != nil {
				t.Fatalf("seed %d, crash after %d messages: %v", seed, crashAfter, err)
			}
		}
	}
}

func TestModelCheckNoticesALostMessage(t *testing.T) {
	m := runModel(t, 0, -1)
	i := slices.IndexFunc(m.stream, func(m Message) bool { return m.Header.Type == event.TypeModified })
	if m.stream = slices.Delete(m.stream, i, i+1); m.check() == nil {
		t.Error("the check passed")
	}
}
