package route

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/route/store"
)

// The states of a route.
const (
	Running = "running"
	Syncing = "syncing"
	Failing = "failing"
	Stopped = "stopped"
)

// Status is one route as NATS knows it. Its JSON field names are promises.
type Status struct {
	Name        string `json:"name"`
	Destination string `json:"destination"`
	Host        string `json:"host,omitempty"`
	State       string `json:"state"`
	// Configured is false for a route that has run on this stream, and is not in the config that was read.
	Configured bool `json:"configured"`
	// Backlog counts the messages that the route has yet to look at, and the events that it holds. It is nil for a table, and for a route that has never read.
	Backlog      *uint64   `json:"backlog,omitempty"`
	LastSuccess  time.Time `json:"lastSuccess,omitzero"`
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	// Failing names up to ten objects whose events are being tried again, those that have failed for longest first.
	Failing []store.Failing `json:"failing,omitempty"`
	// Warning says what the route waits for.
	Warning string `json:"warning,omitempty"`
	// Behind is when retention last took messages that the route had not read.
	Behind   time.Time     `json:"behind,omitzero"`
	SetAside []store.Aside `json:"setAside"`
}

func isRunning(records store.Records, now time.Time) bool {
	return now.Sub(records.Seen) < absentAfter && !records.Presence.Stopped
}

// Statuses returns the config's routes in its order, and then any others that have run on the stream.
func (d *Admin) Statuses(ctx context.Context) ([]Status, error) {
	info, err := d.stream.StreamInfo(ctx)
	if err != nil {
		return nil, err
	}
	all, err := d.store.All(ctx)
	if err != nil {
		return nil, err
	}
	statuses := []Status{}
	for _, route := range d.routes {
		kind, _ := route.Destination()
		statuses = append(statuses, Status{Name: route.Name, Destination: kind, Host: hostOf(route), Configured: true})
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !slices.ContainsFunc(statuses, func(s Status) bool { return s.Name == name }) {
			statuses = append(statuses, Status{Name: name})
		}
	}
	for i := range statuses {
		if err := d.fill(ctx, &statuses[i], all[statuses[i].Name], info.TimeStamp); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

func (d *Admin) fill(ctx context.Context, s *Status, records store.Records, now time.Time) (err error) {
	presence, progress := records.Presence, records.Progress
	s.Destination, s.Host = cmp.Or(presence.Destination, s.Destination), cmp.Or(presence.Host, s.Host)
	s.LastSuccess, s.Behind, s.State = progress.LastSuccess, progress.Behind, Stopped
	if isRunning(records, now) {
		s.Error, s.FailingSince, s.Warning = cmp.Or(presence.Error, progress.Error), progress.FailingSince, cmp.Or(presence.Warning, progress.Syncing)
		s.Failing = progress.Failing
		switch {
		case s.Error != "":
			s.State = Failing
		case progress.Syncing != "":
			s.State = Syncing
		default:
			s.State = Running
		}
	}
	if durable := records.Identity.Durable; durable != "" {
		if backlog, err := d.stream.Backlog(ctx, durable); err == nil {
			s.Backlog = &backlog.Messages
		} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	if s.Backlog != nil {
		held, err := d.store.CountHeld(ctx, s.Name)
		if err != nil {
			return err
		}
		*s.Backlog += held
	}
	s.SetAside, err = d.store.ListAside(ctx, s.Name)
	return err
}
