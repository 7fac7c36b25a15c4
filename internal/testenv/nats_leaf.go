package testenv

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// HubDomain is the JetStream domain of the hub that [StartNATSLeaf] starts.
const HubDomain = "hub"

// StartNATSLeaf starts two servers with a leaf link between them, and waits until
// the hub's JetStream answers across it. The hub's log has a line for each link that it drops.
func StartNATSLeaf(t TB) (hub, leaf *NATS) {
	t.Helper()
	link := FreeAddr(t)
	hub = StartNATSWith(t, NATSOptions{Config: fmt.Sprintf("jetstream {domain: %s}\nleafnodes {listen: %q}", HubDomain, link)})
	leaf = StartNATSWith(t, NATSOptions{Config: fmt.Sprintf("jetstream {domain: leaf}\nleafnodes {remotes: [{url: \"nats://%s\"}]}", link)})
	conn := leaf.Connect(t)
	defer conn.Close()
	js, err := jetstream.NewWithDomain(conn, HubDomain)
	Must(t, err)
	Eventually(t, "the leaf link", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := js.AccountInfo(ctx)
		return err
	})
	return hub, leaf
}
