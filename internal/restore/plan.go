// Package restore writes the objects of an export back to their cluster.
//
// [Cluster.Plan] reads the live objects, decides what to do with no I/O, and has the API server try each update.
// [Cluster.Apply] writes. Nothing here prints or deletes, and nothing in a [Plan] shows a Secret's values.
//
// An update replaces the whole object. A patch or a server-side apply would keep fields that were added since,
// and cannot address the items of a list whose keys have moved or repeat.
package restore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

// Input is what the stream knows.
type Input struct {
	At time.Time
	// Then has the objects of that time, in the order in which they can be written. Now has those that are selected at present.
	Then, Now []*manifest.Object
}

// Plan is what a restore does, and afterwards what came of it.
type Plan struct {
	// Steps are in the order of the writes.
	Steps []*Step
	// Warnings concern more than one object.
	Warnings []string

	at   time.Time
	live snapshot
	byID map[id]*Step
}

// Count returns how many steps have one of some actions.
func (p *Plan) Count(actions ...Action) (n int) {
	for _, s := range p.Steps {
		if slices.Contains(actions, s.Action) {
			n++
		}
	}
	return n
}

// OK reports whether no step is blocked or has failed, and unless it was a dry run, whether every write was made.
func (p *Plan) OK(dryRun bool) bool {
	return !slices.ContainsFunc(p.Steps, func(s *Step) bool {
		return s.Action == Blocked || s.Result == Failed || s.Action.Writes() && s.Result != Done && !dryRun
	})
}

// lookups returns the objects that a plan must know of, each with the API version to read it in, or "" for any.
func (in Input) lookups() map[id]string {
	versions := map[id]string{}
	for _, o := range in.Then {
		if o.Body == nil {
			continue
		}
		if o.Ref.Namespace != "" {
			versions[namespaceID(o.Ref.Namespace)] = ""
		}
		if o.Volume() != "" {
			versions[volumeID(o.Volume())] = ""
		}
		for _, owner := range ownersOf(o.Body) {
			versions[ownerID(owner, o.Ref.Namespace)] = ""
		}
	}
	for _, o := range slices.Concat(in.Now, in.Then) {
		if o.Omission != manifest.OmitRemade || o.Body != nil {
			versions[idOf(o.Ref)] = o.Ref.APIVersion
		}
	}
	return versions
}

// newPlan does no I/O.
func newPlan(in Input, live snapshot) *Plan {
	p := &Plan{at: in.At, live: live, byID: map[id]*Step{}}
	then := map[id]bool{}
	for _, o := range in.Then {
		then[idOf(o.Ref)] = true
		// The default ServiceAccount is the cluster's own only while nobody has added to it.
		if now := live.objects[idOf(o.Ref)].body; o.Omission == manifest.OmitRemade && (o.Body == nil || now == nil || manifest.Remade(o.Ref, now)) {
			continue
		}
		p.addNamespace(o)
		p.decide(p.add(o))
	}
	for _, s := range slices.Clone(p.Steps) {
		if s.Action.Writes() && s.object.Volume() != "" {
			p.planVolume(s)
		}
	}
	// Only now is it known which owners will be there.
	for _, s := range p.Steps {
		if s.Action.Writes() {
			p.planOwners(s)
			s.compare()
		}
	}
	for _, o := range in.Now {
		// One that is older has only come into the selection, as by a new label or a new source.
		now := live.objects[idOf(o.Ref)].body
		made := gjson.GetBytes(now, "metadata.creationTimestamp").Time()
		if !then[idOf(o.Ref)] && !made.Before(in.At.Truncate(time.Second)) && !terminating(now) {
			p.add(o).suggestDelete(Newer, "")
		}
	}
	slices.SortStableFunc(p.Steps, func(a, b *Step) int { return a.rank() - b.rank() })
	return p
}

func (p *Plan) add(o *manifest.Object) *Step {
	s := &Step{Source: o.Source, Ref: o.Ref, object: o, live: p.live.objects[idOf(o.Ref)].body}
	p.Steps, p.byID[s.id()] = append(p.Steps, s), s
	return s
}

// addNamespace adds the namespace that an object needs, if that is gone and the selection lacks it.
func (p *Plan) addNamespace(o *manifest.Object) {
	name := o.Ref.Namespace
	if o.Body == nil || name == "" || p.byID[namespaceID(name)] != nil || !p.live.absent(namespaceID(name)) {
		return
	}
	body, _ := json.Marshal(metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name}}) // never fails
	s := p.add(&manifest.Object{Source: "namespaces", Ref: event.Ref{APIVersion: "v1", Kind: "Namespace", Name: name}, Body: body})
	s.Action = Create
	s.note("with no labels, since the selection does not have it")
}

// decide gives a step its action. An update may yet turn out to change nothing.
func (p *Plan) decide(s *Step) {
	o, found := s.object, p.live.objects[s.id()]
	whole := o.Omission != manifest.OmitCut && o.Certain
	sameUID := gjson.GetBytes(s.live, "metadata.uid").Str == o.Ref.UID
	switch {
	case o.Omission == manifest.OmitFinished && s.live != nil:
		s.Action = Unchanged
	case o.Omission == manifest.OmitFinished:
		s.set(Skip, "it finished, and would run again")
	case !whole && sameUID && versionOf(s.live) == o.Ref.ResourceVersion && !terminating(s.live):
		s.Action = Unchanged
	case s.lacksValues() && s.live == nil && found.err == nil:
		s.set(Skip, "it is gone, and the stream lacks its values")
	case s.lacksValues():
		s.set(Skip, "it may have changed, but the stream lacks its values")
	case !whole:
		s.set(Blocked, fmt.Sprintf("the stream does not have it whole (%s)", cmp.Or(o.Cut, "its source is not described")))
	case found.err != nil:
		s.set(Blocked, "it cannot be read: "+found.err.Error())
	case terminating(p.live.objects[namespaceID(o.Ref.Namespace)].body):
		s.set(Blocked, "its namespace is being deleted; restore again once that is gone")
	case terminating(s.live):
		s.set(Blocked, "it is being deleted; restore again once it is gone")
	case found.unserved && p.crdOf(s) == nil:
		s.set(Blocked, "the API server does not serve "+manifest.Kind(o.Ref)+"; restore its CRD first")
	case s.live != nil:
		s.Action = Update
	default:
		if s.Action = Create; manifest.Finished(o.Ref, o.Body) {
			s.note("it had finished, and runs again since you named it")
		}
	}
}

// crdOf returns the step that writes the CRD of a step's kind, or nil.
func (p *Plan) crdOf(s *Step) *Step {
	for _, crd := range p.Steps {
		if manifest.Rank(crd.Ref) > crdRank {
			break
		}
		if manifest.IsCRD(crd.Ref) && crd.Action.Writes() && manifest.DefinedKind(crd.object.Body) == s.id().kind {
			return crd
		}
	}
	return nil
}

var crdRank = manifest.Rank(event.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"})

// prerequisite returns an earlier step without which the API server would refuse this one or prune its fields, or nil.
func (p *Plan) prerequisite(s *Step) *Step {
	needs := []id{namespaceID(s.Ref.Namespace)}
	if spec := gjson.GetBytes(s.object.Body, "spec"); s.id().kind == "Pod" {
		needs = append(needs, id{"ServiceAccount", s.Ref.Namespace, spec.Get("serviceAccountName").Str},
			id{"PriorityClass.scheduling.k8s.io", "", spec.Get("priorityClassName").Str}, id{"RuntimeClass.node.k8s.io", "", spec.Get("runtimeClassName").Str})
	}
	for _, need := range needs {
		if before := p.byID[need]; before != nil && before.Action == Create {
			return before
		}
	}
	return p.crdOf(s)
}

// planOwners keeps the owners that exist or will. The garbage collector would delete an object whose owners are all gone.
func (p *Plan) planOwners(s *Step) {
	for _, owner := range ownersOf(s.object.Body) {
		key := ownerID(owner, s.Ref.Namespace)
		step, found := cmp.Or(p.byID[key], p.byID[ownerID(owner, "")]), p.live.objects[key]
		switch {
		case step != nil && step.Action == Create:
			s.owners = append(s.owners, ownership{owner, step})
		case found.body != nil && !terminating(found.body):
			owner.UID = uidOf(found.body)
			s.owners = append(s.owners, ownership{ref: owner})
		case found.err != nil && slices.ContainsFunc(ownersOf(s.live), func(now metav1.OwnerReference) bool { return now.UID == owner.UID }):
			s.owners = append(s.owners, ownership{ref: owner})
		case found.err != nil:
			s.note("without its owner %s %s, which cannot be read", owner.Kind, owner.Name)
		default:
			s.note("without its owner %s %s, which is gone", owner.Kind, owner.Name)
		}
	}
}

// compare works out what a step would write, and whether that changes anything.
func (s *Step) compare() {
	body, notes, err := s.over(s.live, true)
	s.Notes = append(s.Notes, notes...)
	if err == nil {
		err = s.expect(body)
	}
	switch {
	case err != nil:
		s.set(Blocked, "its form in the stream cannot be read")
	case s.Action == Update && bytes.Equal(s.before, s.after) && !s.frees:
		s.Action = Unchanged
	case s.Action == Update && s.Ref.UID != "" && string(uidOf(s.live)) != s.Ref.UID:
		s.note("it was created anew at %s", words.Clock(gjson.GetBytes(s.live, "metadata.creationTimestamp").Time()))
	}
}
