package bridge

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/singleflight"

	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/wait"
)

// A wrong kubeconfig must not look like a mass delete, so a stream belongs to one cluster.

const identityTimeout = 15 * time.Second

func (b *bridge) readIdentity(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, identityTimeout)
	defer cancel()
	return kube.Identity(ctx, b.rest)
}

// awaitIdentity returns the cluster's identity, or "" if the bridge may not read it.
func (b *bridge) awaitIdentity(ctx context.Context) (string, error) {
	policy := wait.Backoff(500*time.Millisecond, 5*time.Second)
	reported := false
	return backoff.RetryNotifyWithData(
		func() (string, error) { return b.readIdentity(ctx) },
		backoff.WithContext(policy, ctx),
		func(err error, _ time.Duration) {
			if !reported {
				b.Log.Warn("waiting for the API server before claiming the stream", "error", err)
			}
			reported = true
		})
}

// chooseIdentity returns the identity that the stream has from now on.
func (b *bridge) chooseIdentity(stored, found string) (string, error) {
	switch {
	case found == "":
		return stored, nil
	case stored == "", stored == found:
		return found, nil
	case b.AcceptCluster == found:
		b.Log.Warn("another cluster takes over the stream", "was", stored, "now", found)
		return found, nil
	}
	return "", b.otherCluster(stored, found)
}

func (b *bridge) otherCluster(stored, found string) error {
	return fmt.Errorf("stream %s holds the cluster with id %q, but the API server is that of %q: "+
		"fix the kubeconfig, or run with --accept-cluster %s to let this cluster take over the stream",
		b.Config.NATS.Stream.Name, stored, found, found)
}

// guard returns a check that the API server's address still leads to the same cluster.
func (b *bridge) guard(identity string) func(context.Context) error {
	if identity == "" {
		return nil
	}
	var flight singleflight.Group // thousands of feeds ask at once after an outage
	return func(ctx context.Context) error {
		answer := flight.DoChan("", func() (any, error) {
			found, err := b.readIdentity(context.WithoutCancel(ctx))
			if err == nil && found != "" && found != identity {
				err = b.otherCluster(identity, found)
			}
			return nil, err
		})
		select {
		case result := <-answer:
			return result.Err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
