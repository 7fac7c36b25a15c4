package plan

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/wait"
)

const (
	namespaceListTimeout = time.Minute
	// namespaceWatchTime ends each watch, and one that is still open namespaceWatchGrace later is taken for dead.
	namespaceWatchTime, namespaceWatchGrace = 80 * time.Second, 15 * time.Second
)

// namespaces is the cluster's namespaces as last known, Terminating ones too.
type namespaces struct {
	// labels is nil until a list has succeeded. A later error leaves it as it is.
	labels map[string]labels.Set
	// created has those of them that the first list lacked, or that were deleted and made again since.
	created map[string]bool
	err     error
}

func (n namespaces) known() bool { return n.labels != nil }

// why says why they are not known.
func (n namespaces) why() error {
	if n.err == nil {
		return errors.New("the namespaces have not been listed yet")
	}
	return n.err
}

func namespaceClient(config *rest.Config) (metadata.ResourceInterface, error) {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the namespace client: %w", err)
	}
	return client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}), nil
}

// listNamespaces asks for no resourceVersion: a stale list would close the feeds of new namespaces.
func listNamespaces(ctx context.Context, client metadata.ResourceInterface) (map[string]labels.Set, string, error) {
	ctx, cancel := context.WithTimeout(ctx, namespaceListTimeout)
	defer cancel()
	all := map[string]labels.Set{}
	for options := (metav1.ListOptions{Limit: 1000}); ; {
		page, err := client.List(ctx, options)
		if err != nil {
			return nil, "", fmt.Errorf("namespaceSelector needs to list namespaces: %w", err)
		}
		if page.ResourceVersion == "" {
			return nil, "", errors.New("the list of namespaces has no resourceVersion")
		}
		for i := range page.Items {
			all[page.Items[i].Name] = page.Items[i].Labels
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return all, page.ResourceVersion, nil
		}
	}
}

// namespaceWatcher follows all namespaces, so that a changed label can be told from a deletion.
type namespaceWatcher struct {
	client metadata.ResourceInterface
	log    *slog.Logger
	// changed is signalled after each change, and first when the first list succeeds or fails.
	changed chan struct{}
	stop    func()

	mu    sync.Mutex
	state namespaces
}

func watchNamespaces(ctx context.Context, client metadata.ResourceInterface, log *slog.Logger) *namespaceWatcher {
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	w := &namespaceWatcher{client: client, log: log, changed: make(chan struct{}, 1)}
	w.stop = func() {
		cancel()
		done.Wait()
	}
	done.Go(func() { w.run(ctx) })
	return w
}

func (w *namespaceWatcher) current() namespaces {
	w.mu.Lock()
	defer w.mu.Unlock()
	return namespaces{labels: maps.Clone(w.state.labels), created: maps.Clone(w.state.created), err: w.state.err}
}

// update applies a change, which says whether it made a difference.
func (w *namespaceWatcher) update(change func(*namespaces) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change(&w.state) {
		signal(w.changed)
	}
}

func (w *namespaceWatcher) run(ctx context.Context) {
	delays := wait.Backoff(500*time.Millisecond, 5*time.Second)
	watchLog := retryLog{log: w.log, about: "following namespaces"}
	for {
		started := time.Now()
		err := w.listAndWatch(ctx, &watchLog)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			watchLog.note(err)
			w.update(func(n *namespaces) bool {
				n.err = err
				return !n.known()
			})
		} else if time.Since(started) > delays.MaxInterval {
			delays.Reset()
		}
		if !wait.Sleep(ctx, delays.NextBackOff()) {
			return
		}
	}
}

func (w *namespaceWatcher) listAndWatch(ctx context.Context, watchLog *retryLog) error {
	all, version, err := listNamespaces(ctx, w.client)
	if err != nil {
		return err
	}
	w.update(func(n *namespaces) bool { return n.replace(all) })
	for version != "" && err == nil {
		version, err = w.watch(ctx, version, watchLog)
	}
	return err
}

// watch follows one watch, and returns the version to go on from. That is
// empty unless the watch ended at the agreed time: anything else calls for a list.
func (w *namespaceWatcher) watch(ctx context.Context, version string, watchLog *retryLog) (string, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, namespaceWatchTime+namespaceWatchGrace)
	defer cancel()
	events, err := w.client.Watch(ctx, metav1.ListOptions{
		ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(namespaceWatchTime.Seconds())),
	})
	if err != nil {
		return "", fmt.Errorf("namespaceSelector needs to watch namespaces: %w", err)
	}
	defer events.Stop()
	watchLog.note(nil)
	for e := range events.ResultChan() {
		object, ok := e.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			if err := apierrors.FromObject(e.Object); !apierrors.IsResourceExpired(err) {
				return "", fmt.Errorf("watching namespaces: %w", err)
			}
			return "", nil
		}
		version = object.ResourceVersion
		w.update(func(n *namespaces) bool { return n.apply(e.Type, object.Name, object.Labels) })
	}
	if ctx.Err() != nil || time.Since(began) < namespaceWatchTime {
		return "", nil
	}
	return version, nil
}

// replace takes a list, and reports whether it made a difference.
func (n *namespaces) replace(all map[string]labels.Set) bool {
	differs, created := !n.known() || !maps.EqualFunc(n.labels, all, labels.Equals), map[string]bool{}
	for name := range all {
		if _, existed := n.labels[name]; n.known() && (!existed || n.created[name]) {
			created[name] = true
		}
	}
	*n = namespaces{labels: all, created: created}
	return differs
}

// apply takes a watch event, and reports whether it made a difference.
func (n *namespaces) apply(typ watch.EventType, name string, set labels.Set) bool {
	old, existed := n.labels[name]
	switch typ {
	case watch.Deleted:
		delete(n.labels, name)
		delete(n.created, name)
		return existed
	case watch.Added, watch.Modified:
		n.labels[name] = set
		if !existed {
			n.created[name] = true
		}
		return !existed || !labels.Equals(old, set)
	default:
		return false
	}
}
