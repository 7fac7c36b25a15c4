package rule

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv/transcript"
	"github.com/kubewake/kubewake/internal/wire"
)

// TestTranscripts plays the lines that start with "> ", and compares what they give with the indented lines.
//
//	route KEYS                    starts a route, whose keys are YAML in flow style
//	at DURATION                   sets the stream's clock
//	TYPE CLUSTER/NAME DATA        an object event, with its data as JSON
//	end CLUSTER DATA              a resync's end marker
//	again                         the event before, once more
//	forget                        drops the throttle's old marks
//	answers STATUS[/RETRY-AFTER]… what a receiver says to the tries of one event
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/*.txt", func(t *testing.T) func(string) []string { return (&player{T: t, now: epoch}).play })
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type player struct {
	*testing.T
	rule     *Rule
	throttle Throttle
	now      time.Time
	last     *wire.Event
	version  int
}

func (p *player) play(command string) []string {
	verb, rest, _ := strings.Cut(command, " ")
	switch verb {
	case "route":
		path := filepath.Join(p.TempDir(), "config.yaml")
		must(p.T, os.WriteFile(path, []byte("routes: [{name: r, webhook: {urlFile: u}, "+rest+"}]"), 0o600))
		cfg, err := config.Load(config.Input{Path: path})
		must(p.T, err)
		p.rule, err = New(cfg.Routes[0])
		must(p.T, err)
		p.throttle = Throttle{For: cfg.Routes[0].Throttle.For, Marks: map[string]Mark{}}
		return []string{"needs " + []string{"nothing", "changes", "previous"}[p.rule.Need]}
	case "at":
		since, err := time.ParseDuration(rest)
		must(p.T, err)
		p.now = epoch.Add(since)
		return nil
	case "forget":
		p.throttle.Forget(p.now)
		return []string{fmt.Sprint("marks left: ", len(p.throttle.Marks))}
	case "answers":
		return answers(strings.Fields(rest))
	case "again":
		return p.decide(p.last)
	}
	key, data, _ := strings.Cut(rest, " ")
	p.last = &wire.Event{Record: wire.Record{Stored: p.now}, Envelope: event.Envelope{Type: event.Type("io.kubewake.object." + verb), Time: p.now, Data: []byte(data)}}
	p.last.Key.Cluster, p.last.Key.Name, _ = strings.Cut(key, "/")
	if verb == "end" {
		p.last.Type = event.TypeResyncEnd
		must(p.T, json.Unmarshal([]byte(data), &p.last.Marker))
	} else {
		must(p.T, json.Unmarshal([]byte(data), &p.last.ObjectData))
	}
	p.version++
	p.last.Ref.ResourceVersion = strconv.Itoa(p.version)
	return p.decide(p.last)
}

func (p *player) decide(e *wire.Event) (out []string) {
	n := p.rule.Select(e)
	if n == nil {
		return []string{"not selected"}
	}
	if n.Lacks(p.rule.Need) {
		out = append(out, "looks for the earlier form")
	}
	matches, err := p.rule.Match(n)
	if err != nil {
		out = append(out, "when: "+err.Error())
	}
	if !matches {
		return append(out, "no match")
	}
	if p.throttle.For > 0 && n.Type != Gap {
		key, err := p.rule.Key(n)
		if err != nil {
			out = append(out, "by: "+err.Error())
		}
		if !p.throttle.Admit(key, n) {
			return append(out, "throttled")
		}
	}
	return append(out, "sends "+n.Title())
}

func answers(words []string) (out []string) {
	var tries Tries
	for _, word := range words {
		code, retryAfter, _ := strings.Cut(word, "/")
		status, _ := strconv.Atoi(code)
		failure := Judge(status, strings.ReplaceAll(retryAfter, "_", " "), epoch)
		if failure == nil {
			return append(out, "delivered")
		}
		wait := tries.After(failure)
		if tries.Rejections >= triesIfProven {
			return append(out, failure.Cause+": set aside")
		}
		out = append(out, fmt.Sprintf("%s: again in %s", failure.Cause, wait))
	}
	return out
}
