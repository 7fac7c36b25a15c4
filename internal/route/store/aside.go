package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// maxAside keeps one route from taking the room of the others.
const maxAside = 10_000

// Aside describes an event that was set aside. It is stored after the pieces that hold the whole notice, which so outlives retention.
type Aside struct {
	ID    string    `json:"id"`
	Title string    `json:"event"`
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
}

// SetAside stores a notice. It refuses while a quarter of the stream is still free, which the other records need.
func (s *Store) SetAside(ctx context.Context, route string, n *rule.Notice, cause string) error {
	data, err := s.encodeIfRoom(ctx, n, 0.75, "use `kubewake routes retry` or `discard`")
	if err != nil {
		return err
	}
	if count, err := s.CountAside(ctx, route); err != nil {
		return err
	} else if count >= maxAside {
		return fmt.Errorf("%d events are set aside already; use `kubewake routes retry` or `discard`", count)
	}
	// The same change may have been set aside before, in more pieces.
	if err := s.Remove(ctx, route, n.ID); err != nil {
		return err
	}
	if _, err := s.putPieces(ctx, s.subject(route, "aside", n.ID), data); err != nil {
		return err
	}
	const longestTitle = 400
	return putJSON(ctx, s, s.subject(route, "aside", n.ID), Aside{ID: n.ID, Title: fmt.Sprintf("%.*s", longestTitle, n.Title()), Time: n.Stored, Error: cause})
}

// CountAside returns how many events a route has set aside.
func (s *Store) CountAside(ctx context.Context, route string) (uint64, error) {
	return s.count(ctx, s.subject(route, "aside", "*"))
}

// ListAside returns the events that a route has set aside, in the event stream's order.
func (s *Store) ListAside(ctx context.Context, route string) ([]Aside, error) {
	list := []Aside{}
	err := s.scan(ctx, s.subject(route, "aside", "*"), func(msg wire.Message) error {
		list = append(list, Aside{})
		return json.Unmarshal(msg.Data, &list[len(list)-1])
	})
	slices.SortStableFunc(list, func(a, b Aside) int { return a.Time.Compare(b.Time) })
	return list, err
}

// Notice returns an event that was set aside.
func (s *Store) Notice(ctx context.Context, route, id string) (*rule.Notice, error) {
	var data []byte
	err := s.scan(ctx, s.subject(route, "aside", id, "*"), func(msg wire.Message) error {
		data = append(data, msg.Data...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return rule.Restore(data)
}

// Remove drops an event that was set aside.
func (s *Store) Remove(ctx context.Context, route, id string) error {
	return s.removePieces(ctx, s.subject(route, "aside", id))
}

// Discard drops all events that a route has set aside.
func (s *Store) Discard(ctx context.Context, route string) error {
	return s.purge(ctx, s.subject(route, "aside", ">"))
}
