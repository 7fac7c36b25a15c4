package restore

import (
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

// planVolume gets a claim its old volume. A retained volume still names the deleted claim's UID, and so binds to no other.
// Without the UID it is reserved for the next claim of that name.
func (p *Plan) planVolume(claim *Step) {
	name := claim.object.Volume()
	found, step := p.live.objects[volumeID(name)], p.byID[volumeID(name)]
	holder := gjson.GetBytes(found.body, "spec.claimRef")
	heldBy := words.ObjectName(holder.Get("namespace").Str, holder.Get("name").Str)
	switch {
	case claim.live != nil && (gjson.GetBytes(claim.live, "spec.volumeName").Str != name || gjson.GetBytes(claim.live, "status.phase").Str == "Bound"):
	case claim.object.VolumeGone:
		claim.note("it gets a new, empty volume, since %s was deleted with its data", name)
	case found.err != nil:
		claim.note("it stays Pending unless its volume %s is free, which cannot be read: %v", name, found.err)
	case found.body == nil && (step == nil || step.Action != Create):
		// The claim still holds its name, so that nothing starts on an empty volume unasked.
		claim.note("it stays Pending, since its volume %s is gone: restore that too, or replace the claim to get an empty one", name)
	case terminating(found.body):
		claim.set(Blocked, "its volume "+name+" is being deleted")
	case holder.Exists() && heldBy != words.ObjectName(claim.Ref.Namespace, claim.Ref.Name):
		claim.set(Blocked, "its volume "+name+" now belongs to the claim "+heldBy)
	case holder.Get("uid").Str == "" || holder.Get("uid").Str == string(uidOf(claim.live)):
	case gjson.GetBytes(found.body, "spec.persistentVolumeReclaimPolicy").Str != "Retain":
		claim.set(Blocked, "its volume "+name+" is about to be wiped; to keep the data, set the volume's reclaim policy to Retain at once")
	default:
		if step == nil {
			step = p.add(&manifest.Object{Source: "persistentvolumes", Ref: event.Ref{APIVersion: "v1", Kind: "PersistentVolume", Name: name}})
		}
		if !step.Action.Writes() {
			// All else of the volume stays as it is.
			step.object = &manifest.Object{Ref: step.Ref, Body: found.body}
			step.set(Update, "")
		}
		step.frees, claim.volume = true, step
		step.note("frees it for the claim %s, with its data", heldBy)
	}
}
