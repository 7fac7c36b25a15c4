package check

import (
	"reflect"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// watchEvent judges an object event outside a resync. It must be the very next change that the feed owes.
func (r *reader) watchEvent(m *message) {
	defer r.fold(m)
	if m.kind == deleted {
		r.checkGone(m)
	}
	if m.kind == snapshot || m.data.Inferred {
		r.add(Once, m, "%s is a snapshot or inferred, outside a resync", m)
		return
	}
	c := r.truth.at(m.key(), m.revision)
	switch {
	case c == nil || c.Revision != m.revision || c.UID != m.data.Ref.UID:
		r.add(Convergence, m, "%s never happened", m)
		return
	case r.watched[version{r.era, m.revision}] < m.Seq:
		r.add(Once, m, "%s was published before", m)
		return
	case m.revision <= r.cursor && m.kind.puts() && r.view.current(r.held[m.key()], c):
		r.add(Once, m, "%s repeats what a list published", m)
		return
	case m.revision <= r.cursor:
		r.add(Order, m, "%s follows revision %d", m, r.cursor)
		return
	}
	r.passOver(m, m.revision-1)
	r.cursor = m.revision

	held := r.held[m.key()]
	switch owed := r.view.owes(held, c); {
	case owed == "":
		r.add(Once, m, "%s changes nothing in the feed", m)
	case owed == released && m.kind == deleted:
		// It left the selector, and is gone by now, as checkGone has judged. checkFinality sees to it that it stays away.
		if r.view.excludes(c) != "selector" {
			r.add(NoFalseDelete, m, "%s only stopped passing the filter", m)
		}
	case owed != m.kind:
		r.add(NoSilentGap, m, "%s should be %s", m, owed)
	case owed == released && m.data.Reason != r.view.excludes(c):
		r.add(Convergence, m, "%s gives the reason %q, not %q", m, m.data.Reason, r.view.excludes(c))
	}
	if m.kind.puts() {
		r.checkBody(m, c)
	} else if m.kind == released {
		r.checkLastForm(m, m.data.Object, "object")
	}
}

// passOver moves on to a revision with no event, and reports each change up to there that needed one.
// A gap resync further on is no excuse: it has to stand at the place where the change is missing.
func (r *reader) passOver(m *message, revision int64) {
	for _, c := range between(r.truth.changes, r.cursor, revision) {
		// A change that comes late is out of order, and is reported there.
		if owed := r.view.owes(r.held[keyOf(c)], c); owed != "" && r.watched[version{r.era, c.Revision}] <= m.Seq {
			r.add(NoSilentGap, m, "%s of %s at revision %d is missing", owed, keyOf(c), c.Revision)
		}
	}
}

// checkGone holds a delete to a UID that was gone when the message was stored.
func (r *reader) checkGone(m *message) {
	if !r.truth.goneBy(m.data.Ref.UID, m.Horizon) {
		r.add(NoFalseDelete, m, "%s, but UID %s still existed at revision %d", m, m.data.Ref.UID, m.Horizon)
	}
}

// checkBody compares a put's object with the change, and its previous with what was published before.
func (r *reader) checkBody(m *message, c *history.Change) {
	o, ref := m.data.Object, m.data.Ref
	if o == nil || o.Metadata.UID != ref.UID || o.Metadata.ResourceVersion != ref.ResourceVersion || !same(o.content(), r.view.shape(c)) {
		r.add(Convergence, m, "%s does not carry that version, shaped as configured", m)
	}
	if m.kind == modified && r.view.Previous {
		r.checkLastForm(m, m.data.Previous, "previous")
	} else if m.data.Previous != nil {
		r.add(Convergence, m, "%s has a previous form", m)
	}
}

// checkLastForm compares a field with the form last published. It may be empty only if the stream has lost that.
func (r *reader) checkLastForm(m *message, form *object, field string) {
	held := r.held[m.key()]
	if held != nil && !reflect.DeepEqual(form, held.data.Object) && (form != nil || !r.loss.took(held, m)) {
		r.add(Convergence, m, "%s: data.%s is not the form that message %d published", m, field, held.Seq)
	}
}
