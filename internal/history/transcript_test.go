package history

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
	"github.com/kubewake/kubewake/internal/testenv/transcript"
)

var start = time.Date(2020, 1, 1, 12, 0, 0, 0, time.Local)

// TestTranscripts writes each file's "> " lines to a log as a [logtest.Script], and asks about it.
//
//	> at SECONDS                     the time of the next messages, from 12:00:00
//	> cluster NAME                   the next messages are of that cluster
//	> history, > tail, > diff        with any of since=SECONDS until=SECONDS source= namespace= name= labels= all related
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/*.txt", func(t *testing.T) func(string) []string {
		r := newRig(t)
		return func(line string) (out []string) {
			for _, text := range r.play(line) {
				out = append(out, strings.ReplaceAll(text, start.Format(time.DateOnly+" "), ""))
			}
			return out
		}
	})
}

type rig struct {
	*testing.T
	log     logtest.Memory
	scripts map[string]*logtest.Script
	cluster string
	now     time.Time
}

func newRig(t *testing.T) *rig {
	return &rig{T: t, scripts: map[string]*logtest.Script{}, cluster: "a", now: start}
}

func second(text string) time.Time {
	if d, err := time.ParseDuration(text + "s"); err == nil {
		return start.Add(d)
	}
	return time.Time{}
}

func (r *rig) play(line string) []string {
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "at":
		r.now = second(rest)
	case "cluster":
		r.cluster = rest
	case "history", "tail", "diff":
		return r.ask(verb, strings.Fields(rest))
	default:
		script := cmp.Or(r.scripts[r.cluster], &logtest.Script{Cluster: r.cluster})
		r.scripts[r.cluster], script.Now = script, r.now
		if msg := script.Play(r, line); msg != nil {
			r.log.Append(r.now, msg)
		}
	}
	return nil
}

func (r *rig) scopes(query Query) (whole *state.View, scopes []Scope) {
	whole, err := state.Open(r.Context(), log.Reader{Log: &r.log, Selection: log.Selection{Prefix: "k8s"}, Logger: slog.New(slog.DiscardHandler)})
	testenv.Must(r, err)
	clusters, err := whole.Clusters(r.Context())
	testenv.Must(r, err)
	for _, cluster := range clusters {
		scopes = append(scopes, query.In(cluster))
	}
	return whole, scopes
}

func (r *rig) ask(verb string, words []string) (out []string) {
	flags := map[string]string{}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		flags[key] = cmp.Or(value, "true")
	}
	query, window := Query{Source: flags["source"], Namespace: flags["namespace"], Name: flags["name"]}, state.Window{Since: second(flags["since"]), Until: second(flags["until"])}
	if flags["labels"] != "" {
		query.Labels, _ = labels.Parse(flags["labels"])
	}
	whole, scopes := r.scopes(query)
	var repeats Repeats
	emit := func(entry Entry) error {
		out = append(out, describe(entry, len(scopes) > 1))
		if repeats.IsMinor(entry) {
			out[len(out)-1] += " (minor)"
		}
		return nil
	}
	var summary Summary
	var err error
	switch verb {
	case "history":
		summary, err = Read(r.Context(), scopes, Options{Window: window, All: flags["all"] != "", Related: flags["related"] != ""}, emit)
	case "tail":
		err = Tail(r.Context(), whole, scopes, TailOptions{Window: window, NoFollow: true}, emit)
	default:
		var net Net
		net, err = Diff(r.Context(), scopes, window, flags["all"] != "")
		for _, d := range net.Differences {
			out = append(out, d.Action+" "+d.Ref.Name+describeChanges(d.Ref, d.Changes))
		}
		summary = Summary{Problems: net.Problems, Hidden: net.Hidden}
	}
	for _, p := range summary.Problems {
		out = append(out, "problem: "+p.Error())
	}
	if len(summary.Hidden) > 0 {
		out = append(out, "hidden: "+summary.Hidden.String())
	}
	if err != nil {
		out = append(out, "error: "+err.Error())
	}
	return out
}

func describe(entry Entry, withCluster bool) string {
	text, e := entry.Time.Local().Format(time.TimeOnly), entry.Event
	if withCluster {
		text += " " + entry.Cluster
	}
	if entry.Hole != nil {
		return fmt.Sprintf("%s %s: %s", text, entry.Hole.Kind, entry.Hole.Text)
	}
	text += strings.TrimRight(fmt.Sprintf(" %s %s", strings.TrimPrefix(strings.TrimPrefix(string(e.Type), "io.kubewake."), "object."), e.Ref.Name), " ") + describeChanges(e.Ref, entry.Changes)
	if story := entry.Story; story != nil && story.Whole {
		text = fmt.Sprintf("%s %s %s %s", entry.Time.Local().Format(time.TimeOnly), story.Kind, e.Ref.Name, story.Text)
	} else if story != nil {
		text += " (" + string(story.Kind) + ")"
	}
	if !entry.LateSince.IsZero() {
		text += " (late since " + entry.LateSince.Format(time.TimeOnly) + ")"
	}
	return text
}

func describeChanges(ref event.Ref, changes []event.Change) (text string) {
	for _, c := range changes {
		if text += " " + c.Path; !IsSecret(ref, c) {
			text += fmt.Sprintf(":%s>%s", c.From, c.To)
		}
	}
	return text
}

// Each cluster's events lie together in the log, so a merge that waited for them all would hold them all.
func TestAMergeHoldsOnlyAStretchOfEachCluster(t *testing.T) {
	const clusters, events, size = 6, 600, 32 << 10
	r := newRig(t)
	for c := range clusters {
		r.cluster = fmt.Sprint("c", c)
		script := &logtest.Script{Cluster: r.cluster, Now: start}
		r.log.Append(start, script.Play(t, "beat"))
		script.Play(t, "feed configmaps")
		for i := range events {
			script.Now = start.Add(time.Duration(i*clusters+c) * time.Millisecond)
			msg := script.Play(t, "added n/x")
			msg.Data = bytes.Replace(msg.Data, []byte(`"object":{`), []byte(`"object":{"data":"`+strings.Repeat("x", size)+`",`), 1)
			r.log.Append(start, msg)
		}
	}
	_, scopes := r.scopes(Query{})
	var runs []*run
	for _, scope := range scopes {
		runs = append(runs, &newTail(scope, TailOptions{NoFollow: true, Raw: true}).run)
	}
	var last time.Time
	seen, most, all := 0, 0, slices.Clone(runs)
	testenv.Must(t, merge(t.Context(), runs, func(entry Entry) error {
		if entry.Event == nil || !entry.Event.IsObject() {
			return nil
		}
		if entry.Time.Before(last) {
			t.Fatalf("%s came after %s", entry.Time, last)
		}
		held := 0
		for _, r := range all {
			held += len(r.queue) * size
		}
		last, seen, most = entry.Time, seen+1, max(most, held)
		return nil
	}))
	if seen != clusters*events || most > mergeBytes+clusters*size || r.log.MostCursors > state.ClustersAtOnce {
		t.Errorf("it passed on %d events, and held %d bytes and %d cursors", seen, most, r.log.MostCursors)
	}
}
