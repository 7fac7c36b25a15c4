package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// Identity is what all replicas of a route agree on. It never changes.
type Identity struct {
	// Durable has a random part, so that a NATS user who may pull from consumers cannot guess it.
	Durable string `json:"durable"`
	// From is where the route began, by the server's clock.
	From time.Time `json:"from"`
}

// NewIdentity returns an identity that no route has yet.
func NewIdentity(route string, from time.Time) Identity {
	return Identity{Durable: "route-" + route + "-" + rand.Text(), From: from}
}

// Presence shows that a route runs. Every replica writes it, and the last one stays.
type Presence struct {
	// Destination is the config's key, and Host that of its URL.
	Destination string `json:"destination"`
	Host        string `json:"host,omitempty"`
	// Stopped is set by a replica that ends the route cleanly.
	Stopped bool `json:"stopped,omitempty"`
	// Error is why this replica cannot run the route. Warning is why it may send less than was meant.
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
	// Settled is the last time at which the route had no backlog. If its durable is lost, a new one starts there.
	Settled time.Time `json:"settled,omitzero"`
}

// Progress is how delivery goes. Only the replica that holds the lock writes it.
type Progress struct {
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// Error is the newest failure of an event that is still being tried, and FailingSince the oldest.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	// Failing names the objects that have been failing for longest.
	Failing []Failing `json:"failing,omitempty"`
	// SetAsideInARow is [rule.Rejections.SetAside].
	SetAsideInARow int `json:"setAsideInARow,omitempty"`
	// Behind is when retention last overtook the route.
	Behind time.Time `json:"behind,omitzero"`
	// Syncing says what a table still waits for.
	Syncing string `json:"syncing,omitempty"`
}

// Failing is an object whose next event is being tried again.
type Failing struct {
	Object string    `json:"object"`
	Error  string    `json:"error"`
	Since  time.Time `json:"since"`
}

// Records are what the store has of one route. Any of them may be zero.
type Records struct {
	Identity Identity
	Presence Presence
	// Seen is when Presence was stored, or Identity if that is newer.
	Seen     time.Time
	Progress Progress
}

// Claim returns a route's identity, which is the one proposed unless the route has one.
func (s *Store) Claim(ctx context.Context, route string, proposed Identity) (Identity, error) {
	subject := s.subject(route, "identity")
	for {
		var identity Identity
		stored, err := get(ctx, s, subject, &identity)
		if err != nil || !stored.IsZero() {
			return identity, err
		}
		err = putJSON(ctx, s, subject, proposed, jetstream.WithExpectLastSequencePerSubject(0))
		// Either code means that another replica was first.
		code := jslog.CodeOf(err)
		if err != nil && code != jetstream.JSErrCodeStreamWrongLastSequence && code != jetstream.JSErrCodeStreamWrongLastSequenceConstant {
			return identity, err
		}
	}
}

// PutPresence replaces a route's presence.
func (s *Store) PutPresence(ctx context.Context, route string, p Presence) error {
	return putJSON(ctx, s, s.subject(route, "presence"), p)
}

// Presence returns a route's presence, or the zero value.
func (s *Store) Presence(ctx context.Context, route string) (p Presence, err error) {
	_, err = get(ctx, s, s.subject(route, "presence"), &p)
	return p, err
}

// PutProgress replaces a route's progress.
func (s *Store) PutProgress(ctx context.Context, route string, p Progress) error {
	return putJSON(ctx, s, s.subject(route, "progress"), p)
}

// Progress returns a route's progress, or the zero value.
func (s *Store) Progress(ctx context.Context, route string) (p Progress, err error) {
	_, err = get(ctx, s, s.subject(route, "progress"), &p)
	return p, err
}

// All returns the records of every route that has run, by its name.
func (s *Store) All(ctx context.Context) (map[string]Records, error) {
	all := map[string]Records{}
	err := s.scan(ctx, s.subject("*", "*"), func(msg wire.Message) (err error) {
		route, kind, _ := strings.Cut(strings.TrimPrefix(msg.Subject, s.prefix+"."), ".")
		records := all[route]
		switch kind {
		case "identity":
			records.Seen, err = msg.Stored, json.Unmarshal(msg.Data, &records.Identity)
		case "presence":
			records.Seen, err = msg.Stored, json.Unmarshal(msg.Data, &records.Presence)
		case "progress":
			err = json.Unmarshal(msg.Data, &records.Progress)
		}
		all[route] = records
		return err
	})
	return all, err
}

// PutMark stores the mark of a throttle's key.
func (s *Store) PutMark(ctx context.Context, route, key string, mark rule.Mark) error {
	return putJSON(ctx, s, s.subject(route, "throttle", key), mark)
}

// Marks returns a throttle's marks by their keys.
func (s *Store) Marks(ctx context.Context, route string) (map[string]rule.Mark, error) {
	marks := map[string]rule.Mark{}
	err := s.scan(ctx, s.subject(route, "throttle", "*"), func(msg wire.Message) error {
		var mark rule.Mark
		err := json.Unmarshal(msg.Data, &mark)
		marks[strings.TrimPrefix(msg.Subject, s.subject(route, "throttle", ""))] = mark
		return err
	})
	return marks, err
}

// DropMarks removes the marks that were stored before a time. Their events were stored earlier still.
func (s *Store) DropMarks(ctx context.Context, route string, before time.Time) error {
	return s.dropBefore(ctx, s.subject(route, "throttle", "*"), before)
}

// PutSent stores the sequence up to which a route has finished with a feed of a hub. feed is a [rule.FeedKey].
func (s *Store) PutSent(ctx context.Context, route, feed string, done event.Sequence) error {
	return s.put(ctx, s.subject(route, "sent", feed), []byte(done))
}

// Sent returns what [Store.PutSent] has stored, by feed.
func (s *Store) Sent(ctx context.Context, route string) (map[string]event.Sequence, error) {
	sent := map[string]event.Sequence{}
	err := s.scan(ctx, s.subject(route, "sent", "*"), func(msg wire.Message) error {
		sent[strings.TrimPrefix(msg.Subject, s.subject(route, "sent", ""))] = event.Sequence(msg.Data)
		return nil
	})
	return sent, err
}

// DropSent removes those of a route's feeds that it last moved on before a time.
func (s *Store) DropSent(ctx context.Context, route string, before time.Time) error {
	return s.dropBefore(ctx, s.subject(route, "sent", "*"), before)
}

func (s *Store) dropBefore(ctx context.Context, filter string, before time.Time) error {
	var keepFrom uint64
	err := s.scan(ctx, filter, func(msg wire.Message) error {
		if !msg.Stored.Before(before) {
			return log.ErrEnough
		}
		keepFrom = msg.Offset + 1
		return nil
	})
	if err != nil || keepFrom == 0 {
		return err
	}
	return s.purge(ctx, filter, jetstream.WithPurgeSequence(keepFrom))
}
