package shape

import (
	"slices"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// Hides says why a route cannot see a field in what these options publish. The message is empty if it can.
func (o Options) Hides(r Reference) Problem {
	if len(r.steps) == 0 || r.under("apiVersion") || r.under("kind") ||
		slices.ContainsFunc(identityFields, func(field string) bool { return r.under("metadata", field) }) {
		return Problem{}
	}
	path := keypath.Format(r.steps)
	anyOf := func(paths []string, related func(a, b []keypath.Step) bool) bool {
		return slices.ContainsFunc(paths, func(text string) bool {
			steps, err := keypath.ParsePlain(text)
			return err == nil && related(steps, r.steps)
		})
	}
	switch f := o.problem(Reference{Key: "keep", steps: r.steps}); {
	case f.Message != "":
		return f
	case anyOf(o.Drop, covers):
		return Problem{Severity: Total, Message: path + " is not published, since the source drops it; take it out of drop"}
	case len(o.Keep) > 0 && path != "metadata" && !anyOf(o.Keep, overlaps):
		return Problem{Severity: Total, Message: path + " is not published, since the source does not keep it; add it to keep"}
	case r.Key == "changed" && o.hidesValues() && r.under("data"):
		return Problem{Severity: Harmless, Message: path + " changes only when a key comes or goes, since a Secret's values are not published; " +
			`for any write to a Secret use event.type == "modified"`}
	}
	return Problem{}
}

// covers reports whether a path of drop surely removes all that another path names.
func covers(drop, path []keypath.Step) bool {
	switch {
	case len(drop) == 0 || len(path) == 0:
		return len(drop) == 0
	case drop[0].Every || !path[0].Every && drop[0].Key == path[0].Key:
		return covers(drop[1:], path[1:]) || drop[0].Every && len(drop) > 1 && drop[1].Key == path[0].Key && covers(drop[1:], path)
	}
	return (path[0].Every || path[0].Item) && covers(drop, path[1:])
}

// overlaps reports whether one path may lead to or into what the other names. Either may leave out the step into a list.
func overlaps(a, b []keypath.Step) bool {
	if len(a) == 0 || len(b) == 0 {
		return true
	}
	// After a list, [*] is an item and cannot stand for the other path's key.
	if keypath.IsUsualList(a[0].Key) && a[0].Key == b[0].Key && len(b) > 1 && b[1].Every {
		return overlaps(a[1:], b[2:])
	}
	return (a[0].Every || b[0].Every || a[0].Key == b[0].Key) && overlaps(a[1:], b[1:]) ||
		a[0].Every && overlaps(a[1:], b) || (b[0].Every || b[0].Item) && overlaps(a, b[1:])
}
