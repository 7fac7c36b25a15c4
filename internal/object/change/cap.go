package change

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// The most that an event says of its changes.
const (
	maxChanges    = 100
	maxValueBytes = 1024
	maxTotalBytes = 32 << 10
)

// Cap returns as many of the changes as an event has room for, with long values cut, and the
// number of those that it left out. The result is never nil, and changes stays as it is.
func Cap(changes []event.Change) (kept []event.Change, omitted int) {
	kept = make([]event.Change, 0, min(len(changes), maxChanges))
	room := maxTotalBytes
	for _, c := range changes {
		if len(kept) == maxChanges {
			break
		}
		if len(c.From) > maxValueBytes || len(c.To) > maxValueBytes {
			c.From, c.To, c.Cut = shorten(c.From), shorten(c.To), true
		}
		if size := len(c.Path) + len(c.From) + len(c.To) + len(c.Manager); size <= room {
			kept, room = append(kept, c), room-size
		}
	}
	return kept, len(changes) - len(kept)
}

// shorten makes of a long value a string with the start of its text.
func shorten(value json.RawMessage) json.RawMessage {
	if len(value) <= maxValueBytes {
		return value
	}
	text := view(value)
	if isString(text) {
		text = gjson.Parse(text).Str
	}
	// How much escapes add is known only afterwards.
	for length := maxValueBytes - len(`"…"`); ; length /= 2 {
		start := strings.ToValidUTF8(text[:min(len(text), length)], "")
		if quoted := gjson.AppendJSONString(nil, start+"…"); len(quoted) <= maxValueBytes {
			return quoted
		}
	}
}
