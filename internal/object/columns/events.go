package columns

import (
	"cmp"
	"strings"
	"time"
)

// eventKeys has the paths that differ between the two API groups that serve the same events.
type eventKeys struct{ subject, message, reporter, source, first, last, count string }

var (
	coreEvent  = eventKeys{"involvedObject", "message", "reportingComponent", "source", "firstTimestamp", "lastTimestamp", "count"}
	groupEvent = eventKeys{"regarding", "note", "reportingController", "deprecatedSource", "deprecatedFirstTimestamp", "deprecatedLastTimestamp", "deprecatedCount"}
)

func (k eventKeys) columns() []column {
	return []column{
		text("Last Seen", "How long ago it last happened.", func(o *object) string {
			return o.since(o.firstTime("series.lastObservedTime", k.last, k.first, "eventTime"))
		}),
		text("Type", "Normal or Warning.", stringAt("type")),
		text("Reason", "What happened, in a word.", stringAt("reason")),
		text("Object", "What it happened to.", func(o *object) string {
			return joined(strings.ToLower(o.str(k.subject+".kind")), "/", o.str(k.subject+".name"))
		}),
		text("Subobject", "The part of that object, such as a container.", stringAt(k.subject+".fieldPath")).wide(),
		text("Source", "Who reported it, and from where.", func(o *object) string {
			return joined(k.component(o), ", ", cmp.Or(o.str(k.source+".host"), o.str("reportingInstance")))
		}).wide(),
		text("Message", "What happened, in full.", func(o *object) string { return strings.TrimSpace(o.str(k.message)) }),
		text("First Seen", "How long ago it first happened.", func(o *object) string { return o.since(o.firstTime(k.first, "eventTime")) }).wide(),
		integerAsString("Count", "How often it happened.", func(o *object) int64 { return cmp.Or(o.get("series.count").Int(), o.get(k.count).Int(), 1) }).wide(),
		name().wide(),
	}
}

func (k eventKeys) component(o *object) string {
	return cmp.Or(o.str(k.source+".component"), o.str(k.reporter))
}

// firstTime returns the time at the first path that has one.
func (o *object) firstTime(paths ...string) time.Time {
	for _, path := range paths {
		if t := o.get(path).Time(); !t.IsZero() {
			return t
		}
	}
	return time.Time{}
}

// joined adds a detail to a text, if there is one.
func joined(text, separator, detail string) string {
	if detail == "" {
		return text
	}
	return text + separator + detail
}
