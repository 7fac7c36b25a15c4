package shape

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// maxRules bounds the work of compiling: paths with [*] in different places multiply.
const maxRules = 50_000

var errTooManyRules = errors.New("keep and drop have too many paths that overlap through [*]; use fewer or shorter ones")

type action uint8

const (
	pass action = iota
	omit
	blank
)

// rule says what becomes of one value. All of a source's paths are merged into one tree of them.
type rule struct {
	// action is for a value that is not entered: any, if other is nil, and else a scalar.
	action action
	// keys and other are for an object's members, and element is for a list's elements.
	keys           map[string]*rule
	other, element *rule
	// omitEmpty leaves out a member that has become {}.
	omitEmpty bool
	// version marks metadata.resourceVersion.
	version bool
}

// effect is what a path does to the value at its end.
type effect uint8

const (
	keeps effect = iota
	drops
	blanks
	spares     // undoes a blank
	identifies // keeps, in spite of any drop
)

// cursor is the part of a path that is still to be walked.
type cursor struct {
	rest   []keypath.Step
	effect effect
}

func fixed(e effect, keys ...string) cursor {
	c := cursor{effect: e}
	for _, key := range keys {
		c.rest = append(c.rest, keypath.Step{Key: key, Every: key == "*"})
	}
	return c
}

func redactions(o Options) []cursor {
	var cursors []cursor
	hidden := o.hidesValues()
	if hidden {
		cursors = append(cursors, fixed(blanks, "data", "*"), fixed(blanks, "stringData", "*"))
	}
	if hidden || !o.LastApplied {
		cursors = append(cursors, fixed(drops, "metadata", "annotations", lastApplied))
	}
	if !o.ManagedFields {
		cursors = append(cursors, fixed(drops, "metadata", "managedFields"))
	}
	return cursors
}

func compileRules(o Options, cursors []cursor, keep, drop []string) (*rule, error) {
	for _, key := range identityFields {
		cursors = append(cursors, fixed(identifies, "metadata", key))
	}
	for e, paths := range [...][]string{keeps: keep, drops: drop} {
		for _, path := range paths {
			steps, err := keypath.ParsePlain(path)
			if err != nil {
				return nil, err
			}
			cursors = append(cursors, cursor{steps, effect(e)})
		}
	}
	var c compiler
	root := c.compile(cursors, len(keep) == 0)
	if c.rules > maxRules {
		return nil, fmt.Errorf("%w (the limit is %d combinations)", errTooManyRules, maxRules)
	}
	metadata, nothing := root.keys["metadata"], &rule{action: omit}
	if o.MetadataOnly {
		root.keys, root.other = map[string]*rule{"metadata": metadata}, nothing
	}
	root.keys["apiVersion"], root.keys["kind"] = nothing, nothing
	metadata.keys["resourceVersion"].version = true
	metadata.omitEmpty = false
	// The API server leaves these out when empty. So must we, or the coming of a
	// dropped annotation would count as a change.
	for _, key := range []string{"annotations", "labels"} {
		if r := metadata.keys[key]; r != nil {
			r.omitEmpty = true
		}
	}
	return root, nil
}

type compiler struct{ rules int }

// compile makes the rule for a value that the cursors have reached. shown says
// whether the value is published where no cursor says otherwise.
func (c *compiler) compile(cursors []cursor, shown bool) *rule {
	ends := func(e effect) bool {
		return slices.ContainsFunc(cursors, func(cu cursor) bool { return cu.effect == e && len(cu.rest) == 0 })
	}
	if c.rules++; c.rules > maxRules || ends(identifies) {
		return &rule{}
	}
	dropped, blanked := ends(drops), ends(blanks) && !ends(spares)
	shown = (shown || ends(keeps)) && !dropped
	cursors = slices.DeleteFunc(slices.Clone(cursors), func(cu cursor) bool {
		return len(cu.rest) == 0 || cu.effect == keeps && (shown || dropped)
	})

	r := &rule{omitEmpty: !shown}
	switch {
	case !shown:
		r.action = omit
	case blanked || slices.ContainsFunc(cursors, func(cu cursor) bool { return cu.effect == blanks }):
		r.action = blank
	}
	leadsOn := slices.ContainsFunc(cursors, func(cu cursor) bool {
		return shown || cu.effect == keeps || cu.effect == identifies
	})
	if blanked || !leadsOn {
		return r
	}

	r.keys = map[string]*rule{}
	var every, keyed []cursor
	for _, cu := range cursors {
		if cu.rest[0].Every {
			every = append(every, cursor{cu.rest[1:], cu.effect})
		} else {
			keyed = append(keyed, cu)
		}
	}
	next := map[string][]cursor{}
	for _, cu := range keyed {
		next[cu.rest[0].Key] = append(next[cu.rest[0].Key], cursor{cu.rest[1:], cu.effect})
	}
	for key, named := range next {
		r.keys[key] = c.compile(slices.Concat(named, every), shown)
	}
	r.other = c.compile(every, shown)
	// A key crosses a list as if [*] stood before it, so that leaving [*] out publishes nothing by mistake.
	if r.element = r; len(every) > 0 {
		r.element = c.compile(slices.Concat(keyed, every), shown)
	}
	return r
}
