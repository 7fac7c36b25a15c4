package cli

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

// folder prints one line for a failure and its repeats. That line stands at the first, so it and those after it wait until the repeats have ended.
type folder struct {
	*lines
	held []*heldLine
	// open has the lines that can still be repeated, by their keys.
	open map[string]*heldLine
}

type heldLine struct {
	line
	// key is empty for a line that is never repeated.
	key   string
	count int
	last  time.Time
	noun  string
	// objects names those that it stands for, and counted has each Kubernetes Event's own count so far.
	objects map[string]bool
	counted map[string]int
}

// variable matches what differs between the repeats of a Warning, apart from its object's name: UIDs, addresses, counts and times.
var variable = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]*[0-9][0-9a-f]*`)

func (f *folder) print(entry history.Entry) error {
	key, e := "", entry.Event
	if story := entry.Story; story != nil && story.Key != "" && (story.Whole || story.Kind == history.Warning) {
		key = story.Key
	}
	if key == "" {
		f.held = append(f.held, &heldLine{line: f.format(entry)})
		return f.flush(entry.Time)
	}
	kind, name, count := e.Ref.Kind, e.Ref.Name, 1
	if entry.Story.Kind == history.Warning {
		var message string
		message, count = history.Message(e.Object)
		kind, name = history.Regarding(e.Object).Get("kind").Str, history.Regarding(e.Object).Get("name").Str
		key += variable.ReplaceAllString(strings.ReplaceAll(message, name, ""), "")
	}
	h := f.open[key]
	if h == nil || entry.Time.Sub(h.last) > history.RepeatWithin {
		h = &heldLine{line: f.format(entry), key: key, noun: strings.ToLower(kind), objects: map[string]bool{}, counted: map[string]int{}}
		f.open[key], f.held = h, append(f.held, h)
	}
	// An Event may count several repeats at once. Those from before the window are left out.
	if before, known := h.counted[e.Ref.UID]; known || e.Type == event.TypeAdded {
		h.count += max(count-before, 1) - 1
	}
	h.count, h.last, h.objects[strings.Clone(name)], h.counted[e.Ref.UID] = h.count+1, entry.Time, true, count
	return f.flush(entry.Time)
}

// flush writes the lines that cannot be repeated after a time, up to the first that can. The zero time writes all.
func (f *folder) flush(now time.Time) error {
	for ; len(f.held) > 0; f.held[0], f.held = nil, f.held[1:] {
		h := f.held[0]
		if h.key != "" && !now.IsZero() && now.Sub(h.last) <= history.RepeatWithin && len(f.held) <= maxHeldLines {
			break
		}
		if f.open[h.key] == h {
			delete(f.open, h.key)
		}
		if where := ""; h.count > 1 {
			if len(h.objects) > 1 {
				where = " in " + words.Counted(len(h.objects), h.noun)
			}
			h.remark += fmt.Sprintf(" (%d times%s, until %s)", h.count, where, h.last.Local().Format(time.TimeOnly))
		}
		if err := f.write(h.line); err != nil {
			return err
		}
	}
	return nil
}
