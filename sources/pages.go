package sources

import (
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

// A page is read whole, so pages are sized in bytes and few are held at once.
const (
	firstLimit   = 16
	limitGrowth  = 32
	pageBytes    = 2 << 20
	maxPageBytes = 24 << 20
	pagesAtOnce  = 6
	// slotPatience is how long a request may keep its slot, so that a server that hangs holds up no other feed.
	slotPatience = 2 * time.Second
	// pageTimeout is above the API server's own, of a minute.
	pageTimeout = 90 * time.Second
)

var errPageTooLarge = errors.New("the page is too large")

// slots bound the pages in memory, across all feeds.
type slots chan struct{}

type slot struct {
	free     func()
	patience *time.Timer
}

func (s slots) acquire(ctx context.Context) (slot, error) {
	select {
	case s <- struct{}{}:
		free := sync.OnceFunc(func() { <-s })
		return slot{free: free, patience: time.AfterFunc(slotPatience, free)}, nil
	case <-ctx.Done():
		return slot{}, ctx.Err()
	}
}

// keep holds the slot until release, however long that takes.
func (s slot) keep() { s.patience.Stop() }

func (s slot) release() {
	s.patience.Stop()
	s.free()
}

// eachPage visits a list's pages in order, and fetches the next one meanwhile.
// After a 410 it ends: the token that the error offers would give an inconsistent list.
func (s slots) eachPage(ctx context.Context, lister dynamic.ResourceInterface, options metav1.ListOptions, visit func(*page) error) error {
	type fetched struct {
		*page
		slot
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pages := make(chan fetched)
	var fetchErr, visitErr error
	go func() {
		defer close(pages)
		for options.Limit = firstLimit; ; {
			var next fetched
			if next.slot, fetchErr = s.acquire(ctx); fetchErr != nil {
				return
			}
			if next.page, fetchErr = fetchAndTurn(ctx, lister, &options); fetchErr != nil {
				next.release()
				return
			}
			next.keep()
			pages <- next
			if options.Continue == "" {
				return
			}
		}
	}()
	for p := range pages {
		if visitErr == nil {
			if visitErr = visit(p.page); visitErr != nil {
				cancel()
			}
		}
		p.release()
	}
	if visitErr != nil {
		return visitErr
	}
	return fetchErr
}

// fetchAndTurn fetches a page, and turns options into those of the next.
func fetchAndTurn(ctx context.Context, lister dynamic.ResourceInterface, options *metav1.ListOptions) (*page, error) {
	p, err := fetchPage(ctx, lister, *options)
	for errors.Is(err, errPageTooLarge) { // large objects after small ones
		options.Limit = max(options.Limit/limitGrowth, 1)
		p, err = fetchPage(ctx, lister, *options)
	}
	if err != nil {
		return nil, err
	}
	options.Continue, options.ResourceVersion, options.ResourceVersionMatch = p.next, "", ""
	if n := int64(len(p.items)); n > 0 {
		options.Limit = max(min(pageBytes*n/int64(p.bytes), options.Limit*limitGrowth), 1)
	}
	return p, nil
}

func fetchPage(ctx context.Context, lister dynamic.ResourceInterface, options metav1.ListOptions) (*page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if options.Limit > 1 {
		ctx = context.WithValue(ctx, cappedKey{}, true)
	}
	list, err := lister.List(ctx, options)
	if err != nil {
		return nil, err
	}
	return pageOf(list)
}
