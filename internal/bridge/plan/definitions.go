package plan

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/kubewake/kubewake/internal/wait"
)

const (
	// definitionLag is how long after a definition has changed discovery may come to show it.
	definitionLag = 15 * time.Second
	// A watch of definitions that has died is reopened after at most definitionWatchTime. Until then slowPoll stands in.
	definitionWatchTime = 5 * time.Minute
	// A refusal is rarely asked again, so that it does not fill audit logs.
	definitionRetry, definitionRefused = 5 * time.Second, time.Hour
)

// definitionResources are those whose objects add resources to a cluster.
var definitionResources = []schema.GroupVersionResource{
	{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
	{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
}

// definitions says when discovery may change, so that it need not be polled often. That takes the right to watch definitionResources.
type definitions struct {
	client metadata.Interface
	// changed is signalled when quiet may have become false.
	changed chan struct{}
	started sync.Once
	workers sync.WaitGroup

	watches atomic.Int32
	// last is the time of the last change, in Unix nanoseconds.
	last atomic.Int64
}

// quiet reports whether discovery is known not to be changing. The first call starts the watches, which run until ctx ends.
func (d *definitions) quiet(ctx context.Context) bool {
	d.started.Do(func() {
		for _, resource := range definitionResources {
			d.workers.Go(func() {
				for ctx.Err() == nil {
					wait.Sleep(ctx, d.watch(ctx, d.client.Resource(resource)))
				}
			})
		}
	})
	return int(d.watches.Load()) == len(definitionResources) && time.Since(time.Unix(0, d.last.Load())) > definitionLag
}

// watch follows a resource until a watch fails, and returns how long to wait before the next try.
func (d *definitions) watch(ctx context.Context, client metadata.ResourceInterface) time.Duration {
	list, err := client.List(ctx, metav1.ListOptions{Limit: 1, TimeoutSeconds: new(int64(30))})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return definitionRefused
	} else if err != nil {
		return definitionRetry
	}
	d.note()
	d.watches.Add(1)
	defer d.note()
	defer d.watches.Add(-1)
	for version := list.ResourceVersion; err == nil; {
		version, err = d.watchOnce(ctx, client, version)
	}
	if apierrors.IsForbidden(err) {
		return definitionRefused
	}
	return definitionRetry
}

// watchOnce returns the version to go on from. It fails unless the watch ends at the agreed time.
func (d *definitions) watchOnce(ctx context.Context, client metadata.ResourceInterface, version string) (string, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, definitionWatchTime+namespaceWatchGrace)
	defer cancel()
	w, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(definitionWatchTime.Seconds()))})
	if err != nil {
		return "", err
	}
	defer w.Stop()
	for e := range w.ResultChan() {
		object, ok := e.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return "", apierrors.FromObject(e.Object)
		}
		if version = object.ResourceVersion; e.Type != watch.Bookmark {
			d.note()
		}
	}
	if time.Since(began) < definitionWatchTime {
		return "", io.ErrUnexpectedEOF
	}
	return version, ctx.Err()
}

func (d *definitions) note() {
	d.last.Store(time.Now().UnixNano())
	signal(d.changed)
}
