package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wait"
)

// A watch can miss a change and not know it: after a restore of etcd, or behind a faulty cache or proxy. So a feed
// checks itself against a list. This file schedules that and does its I/O, beside the watch. compare.go decides.

const (
	// A check is due checkEvery after the last, give or take a quarter, so that feeds that started together drift apart.
	checkEvery = time.Hour
	// After a resume it is due within checkSpread, but no sooner than checkMinInterval after the last, however the connection flaps.
	checkSpread      = 4 * time.Second
	checkMinInterval = 3 * time.Minute

	// These count the seconds that a check has waited for its suspects, with the watch open and nothing holding the feed up.
	// After quietProbe with no event it makes sure that the API server still answers, and after quietLimit it gives up on the watch.
	quietProbe, quietLimit = 12, 15
	// unorderedLimit is for a busy feed whose versions cannot be ordered, so that nothing shows when it has caught up.
	unorderedLimit = 120
)

// Lister is what a feed checks itself against. It is used beside the feed's [Source].
type Lister interface {
	// List passes each of the feed's objects to visit as a Put, and returns the list's version. It lists exactly at
	// version, or the present if that is empty. Without bodies a change has only its Ref, unless the content decides what is published.
	List(ctx context.Context, version string, bodies bool, visit func(Change) error) (string, error)
	// Reached reports whether a feed at a position has had all changes up to a version. ordered is false if that cannot be told.
	Reached(position, version string) (reached, ordered bool)
}

// Verdict is the outcome of a self-check.
type Verdict string

// The verdicts.
const (
	Agreed   Verdict = "agreed"
	Differed Verdict = "differed"
	// Unfinished means that the cluster could not be listed. The check is tried again.
	Unfinished Verdict = "error"
)

var (
	errResyncing = errors.New("the feed is failing or has begun to resync")
	errEnough    = errors.New("no more of the list is needed")
)

// keepChecking runs the feed's checks until stop ends. ctx is the writer's.
func (f *Feed) keepChecking(ctx, stop context.Context) {
	retry := wait.Backoff(2*time.Second, checkMinInterval)
	hourly := func() time.Time { return time.Now().Add(checkEvery*3/4 + rand.N(checkEvery/2)) }
	due, failing := hourly(), false
	for {
		select {
		case <-stop.Done():
			return
		case <-f.resumed:
			soon := time.Now().Add(max(time.Until(f.lastCheck.Add(checkMinInterval)), time.Second) + rand.N(checkSpread))
			if soon.Before(due) {
				due = soon
			}
			continue
		case <-time.After(time.Until(due)):
		}
		verdict, err := f.check(ctx, stop)
		switch {
		case stop.Err() != nil:
			return
		case errors.Is(err, errResyncing):
			due = time.Now().Add(checkSpread + rand.N(checkSpread))
			continue
		case err != nil:
			if !failing {
				f.options.Log.Warn("the feed cannot check itself, and will try again", "error", err)
			}
			due = time.Now().Add(retry.NextBackOff())
		default:
			retry.Reset()
			due = hourly()
		}
		if failing = err != nil; verdict != "" {
			f.options.Checked(verdict)
		}
	}
}

// check compares the feed with the cluster, and asks for a resync if they differ. It returns no verdict if a recent resync has made it unnecessary.
func (f *Feed) check(ctx, stop context.Context) (Verdict, error) {
	var k *comparison
	var from baseline
	var unnecessary, bodies bool
	f.withCore(func(c *core) {
		if unnecessary = !c.resumed && c.now.Sub(time.UnixMilli(c.Checked)) < checkEvery/2; !unnecessary {
			k, from, bodies = c.beginCheck(), c.baseline, c.Reuses
		}
		if k != nil {
			c.resumed, c.wantsBaseline, c.baseline = false, false, baseline{}
		}
	})
	if unnecessary {
		return "", nil
	} else if k == nil {
		return "", errResyncing
	}
	defer f.withCore(func(c *core) { c.check = nil })

	difference, err := f.findDifference(stop, k, from, bodies)
	stopped := f.decide(ctx, false, func(c *core) {
		if err == nil && c.check != k {
			err = errResyncing
		}
		switch {
		case err != nil:
			c.resumed, c.baseline = true, cmp.Or(c.baseline, from)
		case difference == "":
			c.agree()
		default:
			c.differs = true
		}
	})
	if err = cmp.Or(err, stopped); err != nil {
		return Unfinished, err
	}
	f.lastCheck = time.Now()
	if difference == "" {
		return Agreed, nil
	}
	f.options.Log.Warn("the self-check found that the feed has missed changes, so it resyncs", "difference", difference)
	return Differed, nil
}

// findDifference says in words how the feed differs from the cluster, or returns "".
func (f *Feed) findDifference(ctx context.Context, k *comparison, from baseline, bodies bool) (string, error) {
	lister := f.options.Lister
	// step runs a part of the comparison, unless a resync has cancelled it.
	step := func(do func(*core)) (err error) {
		f.withCore(func(c *core) {
			if c.check != k {
				err = errResyncing
				return
			}
			do(c)
		})
		return err
	}
	missed := ""
	version, err := lister.List(ctx, "", bodies, func(listed Change) error {
		suspect := false
		err := step(func(c *core) { suspect = c.compare(listed) && !c.Reuses })
		if !suspect {
			return err
		}
		// There is no need to wait for a version that the watch had already passed.
		if passed, _ := lister.Reached(k.position, listed.Ref.ResourceVersion); passed {
			missed = listed.Ref.ResourceVersion + " of " + subjectAttribute(listed.Ref)
			return errEnough
		}
		return nil
	})
	if missed != "" {
		return "it lacks version " + missed, nil
	}
	if err == nil {
		err = step((*core).compareUnlisted)
	}
	if err != nil {
		return "", err
	}
	if !bodies && from.version != "" && f.differedAt(ctx, from) {
		return "its objects at version " + from.version + " are not the cluster's", nil
	}

	// Ticks are counted, and not time, so that a process that was frozen does not take that for a quiet watch.
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for quiet, waited, changes := 0, 0, -1; ; {
		var difference string
		cleared := false
		err := step(func(c *core) {
			switch {
			case k.changes != changes || f.waiting.Load() > 0:
				quiet, changes, waited = 0, k.changes, waited+1
			case c.health.State == event.StateWatching:
				quiet, waited = quiet+1, waited+1
			}
			passed, ordered := lister.Reached(c.Position, version)
			cleared = len(k.suspects) == 0
			if !cleared && (passed || quiet >= quietLimit || !ordered && waited >= unorderedLimit) {
				first := refOf(slices.Min(slices.Collect(maps.Keys(k.suspects))), entry{})
				difference = fmt.Sprintf("%d of its objects differ, such as %s", len(k.suspects), subjectAttribute(first))
			}
		})
		if err != nil || cleared || difference != "" {
			return difference, err
		}
		if quiet == quietProbe {
			if _, err := lister.List(ctx, "", false, func(Change) error { return errEnough }); err != nil && !errors.Is(err, errEnough) {
				return "", err
			}
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// differedAt reports whether a list at a baseline's version proves it wrong. That version may be compacted, which proves nothing.
func (f *Feed) differedAt(ctx context.Context, b baseline) bool {
	var digest event.Digest
	versionsMatter := true
	_, err := f.options.Lister.List(ctx, b.version, false, func(listed Change) error {
		// With skipUnchanged the index keeps older versions.
		versionsMatter = versionsMatter && listed.Hash == [16]byte{}
		if !listed.Filtered {
			digest = digest.Toggle(listed.Ref.UID, listed.Ref.ResourceVersion)
		}
		return nil
	})
	return err == nil && versionsMatter && digest != b.digest
}

// withCore locks the core, and runs a step that publishes nothing.
func (f *Feed) withCore(step func(*core)) {
	f.coreMu.Lock()
	defer f.coreMu.Unlock()
	f.core.now = time.Now()
	step(&f.core)
}
