package sources

import (
	"context"
	"errors"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/kubewake/kubewake/internal/wait"
)

const (
	// The first page is held whole, so it is small. Later ones pass through, and are
	// sized to suit the API server: in bytes, and to be read well within its timeout of a minute.
	firstLimit  = 16
	limitGrowth = 32
	maxLimit    = 50_000
	pageBytes   = 8 << 20
	pageTime    = 3 * time.Second
	pageTimeout = 90 * time.Second

	// pageTries is how often a page is asked for before the list fails, or is said to be failing.
	pageTries = 5
)

var errPageChanged = errors.New("a page that was asked for again has other items")

// listing is one paged list.
type listing struct {
	lister  dynamic.ResourceInterface
	options metav1.ListOptions
	// begin, if set, is given the list's resourceVersion once the first page has arrived whole and valid, before any item.
	begin func(version string) error
	// visit must not keep anything of an item but its version.
	visit func(*item) error
	// onRetry, if set, is told when a later page fails and the list keeps trying. Its error ends the list.
	onRetry func(error) error

	// visited counts the items of the current page that were visited, over all tries, and last names the latest.
	visited int
	last    []byte
	// refused says that visit has failed, which retrying the page would not fix.
	refused bool
}

// run reads the list. After a 410 it ends: the token that the error offers would give an inconsistent list.
func (l listing) run(ctx context.Context, s slots) error {
	for l.options.Limit = firstLimit; ; {
		if err := l.retryPage(ctx, s); err != nil || l.options.Continue == "" {
			return err
		}
	}
}

// retryPage retries one page until it succeeds. Starting over would never end on a server that refuses every few requests.
func (l *listing) retryPage(ctx context.Context, s slots) error {
	retry := newBackoff()
	for tries := 1; ; tries++ {
		slot, err := s.acquire(ctx)
		if err != nil {
			return err
		}
		err = l.nextPage(ctx, slot)
		slot.release()
		if err == nil || l.refused || ctx.Err() != nil {
			return err
		}

		status, later := code(err), l.options.Continue != ""
		throttled := status == http.StatusTooManyRequests
		again := tries < pageTries && (throttled || later && (status == 0 || status >= http.StatusInternalServerError))
		// A throttled page is worth waiting for while its token lasts. Other errors may be the snapshot's own.
		endless := throttled && later && l.onRetry != nil
		if !again && !endless {
			return err
		}
		if l.onRetry != nil && (!throttled || tries >= pageTries) {
			if err := l.onRetry(err); err != nil {
				return err
			}
		}
		wait.Sleep(ctx, delayAfter(err, retry))
	}
}

// nextPage reads a page, and turns the options into those of the one after it.
func (l *listing) nextPage(ctx context.Context, slot slot) error {
	var held []string
	var busy time.Duration
	size, count := 1, 0
	visit := func(object string) error {
		began := time.Now()
		count++
		err := slot.during(func() error { return l.visitOnce(count, object) })
		size, busy, l.refused = size+len(object), busy+time.Since(began), err != nil
		return err
	}
	p, err := fetchPage(ctx, l.lister, l.options, func(object []byte) error {
		if l.begin != nil {
			held = append(held, string(object))
			return nil
		}
		return visit(view(object))
	})
	switch {
	case err != nil:
		return err
	case l.options.ResourceVersion != "" && p.GetResourceVersion() != l.options.ResourceVersion:
		return errInexact
	case count < l.visited:
		return errPageChanged
	case l.begin != nil:
		if err := l.open(slot, p.GetResourceVersion(), held, visit); err != nil {
			return err
		}
	}
	growth := min(limitGrowth, pageBytes/float64(size), float64(pageTime)/float64(busy+1))
	l.options.Limit = min(max(int64(float64(l.options.Limit)*growth), 1), maxLimit)
	l.options.Continue, l.options.ResourceVersion, l.options.ResourceVersionMatch = p.GetContinue(), "", ""
	l.begin, l.visited = nil, 0
	return nil
}

// open begins the list and visits its first page, unless that has an item that no feed could follow.
func (l *listing) open(slot slot, version string, objects []string, visit func(string) error) error {
	for _, object := range objects {
		if err := new(decodeItem(object)).validate(); err != nil {
			return err
		}
	}
	err := slot.during(func() error { return l.begin(version) })
	for i := 0; i < len(objects) && err == nil; i++ {
		err = visit(objects[i])
	}
	return err
}

// visitOnce visits a page's nth item, unless an earlier try did before it was cut off.
func (l *listing) visitOnce(n int, object string) error {
	i := decodeItem(object)
	switch {
	case n == l.visited && string(l.last) != i.namespace+"/"+i.name:
		return errPageChanged
	case n <= l.visited:
		return nil
	}
	l.visited, l.last = n, append(append(append(l.last[:0], i.namespace...), '/'), i.name...)
	return l.visit(&i)
}

// fetchPage makes one list request, and hands each item to visit as it arrives.
func fetchPage(ctx context.Context, lister dynamic.ResourceInterface, options metav1.ListOptions, visit func(object []byte) error) (*unstructured.UnstructuredList, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	var visitErr error
	list, err := lister.List(withItemVisitor(ctx, func(object []byte) error {
		visitErr = visit(object)
		return visitErr
	}), options)
	switch {
	case visitErr != nil:
		return nil, visitErr // not as a failure of the request
	case err != nil:
		return nil, err
	}
	return list, checkDecoded(list)
}
