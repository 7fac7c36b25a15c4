package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
)

// noise is a kind of event that history and diff hide. It holds its name for one and for many. The zero value is none.
type noise struct{ one, many string }

var (
	snapshots       = noise{"snapshot", "snapshots"}
	statusChanges   = noise{"change to status alone", "changes to status alone"}
	controlled      = noise{"change to an object with a controller", "changes to objects with a controller"}
	normalEvents    = noise{"Normal or expired Event", "Normal or expired Events"}
	anyEvents       = noise{"change to an Event", "changes to Events"}
	configReleases  = noise{"object that left with a change of config", "objects that left with a change of config"}
	statusOnlyDiffs = noise{"object that differs only in status or UID", "objects that differ only in status or UID"}
)

// hidden counts what was hidden.
type hidden map[noise]int

func (h hidden) add(more hidden) {
	for kind, n := range more {
		h[kind] += n
	}
}

func (h hidden) tell(console Console) {
	var parts []string
	for _, kind := range []noise{snapshots, statusChanges, statusOnlyDiffs, controlled, normalEvents, anyEvents, configReleases} {
		if n := h[kind]; n == 1 {
			parts = append(parts, "1 "+kind.one)
		} else if n > 1 {
			parts = append(parts, fmt.Sprint(n, " ", kind.many))
		}
	}
	if len(parts) > 0 {
		console.Notice("hidden: " + strings.Join(parts, ", ") + "; --all shows them")
	}
}

// leftWithConfig reports whether an object was released by the bridge's doing, with no change in the cluster.
func leftWithConfig(data event.ObjectData) bool {
	return data.Reason == event.ReleasedByConfig || data.Reason == event.ReleasedByClose
}

// statusAlone reports whether a modification is known to have changed nothing but status.
func statusAlone(st *step) bool {
	if len(st.changes) == 0 {
		return st.changes != nil && st.omitted == 0 && sameGeneration(st.before, st.Object)
	}
	return st.omitted == 0 && !slices.ContainsFunc(st.changes, func(c event.Change) bool { return !manifest.IsStatus(c.Path) })
}

// sameGeneration shows that the spec is the same, also where it is not published. Only some kinds have a generation.
func sameGeneration(before, after json.RawMessage) bool {
	generation := gjson.GetBytes(before, "metadata.generation")
	return generation.Exists() && generation.Raw == gjson.GetBytes(after, "metadata.generation").Raw
}
