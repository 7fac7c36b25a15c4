package columns

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/duration"
)

// What the server prints in place of a value.
const (
	none    = "<none>"
	unknown = "<unknown>"
)

// object is one object while its row is made, or while a selector is matched against it.
type object struct {
	// The three large parts are found once, so that a path into one does not scan the others.
	whole, metadata, spec, status gjson.Result
	now                           time.Time
	// pod and decoded are nil until a column needs them.
	pod     *podSummary
	decoded map[string]any
}

func parse(body []byte, now time.Time) *object {
	o := &object{whole: gjson.ParseBytes(body), now: now}
	for key, value := range o.whole.ForEach {
		switch key.Str {
		case "metadata":
			o.metadata = value
		case "spec":
			o.spec = value
		case "status":
			o.status = value
		}
	}
	return o
}

// get takes a gjson path.
func (o *object) get(path string) gjson.Result {
	switch part, rest, _ := strings.Cut(path, "."); part {
	case "metadata":
		return o.metadata.Get(rest)
	case "spec":
		return o.spec.Get(rest)
	case "status":
		return o.status.Get(rest)
	}
	return o.whole.Get(path)
}

func (o *object) str(path string) string { return o.get(path).String() }

func (o *object) deleting() bool { return o.str("metadata.deletionTimestamp") != "" }

// condition returns the entry of status.conditions that has this type.
func (o *object) condition(kind string) gjson.Result {
	for _, c := range o.get("status.conditions").ForEach {
		if c.Get("type").Str == kind {
			return c
		}
	}
	return gjson.Result{}
}

func (o *object) holds(condition string) bool {
	return o.condition(condition).Get("status").Str == "True"
}

func (o *object) since(t time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return duration.HumanDuration(o.now.Sub(t))
}

func stringAt(path string) func(*object) string { return stringOr(path, "") }

func stringOr(path, missing string) func(*object) string {
	return func(o *object) string { return cmp.Or(o.str(path), missing) }
}
