// Package election picks the one replica that writes, with a Kubernetes Lease.
// The Lease only avoids contention: the claim on the stream is the fence.
package election

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
)

// Options configures [Run].
type Options struct {
	REST *rest.Config
	// Namespace holds the Lease. Empty means the pod's own.
	Namespace string
	// Stream gives the Lease its name, through [LeaseName].
	Stream string
	// Instance names this replica. No other running replica may have the same name.
	Instance string
	Log      *slog.Logger
}

const (
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = 500 * time.Millisecond

	// A writer that gives the Lease up leaves it to others for a while: longer each time,
	// in case it is fighting for the stream with a bridge that uses another Lease.
	minCooldown = 3 * time.Second
	maxCooldown = time.Minute
)

// ErrNotHeld is what held returns when the API server does not confirm the Lease.
var ErrNotHeld = errors.New("the Lease is not known to be held")

// LeaseName returns the name of a stream's Lease: a readable form of the stream's name,
// and a hash that keeps apart the names that read the same. The Helm chart repeats this rule.
func LeaseName(stream string) string {
	readable := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(stream), "-")
	readable = strings.Trim(readable[:min(len(readable), 52)], "-")
	sum := sha256.Sum256([]byte(stream))
	return strings.TrimPrefix(readable+"-"+hex.EncodeToString(sum[:5]), "-")
}

// Run campaigns until ctx ends, and calls lead for each term that it wins.
//
// lead's context ends when the Lease is lost or ctx ends. The Lease is renewed until lead
// returns, and only then released. held asks the API server whether the Lease is still ours.
// If lead returns nil, held's error or its context's, Run campaigns again. Any other error ends Run.
func Run(ctx context.Context, opts Options, lead func(ctx context.Context, held func(context.Context) error) error) error {
	lock, err := newLock(opts)
	if err != nil {
		return err
	}
	defer lock.release(ctx)
	cooldown := minCooldown
	for ctx.Err() == nil {
		began := time.Now()
		lost, err := term(ctx, lock, lead)
		switch {
		case err != nil || ctx.Err() != nil:
			return err
		case lost:
			lock.log.Warn("lost the Lease; standing by")
		default:
			if time.Since(began) > 2*maxCooldown {
				cooldown = minCooldown
			}
			lock.release(ctx)
			lock.notBefore = time.Now().Add(cooldown)
			cooldown = min(2*cooldown, maxCooldown)
		}
	}
	return nil
}

// term waits for the Lease and runs lead once. The elector has stopped when it returns.
func term(ctx context.Context, lock *lock, lead func(context.Context, func(context.Context) error) error) (lost bool, err error) {
	leading, end := context.WithCancel(ctx)
	defer end()
	won := make(chan struct{})
	// The elector would go on trying for renewDeadline after seeing another holder.
	lock.onOtherHolder = func() {
		select {
		case <-won:
			end()
		default:
		}
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(won) },
			OnStoppedLeading: end,
		},
	})
	if err != nil {
		return false, err
	}

	// The elector outlives ctx, to cover the last commit. It would log every failed try; the lock logs changes.
	electing, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(electing) })
	defer running.Wait()
	defer stop()

	select {
	case <-ctx.Done():
		return false, nil
	case <-won:
	}
	lock.log.Info("won the Lease", "instance", lock.Identity())
	err = lead(leading, lock.held)
	lost = leading.Err() != nil
	if errors.Is(err, ErrNotHeld) || lost && errors.Is(err, context.Canceled) {
		return lost, nil
	}
	return lost, err
}
