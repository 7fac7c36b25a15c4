package state

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Each line of a transcript is a second, an epoch and a message. What coverage makes of it follows the colon.
func TestCoverage(t *testing.T) {
	for name, transcript := range map[string]string{
		"a clean stop, and the burst after it": `
			1 1 watching
			10 1 stop
			70 2 beat: stopped 10-70
			71 2 resuming
			80 2 watching
			81 2 change: late 10
			82 2 change: late 10
			85 2 change`,
		"a crash, and another before it has caught up": `
			1 1 watching
			5 1 change
			9 2 beat: lost 5-9
			20 3 beat: lost 9-20
			21 3 listing
			50 3 change: late 5
			51 3 end
			51 3 watching
			52 3 change`,
		"a bridge that was cut off": `
			1 1 watching
			90 1 beat
			300 1 change: silent 90-300 late 90
			310 1 change`,
		"a failing feed that then closes": `
			1 1 failing
			5 1 listing
			6 1 change: late 1
			9 1 watching: failing 1-9
			20 1 failing
			30 1 closed: failing 20-30
			40 1 listing: closed 30-40
			41 1 change`,
	} {
		c, start := coverage{silence: SilenceOf(0)}, time.Unix(1000, 0)
		for line := range strings.Lines(strings.TrimSpace(transcript)) {
			given, want, _ := strings.Cut(strings.TrimSpace(line), ":")
			var second, epoch int
			var what string
			if _, err := fmt.Sscan(given, &second, &epoch, &what); err != nil {
				t.Fatal(err)
			}
			e := &wire.Event{Feed: wire.Key{Cluster: "c", Source: "pods"}, Record: wire.Record{At: start.Add(time.Duration(second) * time.Second)}}
			e.ID = fmt.Sprint(epoch, "-n1")
			switch what {
			case "beat", "stop":
				e.Feed.Source, e.Heartbeat = "", &event.Heartbeat{Stopped: what == "stop"}
			case "end":
				e.Type, e.Marker = event.TypeResyncEnd, &event.Marker{}
			case "change":
				e.Type = event.TypeModified
			default:
				e.Checkpoint = &event.Checkpoint{State: event.State(what)}
			}
			ended, late := c.see(e)
			got := ""
			for _, o := range ended {
				got += fmt.Sprintf(" %s %v-%v", o.Cause, o.From.Sub(start).Seconds(), o.To.Sub(start).Seconds())
			}
			if !late.IsZero() {
				got += fmt.Sprint(" late ", late.Sub(start).Seconds())
			}
			if got != want {
				t.Errorf("%s: %s gave %q, want %q", name, given, got, want)
			}
		}
	}
}
