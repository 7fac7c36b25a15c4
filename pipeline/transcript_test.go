package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv/transcript"
)

// TestTranscripts plays each file's "> " lines into a core. The indented lines are what it must publish.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/transcripts/*.txt", func(t *testing.T) func(string) []string {
		r := newRig(t)
		return func(command string) []string { return r.play(strings.Fields(command)) }
	})
}

func (r *rig) play(words []string) (out []string) {
	option := func(key string) string {
		for _, word := range words {
			if value, ok := strings.CutPrefix(word, key+"="); ok {
				return value
			}
		}
		return ""
	}
	before := len(r.stream)
	switch c := &r.core; words[0] {
	case "start":
		if mode := option("mode"); mode != "" {
			r.mode = event.Mode(mode)
		}
		r.unclean = slices.Contains(words, "unclean")
		r.restart()
		c.open(FeedOptions{
			Fingerprint: "config" + option("config"), Schema: option("schema"),
			Lost: slices.Contains(words, "lost"), Created: slices.Contains(words, "created"),
		}, option("cluster"))
	case "schema":
		c.noteSchema(words[1])
	case "put", "deleted", "left":
		change := put(words[1], words[2], words[3])
		change.Kind = map[string]Kind{"put": Put, "deleted": Deleted, "left": Left}[words[0]]
		change.Filtered = slices.Contains(words, "filtered")
		change.Replayed = slices.Contains(words, "replayed")
		change.Object = fmt.Appendf(nil, `{"at":%q,"content":%q}`, words[3], option("content"))
		copy(change.Hash[:], option("hash"))
		c.apply(change)
	case "end":
		c.endList(words[1], map[string]bool{option("surviving"): true})
	case "bookmark":
		c.apply(Change{Kind: Bookmark, Ref: event.Ref{ResourceVersion: words[1]}})
	case "begin", "expired", "rewound", "watching", "failing":
		kinds := map[string]Kind{"begin": ListBegin, "expired": Expired, "rewound": Rewound, "watching": Watching, "failing": Failing}
		c.apply(Change{Kind: kinds[words[0]], Err: errors.New(strings.Join(words[1:], " "))})
	case "due":
		c.due(newResync(event.Reason(words[1]), c.mode))
	case "check":
		c.beginCheck()
	case "listed":
		change := put(words[1], words[2], words[3])
		change.Object, change.Filtered = nil, slices.Contains(words, "filtered")
		copy(change.Hash[:], option("hash"))
		c.compare(change)
	case "listed-all":
		c.compareUnlisted()
	case "suspects":
		return []string{fmt.Sprint(slices.Sorted(maps.Keys(c.check.suspects)))}
	case "agreed":
		c.agree()
	case "differed":
		c.differs = true
	case "checkpoint":
		c.checkpoint()
	case "rest":
		c.now = c.now.Add(time.Second)
	case "stop":
		c.pause()
	case "close":
		c.close()
	case "purge":
		r.stream = slices.DeleteFunc(r.stream, func(m Message) bool { return strings.HasSuffix(m.Subject, "."+words[1]) })
		return nil
	case "powercut": // takes the newest message
		r.stream = r.stream[:len(r.stream)-1]
		return nil
	case "where":
		return []string{fmt.Sprintf("position=%q newest=%q", c.Position, c.Newest)}
	default:
		r.t.Fatalf("unknown command %q", words)
	}
	for _, m := range r.stream[before:] {
		out = append(out, describe(decode(r.t, m)))
	}
	return out
}

func describe(m decoded) string {
	short := func(s event.Sequence) string {
		epoch, counter, _ := s.Split()
		return fmt.Sprintf("%d-%d", epoch, counter)
	}
	d, name := m.Data, string(m.Type[strings.LastIndex(string(m.Type), ".")+1:])
	var words []any
	switch m.Type {
	case event.TypeCheckpoint:
		words = []any{name, d.State, d.Error}
	case event.TypeResyncBegin:
		words = []any{short(m.Sequence), name, d.Reason, d.Mode}
	case event.TypeResyncEnd:
		words = []any{short(m.Sequence), name, d.Reason, d.Mode, fmt.Sprintf("of=%s gap=%v count=%d floor=%s", short(d.Resync), d.Gap, d.Count, short(d.Floor))}
		if !d.Since.IsZero() {
			words = append(words, "since="+d.Since.Sub(rigStart).String(), map[bool]string{true: "unchanged"}[d.Unchanged])
		}
	default:
		words = []any{short(m.Sequence), name, d.Ref.Name, d.Ref.UID, d.Ref.ResourceVersion, d.Reason, map[bool]string{true: "inferred"}[d.Inferred]}
	}
	return strings.Join(strings.Fields(fmt.Sprintln(words...)), " ")
}
