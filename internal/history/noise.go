package history

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/wire"
)

// Noise is a kind of event that is hidden by default. The zero value is none.
type Noise int

const (
	snapshots Noise = iota + 1
	statusChanges
	statusOnlyDiffs
	controlled
	helmRecords
	normalEvents
	anyEvents
	configReleases
)

var noiseNames = map[Noise]struct{ one, many string }{
	snapshots:       {"snapshot", "snapshots"},
	statusChanges:   {"change to status alone", "changes to status alone"},
	statusOnlyDiffs: {"object that differs only in status or UID", "objects that differ only in status or UID"},
	controlled:      {"change to an object with a controller", "changes to objects with a controller"},
	helmRecords:     {"change to Helm's records", "changes to Helm's records"},
	normalEvents:    {"Normal or expired Event", "Normal or expired Events"},
	anyEvents:       {"change to an Event", "changes to Events"},
	configReleases:  {"object that left with a change of config", "objects that left with a change of config"},
}

// Hidden counts what was hidden.
type Hidden map[Noise]int

func (h Hidden) add(more Hidden) {
	for kind, n := range more {
		h[kind] += n
	}
}

// String lists the counts in words.
func (h Hidden) String() string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(h)) {
		if h[kind] == 1 {
			parts = append(parts, "1 "+noiseNames[kind].one)
		} else {
			parts = append(parts, fmt.Sprint(h[kind], " ", noiseNames[kind].many))
		}
	}
	return strings.Join(parts, ", ")
}

// objectNoise says why all that happens to an object is hidden, unless it was asked for.
func objectNoise(ref event.Ref, body json.RawMessage) Noise {
	switch {
	case manifest.IsEvent(ref) && gjson.GetBytes(body, "type").Str != "Warning":
		return normalEvents
	case manifest.Controlled(ref, body):
		return controlled
	}
	return 0
}

// eventNoise says why an event is hidden whatever its object, as far as that can be told without its changes.
func eventNoise(e *wire.Event) Noise {
	switch {
	case e.Type == event.TypeSnapshot:
		return snapshots
	case leftWithConfig(e):
		return configReleases
	case manifest.IsEvent(e.Ref) && e.Type.Removes():
		return normalEvents
	}
	return 0
}

// leftWithConfig reports whether an object was released by the bridge's doing, with no change in the cluster.
func leftWithConfig(e *wire.Event) bool {
	return e.Reason == event.ReleasedByConfig || e.Reason == event.ReleasedByClose
}

// statusAlone reports whether a modification is known to have changed nothing but status.
func (en *Entry) statusAlone() bool {
	if len(en.Changes) == 0 {
		return en.Changes != nil && en.Omitted == 0 && sameGeneration(en.Before, en.Event.Object)
	}
	return en.Omitted == 0 && !slices.ContainsFunc(en.Changes, func(c event.Change) bool { return !manifest.IsStatus(c.Path) })
}

// sameGeneration shows that the spec is the same, also where it is not published. Only some kinds have a generation.
func sameGeneration(before, after json.RawMessage) bool {
	generation := gjson.GetBytes(before, "metadata.generation")
	return generation.Exists() && generation.Raw == gjson.GetBytes(after, "metadata.generation").Raw
}

// isDerived reports whether controllers write all of an object, once it has one. Any other has data or a spec that matters, whoever owns it.
func isDerived(ref event.Ref) bool {
	return slices.Contains([]string{
		"Pod", "ReplicaSet.apps", "ControllerRevision.apps", "Endpoints", "EndpointSlice.discovery.k8s.io", "Lease.coordination.k8s.io", "IPAddress.networking.k8s.io",
	}, manifest.Kind(ref))
}

// editedByHand reports whether kubectl has changed an object, as far as its event says.
func editedByHand(e *wire.Event) bool {
	return slices.ContainsFunc(e.Managers, func(manager string) bool { return strings.HasPrefix(manager, "kubectl") })
}

// changesContent reports whether a change is to data or a spec. With no changes at all, it is to what is not published.
func changesContent(changes []event.Change) bool {
	return len(changes) == 0 || slices.ContainsFunc(changes, func(c event.Change) bool {
		return !manifest.IsStatus(c.Path) && !strings.HasPrefix(c.Path, "metadata.")
	})
}

// holdsStatus reports whether an object is one in which a controller keeps its status, for lack of a resource of its own.
func holdsStatus(e *wire.Event) bool {
	return manifest.Kind(e.Ref) == "ConfigMap" && (e.Ref.Name == "cluster-autoscaler-status" ||
		gjson.GetBytes(e.Object, `metadata.annotations.cluster-autoscaler\.kubernetes\.io/last-updated`).Exists() ||
		e.Ref.Namespace == "kube-system" && e.Ref.Name == "gke-common-webhook-heartbeat")
}
