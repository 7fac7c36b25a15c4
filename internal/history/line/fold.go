package line

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/words"
)

// maxHeldLines bounds the lines that wait behind one whose repeats may go on.
const maxHeldLines = 10_000

// repeat says which failure a line tells, and of what object.
type repeat struct {
	key, kind, name, uid string
	// count is a Kubernetes Event's own so far. added says that all of it is new.
	count int
	added bool
}

// variable matches what differs between the repeats of a Warning, apart from its object's name: UIDs, addresses, counts and times.
var variable = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]*[0-9][0-9a-f]*`)

func repeatOf(entry history.Entry) *repeat {
	story, e := entry.Story, entry.Event
	if story == nil || story.Key == "" || !story.Whole && story.Kind != history.Warning {
		return nil
	}
	r := &repeat{key: story.Key, kind: e.Ref.Kind, name: e.Ref.Name, uid: e.Ref.UID, count: 1, added: e.Type == event.TypeAdded}
	if story.Kind == history.Warning {
		var message string
		message, r.count = history.Message(e.Object)
		r.kind, r.name = strings.Clone(history.Regarding(e.Object).Get("kind").Str), strings.Clone(history.Regarding(e.Object).Get("name").Str)
		r.key += variable.ReplaceAllString(strings.ReplaceAll(message, r.name, ""), "")
	}
	return r
}

// Folder makes one line of a failure and its repeats. That line stands at the first, so it and those after it wait until the repeats have ended.
type Folder struct {
	held []*heldLine
	// open has the lines that can still be repeated, by their keys.
	open map[string]*heldLine
}

type heldLine struct {
	Line
	write func(Line) error
	count int
	last  time.Time
	// objects names those that it stands for, and counted has each Kubernetes Event's own count so far.
	objects map[string]bool
	counted map[string]int
}

// Add takes the next line. Unless that is a repeat, it goes to write in its turn.
func (f *Folder) Add(l Line, write func(Line) error) error {
	r := l.repeat
	if r == nil {
		f.held = append(f.held, &heldLine{Line: l, write: write})
		return f.flush(l.Time)
	}
	if f.open == nil {
		f.open = map[string]*heldLine{}
	}
	h := f.open[r.key]
	if h == nil || l.Time.Sub(h.last) > history.RepeatWithin {
		h = &heldLine{Line: l, write: write, objects: map[string]bool{}, counted: map[string]int{}}
		f.open[r.key], f.held = h, append(f.held, h)
	}
	// An Event may count several repeats at once. Those from before the window are left out.
	if before, known := h.counted[r.uid]; known || r.added {
		h.count += max(r.count-before, 1) - 1
	}
	h.count, h.last, h.objects[r.name], h.counted[r.uid] = h.count+1, l.Time, true, r.count
	return f.flush(l.Time)
}

// Close writes all that is held.
func (f *Folder) Close() error { return f.flush(time.Time{}) }

// flush writes the lines that cannot be repeated after a time, up to the first that can. The zero time writes all.
func (f *Folder) flush(now time.Time) error {
	for ; len(f.held) > 0; f.held[0], f.held = nil, f.held[1:] {
		h := f.held[0]
		if h.repeat != nil && !now.IsZero() && now.Sub(h.last) <= history.RepeatWithin && len(f.held) <= maxHeldLines {
			break
		}
		if h.repeat != nil && f.open[h.repeat.key] == h {
			delete(f.open, h.repeat.key)
		}
		if where := ""; h.count > 1 {
			if len(h.objects) > 1 {
				where = " in " + words.Counted(len(h.objects), strings.ToLower(h.repeat.kind))
			}
			h.Remark += fmt.Sprintf(" (%d times%s, until %s)", h.count, where, h.last.Local().Format(time.TimeOnly))
		}
		if err := h.write(h.Line); err != nil {
			return err
		}
	}
	return nil
}
