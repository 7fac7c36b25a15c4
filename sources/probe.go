package sources

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubewake/kubewake/pipeline"
)

const (
	peekTimeout = 30 * time.Second

	// A server that calls the position too new is asked again every lagRetry. After lagQuiet
	// the feed says that it is failing, and after lagTimeout it resyncs as after a restore.
	lagRetry   = time.Second
	lagQuiet   = 15 * time.Second
	lagTimeout = time.Minute
)

// peek lists one object at a version, or at the newest if that is empty, and returns the list's version.
// It leaves out the feed's selectors, which would make the server search for a match.
func (s *source) peek(ctx context.Context, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, peekTimeout)
	defer cancel()
	options := at(s.unselected(), version)
	options.Limit = 1
	p, err := fetchPage(ctx, s.metadata(s.spec.Namespace), options, func([]byte) error { return nil })
	if err != nil {
		return "", err
	}
	return p.GetResourceVersion(), nil
}

// probe finds out whether etcd was restored. A watch from the future would just stay silent.
func (l *loop) probe(ctx context.Context, newest string) error {
	if err := l.guard(ctx); err != nil {
		return err
	}
	_, err := l.peek(ctx, newest)
	undecodable := false
	if isInternal(err) {
		// If the present can be read and this version cannot, the server has it, and a watch may not need it.
		if _, now := l.peek(ctx, ""); now == nil {
			_, err = l.peek(ctx, newest)
			undecodable = isInternal(err)
		}
	}
	l.compacted = code(err) == http.StatusGone
	switch {
	case isTooLarge(err):
		return l.explainTooLarge(ctx, newest, err)
	case err != nil && !l.compacted && !undecodable && !isUnsupported(err):
		return l.describe("list", err)
	}
	l.verified, l.lagging = true, time.Time{}
	// New writes may have overtaken the position since a restore. Only a list can show that.
	return l.emit(pipeline.Change{Kind: pipeline.Resumed})
}

// explainTooLarge tells a restored etcd from an API server whose cache lags: from Kubernetes 1.34
// both refuse a version with the same error. Waiting alone would not do, since a restored etcd soon
// overtakes the position. So versions are ordered here, if they can be.
func (l *loop) explainTooLarge(ctx context.Context, version string, refusal error) error {
	if !apierrors.HasStatusCause(refusal, metav1.CauseTypeResourceVersionTooLarge) {
		return errRewound // the refusal came from etcd itself
	}
	current, err := l.peek(ctx, "") // a consistent read is never behind etcd
	if err != nil {
		return l.describe("list", err)
	}
	if l.lagging.IsZero() {
		l.lagging = time.Now()
	}
	order, unordered := resourceversion.CompareResourceVersion(current, version)
	if unordered == nil && order < 0 || time.Since(l.lagging) > lagTimeout {
		return errRewound
	}
	return errLagging
}
