package manifest

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// teardownPause is the longest pause between two steps of one deletion. Pods get 30 s to stop, and the rest waits for them.
	teardownPause = time.Minute
	// teardownReach is how far a deletion's steps are looked for, on either side of a time.
	teardownReach = 10 * time.Minute
)

// Fixtures has, by kind, the name of an object that the cluster makes again at once, unless its namespace is being deleted.
var Fixtures = map[string]string{"ConfigMap": "kube-root-ca.crt", "ServiceAccount": "default"}

// Teardown is the deletion of a namespace or a CRD, which takes its objects one by one.
type Teardown struct {
	// Of is "namespace shop", or "the CRD of Widget.example.com".
	Of string
	// Inferred means that the stream has no word from the namespace itself, and its objects show the deletion.
	Inferred bool
	// Before is a time before it began.
	Before time.Time
}

// Teardowns finds those that were under way at a time, and so had left only a part of the objects.
// Show it every event of Namespaces, CRDs and [Fixtures] first, and then the events of its Window.
type Teardowns struct {
	// at is zero for now.
	at time.Time
	// parents has the namespaces and the custom kinds that the objects belong to, by their [Teardown.Of].
	parents map[string]*parent
	// times are those of the window's messages.
	times []time.Time
}

// parent is a namespace or a CRD.
type parent struct {
	// followed means that the stream has the parent itself at the time, so nothing needs to be inferred.
	followed, isCRD bool
	// announced is the time of the first event that shows its deletion. requested and version are from that event's object.
	announced, requested time.Time
	version              string
	// began is the time of the first of its objects' events that is known to be a part of that deletion.
	began time.Time
	// fixturesGone has, by kind, when each fixture that was missing at the time had been deleted.
	fixturesGone map[string]time.Time
	run          run
}

// run is a series of deletions in a namespace, with no creation between them.
type run struct {
	first, last time.Time
	// lost is set if it took an object before the time that an export would have had.
	lost bool
	// fixtureGone is the time at which it took a fixture, or zero.
	fixtureGone time.Time
	ended       bool
	// taken has the UIDs that it deleted, or marked for deletion.
	taken map[string]bool
}

// NewTeardowns looks for the teardowns that concern objects of a time.
func NewTeardowns(objects []*Object, at time.Time) *Teardowns {
	t := &Teardowns{at: at, parents: map[string]*parent{}}
	kinds := map[string]bool{}
	for _, o := range objects {
		if namespace := namespaceOf(o.Ref); namespace != "" && !IsEvent(o.Ref) && t.parents[namespace] == nil {
			t.parents[namespace] = &parent{fixturesGone: map[string]time.Time{}}
		}
		if kind := Kind(o.Ref); !kinds[kind] {
			if kinds[kind] = true; !builtIn(o.Ref) {
				t.parents[crdOf(kind)] = &parent{isCRD: true}
			}
		}
	}
	return t
}

func crdOf(kind string) string { return "the CRD of " + kind }

func namespaceOf(ref event.Ref) string {
	switch {
	case Kind(ref) == "Namespace":
		return "namespace " + ref.Name
	case ref.Namespace != "":
		return "namespace " + ref.Namespace
	}
	return ""
}

// NeedsCRDs reports whether any of the objects is a custom resource.
func (t *Teardowns) NeedsCRDs() bool { return t.any(func(p *parent) bool { return p.isCRD }) }

// NeedsFixtures reports whether the events of Namespaces have left any namespace in doubt.
func (t *Teardowns) NeedsFixtures() bool { return t.any((*parent).inDoubt) }

func (t *Teardowns) any(test func(*parent) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(t.parents)), test)
}

func (p *parent) inDoubt() bool { return !p.followed && !p.isCRD }

func (t *Teardowns) later(moment time.Time) bool { return !t.at.IsZero() && moment.After(t.at) }

// SeeParent takes the next event of a Namespace or a CRD.
func (t *Teardowns) SeeParent(e *wire.Event) {
	p := t.parents[namespaceOf(e.Ref)]
	if IsCRD(e.Ref) {
		p = t.parents[crdOf(DefinedKind(e.Object))]
	}
	if p == nil {
		return
	}
	get := func(path string) gjson.Result { return gjson.GetBytes(e.Object, path) }
	deleting := e.Type == event.TypeDeleted || terminating(e.Object) || get("status.phase").Str == "Terminating"
	if deleting && p.announced.IsZero() {
		p.announced, p.requested, p.version = e.At, get("metadata.deletionTimestamp").Time(), e.Ref.ResourceVersion
	}
	if t.later(e.At) {
		return
	}
	// A form whose creationTimestamp was cut would not show a deletionTimestamp either.
	p.followed = e.Type != event.TypeReleased && get("metadata.creationTimestamp").Exists()
	if !deleting || e.Type == event.TypeReleased {
		p.announced, p.requested, p.version = time.Time{}, time.Time{}, ""
	}
}

// SeeFixture takes the next event of one of the [Fixtures].
func (t *Teardowns) SeeFixture(e *wire.Event) {
	switch p := t.parents[namespaceOf(e.Ref)]; {
	case p == nil || t.later(e.At):
	case e.Type == event.TypeDeleted:
		p.fixturesGone[e.Ref.Kind] = e.At
	default:
		delete(p.fixturesGone, e.Ref.Kind)
	}
}

// Window returns the times between which See needs every message. until is zero for no end. needed is false if no teardown is possible.
func (t *Teardowns) Window(now time.Time) (since, until time.Time, needed bool) {
	at := cmp.Or(t.at, now)
	since = at
	for _, p := range t.parents {
		// Feeds have no order among them, so a deletion may be announced after it has taken objects.
		announced := !p.announced.IsZero() && !t.later(earliest(p.announced, p.requested).Add(-teardownPause))
		if needed = needed || announced || p.inDoubt(); announced {
			since = earliest(since, p.announced)
		}
		since = earliest(append(slices.Collect(maps.Values(p.fixturesGone)), since)...)
	}
	if !t.at.IsZero() {
		until = at.Add(teardownReach)
	}
	return since.Add(-teardownReach), until, needed
}

// earliest passes over times that are zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, moment := range times {
		if first.IsZero() || !moment.IsZero() && moment.Before(first) {
			first = moment
		}
	}
	return first
}

// See takes the next message of the window.
func (t *Teardowns) See(e *wire.Event) {
	if !t.later(e.At) && (e.Heartbeat == nil || !e.Heartbeat.Stopped) {
		t.times = append(t.times, e.At)
	}
	if !e.IsObject() || IsEvent(e.Ref) || Kind(e.Ref) == "Namespace" {
		return
	}
	goes := e.Type == event.TypeDeleted || e.Type == event.TypeModified && terminating(e.Object)
	for _, p := range []*parent{t.parents[namespaceOf(e.Ref)], t.parents[crdOf(Kind(e.Ref))]} {
		if p == nil {
			continue
		}
		if goes && p.began.IsZero() && p.caused(e) {
			p.began = e.At
		}
		if p.inDoubt() {
			p.run.see(e, goes, t.later(e.At))
		}
	}
}

// caused reports whether an object went after its parent's deletion was requested. That time has whole
// seconds and another clock, so the versions decide, which all resources in one etcd take from one counter.
func (p *parent) caused(e *wire.Event) bool {
	order, err := resourceversion.CompareResourceVersion(e.Ref.ResourceVersion, p.version)
	return err == nil && order > 0 && !p.requested.IsZero() && e.At.After(p.requested.Add(-teardownPause))
}

// see keeps the run that is the last one to begin before the time. later says that the event is from after that.
func (r *run) see(e *wire.Event, goes, later bool) {
	// Nothing can be created in a namespace that is being deleted.
	created := e.Type == event.TypeAdded
	paused := goes && r.fixtureGone.IsZero() && e.At.Sub(r.last) > teardownPause
	switch {
	case r.ended:
		return
	case later && (created || paused):
		// A fixture that comes back at once was deleted by itself.
		if r.ended = true; created && e.At.Sub(r.fixtureGone) < time.Second {
			r.fixtureGone = time.Time{}
		}
		return
	case created || paused:
		*r = run{}
	}
	if !goes {
		return
	}
	if r.taken == nil {
		r.first, r.taken = e.At, map[string]bool{}
	}
	r.last, r.taken[e.Ref.UID] = e.At, true
	if e.Type != event.TypeDeleted {
		return
	}
	fixture := Fixtures[Kind(e.Ref)] == e.Ref.Name
	if fixture {
		r.fixtureGone = e.At
	}
	r.lost = r.lost || !later && (fixture || !Remade(e.Ref, e.Object) && !Finished(e.Ref, e.Object))
}

// UnderWay returns the teardowns, given the objects that were left at the time. Where the stream does not have a Namespace,
// its deletion shows as a run that takes a fixture or all that was left. So with only some of the objects, it may find too many.
func (t *Teardowns) UnderWay(left []*Object) (found []Teardown) {
	survives := map[string]bool{}
	for _, o := range left {
		name := namespaceOf(o.Ref)
		if p := t.parents[name]; p != nil && !IsEvent(o.Ref) && !o.terminating && !p.run.taken[o.Ref.UID] && o.Ref.Namespace != "" {
			survives[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.parents)) {
		p := t.parents[name]
		began := earliest(p.announced, p.began)
		announced := !began.IsZero() && !t.later(began)
		if inferred := p.run.lost && (!p.run.fixtureGone.IsZero() || !survives[name]); inferred || announced {
			found = append(found, Teardown{name, !announced, t.before(earliest(began, p.run.first), p.requested)})
		}
	}
	return found
}

// before returns the time of the last message before a deletion, whose state has all that was created up to then.
// If the deletion was seen late, it goes by when that was requested.
func (t *Teardowns) before(began, requested time.Time) time.Time {
	if !requested.IsZero() {
		began = earliest(began, requested.Add(time.Second))
	}
	for _, moment := range slices.Backward(t.times) {
		if moment.Before(began) {
			return moment
		}
	}
	return began.Add(-2 * time.Second)
}
