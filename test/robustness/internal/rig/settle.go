package rig

import (
	"fmt"
	"path"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/record"
	"github.com/kubewake/kubewake/test/robustness/internal/traffic"
)

// Settle waits until every feed follows the latest config, has made up for any purge, is outside
// a resync, and has published a change made after the call. It returns the stream as it stood then.
func (r *Rig) Settle() record.State {
	beacons := map[traffic.Place]int64{}
	var newest int64
	for _, place := range r.Traffic.Places {
		testenv.Eventually(r.T, "the API server to take a write", func() (err error) {
			ctx, cancel := r.Attempt()
			defer cancel()
			newest, err = r.Traffic.Light(ctx, place)
			return err
		})
		beacons[place] = newest
	}
	var sample history.Sample
	var state record.State
	testenv.Eventually(r.T, "the bridge to catch up", func() error {
		for _, replica := range r.Replicas {
			if bridge := replica.Bridge(); !bridge.Running() {
				r.T.Fatalf("replica %s ended by itself with %s", replica.Name, bridge.State())
			}
		}
		if r.Truth.Revision() < newest {
			return fmt.Errorf("etcd is recorded up to revision %d of %d", r.Truth.Revision(), newest)
		}
		state = r.Stream.State()
		for _, feed := range r.Feeds() {
			if err := r.caughtUp(feed, state, beacons); err != nil {
				return fmt.Errorf("%s/%s %w", feed.Source, feed.Scope(), err)
			}
		}
		stream, err := r.stream()
		if err == nil {
			sample = history.Sample{First: state.Base + stream.CachedInfo().State.FirstSeq, Last: state.Base + stream.CachedInfo().State.LastSeq}
		}
		return err
	})
	r.note(sample)
	return state
}

func (r *Rig) caughtUp(feed history.Feed, state record.State, beacons map[traffic.Place]int64) error {
	name, latest := feed.Source+"/"+feed.Scope(), feed.Settings[len(feed.Settings)-1]
	if since, ok := state.Resyncing[name]; ok {
		return fmt.Errorf("has been in a resync since %s", since.Format(time.StampMilli))
	}
	if !state.Configured[name].After(latest.From) {
		return fmt.Errorf("has not taken up the config of %s", latest.From.Format(time.StampMilli))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.purges); n > 0 && !latest.View.Off && state.Floors[name] < r.purges[n-1].Below {
		return fmt.Errorf("has not made up for the purge below message %d", r.purges[n-1].Below)
	}
	for place, revision := range beacons {
		covered := place.Resource.Resource == path.Base(feed.Resource) && (feed.Namespace == "" || feed.Namespace == place.Namespace)
		if covered && !latest.View.Off && state.Beacons[feed.Source+"/"+place.Namespace] < revision {
			return fmt.Errorf("has not published revision %d", revision)
		}
	}
	return nil
}

// note keeps a sample if the feeds count as healthy. The bridge refreshes a message at half of its
// lifetime. An outage that used up much of the other half excuses it until it has had time to look.
func (r *Rig) note(sample history.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if !r.settled.IsZero() && now.Sub(r.settled) > r.MaxAge/3 {
		r.strained = now
	}
	r.settled = now
	if n := len(r.outages); n > 0 && r.outages[n-1].to.IsZero() {
		r.outages[n-1].to = now
	}
	if now.Sub(r.strained) > r.MaxAge/6 {
		r.samples = append(r.samples, sample)
	}
}
