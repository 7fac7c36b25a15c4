package rig

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Replica is one bridge, with connections of its own that can be broken.
type Replica struct {
	Name string
	// NATS has a proxy for each server.
	NATS []*testenv.TCPProxy
	API  *testenv.TCPProxy
	// Refusal, unless 0, is the HTTP status that answers every request but those for the Lease.
	Refusal atomic.Int32
	// LeaseHidden makes requests for the Lease fail, so that the replica does not learn who holds it.
	LeaseHidden atomic.Bool

	rig *Rig
	// stalled makes new watches hold their events back.
	stalled atomic.Bool
	mu      sync.Mutex
	// runs has every process so far. The last is the current one.
	runs []*testenv.Bridge
}

func (r *Rig) startReplica(name, listMode string) *Replica {
	replica := &Replica{Name: name, rig: r}
	var urls []string
	for _, server := range r.NATS {
		proxy := testenv.StartTCPProxy(r.T, server.Addr)
		replica.NATS, urls = append(replica.NATS, proxy), append(urls, "nats://"+proxy.Addr)
	}
	replica.API = testenv.StartTCPProxy(r.T, r.Kube.StartProxy(r.T, replica.serve).Addr)
	replica.runs = append(replica.runs, testenv.StartBridge(Quiet{r.T}, testenv.BridgeOptions{
		Config:     r.config(),
		Kubeconfig: r.Kube.KubeconfigFor(r.T, replica.API.Addr, r.Kube.AdminToken),
		NATS:       strings.Join(urls, ","),
		Env:        []string{"KUBEWAKE_KUBERNETES_LIST=" + listMode},
	}))
	return replica
}

// Quiet keeps the logs of dozens of processes out of a failure's output.
type Quiet struct{ testenv.TB }

// Failed hides a failure.
func (Quiet) Failed() bool { return false }

// Bridge returns the current process.
func (r *Replica) Bridge() *testenv.Bridge {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[len(r.runs)-1]
}

// Restart kills the process if it still runs, and starts another.
func (r *Replica) Restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs = append(r.runs, r.runs[len(r.runs)-1].Again(Quiet{r.rig.T}))
}

// Log returns the output of every process so far.
func (r *Replica) Log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var log strings.Builder
	for _, run := range r.runs {
		fmt.Fprintf(&log, "--- pid %d\n%s", run.PID(), run.Log())
	}
	return log.String()
}

// Stall reopens the replica's watches, and holds their events back for a while, as a watch cache does
// that has stopped following etcd. A watch still ends on time, without what it held.
func (r *Replica) Stall(meanwhile func()) {
	stall := history.Stall{From: time.Now()}
	r.stalled.Store(true)
	r.API.Cut()
	meanwhile()
	r.stalled.Store(false)
	stall.To = time.Now()
	r.rig.locked(func() { r.rig.stalls = append(r.rig.stalls, stall) })
}

// pageSize makes a list of a few hundred objects take many requests.
const pageSize = 20

// pagePause is what each page costs while [Rig.SlowLists] is set.
const pagePause = 300 * time.Millisecond

// serve stands between the replica and the API server.
func (r *Replica) serve(w http.ResponseWriter, request *http.Request, next http.Handler) {
	query := request.URL.Query()
	slow := func(pause time.Duration) {
		if r.rig.SlowLists.Load() {
			r.rig.Pause(pause)
		}
	}
	switch status := int(r.Refusal.Load()); {
	case strings.Contains(request.URL.Path, "/leases"):
		if r.LeaseHidden.Load() {
			testenv.WriteStatus(w, http.StatusServiceUnavailable, "", "an injected fault")
			return
		}
	case status != 0:
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		testenv.WriteStatus(w, status, "", "an injected fault")
		return
	case query.Get("sendInitialEvents") == "true":
		listing := true
		w = testenv.EditLines(w, func(line []byte) []byte {
			if listing = listing && !bytes.Contains(line, []byte("initial-events-end")); listing {
				slow(pagePause / pageSize)
			}
			return line
		})
	case r.stalled.Load() && testenv.IsWatch(request.URL):
		var held []byte
		w = testenv.EditLines(w, func(line []byte) (all []byte) {
			if held = append(held, line...); !r.stalled.Load() {
				all, held = held, nil
			}
			return all
		})
	case query.Has("limit") && query.Get("limit") != "1":
		testenv.SetQuery(request, "limit", fmt.Sprint(pageSize))
		if query.Has("continue") {
			slow(pagePause)
		}
	}
	next.ServeHTTP(w, request)
}
