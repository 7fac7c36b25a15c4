package attribution

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubewake/kubewake/event"
)

// clockSlack allows for a condition's time, which has whole seconds and is by the API server's clock.
const clockSlack = 2 * time.Second

// Change is a watch event, before it is shaped.
type Change struct {
	Ref    event.Ref
	Object []byte
	// Deleted and Left say that Object is the form before the change: it is gone, or no longer fits a selector.
	Deleted, Left bool
	// MetadataOnly says that Object has no more than that.
	MetadataOnly bool
}

// facts is what reviews are held against. It keeps nothing of the change's buffer.
type facts struct {
	uid, pod, version string
	deleted, left     bool
	// unreviewed says that the webhook is not asked about all writes to such an object.
	unreviewed bool
	// form has no APIVersion if only its metadata is known.
	form        form
	terminating bool
	grace       int64
	// replicas is -1 if the object does not have them at the usual path. scaled says that its scale subresource has been written to.
	replicas int64
	scaled   bool
	node     string
	// bound and evicted are when the pod gained those conditions, or zero.
	bound, evicted time.Time
}

func factsOf(key []byte, c Change) facts {
	object := gjson.ParseBytes(c.Object)
	metadata := object.Get("metadata")
	f := facts{
		uid: strings.Clone(c.Ref.UID), version: strings.Clone(c.Ref.ResourceVersion), deleted: c.Deleted, left: c.Left, unreviewed: c.Ref.Kind == "Node",
		form: formOf(key, object), terminating: metadata.Get("deletionTimestamp").Str != "", grace: metadata.Get("deletionGracePeriodSeconds").Int(), replicas: -1,
	}
	if c.MetadataOnly {
		f.form.APIVersion = ""
	}
	if isPod(c.Ref) {
		f.pod, f.node = podKey(c.Ref.Namespace, c.Ref.Name), object.Get("spec.nodeName").Str
		conditions := object.Get(`status.conditions.#(status=="True")#`)
		f.bound = conditions.Get(`#(type=="PodScheduled").lastTransitionTime`).Time()
		f.evicted = conditions.Get(`#(type=="DisruptionTarget")#|#(reason=="EvictionByEvictionAPI").lastTransitionTime`).Time()
	} else if replicas := object.Get("spec.replicas"); replicas.Exists() {
		f.replicas = replicas.Int()
	} else {
		f.scaled = metadata.Get(`managedFields.#(subresource=="scale")`).Exists()
	}
	return f
}

func isPod(ref event.Ref) bool { return ref.Kind == "Pod" && ref.APIVersion == "v1" }

// fits reports whether a review may have led to the change. previous is the version that the feed published before it, if any.
func (f *facts) fits(r *held, previous string) bool {
	switch {
	case r.Action == binds || r.Action == evicts:
		return f.fitsPod(r)
	case !r.between(previous, f.version):
		return false
	case f.left:
		return r.From != ""
	case r.Action == deletes:
		return f.deleted || f.terminating
	case f.deleted:
		return false
	case r.Action == shortens:
		return f.terminating && f.grace < r.Number
	case r.Action == scales:
		return f.replicas == r.Number || f.scaled
	}
	// In another API version only the metadata is spelled alike.
	return r.Form.Metadata == f.form.Metadata && (r.Form.APIVersion != f.form.APIVersion || r.Form.Rest == f.form.Rest)
}

// fitsPod goes by the condition that a binding or an eviction sets. A refused one sets none, and one that worked explains one version.
func (f *facts) fitsPod(r *held) bool {
	since := r.at.Add(-clockSlack)
	switch {
	case f.deleted || r.led != "" && r.led != f.version:
		return false
	case f.left:
		return true
	case r.Action == evicts:
		return f.evicted.After(since)
	}
	return f.node == r.Node && f.bound.After(since) && f.evicted.IsZero() && !f.terminating
}

// between reports whether the review is for a version from previous up to just before next. A feed
// that skips or filters changes does not know the last one, and a review too many can only leave a change unnamed.
func (r *review) between(previous, next string) bool {
	if r.From == previous {
		return true
	}
	before := func(a, b string) bool {
		order, err := resourceversion.CompareResourceVersion(a, b)
		return err == nil && order < 0
	}
	return before(r.From, next) && (previous == "" || before(previous, r.From))
}
