package faults

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

// overlap is the most faults in one round.
const overlap = 4

// opening is the first rounds, so that the shortest run still meets the fence, a gap and a broken resync.
var opening = [][]string{
	{"compact-behind-watch", "nats-lost-acks"},
	{"kill-lease-freed", "nats-cut", "reload"},
	{"freeze-lease-freed"},
}

// round is how things stood when some faults began.
type round struct {
	writer     *rig.Replica
	epoch      string
	natsLeader *testenv.NATS
}

// Run strikes a settled rig in rounds until the time is up. A round is a few faults at once, every other
// one inside a resync. It ends when the bridge has caught up, so each round meets a working bridge.
// If any kinds are named, only those are dealt.
func Run(r *rig.Rig, seed uint64, duration time.Duration, only []string) {
	kinds, opening := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !k.possible(r) }), opening
	for _, name := range only {
		if !slices.ContainsFunc(kinds, func(k kind) bool { return k.name == name }) {
			r.T.Fatalf("this rig has no fault %q; it has %s", name, names(kinds))
		}
	}
	if len(only) > 0 {
		kinds, opening = slices.DeleteFunc(kinds, func(k kind) bool { return !slices.Contains(only, k.name) }), nil
	} else if duration < 2*stallTime {
		kinds = slices.DeleteFunc(kinds, func(k kind) bool { return k.name == stalledCache })
	}
	random := rand.New(rand.NewPCG(seed, 1<<32))
	// Rounds inside a resync have a deck of their own, so every kind comes up in both.
	var decks [2]deck
	for n, end := 0, time.Now().Add(duration); (n < len(opening) || time.Now().Before(end)) && !r.T.Failed(); n++ {
		var hand []kind
		if n < len(opening) {
			hand = slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !slices.Contains(opening[n], k.name) })
		} else {
			hand = decks[n%2].draw(kinds, random)
		}
		began := time.Now()
		play(r, hand, n%2 == 1, random)
		healed := time.Now()
		r.Settle()
		r.T.Logf("round %d: %s: %.1f s, and %.1f s to catch up", n, names(hand), healed.Sub(began).Seconds(), time.Since(healed).Seconds())
	}
}

func names(hand []kind) string {
	var all []string
	for _, k := range hand {
		all = append(all, k.name)
	}
	return strings.Join(all, ", ")
}

func fork(random *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }

func play(r *rig.Rig, hand []kind, inResync bool, random *rand.Rand) {
	if slices.ContainsFunc(hand, kind.takesMessages) {
		r.AwaitSubscribers()
	}
	now := round{writer: r.Writer(), epoch: r.Stream.State().Epoch, natsLeader: r.NATSLeader()}
	var running sync.WaitGroup
	if inResync {
		r.SlowLists.Store(true)
		startResync(r, hand, now.writer, fork(random))
		running.Go(func() {
			r.Pause(1500 * time.Millisecond)
			r.SlowLists.Store(false)
		})
	}
	for _, k := range hand {
		s := &strike{Rig: r, round: now, kind: k.name, random: fork(random)}
		running.Go(func() {
			r.Pause(time.Duration(s.random.IntN(400)) * time.Millisecond)
			k.strike(s)
		})
	}
	running.Wait()
}

// startResync makes a feed resync, for one of three reasons, and waits for its begin marker.
func startResync(r *rig.Rig, hand []kind, writer *rig.Replica, random *rand.Rand) {
	since := time.Now()
	begun := func() bool {
		for feed, at := range r.Stream.State().Resyncing {
			// The optional feed's may be its closing, which lists nothing.
			if at.After(since) && !strings.HasPrefix(feed, rig.Optional) {
				return true
			}
		}
		return false
	}
	s := &strike{Rig: r, round: round{writer: writer}, random: random}
	switch random.IntN(3) {
	case 0:
		// Two reloads in a round could cancel out unseen.
		if !slices.ContainsFunc(hand, func(k kind) bool { return k.uses&config != 0 }) {
			s.kind = "reload"
			s.Reload(random, []string{rig.Selected, rig.Projected}[random.IntN(2)])
			s.landed("both")
		}
	case 1:
		s.kind = "compact-behind-watch"
		s.compactBehindWatch()
	}
	// The plain source is never asked for a full resync, so that its quiet objects depend on retention.
	request := jslog.ResyncRequest{Source: []string{rig.Plain, rig.Selected, rig.Projected}[random.IntN(3)]}
	request.Full = request.Source != rig.Plain && random.IntN(2) == 0
	body, _ := json.Marshal(request) // A string and a bool cannot fail.
	ask := time.Now()
	if s.kind != "" {
		ask = ask.Add(5 * time.Second)
	}
	testenv.Eventually(r.T, "a resync to begin", func() error {
		if begun() {
			return nil
		}
		var err error
		if time.Now().After(ask) {
			_, err = r.Conn.Request(jslog.ResyncSubject(rig.Prefix, rig.Cluster), body, 3*time.Second)
			ask = time.Now().Add(5 * time.Second)
		}
		return errors.Join(errors.New("no begin marker"), err)
	})
}

// deck deals every kind as often as its weight before it deals any more often.
type deck []kind

// draw takes the first few cards that can overlap.
func (d *deck) draw(kinds []kind, random *rand.Rand) (hand []kind) {
	if len(*d) < 2*overlap {
		var fresh deck
		for _, k := range kinds {
			fresh = append(fresh, slices.Repeat(deck{k}, k.weight)...)
		}
		random.Shuffle(len(fresh), func(i, j int) { fresh[i], fresh[j] = fresh[j], fresh[i] })
		*d = append(*d, fresh...)
	}
	var used part
	var rest deck
	for _, k := range *d {
		if len(hand) < overlap && k.uses&used == 0 {
			hand, used = append(hand, k), used|k.uses
		} else {
			rest = append(rest, k)
		}
	}
	*d = rest
	return hand
}
