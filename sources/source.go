package sources

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

var (
	errRewound = errors.New("the API server is behind the feed's position")
	errInexact = errors.New("the API server cannot list at the feed's position")
)

type source struct {
	client          *Client
	spec            Spec
	apiVersion      string
	lister, watcher dynamic.ResourceInterface
	streaming       bool // until the server shows that it cannot
}

// loop is one call of Run: the state machine.
type loop struct {
	*source
	start func() pipeline.Start
	emit  func(pipeline.Change) error
	retry *backoff.ExponentialBackOff

	verified bool // the position is known not to lie in the server's future
	failing  bool // no watch has been healthy since the last error
	relisted bool // no watch has been healthy since the last 410
}

func newBackoff() *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(200*time.Millisecond),
		backoff.WithMaxInterval(15*time.Second),
		backoff.WithMaxElapsedTime(0), // never give up
	)
}

func (s *source) Run(ctx context.Context, start func() pipeline.Start, emit func(pipeline.Change) error) {
	// client-go would log each retry's error; the feed reports a change of state once.
	ctx = klog.NewContext(ctx, klog.Logger{})
	l := loop{source: s, start: start, emit: emit, retry: newBackoff()}
	for ctx.Err() == nil {
		var err error
		switch from := start(); {
		case from.Position == "":
			err = l.list(ctx, from.Newest)
		case !l.verified:
			err = l.probe(ctx, from.Newest)
		default:
			err = l.watch(ctx, from)
		}
		if err != nil && ctx.Err() == nil {
			l.recover(ctx, err)
		}
	}
}

// recover tells the pipeline what an error means, and waits if the next try should.
func (l *loop) recover(ctx context.Context, err error) {
	change, wait := pipeline.Change{Kind: pipeline.Expired}, l.relisted
	switch {
	case errors.Is(err, errRewound):
		change.Kind, l.relisted = pipeline.Rewound, true
	case errors.Is(err, errInexact), isExpired(err):
		l.relisted = true
	default:
		change, wait = pipeline.Change{Kind: pipeline.Failing, Err: err}, true
		l.failing, l.verified = true, false
	}
	if l.emit(change) == nil && !wait {
		return
	}
	delay := l.retry.NextBackOff()
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		delay = max(delay, time.Duration(seconds)*time.Second)
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// probe finds out whether etcd was restored. A watch from the future would just stay silent.
func (l *loop) probe(ctx context.Context, newest string) error {
	if err := l.guard(ctx); err != nil {
		return err
	}
	// Other selectors would make the server search for a match. A right to one name needs this one.
	options := metav1.ListOptions{Limit: 1, ResourceVersion: newest, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	if strings.HasPrefix(l.spec.FieldSelector, "metadata.name=") {
		options.FieldSelector = l.spec.FieldSelector
	}
	_, err := fetchPage(ctx, l.metadata(l.spec.Namespace), options, func([]byte) error { return nil })
	switch {
	case isTooLarge(err):
		return errRewound
	case err != nil && code(err) != http.StatusGone && !isUnsupported(err):
		return l.describe("list", err)
	}
	l.verified = true
	return nil
}

func (l *loop) guard(ctx context.Context) error {
	if l.client.options.Guard == nil {
		return nil
	}
	return l.client.options.Guard(ctx)
}

func (s *source) metadata(namespace string) dynamic.ResourceInterface {
	return s.client.metadataList.Resource(s.spec.Resource).Namespace(namespace)
}

func (s *source) selectors() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: s.spec.LabelSelector, FieldSelector: s.spec.FieldSelector}
}

// ref takes the kind from the spec: list items lack it, and metadata-only objects have another.
func (s *source) ref(i *item) event.Ref {
	return event.Ref{APIVersion: s.apiVersion, Kind: s.spec.Kind, Namespace: i.namespace, Name: i.name, UID: i.uid, ResourceVersion: i.version}
}

func (l *loop) emitObject(kind pipeline.Kind, i *item) error {
	if i.name == "" || i.version == "" {
		return errors.New("the API server sent an object with no name or no resourceVersion")
	}
	return l.emit(pipeline.Change{Kind: kind, Ref: l.ref(i), Object: i.raw})
}

// describe says what was tried, and what to change where that is known.
func (s *source) describe(verb string, err error) error {
	where, hint := "across the cluster", ""
	if s.spec.Namespace != "" {
		where = "in namespace " + s.spec.Namespace
	}
	switch code(err) {
	case http.StatusForbidden:
		hint = "; `kubewake rbac` prints the roles that the config needs"
	case http.StatusUnauthorized:
		hint = "; check the kubeconfig's credentials"
	case http.StatusBadRequest:
		hint = "; check the source's selectors"
	}
	return fmt.Errorf("%s %s %s: %w%s", verb, s.spec.Resource.GroupResource(), where, err, hint)
}

// code returns an error's HTTP status, whether it came as a response or inside a watch.
func code(err error) int32 {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code
	}
	return 0
}

// isExpired reports whether the server can no longer serve a position. If etcd was compacted exactly
// at the next change, that change has lost its previous value, and every watch gets a 500 and not a 410.
func isExpired(err error) bool {
	return code(err) == http.StatusGone ||
		code(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "etcd event received with PrevKv=nil")
}

// isTooLarge reports whether a resourceVersion lies in the server's future. Where the list goes
// to etcd, as it does up to Kubernetes 1.33, that can come as a 500 in etcd's own words.
func isTooLarge(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) ||
		code(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "required revision is a future revision")
}

// isUnsupported reports whether the server does not know an option of the request.
func isUnsupported(err error) bool {
	c := code(err)
	return c == http.StatusBadRequest || c == http.StatusUnprocessableEntity || c == http.StatusNotImplemented
}
