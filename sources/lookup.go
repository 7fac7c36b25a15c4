package sources

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/event"
)

// Objects are looked up with lists rather than gets, so that a feed needs no right beyond list and watch.

const (
	// lookupsByName is how many objects are looked up by name; more take one request for all.
	lookupsByName = 64
	// lookupsAtOnce matters because a consistent read can wait 100 ms for the server's cache.
	lookupsAtOnce = 16
)

// identity is an object's UID, or its name on a server that gives no UIDs.
func identity(uid, namespace, name string) string {
	if uid != "" {
		return uid
	}
	return namespace + "/" + name
}

// eachByName returns the objects that exist at the version that is given for each. It stops at the first error.
func (s *source) eachByName(ctx context.Context, objects []event.Ref, version func(event.Ref) string) (map[event.Ref]bool, error) {
	var mu sync.Mutex
	found := map[event.Ref]bool{}
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(lookupsAtOnce)
	// Not the client's slots: a watch must not wait for other feeds' lists.
	own := make(slots, lookupsAtOnce)
	for _, ref := range objects {
		lookups.Go(func() error {
			return listing{lister: s.metadata(ref.Namespace), options: at(byName(ref.Name), version(ref)), visit: func(i *item) error {
				mu.Lock()
				defer mu.Unlock()
				found[ref] = found[ref] || i.uid == ref.UID && i.name == ref.Name
				return nil
			}}.run(ctx, own)
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	return found, nil
}

// inOneList returns the objects that a list of all metadata has at a version.
func (s *source) inOneList(ctx context.Context, objects []event.Ref, version string) (map[event.Ref]bool, error) {
	asked := make(map[string][]event.Ref, len(objects))
	for _, ref := range objects {
		id := identity(ref.UID, ref.Namespace, ref.Name)
		asked[id] = append(asked[id], ref)
	}
	found := map[event.Ref]bool{}
	err := listing{lister: s.metadata(s.spec.Namespace), options: at(s.unselected(), version), visit: func(i *item) error {
		for _, ref := range asked[identity(i.uid, i.namespace, i.name)] {
			found[ref] = true
		}
		return nil
	}}.run(ctx, s.client.slots)
	if err != nil {
		return nil, err
	}
	return found, nil
}
