package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/wire"
)

// cleaners delete what a namespace or an owner had. Whoever deleted that is the one to name.
var cleaners = []string{
	"system:serviceaccount:kube-system:namespace-controller", "system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager",
}

// UserOf returns the name of an event's user, or "".
func UserOf(data event.ObjectData) string { return cmp.Or(data.User, &event.User{}).Name }

// Actor returns the user to show for an event, or "".
func Actor(data event.ObjectData) string {
	if user := UserOf(data); !slices.Contains(cleaners, user) {
		return user
	}
	return ""
}

// Actor is [Actor] for a story that says all. Most are of what happened by itself, and was only reported by their user.
func (s *Story) Actor(data event.ObjectData) string {
	if s.Kind == Deleted || s.Kind == Evicted || s.Kind == Helm {
		return Actor(data)
	}
	return ""
}

// byPerson reports whether a person made a change. The end of a deletion that was asked for earlier does not count again.
func byPerson(e *wire.Event) bool {
	user := UserOf(e.ObjectData)
	system := user == "" || strings.HasPrefix(user, "system:") || strings.HasPrefix(user, "eks:") || user == "aksService"
	return !system && (e.Type != event.TypeDeleted || !isTerminating(e.Object))
}

// deletions names who deleted a namespace once, although both the request and the end have that user. It has the UIDs that were named.
type deletions map[string]bool

func (named deletions) once(en *Entry) {
	e := en.Event
	switch {
	case en.User == "" || manifest.Kind(e.Ref) != "Namespace":
	case e.Type == event.TypeDeleted && named[e.Ref.UID]:
		en.User = ""
		delete(named, e.Ref.UID)
	case touches(en.Changes, "metadata.deletionTimestamp"):
		named[e.Ref.UID] = true
	}
}
