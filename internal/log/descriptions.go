package log

import (
	"context"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/wire"
)

// ReadDescriptions reads those of the selected sources.
func (r Reader) ReadDescriptions(ctx context.Context) (wire.Descriptions, error) {
	return Try(ctx, r, func() (wire.Descriptions, error) {
		all := wire.Descriptions{}
		return all, r.Events(ctx, Span{Filters: r.descriptions()}, func(e *wire.Event) error {
			if e.Description != nil {
				all[e.Feed] = append(all[e.Feed], wire.Described{Description: *e.Description, Stored: e.At})
			}
			return nil
		})
	})
}

// A [DescriptionCache] is read again after cacheTTL, and sooner for a config that it lacks, unless it has lacked that within missTTL.
const (
	cacheTTL = time.Minute
	missTTL  = 5 * time.Second
)

// DescriptionCache holds a reader's descriptions for a program that follows the log. It is safe for concurrent use.
type DescriptionCache struct {
	Reader Reader

	mu   sync.Mutex
	all  wire.Descriptions
	read time.Time
	// missed has the time of the last read for each source and fingerprint that needed one.
	missed map[[2]string]time.Time
}

// For returns descriptions that have an event's, if the log does.
func (c *DescriptionCache) For(ctx context.Context, e *wire.Event) (wire.Descriptions, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.all.Of(e); known && time.Since(c.read) < cacheTTL {
		return c.all, nil
	}
	config := [2]string{e.Key.Source, e.State().Config}
	if time.Since(c.missed[config]) < missTTL {
		return c.all, nil
	}
	all, err := c.Reader.ReadDescriptions(ctx)
	if err != nil {
		return nil, err
	}
	if c.missed == nil {
		c.missed = map[[2]string]time.Time{}
	}
	c.all, c.read, c.missed[config] = all, time.Now(), time.Now()
	return all, nil
}
