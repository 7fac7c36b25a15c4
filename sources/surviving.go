package sources

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubewake/kubewake/event"
)

const (
	// lookupsByName is how many objects are looked up by name; more take one list of metadata.
	lookupsByName = 64
	// lookupsAtOnce matters because a consistent read can wait 100 ms for the server's cache.
	lookupsAtOnce = 16
)

// Surviving lists rather than gets, so that a feed needs no right beyond list and watch.
func (s *source) Surviving(ctx context.Context, objects []event.Ref) (map[string]bool, error) {
	if !s.spec.Leavable || len(objects) == 0 {
		return nil, nil
	}
	surviving := make(map[string]bool, len(objects))
	for _, ref := range objects {
		surviving[ref.UID] = false
	}
	note := func(i *item) error {
		if _, asked := surviving[i.uid]; asked {
			surviving[strings.Clone(i.uid)] = true
		}
		return nil
	}

	var err error
	if len(objects) > lookupsByName || slices.ContainsFunc(objects, func(ref event.Ref) bool { return ref.Name == "" }) {
		err = listing{lister: s.metadata(s.spec.Namespace), visit: note}.run(ctx, s.client.slots)
	} else {
		err = s.eachByName(ctx, objects, note)
	}
	if code(err) == http.StatusGone {
		err = errors.New("the list expired") // that list's, not the feed's position
	}
	if err != nil {
		return nil, fmt.Errorf("check whether objects that left the selector still exist: %w", s.describe("list", err))
	}
	return surviving, nil
}

// eachByName stops at the first error.
func (s *source) eachByName(ctx context.Context, objects []event.Ref, visit func(*item) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var lookups sync.WaitGroup
	slots := make(chan struct{}, lookupsAtOnce)
	for _, ref := range objects {
		slots <- struct{}{}
		lookups.Go(func() {
			defer func() { <-slots }()
			byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
			_, err := fetchPage(ctx, s.metadata(ref.Namespace), byName, func(object []byte) error {
				mu.Lock()
				defer mu.Unlock()
				return visit(new(decodeItem(view(object))))
			})
			if err != nil {
				fail(err)
			}
		})
	}
	lookups.Wait()
	return context.Cause(ctx)
}
