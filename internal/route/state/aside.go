package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	// maxAside keeps one route whose receiver rejects everything from taking the room of the others.
	maxAside = 10_000
	// pieceBytes is the most of a notice in one message. headerRoom is left for what NATS adds on the way.
	pieceBytes = 256 << 10
	headerRoom = 1 << 10
)

// Aside describes an event that was set aside. It is stored after the pieces that hold the whole notice, which so outlives retention.
type Aside struct {
	ID    string    `json:"id"`
	Title string    `json:"event"`
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
}

// SetAside stores a notice. It refuses while a quarter of the stream is still free, which the other records need.
func (s *Store) SetAside(ctx context.Context, route string, n *rule.Notice, cause string) error {
	data := rule.Encode(n)
	info, err := s.own.Info(ctx)
	if err != nil {
		return err
	}
	count, err := s.CountAside(ctx, route)
	switch limit := info.Config.MaxBytes; {
	case err != nil:
		return err
	case data == nil:
		return errors.New("the event is not valid JSON")
	case count >= maxAside:
		return fmt.Errorf("%d events are set aside already; use `kubewake routes retry` or `discard`", count)
	case limit > 0 && int64(info.State.Bytes)+int64(len(data)) > limit/4*3:
		return fmt.Errorf("stream %q is full; use `kubewake routes retry` or `discard`, or raise its max_bytes", s.own.Name)
	}
	// The same change may have been set aside before, in more pieces.
	if err := s.Remove(ctx, route, n.ID); err != nil {
		return err
	}
	size := min(pieceBytes, max(int(s.own.JS.Conn().MaxPayload())-headerRoom, headerRoom))
	for i, piece := range slices.Collect(slices.Chunk(data, size)) {
		if err := s.put(ctx, s.subject(route, "aside", n.ID, strconv.Itoa(i)), piece); err != nil {
			return err
		}
	}
	const longestTitle = 400
	return putJSON(ctx, s, s.subject(route, "aside", n.ID), Aside{ID: n.ID, Title: fmt.Sprintf("%.*s", longestTitle, n.Title()), Time: n.Stored, Error: cause})
}

// CountAside returns how many events a route has set aside.
func (s *Store) CountAside(ctx context.Context, route string) (uint64, error) {
	return s.own.Count(ctx, s.subject(route, "aside", "*"))
}

// ListAside returns the events that a route has set aside, in the event stream's order.
func (s *Store) ListAside(ctx context.Context, route string) ([]Aside, error) {
	list := []Aside{}
	err := s.scan(ctx, s.subject(route, "aside", "*"), func(msg stream.Message) error {
		list = append(list, Aside{})
		return json.Unmarshal(msg.Data, &list[len(list)-1])
	})
	slices.SortStableFunc(list, func(a, b Aside) int { return a.Time.Compare(b.Time) })
	return list, err
}

// Notice returns an event that was set aside.
func (s *Store) Notice(ctx context.Context, route, id string) (*rule.Notice, error) {
	var data []byte
	err := s.scan(ctx, s.subject(route, "aside", id, "*"), func(msg stream.Message) error {
		data = append(data, msg.Data...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return rule.Restore(data)
}

// Remove drops an event that was set aside. Its description goes first, so that none is left without its pieces.
func (s *Store) Remove(ctx context.Context, route, id string) error {
	return s.manage(ctx, func(ctx context.Context, own jetstream.Stream) error {
		if err := own.Purge(ctx, jetstream.WithPurgeSubject(s.subject(route, "aside", id))); err != nil {
			return err
		}
		return own.Purge(ctx, jetstream.WithPurgeSubject(s.subject(route, "aside", id, "*")))
	})
}

// Discard drops all events that a route has set aside.
func (s *Store) Discard(ctx context.Context, route string) error {
	return s.purge(ctx, s.subject(route, "aside", ">"))
}
