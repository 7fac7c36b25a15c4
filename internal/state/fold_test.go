package state

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/testenv/transcript"
	"github.com/kubewake/kubewake/internal/wire"
)

// TestFoldTranscripts plays each file's "> " lines into a fold. The indented lines are its updates and errors,
// and each change of a feed's phase or health.
//
//	> select NAMESPACE            only that namespace is read
//	> stored NS/NAME...           the copy starts with these objects
//	> feed SCOPE                  the next messages are of that feed of the source pods
//	> TYPE [ARGUMENT...]          the feed's next message; "lost TYPE" is one that the fold does not get
//	> again N...                  the feed's numbered messages with these counters, as they were
//	> restart, > forget           a new epoch; the writer has lost the feed's counter and index
//	> build, > caught-up [late]   the reader's own steps, where late means after the grace
func TestFoldTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/fold/*.txt", func(*testing.T) func(string) []string {
		p := &player{fold: newFold(log.Selection{}, nil), epoch: 1, feeds: map[string]*writtenFeed{}}
		p.useFeed(event.TokenAll)
		return func(command string) []string { return p.step(strings.Fields(command)) }
	})
}

// player is a writer's side of a transcript.
type player struct {
	fold          *fold
	epoch, offset uint64
	feeds         map[string]*writtenFeed
	feed          *writtenFeed
	shown         string
}

type writtenFeed struct {
	scope   string
	counter uint64
	floor   event.Sequence
	// index holds each object's version, and sent every numbered message, for "again".
	index map[string]string
	sent  []wire.Event
}

func (p *player) step(words []string) (out []string) {
	err := p.play(words)
	for _, u := range p.fold.take() {
		out = append(out, fmt.Sprintf("%s %s/%s", u.Action, u.Key.Namespace, u.Key.Name))
	}
	slices.Sort(out)
	if err != nil {
		return append(out, "error: "+err.Error())
	}
	var feeds []string
	for _, fd := range p.fold.outline().Feeds {
		feeds = append(feeds, fmt.Sprintf("%s is %s", fd.Key.FeedName(), fd.Phase))
	}
	for _, feed := range p.fold.health(time.Time{}) {
		feeds = append(feeds, string(feed.Health))
	}
	missing, _, _ := strings.Cut(fmt.Sprint(p.fold.missing()), ": ")
	state := fmt.Sprintf("[%s] %s", strings.Join(feeds, ", "), strings.Replace(missing, "<nil>", "complete", 1))
	if state != p.shown {
		out, p.shown = append(out, state), state
	}
	return out
}

func (p *player) play(words []string) error {
	switch f := p.feed; words[0] {
	case "select":
		p.fold.selection.Namespaces = words[1:]
	case "stored":
		for _, name := range words[1:] {
			p.fold.unseen[objectKey(name)] = "old"
		}
	case "feed":
		p.useFeed(words[1])
	case "restart":
		p.epoch++
	case "forget":
		*f = writtenFeed{scope: f.scope, index: map[string]string{}}
	case "build":
		p.fold.build(nil)
	case "caught-up":
		p.fold.catchUp()
		p.fold.sweep(len(words) > 1)
		p.fold.forgetClosed()
	case "again":
		for _, word := range words[1:] {
			n, _ := strconv.Atoi(word)
			e := f.sent[n-1]
			p.offset++
			e.Offset = p.offset
			if err := p.fold.apply(&e); err != nil {
				return err
			}
		}
	case "lost":
		p.message(words[1:])
	default:
		return p.fold.apply(p.message(words))
	}
	return nil
}

func (p *player) useFeed(scope string) {
	if p.feeds[scope] == nil {
		p.feeds[scope] = &writtenFeed{scope: scope, index: map[string]string{}}
	}
	p.feed = p.feeds[scope]
}

func objectKey(text string) wire.Key {
	namespace, name, _ := strings.Cut(text, "/")
	return wire.Key{Cluster: "c", Source: "pods", Namespace: namespace, Name: name}
}

func (p *player) message(words []string) *wire.Event {
	f := p.feed
	p.offset++
	e := &wire.Event{Feed: wire.Key{Cluster: "c", Source: "pods", Namespace: strings.TrimPrefix(f.scope, event.TokenAll)}, Record: wire.Record{Offset: p.offset}}
	e.Key, e.Source, e.ID = e.Feed, "/c/pods/"+f.scope, fmt.Sprintf("%013d-n%d", p.epoch, p.offset)
	if words[0] == "checkpoint" {
		e.Type, e.Checkpoint = event.TypeCheckpoint, &event.Checkpoint{State: event.State(words[1])}
	} else {
		f.counter++
		e.Sequence = event.NewSequence(p.epoch, f.counter)
	}
	switch words[0] {
	case "checkpoint":
	case "begin":
		e.Type, e.Marker = event.TypeResyncBegin, &event.Marker{Reason: event.ReasonRequested}
		if words[1] == "full" {
			f.floor = e.Sequence
		}
	case "end":
		e.Type, e.Marker = event.TypeResyncEnd, &event.Marker{Reason: event.Reason(words[1]), Floor: f.floor}
	default:
		e.Type, e.Key = event.Type("io.kubewake.object."+words[0]), objectKey(words[1])
		if e.Type != event.TypeSnapshot {
			f.index[words[1]] += "+"
		}
		e.Ref = event.Ref{UID: words[1], ResourceVersion: f.index[words[1]]}
		f.index[words[1]] = e.Ref.ResourceVersion
		if e.Type.Removes() {
			delete(f.index, words[1])
		}
		if slices.Contains(words, "bodiless") {
			e.Parts = &event.Parts{}
		}
	}
	for uid, version := range f.index {
		e.Count, e.Digest = e.Count+1, e.Digest.Toggle(uid, version)
	}
	if e.Sequence != "" {
		f.sent = append(f.sent, *e)
	}
	return e
}
