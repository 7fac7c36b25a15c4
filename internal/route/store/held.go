package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// ErrNotHeld means that another replica has delivered a held event, or that someone has deleted it.
var ErrNotHeld = errors.New("the event is no longer held")

// Held describes an event that waits here because its object's deliveries fail. It is stored after the pieces that hold
// the notice, compressed with S2: the object and its earlier form are nearly the same.
type Held struct {
	// Object is an [ObjectKey].
	Object string `json:"object"`
	ID     string `json:"id"`
	Pieces int    `json:"pieces"`
}

// ObjectKey stands for an object in a subject.
func ObjectKey(key wire.Key) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{key.Cluster, key.Source, key.Namespace, key.Name})))
}

// Hold stores a notice behind those that are held already. It leaves half of the stream free, for events set aside and the other records.
// read is when the event was read. Events that are read again after a crash are held again, so that the newest still comes last.
func (s *Store) Hold(ctx context.Context, route string, n *rule.Notice, read time.Time) (Held, error) {
	data, err := s.encodeIfRoom(ctx, n, 0.5, "repair the receiver")
	if err != nil {
		return Held{}, err
	}
	held := Held{Object: ObjectKey(n.Key), ID: n.ID + "-" + strconv.FormatInt(read.UnixNano(), 36)}
	if held.Pieces, err = s.putPieces(ctx, s.subject(route, "held", held.ID), s2.Encode(nil, data)); err != nil {
		return held, err
	}
	return held, putJSON(ctx, s, s.subject(route, "held", held.ID), held)
}

// CountHeld returns how many events a route holds.
func (s *Store) CountHeld(ctx context.Context, route string) (uint64, error) {
	return s.count(ctx, s.subject(route, "held", "*"))
}

// ListHeld returns the events that a route holds, in the order in which they were stored.
func (s *Store) ListHeld(ctx context.Context, route string) (list []Held, _ error) {
	err := s.scan(ctx, s.subject(route, "held", "*"), func(msg wire.Message) error {
		list = append(list, Held{})
		return json.Unmarshal(msg.Data, &list[len(list)-1])
	})
	return list, err
}

// HeldNotice reads a held event from the stream's leader.
func (s *Store) HeldNotice(ctx context.Context, route string, held Held) (*rule.Notice, error) {
	var data []byte
	err := s.manage(ctx, func(ctx context.Context, own jetstream.Stream) error {
		for i := range held.Pieces {
			msg, err := own.GetLastMsgForSubject(ctx, s.subject(route, "held", held.ID, strconv.Itoa(i)))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				return ErrNotHeld
			} else if err != nil {
				return err
			}
			data = append(data, msg.Data...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if data, err = s2.Decode(nil, data); err != nil {
		return nil, err
	}
	return rule.Restore(data)
}

// Release drops a held event.
func (s *Store) Release(ctx context.Context, route, id string) error {
	return s.removePieces(ctx, s.subject(route, "held", id))
}
