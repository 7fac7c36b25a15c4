// Package rig is the system under test, running and recorded: etcd, an API server,
// one or three NATS servers, and two replicas of the bridge's binary behind proxies.
package rig

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/record"
	"github.com/kubewake/kubewake/test/robustness/internal/traffic"
)

// What the bridge is configured with.
const (
	Prefix     = "k8s"
	Cluster    = "robust"
	StreamName = "KUBEWAKE_" + Cluster

	// LeaseNamespace holds the bridge's Lease and no other.
	LeaseNamespace = "default"
)

// Rig is one running system. All of it ends with T.
type Rig struct {
	T        testenv.TB
	Kube     *testenv.Kube
	NATS     testenv.NATSCluster
	Replicas []*Replica
	Traffic  *traffic.Traffic
	// MaxAge is the stream's retention.
	MaxAge time.Duration
	// Conn goes to NATS through no proxy.
	Conn *nats.Conn

	Truth  record.Truth
	Stream record.Stream
	// SlowLists stretches the replicas' lists over seconds.
	SlowLists atomic.Bool

	mu          sync.Mutex
	sources     []*source
	faults      []history.Fault
	samples     []history.Sample
	purges      []history.Purge
	restores    []history.Restore
	rollbacks   []history.Rollback
	stalls      []history.Stall
	subscribers []func() history.Subscriber
	outages     []outage
	// programs has every process of each supervised program.
	programs map[string][]*testenv.Process
	// routes has a proxy for each direction between two NATS servers, under their indexes.
	routes    map[[2]int]*testenv.TCPProxy
	stopTruth func()
	// settled is when the feeds were last seen caught up, and strained when that had last taken long.
	settled, strained time.Time
}

// Start starts the servers, creates the first objects and waits for the bridge to publish them.
// The stream has as many replicas as there are NATS servers.
func Start(t testenv.TB, seed uint64, natsServers int, maxAge time.Duration) *Rig {
	t.Helper()
	r := &Rig{T: t, MaxAge: maxAge, sources: newSources(), programs: map[string][]*testenv.Process{}}
	r.startNATS(natsServers)
	r.Kube = testenv.StartKube(t, "--watch-cache-sizes=configmaps#0")
	r.recordTruth()

	r.Traffic = &traffic.Traffic{Client: r.Kube.Dynamic, Seed: seed}
	custom := r.Kube.CreateCRD(t, group, "Widget", true)
	for _, namespace := range namespaces {
		r.Kube.CreateNamespace(t, namespace, nil)
		r.Traffic.Places = append(r.Traffic.Places,
			traffic.Place{Resource: corev1.SchemeGroupVersion.WithResource(configMaps), Kind: "ConfigMap", Namespace: namespace},
			traffic.Place{Resource: custom, Kind: "Widget", Namespace: namespace})
	}
	testenv.Must(t, r.Traffic.Populate(t.Context()))

	r.Replicas = []*Replica{r.startReplica("a", "paged"), r.startReplica("b", "streaming")}
	r.Replicas[0].Bridge().Eventually(t, "the bridge to create its stream", func() error {
		_, err := r.stream()
		return err
	})
	js := testenv.JetStream(t, r.Conn)
	r.Background(func(ctx context.Context) { r.Stream.Run(ctx, js, StreamName, r.Kube.Etcd.Client) })
	return r
}

func (r *Rig) recordTruth() {
	r.stopTruth = r.Background(func(ctx context.Context) {
		testenv.Must(r.T, r.Truth.Run(ctx, r.Kube.Etcd.Client, configMaps, widgets))
	})
}

// Background runs a job until the returned function is called, or T ends. Both wait for it.
func (r *Rig) Background(job func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.T.Context())
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.T.Cleanup(stop)
	return stop
}

// Pause lets a fault last. It is not for waiting until something has happened.
func (r *Rig) Pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.T.Context().Done():
	}
}

// Attempt returns the context of one try. A request that a dying server swallowed must not hold up the next.
func (r *Rig) Attempt() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.T.Context(), 3*time.Second)
}

func (r *Rig) stream() (jetstream.Stream, error) {
	ctx, cancel := r.Attempt()
	defer cancel()
	return testenv.JetStream(r.T, r.Conn).Stream(ctx, StreamName)
}

// Landed notes that a fault took effect just now.
func (r *Rig) Landed(kind, target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, history.Fault{Kind: kind, Target: target, At: time.Now()})
}

// History returns the run up to a state of the stream.
func (r *Rig) History(state record.State) *history.History {
	feeds, subscribers := r.Feeds(), r.Subscribers()
	r.mu.Lock()
	defer r.mu.Unlock()
	return &history.History{
		Seed: r.Traffic.Seed, Subjects: Prefix + "." + Cluster, MaxAge: r.MaxAge, Feeds: feeds,
		Changes: r.Truth.Changes(), Messages: state.Messages, Samples: r.samples, Faults: r.faults, Purges: r.purges,
		Restores: r.restores, Rollbacks: r.rollbacks, Stalls: r.stalls, Subscribers: subscribers,
	}
}

// DeleteLease lets the standby take over at once, with no word to the writer.
func (r *Rig) DeleteLease() {
	testenv.Eventually(r.T, "the Lease to be deleted", func() error {
		ctx, cancel := r.Attempt()
		defer cancel()
		return r.Kube.Client.CoordinationV1().Leases(LeaseNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
}

// Writer returns the replica that says that it leads.
func (r *Rig) Writer() *Replica {
	var leaders []*Replica
	testenv.Eventually(r.T, "one replica to lead", func() error {
		leaders = nil
		for _, replica := range r.Replicas {
			if _, metrics := testenv.Get(replica.Bridge().HTTP + "/metrics"); strings.Contains(metrics, "\nkubewake_leader 1\n") {
				leaders = append(leaders, replica)
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("%d do", len(leaders))
		}
		return nil
	})
	return leaders[0]
}
