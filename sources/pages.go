package sources

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

const (
	// The first page is held whole, so it is small. Later ones pass through, and are
	// sized to suit the API server: in bytes, and to be read well within its time-out of a minute.
	firstLimit  = 16
	limitGrowth = 32
	maxLimit    = 50_000
	pageBytes   = 8 << 20
	pageTime    = 3 * time.Second
	pageTimeout = 90 * time.Second

	pagesAtOnce = 6
	// slotPatience is how long a silent server may keep a slot, so that one that hangs holds up no other feed.
	slotPatience = 2 * time.Second
)

// slots bound the list requests that are under way, across all feeds.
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

// during keeps the slot while work waits for the pipeline, however long that takes.
func (s slot) during(work func() error) error {
	s.patience.Stop()
	defer s.patience.Reset(slotPatience)
	return work()
}

func (s slot) release() {
	s.patience.Stop()
	s.free()
}

// listing is one paged list.
type listing struct {
	lister  dynamic.ResourceInterface
	options metav1.ListOptions
	// begin, if set, is given the list's resourceVersion once the first page has come whole, before any item.
	begin func(version string) error
	// visit must not keep anything of an item but its version.
	visit func(*item) error
}

// run reads the list. After a 410 it ends: the token that the error offers would give an inconsistent list.
func (l listing) run(ctx context.Context, s slots) error {
	for l.options.Limit = firstLimit; ; {
		slot, err := s.acquire(ctx)
		if err != nil {
			return err
		}
		err = l.nextPage(ctx, slot)
		slot.release()
		if err != nil || l.options.Continue == "" {
			return err
		}
	}
}

// nextPage reads a page, and turns the options into those of the one after it.
func (l *listing) nextPage(ctx context.Context, slot slot) error {
	var held []string
	var busy time.Duration
	size := 1
	visit := func(object string) error {
		began := time.Now()
		defer func() { size, busy = size+len(object), busy+time.Since(began) }()
		i := decodeItem(object)
		return slot.during(func() error { return l.visit(&i) })
	}
	p, err := fetchPage(ctx, l.lister, l.options, func(object []byte) error {
		if l.begin != nil {
			held = append(held, string(object))
			return nil
		}
		return visit(view(object))
	})
	if err == nil && l.begin != nil {
		err = slot.during(func() error { return l.begin(p.version) })
		for i := 0; i < len(held) && err == nil; i++ {
			err = visit(held[i])
		}
	}
	if err != nil {
		return err
	}
	growth := min(limitGrowth, pageBytes/float64(size), float64(pageTime)/float64(busy+1))
	l.options.Limit = min(max(int64(float64(l.options.Limit)*growth), 1), maxLimit)
	l.options.Continue, l.options.ResourceVersion, l.options.ResourceVersionMatch, l.begin = p.next, "", "", nil
	return nil
}

// fetchPage makes one list request, and hands each item to visit as it arrives.
func fetchPage(ctx context.Context, lister dynamic.ResourceInterface, options metav1.ListOptions, visit func(object []byte) error) (*page, error) {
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
	return pageOf(list)
}
