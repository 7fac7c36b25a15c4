package manifest

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Omission is why an export leaves an object out.
type Omission int

// The zero Omission is that of an object which is exported.
const (
	Exported Omission = iota
	// OmitRemade and OmitFinished are as in [Remade] and [Finished]. Neither applies to an object that was asked for by name.
	OmitRemade
	OmitFinished
	// OmitCut means that applying the object would erase what it lacks.
	OmitCut
)

// Object is an object at the time of an export, with what is decided about it.
type Object struct {
	Source   string
	Ref      event.Ref
	Omission Omission
	// Body is set only if it is exported, or is a default ServiceAccount, from which a restore takes what was added since.
	Body json.RawMessage
	// Cut and Certain are as [CutOf] returns them.
	Cut     string
	Certain bool
	// StatusIsData is as the function of that name returns it.
	StatusIsData bool
	// VolumeGone is set on a claim whose volume has since been deleted with its data, so that it needs a new one.
	VolumeGone bool

	named, terminating bool
}

// Judge decides about an object by its last event up to a time, which is zero for now.
func Judge(descriptions wire.Descriptions, e *wire.Event, at time.Time, named bool) *Object {
	o := &Object{Source: e.Key.Source, Ref: e.Ref, named: named, terminating: terminating(e.Object)}
	o.Cut, o.Certain = CutOf(descriptions, e)
	switch {
	case !named && Remade(e.Ref, e.Object):
		if o.Omission = OmitRemade; Kind(e.Ref) == "ServiceAccount" && e.Ref.Name == "default" && o.Cut == "" {
			o.Body = e.Object
		}
	case !named && Finished(e.Ref, e.Object):
		o.Omission = OmitFinished
	case o.Cut != "":
		o.Omission = OmitCut
	default:
		o.Body, o.StatusIsData = e.Object, StatusIsData(descriptions, e, at)
	}
	return o
}

// Sort puts objects in an order in which they can be applied. Of an object that two sources hold, it keeps the whole form.
func Sort(objects []*Object) []*Object {
	identity := func(a, b *Object) int {
		return cmp.Or(Rank(a.Ref)-Rank(b.Ref), cmp.Compare(Kind(a.Ref), Kind(b.Ref)),
			cmp.Compare(a.Ref.Namespace, b.Ref.Namespace), cmp.Compare(a.Ref.Name, b.Ref.Name))
	}
	slices.SortStableFunc(objects, func(a, b *Object) int { return cmp.Or(identity(a, b), cmp.Compare(a.Cut, b.Cut)) })
	return slices.CompactFunc(objects, func(a, b *Object) bool { return identity(a, b) == 0 })
}

// Volume returns the name of the volume that an exported claim was bound to, or "".
func (o *Object) Volume() string {
	if Kind(o.Ref) != "PersistentVolumeClaim" {
		return ""
	}
	return gjson.GetBytes(o.Body, "spec.volumeName").Str
}

// Hindsight revises the decisions about objects by what happened after the time of their export.
type Hindsight struct {
	// Kinds are those whose later events it must see.
	Kinds map[string]bool
	// running has Jobs and pods by UID, and claims those that a controller bound, by their volume's name.
	running, claims map[string]*Object
	// volumes has the exported ones by UID.
	volumes map[string]*Object
}

// NewHindsight takes the objects that it is to revise.
func NewHindsight(objects []*Object) *Hindsight {
	h := &Hindsight{Kinds: map[string]bool{}, running: map[string]*Object{}, claims: map[string]*Object{}, volumes: map[string]*Object{}}
	for _, o := range objects {
		switch kind := Kind(o.Ref); {
		case o.Omission != Exported:
		case (kind == "Job.batch" || kind == "Pod") && !o.named:
			h.running[o.Ref.UID], h.Kinds[kind] = o, true
		case kind == "PersistentVolume" && !o.named:
			h.volumes[o.Ref.UID], h.Kinds[kind] = o, true
		case o.Volume() != "" && gjson.GetBytes(o.Body, `metadata.annotations.pv\.kubernetes\.io/bound-by-controller`).Exists():
			h.claims[o.Volume()], h.Kinds["PersistentVolume"] = o, true
		}
	}
	return h
}

// See takes the next of the later events.
func (h *Hindsight) See(e *wire.Event) {
	if o := h.running[e.Ref.UID]; o != nil && Finished(e.Ref, e.Object) {
		o.Omission, o.Body = OmitFinished, nil
	}
	if Kind(e.Ref) != "PersistentVolume" {
		return
	}
	// An inferred deletion has an old form, and the policy may have changed to Retain after that.
	wiped := e.Type == event.TypeDeleted && !e.Inferred && gjson.GetBytes(e.Object, "spec.persistentVolumeReclaimPolicy").Str == "Delete"
	if o := h.claims[e.Ref.Name]; o != nil {
		o.VolumeGone = wiped
	}
	// Its claim would bind to a disk that is gone. Without it, the provisioner makes another.
	if o := h.volumes[e.Ref.UID]; o != nil && wiped && gjson.GetBytes(e.Object, "status.phase").Str == "Released" {
		o.Omission, o.Body = OmitRemade, nil
	}
}
