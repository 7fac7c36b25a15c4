package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// family is a named object in each of its lives, with all that it has owned, directly or not.
type family struct {
	// root is one of the named object's lives.
	root event.Ref
	// scope has all of the family: the root's namespace, or the cluster if it has none.
	scope    Scope
	uids     map[string]bool
	problems []state.Problem
}

// has reports whether an event is of a member, or of a Kubernetes Event about one.
func (f *family) has(e *wire.Event) bool {
	if f.uids[e.Ref.UID] || !manifest.IsEvent(e.Ref) {
		return f.uids[e.Ref.UID]
	}
	// The kubelet gives a Node's name as its UID.
	about := Regarding(e.Object)
	return f.uids[about.Get("uid").Str] || about.Get("kind").Str == f.root.Kind && about.Get("name").Str == f.root.Name
}

// Regarding returns the reference to the object that a Kubernetes Event is about. The two API groups name it differently.
func Regarding(body json.RawMessage) gjson.Result {
	if about := gjson.GetBytes(body, "involvedObject"); about.Exists() {
		return about
	}
	return gjson.GetBytes(body, "regarding")
}

// familyOf reads all that the log has of the named object's namespace. Feeds are in no
// order among themselves, so an object can come before its owner, and one pass with the history would miss it.
func familyOf(ctx context.Context, scope Scope) (*family, error) {
	f := &family{uids: map[string]bool{}}
	err := scope.View.Objects(ctx, state.Window{}, func(e *wire.Event) error {
		if f.root.Name != "" && e.Ref.Namespace != f.root.Namespace {
			return fmt.Errorf("%s has %q in the namespaces %s and %s: choose one with -n", scope.Source, scope.Name, f.root.Namespace, e.Ref.Namespace)
		}
		f.root, f.uids[e.Ref.UID] = e.Ref, e.Ref.UID != ""
		return nil
	})
	if err != nil || f.root.Name == "" {
		return nil, cmp.Or(err, scope.NeverHad())
	}
	wide := *scope.View
	wide.Sources, wide.Namespaces, wide.Name = nil, nil, ""
	wide.Reader = wide.Select("", f.root.Namespace)
	f.scope = Scope{Query{Namespace: f.root.Namespace, User: scope.User}, &wide}
	// owned holds the UIDs of each owner's objects. likely holds the kinds of owners that are named after the root.
	owned, likely, kinds := map[string]map[string]bool{}, map[string]bool{}, map[string]bool{}
	err = wide.Objects(ctx, state.Window{}, func(e *wire.Event) error {
		kinds[e.Ref.Kind] = true
		for _, owner := range gjson.GetBytes(e.Object, "metadata.ownerReferences").Array() {
			uid := owner.Get("uid").Str
			if owned[uid] == nil {
				owned[strings.Clone(uid)] = map[string]bool{}
			}
			owned[uid][e.Ref.UID] = true
			if strings.HasPrefix(owner.Get("name").Str, f.root.Name+"-") {
				likely[owner.Get("kind").Str] = true
			}
		}
		return nil
	})
	for queue := slices.Collect(maps.Keys(f.uids)); len(queue) > 0; queue = queue[1:] {
		for uid := range owned[queue[0]] {
			if !f.uids[uid] {
				f.uids[uid], queue = true, append(queue, uid)
			}
		}
	}
	if maps.DeleteFunc(likely, func(kind string, _ bool) bool { return kinds[kind] }); len(likely) > 0 {
		f.problems = []state.Problem{{Cause: state.Unknown, Feed: wire.Key{Cluster: wide.Cluster},
			Detail: fmt.Sprintf("the stream has no %s, so what one of those owns cannot be tied to %s: add a source for it", words.Few(likely), f.root.Name)}}
	}
	return f, err
}
