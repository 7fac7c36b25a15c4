package bridge

import (
	"errors"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/pipeline"
)

func TestTheNextStepWithAFeed(t *testing.T) {
	spec, reshaped := &plan.Feed{Fingerprint: "a"}, &plan.Feed{Fingerprint: "b"}
	withPrevious, withInterval := *spec, *spec
	withPrevious.Config.Previous, withInterval.Config.Resync.Interval = true, time.Hour
	running, doubt := &job{spec: spec, running: true}, errors.New("discovery fails")
	in := func(state event.State) pipeline.FeedStatus { return pipeline.FeedStatus{State: state} }

	for name, c := range map[string]struct {
		situation
		want action
	}{
		"recovered and wanted":       {situation{spec: spec}, startFeed},
		"recovered and unwanted":     {situation{}, closeFeed},
		"recovered and in doubt":     {situation{undecided: doubt}, holdFeed},
		"held already":               {situation{undecided: doubt, status: in(event.StateFailing), job: &job{}}, leaveFeed},
		"held, and wanted again":     {situation{spec: spec, status: in(event.StateFailing), job: &job{}}, startFeed},
		"half closed, though wanted": {situation{spec: spec, status: pipeline.FeedStatus{Closing: true}}, closeFeed},
		"half closed and in doubt":   {situation{undecided: doubt, status: pipeline.FeedStatus{Closing: true}}, closeFeed},
		"just closed":                {situation{spec: spec, status: in(event.StateClosed), job: &job{}}, leaveFeed},
		"running as planned":         {situation{spec: new(*spec), job: running, busy: true}, leaveFeed},
		"running and in doubt":       {situation{undecided: doubt, job: running, busy: true}, leaveFeed},
		"running and unwanted":       {situation{job: running, busy: true}, retireFeed},
		"running with other content": {situation{spec: reshaped, job: running, busy: true}, retireFeed},
		"running without previous":   {situation{spec: &withPrevious, job: running, busy: true}, retireFeed},
		"running with no interval":   {situation{spec: &withInterval, job: running, busy: true}, retireFeed},
		"retiring":                   {situation{job: &job{spec: spec, running: true, retiring: true}, busy: true}, leaveFeed},
		"closing, and wanted again":  {situation{spec: reshaped, job: &job{spec: spec}, busy: true}, leaveFeed},
		"retired for other content":  {situation{spec: reshaped, job: running}, startFeed},
		"retired for good":           {situation{job: running}, closeFeed},
	} {
		if got := c.next(); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestFeedsThatShareSubjectsAreNeverOpenTogether(t *testing.T) {
	var open openFeeds
	open.add(pipeline.FeedID{Source: "pods", Scope: event.TokenAll})
	open.add(pipeline.FeedID{Source: "jobs", Scope: "shop"})
	for id, want := range map[pipeline.FeedID]bool{
		{Source: "pods", Scope: event.TokenAll}: false, {Source: "pods", Scope: "shop"}: false,
		{Source: "jobs", Scope: event.TokenAll}: false, {Source: "jobs", Scope: "shop"}: false,
		{Source: "jobs", Scope: "bank"}: true, {Source: "nodes", Scope: event.TokenAll}: true,
	} {
		if got := open.mayOpen(id); got != want {
			t.Errorf("%s may open: %v", id, got)
		}
	}
}

func TestWhatIsOlderThanTheStreamIsNoNews(t *testing.T) {
	const epoch = 1_800_000_000_000
	before, after, earlier := time.UnixMilli(epoch-1), time.UnixMilli(epoch+1), event.Heartbeat{Epoch: "1700000000000"}
	if listsAsAdded(time.Time{}, earlier, epoch) || listsAsAdded(before, event.Heartbeat{}, epoch) {
		t.Error("an old namespace is news")
	}
	if !listsAsAdded(before, earlier, epoch) || !listsAsAdded(after, event.Heartbeat{}, epoch) {
		t.Error("a new namespace is no news")
	}
}
