package sources

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/pipeline"
)

// source is one feed's access to the API server, and what it has learned about that server.
type source struct {
	client          *Client
	spec            Spec
	apiVersion      string
	lister, watcher dynamic.ResourceInterface
	namespaces      namespaceTerms

	// streaming holds until the server shows that it has no streaming lists.
	streaming bool
	// bookmarks says that a watch has had a bookmark since the last gap.
	bookmarks bool
	// noHistory says that the server can neither list at a past version nor replay a watch.
	noHistory bool
	// listed is the version of the list whose end is being emitted, and otherwise empty.
	listed string
}

// loop is one call of Run: the state machine.
type loop struct {
	*source
	start func() pipeline.Start
	emit  func(pipeline.Change) error
	retry *backoff.ExponentialBackOff

	// verified says that the position is known not to lie in the server's future.
	verified bool
	// compacted says that the last probe was told that the position is too old to list at.
	compacted bool
	// lagging is since when the server has called the position too new, or zero.
	lagging time.Time
	// failing says that no watch has been healthy since the last error, and relisted the same since the last gap.
	failing, relisted bool
	// overruns counts the watches in a row that stayed silent past their agreed end.
	overruns int
	// length is that of the next watch.
	length timeoutRange
	// lastWasSilent says that the last watch ran to its end with no event and no bookmark.
	lastWasSilent bool
	stuck         stuck
	// interrupted says that a list failed after its begin marker, and none has been read to its end since.
	interrupted bool
	// unreadable counts the exact lists in a row that the server failed on.
	unreadable int
}

func newBackoff() *backoff.ExponentialBackOff {
	return wait.Backoff(200*time.Millisecond, 15*time.Second)
}

func (s *source) Run(ctx context.Context, start func() pipeline.Start, emit func(pipeline.Change) error) {
	// client-go would log each retry's error; the feed reports a change of state once.
	ctx = klog.NewContext(ctx, klog.Logger{})
	l := loop{source: s, start: start, emit: emit, retry: newBackoff(), length: bareWatch}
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
	change, backOff := pipeline.Change{Kind: pipeline.Expired}, l.relisted
	switch {
	case l.namespaces.refusedBy(err):
		l.namespaces.local = true
		l.spec.Log.Info("the API server does not select this resource by namespace, so the bridge does")
		return
	case errors.Is(err, errLagging) && time.Since(l.lagging) < lagQuiet:
		wait.Sleep(ctx, lagRetry)
		return
	case errors.Is(err, errRewound):
		change.Kind, l.relisted = pipeline.Rewound, true
	case errors.Is(err, errInexact), errors.Is(err, errStuck), isExpired(err):
		l.relisted, l.bookmarks = true, false
	default:
		change, backOff = pipeline.Change{Kind: pipeline.Failing, Err: err}, !errors.Is(err, errSilent)
		l.failing, l.verified = true, false
	}
	if l.emit(change) != nil || backOff {
		wait.Sleep(ctx, delayAfter(err, l.retry))
	}
}

// delayAfter returns the next backoff, or what the server asked for if that is longer.
func delayAfter(err error, retry backoff.BackOff) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return max(retry.NextBackOff(), time.Duration(seconds)*time.Second)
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

// ref takes the kind from the spec: list items lack it, and metadata-only objects have another.
func (s *source) ref(i *item) event.Ref {
	return event.Ref{APIVersion: s.apiVersion, Kind: s.spec.Kind, Namespace: i.namespace, Name: i.name, UID: i.uid, ResourceVersion: i.version}
}

// changeOf completes a change with an item.
func (s *source) changeOf(change pipeline.Change, i *item) (pipeline.Change, error) {
	change.Ref, change.Object = s.ref(i), i.raw
	if !s.namespaces.admit(i.namespace) { // it still moves the position
		change.Object, change.Filtered = nil, true
	}
	return change, i.validate()
}

func (l *loop) emitObject(change pipeline.Change, i *item) error {
	change, err := l.changeOf(change, i)
	if err != nil {
		return err
	}
	return l.emit(change)
}
