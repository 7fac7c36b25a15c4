package rig

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Program is a subscriber's process.
type Program struct {
	Name    string
	Command func() *exec.Cmd
	// Life is the longest time from a start to the next blow.
	Life time.Duration
	// Freeze, unless zero, is how long a fourth of the blows freeze it. Another fourth then stop it cleanly.
	Freeze time.Duration
}

// Supervise runs a program, and kills and replaces it at random moments until calm is called.
// It may end by itself only if it was started in an outage.
func (r *Rig) Supervise(p Program) (calm func()) {
	random := rand.New(rand.NewPCG(r.Traffic.Seed, uint64(crc32.ChecksumIEEE([]byte(p.Name)))))
	var process *testenv.Process
	var started time.Time
	start := func() {
		process, started = testenv.StartProcess(Quiet{r.T}, p.Command()), time.Now()
		r.locked(func() { r.programs[p.Name] = append(r.programs[p.Name], process) })
	}
	// watch replaces a process that ended in an outage, until ctx ends.
	watch := func(ctx context.Context) {
		for ; ; start() {
			select {
			case <-ctx.Done():
				return
			case <-process.Done():
			}
			if r.T.Context().Err() != nil {
				return
			}
			if !r.inOutage(started) {
				r.T.Fatalf("%s ended by itself:\n%s", p.Name, process.Log())
			}
			r.Pause(time.Second)
		}
	}
	start()
	stop := r.Background(func(ctx context.Context) {
		for {
			life, cancel := context.WithTimeout(ctx, time.Second+time.Duration(random.Int64N(int64(p.Life-time.Second))))
			watch(life)
			cancel()
			switch roll := random.IntN(4); {
			case ctx.Err() != nil:
				return
			case p.Freeze > 0 && roll == 0:
				process.Freeze()
				select {
				case <-time.After(p.Freeze):
				case <-ctx.Done():
				}
				process.Thaw()
				continue
			case p.Freeze > 0 && roll == 1:
				process.Stop(r.T)
			default:
				process.Kill()
			}
			start()
		}
	})
	return func() {
		stop()
		r.Background(watch)
	}
}

// Logs returns the output of each supervised program's processes, and of each NATS server's last one.
func (r *Rig) Logs() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	logs := map[string]string{}
	for name, processes := range r.programs {
		var log strings.Builder
		for _, p := range processes {
			fmt.Fprintf(&log, "--- pid %d\n%s", p.PID(), p.Log())
		}
		logs[name] = log.String()
	}
	for _, server := range r.NATS {
		logs[server.Name] = server.Process().Log()
	}
	return logs
}

// outage is a time in which a program that starts may find no NATS server, or no stream. It has no end while it lasts.
type outage struct{ from, to time.Time }

// Outage notes that one begins. It lasts until the rig has settled.
func (r *Rig) Outage() {
	// A program that was started a moment ago may not have connected yet.
	r.locked(func() { r.outages = append(r.outages, outage{from: time.Now().Add(-3 * time.Second)}) })
}

func (r *Rig) inOutage(at time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.outages, func(o outage) bool { return at.After(o.from) && (o.to.IsZero() || at.Before(o.to)) })
}

// AddSubscriber enters a durable subscriber in the history. It must be owed the changes of the plain source.
func (r *Rig) AddSubscriber(soFar func() history.Subscriber) {
	r.locked(func() { r.subscribers = append(r.subscribers, soFar) })
}

// Subscribers returns what each durable subscriber has had so far.
func (r *Rig) Subscribers() (all []history.Subscriber) {
	var readers []func() history.Subscriber
	r.locked(func() { readers = r.subscribers })
	for _, soFar := range readers {
		all = append(all, soFar())
	}
	return all
}

// AwaitSubscribers waits until each has had a change that was stored after the call, so that the purge
// that follows cannot hide one that had stopped reading. The traffic must be running.
func (r *Rig) AwaitSubscribers() {
	called := time.Now()
	var source, sequence string
	testenv.Eventually(r.T, "a change to be published", func() error {
		for _, m := range slices.Backward(r.Stream.State().Messages) {
			if m.Stored.Before(called) {
				break
			}
			if m.Type == "io.kubewake.object.modified" && strings.HasPrefix(m.Subject, Prefix+"."+Cluster+"."+Plain+".") {
				source, sequence = gjson.Get(m.Body, "source").Str, gjson.Get(m.Body, "sequence").Str
				return nil
			}
		}
		return errors.New("none is recorded")
	})
	testenv.Eventually(r.T, "the durable subscribers to catch up", func() error {
		for _, s := range r.Subscribers() {
			if !slices.ContainsFunc(s.Receipts, func(got history.Receipt) bool { return got.Source == source && got.Sequence == sequence }) {
				return fmt.Errorf("%s has not had %s of %s", s.Name, sequence, source)
			}
		}
		return nil
	})
}
