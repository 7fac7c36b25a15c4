package restore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

// Action is what a plan does about an object.
type Action string

// The actions.
const (
	Create    Action = "create"
	Update    Action = "update"
	Unchanged Action = "unchanged"
	// Skip leaves out a finished Job, or a Secret whose values the stream lacks. It is no failure.
	Skip Action = "skip"
	// Blocked means that the object should go back, and cannot.
	Blocked Action = "blocked"
	// Newer is for an object that was made since, which stays.
	Newer Action = "newer"
)

// Writes reports whether the action changes the cluster.
func (a Action) Writes() bool { return a == Create || a == Update }

// Result is what came of a write. It is empty for one that was not tried.
type Result string

// The results. Accepted is that of a dry run.
const (
	Done     Result = "done"
	Accepted Result = "accepted"
	Failed   Result = "failed"
)

// Step is the plan for one object. Its JSON names are the output of `kubewake restore`.
type Step struct {
	Action Action `json:"action"`
	Source string `json:"source"`
	// Ref is the stream's. It has no UID for a volume or a namespace that the plan adds.
	Ref event.Ref `json:"ref"`
	// Changes lead from the live object to the restored one.
	Changes []event.Change `json:"changes,omitempty"`
	Result  Result         `json:"result,omitempty"`
	// Reason says why the step is skipped, is blocked or has failed.
	Reason string   `json:"reason,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	// Deletable is set on an object that is newer, or that only a delete could change.
	Deletable bool `json:"-"`

	object *manifest.Object
	// live is the object that the plan was made from, and nil if there was none.
	live json.RawMessage
	// before and after are comparable forms, with a Secret's values masked.
	before, after json.RawMessage
	owners        []ownership
	// frees is set on a volume that must forget its claim's old UID, and volume on that claim.
	frees  bool
	volume *Step
	// uid is that of the object once it is written.
	uid types.UID
}

// ownership is an owner reference. If the owner is yet to be created, step does that, and the UID is the old one.
type ownership struct {
	ref  metav1.OwnerReference
	step *Step
}

// Name returns the object's source and name.
func (s *Step) Name() string { return s.Source + " " + words.ObjectName(s.Ref.Namespace, s.Ref.Name) }

// Forms returns the live object, or nil, and the restored one, with a Secret's values masked.
func (s *Step) Forms() (before, after json.RawMessage) { return s.before, s.after }

func (s *Step) id() id { return idOf(s.Ref) }

func (s *Step) rank() int {
	if s.Action == Newer {
		return math.MaxInt32
	}
	return manifest.Rank(s.Ref)
}

func (s *Step) set(action Action, reason string) { s.Action, s.Reason = action, reason }

func (s *Step) fail(reason string) { s.Result, s.Reason = Failed, reason }

func (s *Step) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *Step) lacksValues() bool {
	return manifest.IsSecret(s.Ref) && s.object.Omission == manifest.OmitCut
}

// deleteHazards has, by kind, what else a delete takes.
var deleteHazards = map[string]string{
	"Namespace":             "deleting it deletes all that is in it",
	manifest.CRDKind:        "deleting it deletes all objects of its kind",
	"PersistentVolumeClaim": "deleting it deletes its data, unless its volume is retained",
	"PersistentVolume":      "deleting it deletes its data, unless it is retained",
}

func (s *Step) suggestDelete(action Action, reason string) {
	s.set(action, reason)
	if s.Deletable = true; deleteHazards[s.id().kind] != "" {
		s.note("%s", deleteHazards[s.id().kind])
	}
}

// references returns the owners that exist. With planned, it has the others too, with a word for the UID.
func (s *Step) references(planned bool) (refs []metav1.OwnerReference) {
	for _, owner := range s.owners {
		switch {
		case owner.step == nil:
		case owner.step.uid != "":
			owner.ref.UID = owner.step.uid
		case planned:
			owner.ref.UID = "(new)"
		default:
			continue
		}
		refs = append(refs, owner.ref)
	}
	return refs
}

// awaitsOwner reports whether one of its owners is yet to be created.
func (s *Step) awaitsOwner() bool { return len(s.references(false)) < len(s.owners) }

func (s *Step) over(live json.RawMessage, planned bool) (json.RawMessage, []string, error) {
	return s.object.Over(live, s.references(planned))
}

// expect records the form that the object will have, and how that differs from the live one.
func (s *Step) expect(body json.RawMessage) (err error) {
	s.before, s.after, err = s.shown(s.live, body)
	if err == nil && s.live != nil {
		s.Changes = change.Between(s.before, s.after)
	}
	return err
}

// shown returns two forms of the object as they may be compared and shown. The first may be nil.
func (s *Step) shown(before, after json.RawMessage) (_, _ json.RawMessage, err error) {
	var errBefore error
	if after, err = manifest.Comparable(after, false, s.object.StatusIsData); before != nil {
		before, errBefore = manifest.Comparable(before, false, s.object.StatusIsData)
	}
	if err = cmp.Or(err, errBefore); err != nil || !manifest.IsSecret(s.Ref) {
		return before, after, err
	}
	if after, err = manifest.Masked(after, before); before != nil {
		before, errBefore = manifest.Masked(before, nil)
	}
	return before, after, cmp.Or(err, errBefore)
}

// id names an object in any version. Its kind is as [manifest.Kind] returns it.
type id struct{ kind, namespace, name string }

func idOf(ref event.Ref) id { return id{manifest.Kind(ref), ref.Namespace, ref.Name} }

func namespaceID(name string) id { return id{"Namespace", "", name} }

func volumeID(name string) id { return id{"PersistentVolume", "", name} }

// ownerID has the dependent's namespace, since a reference does not say whether its owner has one.
func ownerID(owner metav1.OwnerReference, namespace string) id {
	return idOf(event.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name})
}

func ownersOf(body json.RawMessage) (owners []metav1.OwnerReference) {
	_ = json.Unmarshal([]byte(gjson.GetBytes(body, "metadata.ownerReferences").Raw), &owners) // Most objects have none.
	return owners
}

func uidOf(body json.RawMessage) types.UID {
	return types.UID(gjson.GetBytes(body, "metadata.uid").Str)
}

func versionOf(body json.RawMessage) string {
	return gjson.GetBytes(body, "metadata.resourceVersion").Str
}

func terminating(body json.RawMessage) bool {
	return gjson.GetBytes(body, "metadata.deletionTimestamp").Str != ""
}
