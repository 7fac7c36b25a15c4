package rig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/traffic"
)

// startNATS starts one server, or a cluster whose routes all pass through proxies.
func (r *Rig) startNATS(servers int) {
	config := fmt.Sprint("max_payload: ", traffic.LargeSize)
	if servers == 1 {
		r.NATS = testenv.NATSCluster{testenv.StartNATSWith(r.T, testenv.NATSOptions{Config: config})}
		r.Conn = r.NATS.Connect(r.T)
		return
	}
	listen := make([]string, servers)
	for i := range listen {
		listen[i] = testenv.FreeAddr(r.T)
	}
	r.routes = map[[2]int]*testenv.TCPProxy{}
	for from := range servers {
		var routes []string
		for to := range servers {
			if to != from {
				proxy := testenv.StartTCPProxy(r.T, listen[to])
				r.routes[[2]int{from, to}], routes = proxy, append(routes, fmt.Sprintf("%q", "nats://"+proxy.Addr))
			}
		}
		// Servers also dial the address that a peer advertises. Nothing listens on this one, so no route avoids the proxies.
		r.NATS = append(r.NATS, testenv.StartNATSWith(r.T, testenv.NATSOptions{Config: fmt.Sprintf(
			"%s\ncluster {name: test, listen: %q, advertise: %q, no_advertise: true, routes: [%s]}",
			config, listen[from], testenv.FreeAddr(r.T), strings.Join(routes, ", "))}))
	}
	r.Conn = r.NATS.Connect(r.T)
	js := testenv.JetStream(r.T, r.Conn)
	testenv.Eventually(r.T, "the NATS cluster to form", func() error {
		ctx, cancel := r.Attempt()
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: servers, Storage: jetstream.MemoryStorage})
		return err
	})
	testenv.Must(r.T, js.DeleteStream(r.T.Context(), "probe"))
}

// NATSLeader returns the server that leads the stream.
func (r *Rig) NATSLeader() *testenv.NATS {
	if len(r.NATS) == 1 {
		return r.NATS[0]
	}
	return r.NATS.Leader(r.T, StreamName)
}

// Isolate silences the routes between a server and the others, until heal is called.
func (r *Rig) Isolate(server *testenv.NATS) (others testenv.NATSCluster, heal func()) {
	i := slices.Index(r.NATS, server)
	var cut []*testenv.TCPProxy
	for ends, proxy := range r.routes {
		if ends[0] == i || ends[1] == i {
			proxy.BlackHole()
			cut = append(cut, proxy)
		}
	}
	return slices.Delete(slices.Clone(r.NATS), i, i+1), func() {
		for _, proxy := range cut {
			proxy.Heal()
			proxy.Cut()
		}
	}
}
