package config

import (
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/object/change"
)

// Route is one entry under `routes:`. Exactly one of Webhook, Slack and Postgres is set.
type Route struct {
	Name string
	// Sources, Namespaces and Clusters are empty for all. A source that the file has is given by its proper name.
	Sources, Namespaces, Clusters []string
	// Types are values of [shape.EventTypes]. A Postgres route has none.
	Types []string
	// When is CEL, or empty for every event.
	When     string
	Throttle Throttle
	// Debounce is how long an event waits. It is dropped if the route takes a later one of its object meanwhile.
	Debounce time.Duration
	// Changed has each path that When or Throttle.By gives to changed(), by its text.
	Changed map[string]change.Pattern

	Webhook  *Webhook
	Slack    *Slack
	Postgres *Postgres
}

// Throttle limits a route to one event for each key in a time. A zero For is no limit.
type Throttle struct {
	For time.Duration
	// By is CEL, or empty for the object.
	By string
}

// Address is where a route delivers. Exactly one field is set. The URL is a credential.
type Address struct {
	URL, URLFile string
}

// Webhook is a destination that takes an HTTP POST for each event.
type Webhook struct {
	Address
	// Body is JSON whose strings are templates, or empty to send the CloudEvent.
	Body string
	// Headers have canonical names. Their values may be credentials.
	Headers                       map[string]string
	SecretFile, TokenFile, CAFile string
	Timeout                       time.Duration
	Rate                          Rate
}

// Slack is an incoming webhook of Slack's.
type Slack struct {
	Address
	// Text is a template, or empty for the default message.
	Text string
	// Page is ui.url.
	Page string
}

// Postgres is a table that is kept equal to the route's selection.
type Postgres struct {
	Address
	// Table is "name" or "schema.name", in lower case.
	Table string
}

// Destination returns the key of the route's destination, and its address.
func (r Route) Destination() (string, Address) {
	switch {
	case r.Webhook != nil:
		return "webhook", r.Webhook.Address
	case r.Slack != nil:
		return "slack", r.Slack.Address
	}
	return "postgres", r.Postgres.Address
}

// Rate is a number of requests in a time. The zero value is no limit.
type Rate struct {
	Requests int
	Per      time.Duration
}

// Interval is the time between evenly spaced requests, or zero for no limit.
func (r Rate) Interval() time.Duration { return r.Per / time.Duration(max(r.Requests, 1)) }

// String gives the rate as the file takes it, or "" for no limit.
func (r Rate) String() string {
	if r.Requests == 0 {
		return ""
	}
	per := r.Per.String()
	if unit, ok := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h"}[r.Per]; ok {
		per = unit
	}
	return fmt.Sprintf("%d/%s", r.Requests, per)
}
